//! One way that a message may stand: where it is, what it waits for, and since when.

use super::super::plan::Queue;
use crate::model::{self, Timestamp};

/// Something that is only known to lie between two bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span<T> {
    pub first: T,
    pub last: T,
}

impl<T: Copy + Ord> Span<T> {
    pub fn at(exactly: T) -> Self {
        Self { first: exactly, last: exactly }
    }

    pub fn contains(self, value: T) -> bool {
        self.first <= value && value <= self.last
    }

    pub fn cover(&mut self, other: Self) {
        *self = Self { first: self.first.min(other.first), last: self.last.max(other.last) };
    }
}

/// A place in the order of all that the model knows the order of, and the time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Instant {
    pub turn: u64,
    pub time: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stage {
    Scheduled,
    Ready,
    Retrying,
    Unacked,
    /// It has died, and not yet moved.
    Dying,
    /// Or not yet published.
    #[default]
    Gone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    pub stage: Stage,
    pub queue: Queue,
    /// How often an operator has moved it. With the queue, that tells one stay from another.
    pub moves: u32,
    /// Where a dead letter comes from.
    pub died_in: Option<Queue>,
    /// It was published so, or has left a queue that kept it.
    pub persistent: bool,
    pub requeues: u32,
    /// When it is or was due, if it was scheduled.
    pub due: Option<Timestamp>,
    /// When its last backoff ends.
    pub backoff: Span<Timestamp>,
    /// When it joined its queue, as a turn and as a time.
    pub arrival: Span<u64>,
    pub arrived: Span<Timestamp>,
}

pub fn gone() -> State {
    State::default()
}

impl State {
    /// It is new in a queue, where it is scheduled if it has a `due` time.
    pub fn arriving(queue: Queue, due: Option<Timestamp>, now: Instant) -> Self {
        let stage = if due.is_some() { Stage::Scheduled } else { Stage::Ready };
        Self { stage, queue, due, arrival: Span::at(now.turn), arrived: Span::at(now.time), ..gone() }
    }

    /// The same arrival, at any time from then on.
    pub fn or_later(mut self) -> Self {
        (self.arrival.last, self.arrived.last) = (u64::MAX, Timestamp::NEVER);
        self
    }

    pub fn has_arrived_by(&mut self, now: Instant) {
        self.arrival.last = self.arrival.last.min(now.turn);
        self.arrived.last = self.arrived.last.min(now.time);
    }

    pub fn with(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    pub fn is(&self, stage: Stage, queue: Queue) -> bool {
        self.stage == stage && self.queue == queue
    }

    /// It is alive there.
    pub fn is_in(&self, queue: Queue) -> bool {
        self.queue == queue && !matches!(self.stage, Stage::Dying | Stage::Gone)
    }

    /// It can expire and overflow.
    pub fn is_in_line(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Retrying)
    }

    /// A purge or an operator can take it from there.
    pub fn waits_in(&self, queue: Queue) -> bool {
        self.is_in(queue) && self.stage != Stage::Unacked
    }

    /// It keeps its key busy there.
    pub fn is_out_of(&self, queue: Queue) -> bool {
        self.queue == queue && matches!(self.stage, Stage::Retrying | Stage::Unacked)
    }

    /// What a peek calls it.
    pub fn shown(&self) -> Option<model::State> {
        match self.stage {
            Stage::Scheduled => Some(model::State::Scheduled),
            Stage::Ready => Some(model::State::Ready),
            Stage::Retrying => Some(model::State::Retrying),
            Stage::Unacked => Some(model::State::Unacked),
            Stage::Dying | Stage::Gone => None,
        }
    }
}

/// Adds a state to a set. One that differs from another only in its times widens those of that one.
pub fn include(states: &mut Vec<State>, new: State) {
    let what = |state: &State| {
        (state.stage, state.queue, state.moves, state.died_in, state.persistent, state.requeues, state.due)
    };
    let Some(same) = states.iter_mut().find(|state| what(state) == what(&new)) else {
        return states.push(new);
    };
    same.backoff.cover(new.backoff);
    same.arrival.cover(new.arrival);
    same.arrived.cover(new.arrived);
}
