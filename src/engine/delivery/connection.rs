//! A client's connection as the engine sees it: channels that share one ordered stream of events.

use std::collections::{BTreeSet, VecDeque};

use super::outbox::Outbox;
use super::{Channel, ConsumerRef, Lease, Outcome, Room, Seat, Unacked};
use crate::engine::Quotas;
use crate::engine::roster::Roster;
use crate::model::{
    ChannelNumber, Count, Delivery, DeliveryTag, Event, EventKind, Index, LaneId, Place, Portion, QueueId,
    Refusal, Streamed, Timestamp, Verdict, Weight,
};

#[derive(Default)]
pub struct Connection {
    pub seat: Option<Seat>,
    pub channels: Roster<ChannelNumber, Box<Channel>>,
    pub outbox: Outbox,
    /// Its next request waits for these.
    pub chores: VecDeque<Chore>,
    pub exclusive_queues: BTreeSet<QueueId>,
    /// It has settled a durable message or edited a durable row since it last flushed, or closed a channel.
    pub has_settled: bool,
    /// Its next request waits for disk or memory, and it has been told so.
    pub is_held: bool,
    /// The limit on its unacked deliveries, and how many more it may get before they are counted again.
    pub(super) max_unacked: usize,
    pub(super) credit: usize,
    /// Consumers that wait for the client to settle some of those.
    pub(super) saturated: VecDeque<ConsumerRef>,
    /// Consumers that wait for the client to read what it has been sent.
    pub(super) parked: VecDeque<ConsumerRef>,
    /// The channels that owe confirms.
    confirming: Vec<ChannelNumber>,
    /// Publishes that have been confirmed, and that its virtual host has yet to count.
    pub(super) confirmed: u64,
    /// The memory that its channels' transactions hold.
    pub(super) uncommitted_bytes: usize,
    pub(super) touched: bool,
}

#[derive(Clone, Copy)]
pub enum Chore {
    /// Settles a channel's deliveries up to a tag.
    Settle {
        channel: ChannelNumber,
        last: DeliveryTag,
        verdict: Verdict,
    },
    RemoveChannel(ChannelNumber),
    /// Tells a queue that a consumer has left it.
    LeaveQueue(QueueId),
    RetireQueue(QueueId),
    RemoveConnection,
}

/// A consumer with room for one more message.
pub struct Taker<'a> {
    who: ConsumerRef,
    channel: &'a mut Channel,
    outbox: &'a mut Outbox,
    credit: &'a mut usize,
    pub no_ack: bool,
}

impl Connection {
    pub fn new(quotas: &Quotas, max_unacked: usize) -> Self {
        let window = Weight { deliveries: quotas.unread_deliveries, answers: quotas.unread_replies };
        Self { outbox: Outbox::new(window), max_unacked, ..Self::default() }
    }

    pub fn consumers(&self) -> usize {
        self.channels.values().map(|channel| channel.consumers.len()).sum()
    }

    #[inline]
    pub fn is_saturated(&self) -> bool {
        !self.saturated.is_empty()
    }

    /// Whether it may hold one more unacked delivery.
    #[inline]
    pub(super) fn has_credit(&mut self) -> bool {
        if self.credit == 0 {
            let held = self.channels.values().map(|channel| {
                let deferred = channel.transaction.as_ref().map_or(0, |open| open.settlements.len());
                channel.unacked.count() + deferred
            });
            self.credit = self.max_unacked.saturating_sub(held.sum());
        }
        self.credit > 0
    }

    /// Takes the credit for a get, which cannot wait for it as a consumer does.
    pub fn claim_unacked(&mut self) -> Result<(), Refusal> {
        if !self.has_credit() {
            return Err(Refusal::LimitReached { setting: "max_unacked", limit: self.max_unacked });
        }
        self.credit -= 1;
        Ok(())
    }

    /// A channel that is known to be open.
    #[inline]
    pub fn channel(&mut self, number: ChannelNumber) -> &mut Channel {
        self.channels.get_mut(&number).expect("nothing refers to a closed channel")
    }

