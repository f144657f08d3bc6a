//! A channel's unsettled deliveries, by tag.

use std::collections::VecDeque;
use std::time::Duration;

use super::ConsumerId;
use crate::engine::queue::Lease;
use crate::model::{DeliveryTag, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Unacked {
    pub lease: Lease,
    /// None if it was fetched with a get.
    pub consumer: Option<ConsumerId>,
    delivered: Timestamp,
    /// How long the client may hold it.
    pub timeout: Option<Duration>,
}

impl Unacked {
    #[inline]
    pub fn new(
        lease: Lease,
        consumer: Option<ConsumerId>,
        delivered: Timestamp,
        timeout: Option<Duration>,
    ) -> Self {
        Self { lease, consumer, delivered, timeout }
    }

    #[inline]
    pub fn due(&self) -> Timestamp {
        self.timeout.map_or(Timestamp::NEVER, |timeout| self.delivered + timeout)
    }
}

/// In order of tags. A delivery settled out of turn leaves a gap, until gaps outnumber deliveries.
#[derive(Default)]
pub struct UnackedList {
    slots: VecDeque<(DeliveryTag, Option<Unacked>)>,
    gaps: usize,
}

impl UnackedList {
    #[inline]
    pub fn push(&mut self, tag: DeliveryTag, unacked: Unacked) {
        self.slots.push_back((tag, Some(unacked)));
    }

    #[inline]
    fn position(&self, tag: DeliveryTag) -> Option<usize> {
        let at = match self.slots.front()? {
            (first, _) if *first == tag => 0,
            _ => self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok()?,
        };
        self.slots[at].1.is_some().then_some(at)
    }

    pub fn contains(&self, tag: DeliveryTag) -> bool {
        self.position(tag).is_some()
    }

    #[inline]
    pub fn remove(&mut self, tag: DeliveryTag) -> Option<Unacked> {
        let at = self.position(tag)?;
        let unacked = self.slots[at].1.take();
        self.gaps += 1;
        while self.slots.pop_front_if(|(_, slot)| slot.is_none()).is_some() {
            self.gaps -= 1;
        }
        if self.gaps > self.slots.len() / 2 {
            self.slots.retain(|(_, slot)| slot.is_some());
            self.gaps = 0;
        }
        unacked
    }

    /// Removes the oldest delivery, unless its tag is above `last`.
    #[inline]
    pub fn pop_up_to(&mut self, last: DeliveryTag) -> Option<(DeliveryTag, Unacked)> {
        let &(first, _) = self.slots.front().filter(|(first, _)| *first <= last)?;
        Some((first, self.remove(first)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = Unacked> {
        self.slots.iter().filter_map(|(_, slot)| *slot)
    }

    /// Takes back deliveries that were removed.
    pub fn restore(&mut self, deliveries: impl Iterator<Item = (DeliveryTag, Unacked)>) {
        self.slots.retain(|(_, slot)| slot.is_some());
        self.gaps = 0;
        self.slots.extend(deliveries.map(|(tag, unacked)| (tag, Some(unacked))));
        self.slots.make_contiguous().sort_by_key(|(tag, _)| *tag);
    }
}
