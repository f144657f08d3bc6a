//! A channel: its consumers, their limits, and the deliveries that it has yet to settle.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::confirms::Confirms;
use super::unacked::Deliveries;
use super::{ConsumerId, ConsumerRef};
use crate::engine::IdMap;
use crate::model::{DeliveryTag, Name, QueueId};

#[derive(Clone, Copy, Default)]
pub struct Prefetch {
    /// Zero is no limit.
    pub limit: u16,
    pub used: usize,
}

impl Prefetch {
    #[inline]
    pub fn has_room(self) -> bool {
        self.limit == 0 || self.used < self.limit.into()
    }
}

pub struct Consumer {
    pub tag: Name,
    pub queue: QueueId,
    pub no_ack: bool,
    pub exclusive: bool,
    pub prefetch: Prefetch,
    /// It has lost its turn at the queue until it settles something.
    pub parked: bool,
}

#[derive(Default)]
pub struct Channel {
    pub consumers: IdMap<ConsumerId, Consumer>,
    pub tags: BTreeMap<Name, ConsumerId>,
    /// The limit for each consumer that subscribes from now on.
    pub consumer_prefetch: u16,
    /// The limit on all consumers together, and those that wait for it.
    pub prefetch: Prefetch,
    pub parked: VecDeque<ConsumerRef>,
    pub unacked: Deliveries,
    pub confirms: Option<Confirms>,
    last_tag: DeliveryTag,
}

impl Channel {
    #[inline]
    pub fn next_tag(&mut self) -> DeliveryTag {
        self.last_tag = self.last_tag + 1;
        self.last_tag
    }

    /// Gives back the room that one delivery took. Returns whether the consumer gets its turn back.
    #[inline]
    pub fn release(&mut self, id: ConsumerId) -> bool {
        self.prefetch.used -= 1;
        self.consumers.get_mut(&id).is_some_and(|consumer| {
            consumer.prefetch.used -= 1;
            mem::take(&mut consumer.parked)
        })
    }
}