    /// The consumer, if it has room. If not, it is parked at the limit that stops it.
    #[inline(always)]
    pub fn taker(&mut self, who: ConsumerRef) -> Option<Taker<'_>> {
        let has_credit = self.has_credit();
        let channel = self.channels.get_mut(&who.channel).expect("a consumer goes with its channel");
        let consumer = channel.consumers.get_mut(&who.id).expect("a cancelled consumer has no turn");
        let no_ack = consumer.no_ack;
        if !consumer.prefetch.has_room() {
            consumer.parked = true;
        } else if !no_ack && !channel.prefetch.has_room() {
            channel.parked.push_back(who);
        } else if !no_ack && !has_credit {
            self.saturated.push_back(who);
        } else if !self.outbox.has_room_for_deliveries() {
            self.parked.push_back(who);
        } else {
            return Some(Taker { who, channel, outbox: &mut self.outbox, credit: &mut self.credit, no_ack });
        }
        None
    }

    /// Takes a consumer out of whichever line it waits in.
    pub fn unpark(&mut self, who: ConsumerRef) {
        self.parked.retain(|parked| *parked != who);
        self.saturated.retain(|parked| *parked != who);
        let channel = self.channel(who.channel);
        channel.parked.retain(|parked| *parked != who);
        channel.consumers.get_mut(&who.id).into_iter().for_each(|consumer| consumer.parked = false);
    }

    /// Counts a publish, whose outcome is confirmed if the channel asks for that. Returns whether the publisher
    /// may be waiting for it.
    #[inline]
    pub fn published(&mut self, number: ChannelNumber, outcome: Outcome) -> bool {
        let Some(confirms) = &mut self.channel(number).confirms else { return false };
        let was_idle = confirms.awaited().is_none();
        let may_wait = confirms.published(outcome);
        if was_idle {
            self.confirming.push(number);
        }
        may_wait
    }

    /// Puts the confirms that are due in the outbox, behind any return that belongs to them.
    pub fn confirm(&mut self, committed: Index, now: Timestamp) -> Option<Index> {
        let mut awaited = None::<Index>;
        self.confirming.retain(|&channel| {
            let open = self.channels.get_mut(&channel).map(|open| &mut **open);
            let Some(Channel { confirms: Some(confirms), flow, .. }) = open else { return false };
            while let Some((kind, accepted)) = confirms.due(committed) {
                flow.add(Count::Confirm as usize, accepted, now);
                self.confirmed += accepted;
                self.outbox.push(Event { channel, kind });
            }
            awaited = awaited.into_iter().chain(confirms.awaited()).min();
            confirms.awaited().is_some()
        });
        awaited
    }

    /// The events that may go out, and the index that the next one waits for.
    pub(super) fn take_events(&mut self, committed: Index, now: Timestamp) -> (Vec<Event>, Option<Index>) {
        let confirm = self.confirm(committed, now);
        let events = self.outbox.take_events(committed);
        (events, confirm.into_iter().chain(self.outbox.awaited()).min())
    }
}

impl Taker<'_> {
    /// What a delivery to it counts as.
    #[inline]
    pub fn count(&self) -> Count {
        if self.no_ack { Count::DeliverNoAck } else { Count::Deliver }
    }

    #[inline]
    pub fn next_tag(&mut self) -> DeliveryTag {
        self.channel.next_tag()
    }

    /// For a consumer that acks.
    pub fn room(&self) -> Room {
        let own = self.channel.consumers[&self.who.id].prefetch;
        Room {
            prefetch: own.limit,
            count: own.room().min(self.channel.prefetch.room()).min(*self.credit),
            weight: self.outbox.room(),
        }
    }

    /// Sends a portion of a stream, whose settling is journalled if it is `durable`. Returns when that must have
    /// happened, if ever.
    pub fn stream(
        self,
        stream: QueueId,
        portion: Portion,
        durable: bool,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let (channel, count) = (self.channel, portion.messages.len());
        let consumer = channel.consumers.get_mut(&self.who.id).expect("a taker is subscribed");
        consumer.prefetch.used += count;
        channel.prefetch.used += count;
        *self.credit -= count;
        let (timeout, consumer, first_tag) = (consumer.timeout, consumer.tag.clone(), channel.last_tag + 1);
        let lane = LaneId::of_partition(stream, portion.partition);
        for (sequence, message) in &portion.messages {
            let place = Place { lane, sequence: *sequence };
            let lease = Lease { place, deadline: Timestamp::NEVER, body_size: message.body_size(), durable };
            let unacked = Unacked::new(channel.next_tag(), lease, Some(self.who.id), now);
            channel.hold(unacked, timeout, now);
        }
        channel.flow.add_deliveries(count as u64, portion.redelivered, now);
        let kind = EventKind::Streamed(Box::new(Streamed { consumer, first_tag, portion }));
        self.outbox.push(Event { channel: self.who.channel, kind });
        timeout.map(|timeout| now + timeout)
    }

    /// Sends a delivery once `safe_at` has committed. Unless the consumer is `no_ack`, it holds the lease.
    /// Returns when it must have settled it, if ever.
    #[inline(always)]
    pub fn deliver(
        self,
        lease: Lease,
        delivery: Delivery,
        safe_at: Index,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.channel.flow.add_delivery(self.count(), delivery.redelivered, now);
        let consumer = self.channel.consumers.get_mut(&self.who.id).expect("a taker is subscribed");
        let unacked = Unacked::new(delivery.tag, lease, Some(self.who.id), now);
        self.outbox.deliver(safe_at, self.who.channel, &consumer.tag, delivery);
        if self.no_ack {
            return None;
        }
        let timeout = consumer.timeout;
        *self.credit -= 1;
        consumer.prefetch.used += 1;
        self.channel.prefetch.used += 1;
        self.channel.hold(unacked, timeout, now)
    }
}
