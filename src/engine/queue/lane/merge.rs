//! A lane's part in a merge: which of its extents move to a new run, and the move itself.

use std::ops::Range;

use super::Lane;
use super::spilled::{Spilled, Stored};
use crate::engine::storage::Storage;
use crate::model::{MergePart, RunId, Sequence};

/// So many fragments in a row are joined.
const FRAGMENTS: usize = 4;

impl Lane {
    /// The indexes of the newest extents, if they are small and many. None dwarfs those after it, so a
    /// message is copied again only when its extent grows by half or more.
    pub(super) fn fragments(&self, is_written: impl Fn(RunId) -> bool, storage: &Storage) -> Range<usize> {
        let spilled = &self.shelf.spilled;
        let end = spilled.iter().rposition(|spilled| is_written(spilled.run)).map_or(0, |last| last + 1);
        let mut later = 0;
        let joins = |spilled: &&Spilled| {
            let weight = spilled.left.all.weight().max(storage.runs.bytes_for(spilled.run, spilled.left.all));
            later = weight.saturating_add(later);
            weight < storage.merges.fragment_size() && (later == weight || 3 * weight / 2 <= later)
        };
        let count = spilled.range(..end).rev().take_while(joins).count();
        if count >= FRAGMENTS { end - count..end } else { end..end }
    }

    /// Adds to the merge that is being planned. Returns false if that has no room for all.
    pub fn offer_to_merge(&self, storage: &mut Storage) -> bool {
        let fragments = self.fragments(|run| storage.runs.is_written(run), storage);
        let mut follows = false;
        for (at, spilled) in self.shelf.spilled.iter().enumerate() {
            let is_wanted = fragments.contains(&at) || storage.merges.empties(spilled.run);
            if is_wanted {
                let condemned = self.notes.condemned.range(spilled.sequences.clone());
                let part = MergePart {
                    lane: self.id(),
                    extent: spilled.to_extent(spilled.left.all),
                    horizon: self.horizon,
                    condemned: condemned.map(|(sequence, _)| *sequence).collect(),
                };
                if !storage.merges.add(part, follows, &mut storage.runs) {
                    return false;
                }
            }
            follows = is_wanted;
        }
        true
    }

    /// Whatever is left of the extents in `sequences` lies in `run` now.
    pub fn merged(&mut self, sequences: Range<Sequence>, run: RunId, storage: &mut Storage) {
        self.touch(storage);
        let (at, mut joined) = (self.shelf.spilled_at(sequences.start), None::<Spilled>);
        while self.shelf.spilled.get(at).is_some_and(|spilled| spilled.sequences.end <= sequences.end) {
            let spilled = self.shelf.take_spilled(at, storage);
            match &mut joined {
                Some(earlier) => earlier.append(spilled),
                None => joined = Some(spilled),
            }
        }
        if let Some(mut joined) = joined {
            (joined.run, joined.stored) = (run, Stored::Stale);
            self.shelf.put_spilled(joined, storage);
        }
    }
}
