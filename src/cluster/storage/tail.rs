//! The ends of the log, and its newest batches. Nodes that keep up never read the disk.

use std::collections::VecDeque;

use crate::model::{Index, Position};
use crate::store::Logged;

/// What a batch takes in memory beside its records.
const OVERHEAD: usize = 128;

pub struct Tail {
    /// The last batch that has been purged, the first that is there, and the last.
    pub base: Position,
    pub first: Index,
    pub last: Position,
    recent: VecDeque<Logged>,
    /// What those weigh, and how much of that may stay once they can be read from the disk.
    weight: usize,
    room: usize,
    pub synced: Index,
}

pub fn weight(batch: &Logged) -> usize {
    batch.records.len() + OVERHEAD
}

impl Tail {
    pub fn new(base: Position, last: Position, room: usize) -> Self {
        Self {
            base,
            first: base.index + 1,
            last,
            recent: VecDeque::new(),
            weight: 0,
            room,
            synced: last.index,
        }
    }

    pub fn push(&mut self, batch: Logged) {
        if self.last.index < self.first {
            self.first = batch.position.index;
        }
        (self.last, self.weight) = (batch.position, self.weight + weight(&batch));
        self.recent.push_back(batch);
        self.note_synced(self.synced);
    }

    pub fn note_synced(&mut self, last: Index) {
        self.synced = last;
        while self.weight > self.room && self.drop_oldest_up_to(last) {}
    }

    fn drop_oldest_up_to(&mut self, last: Index) -> bool {
        let oldest = self.recent.pop_front_if(|oldest| oldest.position.index <= last);
        oldest.map(|oldest| self.weight -= weight(&oldest)).is_some()
    }

    /// Whether the disk is so far behind that no more should come.
    pub fn is_full(&self) -> bool {
        self.weight > self.room
    }

    pub fn cut(&mut self, last: Position) {
        self.last = self.last.min(last).max(self.base);
        self.synced = self.synced.min(last.index);
        while let Some(batch) = self.recent.pop_back_if(|batch| batch.position.index > last.index) {
            self.weight -= weight(&batch);
        }
    }

    pub fn purge(&mut self, base: Position) {
        (self.base, self.first) = (base, self.first.max(base.index + 1));
        if self.last.index <= base.index {
            self.last = base;
        }
        while self.drop_oldest_up_to(base.index) {}
    }

    /// The batches from this one on, if it is in memory.
    pub fn from(&self, index: Index) -> Option<impl Iterator<Item = &Logged>> {
        let at = index.0.checked_sub(self.recent.front()?.position.index.0)?;
        Some(self.recent.range(self.recent.len().min(at as usize)..))
    }
}
