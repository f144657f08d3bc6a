//! An [`Extent`] in memory.

use std::ops::Range;

use rangemap::RangeSet;

use super::Tally;
use crate::model::{Extent, ItemKey, LaneId, Load, RunId, Sequence};

/// How the catalog's copy of an extent stands to this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stored {
    Same,
    /// Only the load differs.
    Thinned,
    Stale,
}

pub struct Spilled {
    pub run: RunId,
    /// Starts with no hole. It is empty once all of it has been removed.
    pub sequences: Range<Sequence>,
    holes: RangeSet<Sequence>,
    pub left: Tally,
    pub stored: Stored,
}

impl Spilled {
    pub fn new(run: RunId, sequences: Range<Sequence>, left: Tally) -> Self {
        Self { run, sequences, holes: RangeSet::new(), left, stored: Stored::Stale }
    }

    pub fn key(&self, lane: LaneId) -> ItemKey {
        ItemKey::Extent(lane, self.run, self.sequences.end)
    }

    pub fn to_extent(&self, load: Load) -> Extent {
        let holes = self.holes.iter().cloned().collect();
        Extent { run: self.run, sequences: self.sequences.clone(), holes, load }
    }

    pub fn is_empty(&self) -> bool {
        self.left.all.count == 0 || self.sequences.is_empty()
    }

    /// The first sequence from this one on that has not been removed.
    #[inline]
    pub fn first_from(&self, sequence: Sequence) -> Option<Sequence> {
        let first = match sequence <= self.sequences.start {
            true => self.sequences.start,
            false => self.holes.get(&sequence).map_or(sequence, |hole| hole.end),
        };
        (first < self.sequences.end).then_some(first)
    }

    /// How many sequences have not been removed.
    pub fn remaining(&self) -> u64 {
        let width = |range: &Range<Sequence>| range.end.0 - range.start.0;
        width(&self.sequences) - self.holes.iter().map(width).sum::<u64>()
    }

    /// Removes the part of `range` that lies here, and returns its width.
    #[inline]
    pub fn remove(&mut self, range: &Range<Sequence>) -> u64 {
        let (start, end) = (range.start.max(self.sequences.start), range.end.min(self.sequences.end));
        if start >= end {
            return 0;
        }
        self.stored = Stored::Stale;
        if start == self.sequences.start && (self.holes.is_empty() || end == self.sequences.end) {
            (self.sequences.start, self.holes) = (end, RangeSet::new());
        } else {
            self.holes.insert(start..end);
            if let Some(first) = self.holes.first().filter(|hole| hole.start == self.sequences.start).cloned()
            {
                self.sequences.start = first.end;
                self.holes.remove(first);
            }
        }
        end.0 - start.0
    }

    /// Takes in the extent that follows this one.
    pub fn append(&mut self, later: Self) {
        let gap = self.sequences.end..later.sequences.start;
        self.holes.extend(later.holes.into_iter().chain([gap]).filter(|hole| !hole.is_empty()));
        self.sequences.end = later.sequences.end;
        self.left.add(later.left);
    }
}
