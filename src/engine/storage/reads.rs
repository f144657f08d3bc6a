//! The reads that the engine wants from runs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::ops::Range;

use crate::model::{LARGE, LaneId, Place, Read, Sequence};

/// These bound the memory of pages on their way in.
const MAX_IN_FLIGHT: usize = 16;
const MAX_BYTES_IN_FLIGHT: u64 = 4 << 20;

/// A lane asks again as its front moves, which may be faster than the disk answers.
const READS_PER_LANE: usize = 16;

#[derive(Default)]
pub struct Reads {
    wanted: VecDeque<Read>,
    /// Those for a message that is [`LARGE`].
    large: VecDeque<Read>,
    was_large: bool,
    in_flight: usize,
    bytes_in_flight: u64,
    /// By the first place of each page that has been asked for: where it should end, and about its size.
    pages: BTreeMap<Place, (Sequence, u64)>,
    /// Those of them that are from a segment that has gone since.
    pub(super) stale: BTreeSet<Place>,
}

impl Reads {
    /// It may be left out for one that has been asked for already. The queue is woken when that is done.
    pub fn want_page(&mut self, read: Read, end: Sequence, bytes: u64) {
        let from = read.page().expect("the read is for a page");
        let place = |sequence| Place { sequence: Sequence(sequence), ..from };
        let mut asked = self.pages.range(place(0)..=place(u64::MAX));
        if asked.clone().count() >= READS_PER_LANE
            || asked.any(|(first, (end, _))| (first.sequence..*end).contains(&from.sequence))
        {
            return;
        }
        let is_large = bytes >= LARGE as u64;
        let line = if is_large { &mut self.large } else { &mut self.wanted };
        line.push_back(read);
        // A large message is read alone.
        self.pages.insert(from, (end, if is_large { MAX_BYTES_IN_FLIGHT } else { bytes }));
    }

    /// For one that is for no page.
    pub fn want(&mut self, read: Read) {
        self.wanted.push_back(read);
    }

    /// The pages that have been asked for among these places are not to be used.
    pub fn spoil(&mut self, places: Range<Place>) {
        self.stale.extend(self.pages.range(places).map(|(from, _)| *from));
    }

    /// Whether no read waits for its turn, so that there is room for some that are not needed yet.
    pub fn is_prompt(&self) -> bool {
        self.wanted.len() <= 1
    }

    /// Every queue's expiry waits for it, so it goes first.
    pub(super) fn want_deadlines(&mut self, read: Read) {
        self.wanted.push_front(read);
    }

    pub fn poll(&mut self, has_room_for_large: impl FnOnce() -> bool) -> Option<Read> {
        if self.in_flight >= MAX_IN_FLIGHT || self.bytes_in_flight >= MAX_BYTES_IN_FLIGHT {
            return None;
        }
        // They take turns, so that neither kind starves the other.
        let is_turn_of_large = !mem::take(&mut self.was_large) || self.wanted.is_empty();
        let large = self.large.pop_front_if(|_| is_turn_of_large && has_room_for_large());
        self.was_large = large.is_some();
        let read = large.or_else(|| self.wanted.pop_front())?;
        self.in_flight += 1;
        if let Some(from) = read.page() {
            self.bytes_in_flight += self.pages[&from].1;
        }
        Some(read)
    }

    /// Ends a read, of the page from a place or of something else, and returns the lane that waits for it.
    pub fn finish(&mut self, page: Option<Place>) -> Option<LaneId> {
        self.in_flight -= 1;
        self.stale.remove(&page?);
        self.bytes_in_flight -= self.pages.remove(&page?)?.1;
        page.map(|from| from.lane)
    }
}
