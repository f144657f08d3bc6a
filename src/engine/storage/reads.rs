//! The reads that the engine wants from runs.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use crate::model::{LARGE, LaneId, Place, QueueId, Read, RunId, Sequence};

/// These bound the memory of pages on their way in.
const MAX_IN_FLIGHT: usize = 16;
const MAX_BYTES_IN_FLIGHT: u64 = 4 << 20;

#[derive(Default)]
pub struct Reads {
    wanted: VecDeque<Read>,
    /// Those for a message that is [`LARGE`].
    large: VecDeque<Read>,
    was_large: bool,
    in_flight: usize,
    bytes_in_flight: u64,
    /// A lane has one read at a time, of about this size, and asks again when that one is done.
    lanes: BTreeMap<LaneId, u64>,
}

impl Reads {
    pub fn want_page(&mut self, run: RunId, from: Place, end: Sequence, bytes: u64) {
        self.lanes.entry(from.lane).or_insert_with(|| {
            let line = if bytes < LARGE as u64 { &mut self.wanted } else { &mut self.large };
            line.push_back(Read::Page { run, from, end });
            // A large message is read alone.
            if bytes < LARGE as u64 { bytes } else { MAX_BYTES_IN_FLIGHT }
        });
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
        if let Read::Page { from, .. } = read {
            self.bytes_in_flight += self.lanes[&from.lane];
        }
        Some(read)
    }

    /// Ends a read, of a page of `lane` or else of deadlines, and returns the queue that waits for it.
    pub fn finish(&mut self, lane: Option<LaneId>) -> Option<QueueId> {
        self.in_flight -= 1;
        self.bytes_in_flight -= self.lanes.remove(&lane?)?;
        lane.map(LaneId::queue)
    }
}
