//! The reads that the engine wants from runs.

use std::collections::{BTreeSet, VecDeque};

use crate::model::{LaneId, Place, QueueId, Read, RunId, Sequence};

/// Bounds the memory of pages on their way in.
const MAX_IN_FLIGHT: usize = 16;

#[derive(Default)]
pub struct Reads {
    wanted: VecDeque<Read>,
    in_flight: usize,
    /// A lane has one read at a time, and asks again when that one is done.
    lanes: BTreeSet<LaneId>,
}

impl Reads {
    pub fn want_page(&mut self, run: RunId, from: Place, end: Sequence) {
        if self.lanes.insert(from.lane) {
            self.want(Read::Page { run, from, end });
        }
    }

    pub(super) fn want(&mut self, read: Read) {
        self.wanted.push_back(read);
    }

    pub fn poll(&mut self) -> Option<Read> {
        let read = self.wanted.pop_front_if(|_| self.in_flight < MAX_IN_FLIGHT)?;
        self.in_flight += 1;
        Some(read)
    }

    /// Ends a read, of a page of `lane` or else of deadlines, and returns the queue that waits for it.
    pub fn finish(&mut self, lane: Option<LaneId>) -> Option<QueueId> {
        self.in_flight -= 1;
        lane.filter(|lane| self.lanes.remove(lane)).map(LaneId::queue)
    }
}
