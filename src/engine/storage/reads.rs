//! The reads that the engine wants from runs.

use std::collections::{BTreeSet, VecDeque};

use crate::model::{LaneId, Place, QueueId, Read, RunId};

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
    pub fn want_page(&mut self, run: RunId, place: Place) {
        if self.lanes.insert(place.lane) {
            self.wanted.push_back(Read::Page(run, place));
        }
    }

    pub fn want_deadlines(&mut self, run: RunId, block: usize) {
        self.wanted.push_back(Read::Deadlines(run, block));
    }

    pub fn poll(&mut self) -> Option<Read> {
        let read = self.wanted.pop_front_if(|_| self.in_flight < MAX_IN_FLIGHT)?;
        self.in_flight += 1;
        Some(read)
    }

    /// Ends a read, of a page of `lane` or else of deadlines, and returns the queue that waits for it.
    pub fn finish(&mut self, lane: Option<LaneId>) -> Option<QueueId> {
        self.in_flight -= 1;
        lane.filter(|lane| self.lanes.remove(lane)).map(|lane| lane.queue)
    }
}
