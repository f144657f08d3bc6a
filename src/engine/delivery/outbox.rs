//! The events for one connection, in order, with a bound on how many may be on their way.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use crate::model::{AT_ONCE, ChannelNumber, Delivery, Event, EventKind, Index, Name, Weight};

#[derive(Default)]
pub struct Outbox {
    ready: Vec<Event>,
    /// An event that waits for a commit, and all that came after it.
    held: VecDeque<(Index, Event)>,
    /// Of all events that the front end has not taken.
    weight: Weight,
    window: Weight,
    /// Nobody will read any more.
    pub abandoned: bool,
}

impl Outbox {
    /// `window` is the weight from which there is no more room.
    pub fn new(window: Weight) -> Self {
        Self { window, ..Self::default() }
    }

    #[inline]
    pub fn has_room_for_deliveries(&self) -> bool {
        self.weight.deliveries < self.window.deliveries && !self.abandoned
    }

    #[inline]
    pub fn has_room_for_answers(&self) -> bool {
        self.weight.answers < self.window.answers || self.abandoned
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

    /// Adds a delivery to the last event, if that is for the same consumer and waits as long.
    #[inline]
    pub fn deliver(&mut self, safe_at: Index, channel: ChannelNumber, to: &Name, delivery: Delivery) {
        let last = match self.held.back_mut() {
            Some((awaited, last)) => (*awaited >= safe_at).then_some(last),
            None => self.ready.last_mut().filter(|_| safe_at == AT_ONCE),
        };
        let more = delivery.weight();
        match last {
            Some(Event { channel: same, kind: EventKind::Delivered { consumer, deliveries, weight } })
                if *same == channel && Arc::ptr_eq(consumer, to) =>
            {
                self.weight.deliveries += more;
                *weight += more;
                deliveries.push(delivery);
            }
            _ => {
                let kind =
                    EventKind::Delivered { consumer: to.clone(), deliveries: vec![delivery], weight: more };
                self.push_after(safe_at, Event { channel, kind });
            }
        }
    }

    /// The weight of the deliveries that there is room for.
    pub fn room(&self) -> usize {
        self.window.deliveries.saturating_sub(self.weight.deliveries)
    }

    pub fn unread(&self) -> usize {
        self.weight.total()
    }

    pub fn taken(&mut self, weight: Weight) {
        self.weight -= weight;
    }

    pub fn take_events(&mut self, committed: Index) -> Vec<Event> {
        while let Some((_, event)) = self.held.pop_front_if(|(safe_at, _)| *safe_at <= committed) {
            self.ready.push(event);
        }
        if self.held.is_empty() {
            self.held.shrink_to_fit();
        }
        mem::take(&mut self.ready)
    }

    pub fn awaited(&self) -> Option<Index> {
        self.held.front().map(|(safe_at, _)| *safe_at)
    }
}
