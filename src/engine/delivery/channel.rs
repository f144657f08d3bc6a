//! A channel: its consumers, their limits, and the deliveries that it has yet to settle.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::num::NonZeroU32;
use std::time::Duration;

use super::confirms::Confirms;
use foldhash::HashMap;

use super::unacked::UnackedList;
use super::{ConsumerId, ConsumerRef, Transaction, Unacked};
use crate::engine::roster::Roster;
use crate::model::{Count, DeliveryTag, Meter, Name, QueueId, TableBuf, Timestamp};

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

    pub fn room(self) -> usize {
        if self.limit == 0 { usize::MAX } else { usize::from(self.limit).saturating_sub(self.used) }
    }
}

pub struct Consumer {
    pub who: ConsumerRef,
    pub tag: Name,
    pub queue: QueueId,
    pub no_ack: bool,
    pub exclusive: bool,
    pub arguments: TableBuf,
    pub prefetch: Prefetch,
    /// How long it may hold a delivery.
    pub timeout: Option<Duration>,
    /// It has lost its turn at the queue until its own prefetch has room.
    pub parked: bool,
}

impl Consumer {
    /// Returns whether it was parked and now gets its turn back.
    #[inline]
    pub fn resume(&mut self) -> bool {
        self.prefetch.has_room() && mem::take(&mut self.parked)
    }
}

#[derive(Default)]
pub struct Channel {
    pub consumers: Roster<ConsumerId, Consumer>,
    consumers_made: u32,
    pub tags: HashMap<Name, ConsumerId>,
    /// The limit for each consumer that subscribes from now on.
    pub consumer_prefetch: u16,
    /// The limit on all consumers together, and those that wait for it.
    pub prefetch: Prefetch,
    pub parked: VecDeque<ConsumerRef>,
    pub unacked: UnackedList,
    pub confirms: Option<Box<Confirms>>,
    pub transaction: Option<Box<Transaction>>,
    /// When each delivery that has a timeout runs out of time, and how long it had.
    pub timeouts: BTreeMap<DeliveryTag, (Timestamp, Duration)>,
    /// No delivery runs out of time before this.
    pub(super) timer: Option<Timestamp>,
    pub last_tag: DeliveryTag,
    /// The queue that takes its publishes, unrouted.
    pub diverted: Option<Name>,
    pub flow: Meter<{ Count::ALL }>,
    /// It stays only for its deliveries to be requeued.
    pub is_closing: bool,
}

impl Channel {
    pub fn tagged(&self, tag: &Name) -> Option<ConsumerRef> {
        self.tags.get(tag).map(|id| self.consumers[id].who)
    }

    pub(super) fn new_consumer_id(&mut self) -> ConsumerId {
        loop {
            self.consumers_made = self.consumers_made.wrapping_add(1);
            let id = NonZeroU32::new(self.consumers_made).map(ConsumerId);
            if let Some(id) = id.filter(|id| !self.consumers.contains_key(id)) {
                return id;
            }
        }
    }

    #[inline]
    pub fn next_tag(&mut self) -> DeliveryTag {
        self.last_tag = self.last_tag + 1;
        self.last_tag
    }

    /// Gives back the room that some deliveries took. Returns the consumer if it gets its turn back.
    #[inline]
    pub fn credit(&mut self, id: ConsumerId, count: usize) -> Option<ConsumerRef> {
        self.prefetch.used -= count;
        let consumer = self.consumers.get_mut(&id)?;
        consumer.prefetch.used -= count;
        consumer.resume().then_some(consumer.who)
    }

    /// Returns when the delivery must have been settled, if ever.
    #[inline(always)]
    pub fn hold(
        &mut self,
        delivery: Unacked,
        timeout: Option<Duration>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.unacked.push(delivery);
        let timeout = timeout?;
        self.timeouts.insert(delivery.tag, (now + timeout, timeout));
        Some(now + timeout)
    }
}
