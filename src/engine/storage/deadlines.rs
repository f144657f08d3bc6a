//! The deadlines of messages with a time to live of their own, in order across all queues.
//!
//! Each run has its deadlines sorted on disk, and they are read a block at a time as they fall due. A
//! deadline is never cancelled: one whose message is gone is passed over when its time comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;

use super::Reads;
use crate::model::{Deadline, RunId, Timestamp};

type Heap<T> = BinaryHeap<Reverse<T>>;

/// A block of a run's deadlines, after the time of the first of them.
type Block = (Timestamp, RunId, usize);

const BUFFERED: usize = 0;
const FROZEN: usize = 1;
const LOADED: usize = 2;

#[derive(Default)]
pub struct Deadlines {
    /// Of messages in the write buffer, in the run being written, and in finished runs.
    heaps: [Heap<Deadline>; 3],
    /// The next unread block of each run.
    blocks: Heap<Block>,
    /// A block is on its way, and may hold the earliest deadline.
    loading: bool,
    /// The earliest deadline waits for something other than time.
    pub stalled: bool,
}

impl Deadlines {
    #[inline]
    pub fn push(&mut self, deadline: Deadline) {
        self.heaps[BUFFERED].push(Reverse(deadline));
    }

    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.heaps[BUFFERED].len() * size_of::<Deadline>()
    }

    pub fn freeze(&mut self) {
        self.heaps[FROZEN] = mem::take(&mut self.heaps[BUFFERED]);
    }

    /// The frozen deadlines are on disk in `run` now, or with no run, all their messages were gone.
    pub fn thaw(&mut self, run: Option<RunId>) {
        if let Some((Reverse(first), run)) = mem::take(&mut self.heaps[FROZEN]).peek().zip(run) {
            self.add_run(first.at, run);
        }
    }

    /// Notes a run whose deadlines, if it has any, are no earlier than `from`.
    pub fn add_run(&mut self, from: Timestamp, run: RunId) {
        self.blocks.push(Reverse((from, run, 0)));
    }

    pub fn loaded(&mut self, deadlines: Vec<Deadline>, next: Option<Block>) {
        self.heaps[LOADED].extend(deadlines.into_iter().map(Reverse));
        self.blocks.extend(next.map(Reverse));
        self.loading = false;
    }

    fn earliest(&self) -> Option<(Deadline, usize)> {
        (0..self.heaps.len()).filter_map(|heap| Some((self.heaps[heap].peek()?.0, heap))).min()
    }

    /// The earliest deadline, if it has come and no unread block can hold an earlier one.
    pub fn due(&mut self, now: Timestamp, reads: &mut Reads) -> Option<Deadline> {
        let earliest = self.earliest().map(|(deadline, _)| deadline).filter(|deadline| deadline.at <= now);
        let horizon = earliest.map_or(now, |deadline| deadline.at);
        if let Some(&Reverse((from, run, block))) = self.blocks.peek()
            && from <= horizon
            && !self.loading
        {
            self.blocks.pop();
            self.loading = true;
            reads.want_deadlines(run, block);
        }
        earliest.filter(|_| !self.loading)
    }

    /// Removes the deadline that [`due`](Self::due) gave.
    pub fn pop(&mut self) {
        if let Some((_, heap)) = self.earliest() {
            self.heaps[heap].pop();
        }
    }

    /// Whether every deadline up to `time` has been dealt with.
    pub fn are_met_through(&self, time: Timestamp) -> bool {
        !self.loading && self.next_at().is_none_or(|next| next > time)
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.next_at().filter(|_| !self.loading && !self.stalled)
    }

    fn next_at(&self) -> Option<Timestamp> {
        let block = self.blocks.peek().map(|Reverse((from, ..))| *from);
        let earliest = self.earliest().map(|(deadline, _)| deadline.at);
        earliest.into_iter().chain(block).min()
    }
}
