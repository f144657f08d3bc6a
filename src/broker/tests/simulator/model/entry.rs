//! One copy of a message, through all the queues that it passes.
//!
//! Much happens to it out of sight, so it has a set of states that it may be in. Time widens that set, and
//! whatever the engine says of the message narrows it. If none is left, a promise is broken.

use std::collections::BTreeMap;
use std::time::Duration;

use super::super::mix::Mix;
use super::super::plan::{DEAD, Queue};
use super::super::post::Post;
use super::super::timeline::Timeline;
use super::state::{Span, Stage, State, gone};
use crate::model::{Peeked, Timestamp};

/// A message's number, and if the exchange has copied it, the queue that this copy is for.
pub type Key = (u32, Option<Queue>);

#[derive(Clone, Debug)]
pub struct Entry {
    pub post: Post,
    pub states: Timeline<Vec<State>>,
    /// What `redelivered` must say in each stay, unless either answer will do. No crash takes these back.
    pub marks: BTreeMap<(Queue, u32), Option<bool>>,
}

impl Entry {
    pub fn new(post: Post) -> Self {
        Self { post, states: Timeline::new(vec![gone()]), marks: BTreeMap::new() }
    }

    pub fn states(&self) -> &[State] {
        self.states.latest()
    }

    pub fn may(&self, test: impl Fn(&State) -> bool) -> bool {
        self.states().iter().any(test)
    }

    pub fn must(&self, test: impl Fn(&State) -> bool) -> bool {
        self.states().iter().all(test)
    }

    pub fn mark(&self, state: &State) -> Option<bool> {
        self.marks.get(&(state.queue, state.moves)).copied().unwrap_or(Some(false))
    }

    pub fn body_size(&self) -> u64 {
        4 + self.post.spec.padding as u64
    }

    /// When it expires, in a state in which it has joined its queue.
    pub fn deadline(&self, state: &State, mix: &Mix) -> Span<Timestamp> {
        let ttl = [self.post.spec.ttl, mix.plan(state.queue).ttl].into_iter().flatten().min();
        let Some(ttl) = ttl.filter(|_| state.queue != DEAD).map(Duration::from_millis) else {
            return Span::at(Timestamp::NEVER);
        };
        Span { first: state.arrived.first + ttl, last: state.arrived.last + ttl }
    }
}

impl State {
    pub fn is_durable(&self, mix: &Mix) -> bool {
        self.stage != Stage::Gone && mix.plan(self.queue).keeps(self.persistent)
    }

    /// What it is once it has died.
    pub fn dead(self, mix: &Mix) -> Self {
        if mix.plan(self.queue).dead_letters { self.with(Stage::Dying) } else { gone() }
    }

    /// Whether a peek at `source` would show it so.
    pub fn fits(&self, source: Queue, peeked: &Peeked) -> bool {
        let has_its_times = match self.stage {
            Stage::Scheduled => peeked.due == self.due,
            Stage::Retrying => peeked.due.is_some_and(|due| self.backoff.contains(due)),
            _ => peeked.due.is_none(),
        };
        has_its_times
            && self.arrived.contains(peeked.arrived)
            && (self.queue, self.shown(), self.requeues) == (source, Some(peeked.state), peeked.attempts)
    }

    /// With the times that a peek has shown.
    pub fn as_peeked(self, peeked: &Peeked) -> Self {
        let backoff = peeked.due.filter(|_| self.stage == Stage::Retrying).map_or(self.backoff, Span::at);
        Self { arrived: Span::at(peeked.arrived), backoff, ..self }
    }
}

/// A message in one of its states.
#[derive(Clone, Copy)]
pub struct Standing<'a>(pub &'a Post, pub &'a State);

impl Standing<'_> {
    /// Whether it is nearer the front than another in the same queue, once both have joined that.
    pub fn precedes(self, other: Self, mix: &Mix) -> bool {
        let plan = mix.plan(self.1.queue);
        let (own, others) = (plan.lane(self.0), plan.lane(other.0));
        if own != others {
            // A quorum queue's two lanes take turns.
            return own > others && !plan.quorum;
        }
        self.was_due_before(other)
            || self.1.stage != Stage::Scheduled && self.1.arrival.last < other.1.arrival.first
    }

    fn was_due_before(self, other: Self) -> bool {
        self.1.due.zip(other.1.due).is_some_and(|(own, others)| own < others)
    }

    /// Whether `other` cannot be delivered while this one stands so.
    pub fn bars(self, other: Self, mix: &Mix) -> bool {
        let plan = mix.plan(other.1.queue);
        let is_same_lane = plan.lane(self.0) == plan.lane(other.0);
        let has_key = plan.ordered && self.0.key.is_some();
        let counts = match self.1.stage {
            // Other keys may pass it.
            _ if has_key && !(is_same_lane && self.0.key == other.0.key) => false,
            Stage::Ready => true,
            Stage::Retrying => has_key,
            Stage::Scheduled => is_same_lane,
            _ => false,
        };
        counts && self.1.queue == other.1.queue && self.precedes(other, mix)
    }
}
