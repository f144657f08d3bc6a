//! The events for one connection, in order, with a bound on how many may be on their way.

use std::collections::VecDeque;
use std::mem;

use crate::model::{AT_ONCE, Event, Index, Weight};

/// Consumers wait while this many bytes of deliveries have not reached the socket's buffer.
const DELIVERY_WINDOW: usize = 1 << 20;

/// A client that leaves this many bytes of answers unread gets no more requests served.
const ANSWER_WINDOW: usize = 16 << 20;

#[derive(Default)]
pub struct Outbox {
    ready: Vec<Event>,
    /// An event that waits for a commit, and all that came after it.
    held: VecDeque<(Index, Event)>,
    /// Of all events that the front end has not taken.
    weight: Weight,
    /// Nobody will read any more.
    pub abandoned: bool,
}

impl Outbox {
    #[inline]
    pub fn has_room_for_deliveries(&self) -> bool {
        self.weight.deliveries < DELIVERY_WINDOW && !self.abandoned
    }

    #[inline]
    pub fn has_room_for_answers(&self) -> bool {
        self.weight.answers < ANSWER_WINDOW || self.abandoned
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        self.push_after(AT_ONCE, event);
    }

    #[inline]
    pub fn push_after(&mut self, safe_at: Index, event: Event) {
        self.weight += event.weight();
        if safe_at == AT_ONCE && self.held.is_empty() {
            self.ready.push(event);
        } else {
            self.held.push_back((safe_at, event));
        }
    }

    pub fn taken(&mut self, weight: Weight) {
        self.weight -= weight;
    }

    pub fn take_events(&mut self, committed: Index) -> Vec<Event> {
        while let Some((_, event)) = self.held.pop_front_if(|(safe_at, _)| *safe_at <= committed) {
            self.ready.push(event);
        }
        mem::take(&mut self.ready)
    }

    pub fn awaited(&self) -> Option<Index> {
        self.held.front().map(|(safe_at, _)| *safe_at)
    }
}
