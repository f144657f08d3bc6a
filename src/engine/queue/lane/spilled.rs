//! An [`Extent`] in memory.

use std::ops::Range;

use super::Tally;
use crate::model::{Extent, ItemKey, LaneId, Load, Marks, RunId, Sequence};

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
    holes: Marks,
    pub left: Tally,
    pub stored: Stored,
}

impl Spilled {
    pub fn new(run: RunId, sequences: Range<Sequence>, left: Tally) -> Self {
        Self { run, sequences, holes: Marks::new(), left, stored: Stored::Stale }
    }

    pub fn key(&self, lane: LaneId) -> ItemKey {
        ItemKey::Extent(lane, self.run, self.sequences.end)
    }

    pub fn to_extent(&self, load: Load) -> Extent {
        Extent { run: self.run, sequences: self.sequences.clone(), holes: self.holes.clone(), load }
    }

    pub fn is_empty(&self) -> bool {
        self.left.all.count == 0 || self.sequences.is_empty()
    }

    /// The first sequence from this one on that has not been removed.
    #[inline]
    pub fn first_from(&self, sequence: Sequence) -> Option<Sequence> {
        let first = match sequence <= self.sequences.start {
            true => self.sequences.start,
            false => self.holes.gap_from(sequence),
        };
        (first < self.sequences.end).then_some(first)
    }

    /// How many sequences have not been removed.
    pub fn remaining(&self) -> u64 {
        self.sequences.end.0 - self.sequences.start.0 - self.holes.count()
    }

    /// Removes the part of `range` that lies here, and returns its width.
    #[inline]
    pub fn remove(&mut self, range: &Range<Sequence>) -> u64 {
        let (start, end) = (range.start.max(self.sequences.start), range.end.min(self.sequences.end));
        if start >= end {
            return 0;
        }
        self.stored = Stored::Stale;
        if start == self.sequences.start && self.holes.is_empty() {
            self.sequences.start = end;
        } else {
            self.holes.insert(&(start..end));
            self.trim_start();
        }
        end.0 - start.0
    }

    /// Removes those of `sequences` that lie here.
    pub fn remove_all(&mut self, sequences: &Marks) {
        let here = sequences.within(&self.sequences);
        if !here.is_empty() {
            self.stored = Stored::Stale;
            self.holes.add(&here);
            self.trim_start();
        }
    }

    fn trim_start(&mut self) {
        let gone = self.sequences.start..self.holes.gap_from(self.sequences.start);
        self.holes.remove(&gone);
        self.sequences.start = gone.end;
    }

    /// Takes in the extent that follows this one.
    pub fn append(&mut self, later: Self) {
        self.holes.insert(&(self.sequences.end..later.sequences.start));
        self.holes.add(&later.holes);
        self.sequences.end = later.sequences.end;
        self.left.add(later.left);
    }
}
