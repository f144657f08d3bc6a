//! A queue's consumers, and whose turn it is.

use std::collections::{BTreeSet, VecDeque};

use super::ConsumerRef;
use crate::engine::sparse::{Empty, Sparse};

#[derive(Default)]
pub struct Consumers {
    /// In order of priority, then of arrival.
    pub all: BTreeSet<ConsumerRef>,
    /// One of them keeps all others away.
    pub exclusive: bool,
    /// On a queue with a single active consumer, the only one that takes turns.
    pub active: Option<ConsumerRef>,
    /// Those that may have room, in order of priority, then of how long they have waited.
    turns: VecDeque<ConsumerRef>,
}

impl Empty for Consumers {
    const EMPTY: &Self =
        &Self { all: BTreeSet::new(), exclusive: false, active: None, turns: VecDeque::new() };
}

impl Consumers {
    #[inline]
    pub fn next(&self) -> Option<ConsumerRef> {
        self.turns.front().copied()
    }

    /// Takes the next one out of the line.
    #[inline]
    pub fn skip(&mut self) {
        self.turns.pop_front();
    }

    /// The next one has had its turn.
    #[inline]
    pub fn rotate(&mut self) {
        if self.turns.len() > 1
            && let Some(who) = self.turns.pop_front()
        {
            self.wait_turn(who);
        }
    }

    /// Puts a consumer in line, behind all of its priority.
    #[inline]
    pub fn wait_turn(&mut self, who: ConsumerRef) {
        if self.turns.back().is_none_or(|last| last.priority <= who.priority) {
            self.turns.push_back(who);
        } else {
            self.turns.insert(self.turns.partition_point(|other| other.priority <= who.priority), who);
        }
    }

    pub fn stand_down(&mut self, who: ConsumerRef) {
        self.turns.retain(|other| *other != who);
        self.active.take_if(|active| *active == who);
    }
}

impl Sparse<Consumers> {
    pub fn remove(&mut self, who: ConsumerRef) {
        self.stand_down(who);
        self.all.remove(&who);
        if self.all.is_empty() {
            *self = Self::default();
        }
    }
}
