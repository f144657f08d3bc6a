//! Acks, rejects and requeues, and the channels that take too long over them.

use std::iter;
use std::ops::Range;

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Chore, SharedLimit, Unacked};
use crate::engine::queue::Queue;
use crate::engine::storage::Storage;
use crate::engine::stream::MemberId;
use crate::model::{Count, Death, DeliveryTag, Label, Refusal, Verdict};

/// So many acks in a streak are about as much work as one alone.
const ACKS_IN_A_STEP: usize = 8;

impl Engine {
    #[inline]
    pub(super) fn settle(
        &mut self,
        origin: Origin,
        tag: DeliveryTag,
        multiple: bool,
        verdict: Verdict,
    ) -> Result<(), Refusal> {
        let channel = self.channel(origin);
        let unknown = || Refusal::UnknownDeliveryTag(tag);
        let last = match (multiple, tag) {
            (false, _) => {
                let delivery = channel.unacked.remove(tag).ok_or_else(unknown)?;
                match &mut channel.transaction {
                    Some(transaction) => transaction.settlements.push((delivery, verdict)),
                    None => self.settle_one(origin, delivery, verdict),
                }
                return Ok(());
            }
            (true, DeliveryTag(0)) => channel.last_tag,
            (true, _) => channel.unacked.contains(tag).then_some(tag).ok_or_else(unknown)?,
        };
        match &mut channel.transaction {
            Some(transaction) => {
                let deliveries = iter::from_fn(|| channel.unacked.pop_up_to(last));
                transaction.settlements.extend(deliveries.map(|delivery| (delivery, verdict)));
            }
            None => {
                self.start_chore(origin.connection, Chore::Settle { channel: origin.channel, last, verdict })
            }
        }
        Ok(())
    }

    /// This is no part of a transaction.
    pub(super) fn requeue_all(&mut self, origin: Origin) {
        let (channel, last) = (origin.channel, self.channel(origin).last_tag);
        self.start_chore(origin.connection, Chore::Settle { channel, last, verdict: Verdict::Requeue });
    }

    #[inline]
    pub(super) fn ack_each(&mut self, origin: Origin, mut tags: Range<DeliveryTag>) -> Result<(), Refusal> {
        while !tags.is_empty() {
            let is_deferred = self.channel(origin).transaction.is_some();
            let streak = if is_deferred { None } else { self.ack_streak(origin, &tags) };
            if streak.is_none() {
                self.settle(origin, tags.start, false, Verdict::Ack)?;
            }
            tags.start = tags.start + streak.unwrap_or(1) as u64;
        }
        Ok(())
    }

    /// Settles one or more of the oldest deliveries up to `last`, and returns how many, if there are any.
    #[inline]
    pub(super) fn settle_oldest(
        &mut self,
        origin: Origin,
        last: DeliveryTag,
        verdict: Verdict,
    ) -> Option<usize> {
        let unacked = &mut self.channel(origin).unacked;
        if verdict == Verdict::Ack {
            let oldest = unacked.oldest().filter(|oldest| *oldest <= last)?;
            return self.ack_streak(origin, &(oldest..last + 1));
        }
        let delivery = unacked.pop_up_to(last)?;
        self.settle_one(origin, delivery, verdict);
        Some(1)
    }

    /// Acks as many of `tags` as can go in one step, and returns how many.
    #[inline]
    fn ack_streak(&mut self, origin: Origin, tags: &Range<DeliveryTag>) -> Option<usize> {
        let (first, load) = self.channel(origin).unacked.pop_streak(tags)?;
        if let Some((queue, storage)) = self.release(origin, &first, load.count as usize, Verdict::Ack) {
            queue.settle_from(&first.lease, load, storage);
        }
        Some(load.count as usize)
    }

    pub(super) fn settle_one(&mut self, origin: Origin, delivery: Unacked, verdict: Verdict) {
        let (lease, now) = (delivery.lease, self.now);
        let Some((queue, storage)) = self.release(origin, &delivery, 1, verdict) else { return };
        match verdict {
            Verdict::Ack => queue.settle(&lease, storage),
            Verdict::Reject => queue.discard(lease, Death::Rejected, storage),
            Verdict::Requeue | Verdict::Fail => queue.requeue(lease, verdict, now, storage),
        }
    }

    /// Gives back the room that some deliveries took, from `first` on. Returns their queue, unless it has gone
    /// or is a stream, in which they are settled at once.
    #[inline]
    fn release(
        &mut self,
        origin: Origin,
        first: &Unacked,
        count: usize,
        verdict: Verdict,
    ) -> Option<(&mut Queue, &mut Storage)> {
        let Unacked { tag, lease, consumer, .. } = *first;
        self.effort += 1 + count / ACKS_IN_A_STEP;
        let client = self.clients.touch(origin.connection);
        client.has_settled |= lease.durable;
        let was_saturated = client.is_saturated();
        let channel = client.channel(origin.channel);
        let acks = if verdict == Verdict::Ack { count as u64 } else { 0 };
        channel.flow.add(Count::Ack as usize, acks, self.now);
        if !channel.timeouts.is_empty() {
            channel.timeouts.extract_if(tag..tag + count as u64, |_, _| true).for_each(drop);
        }
        let was_full = !channel.prefetch.has_room();
        let resumed = consumer.and_then(|id| channel.credit(id, count));
        if was_full && channel.prefetch.has_room() {
            self.clients.eased.push(SharedLimit::Prefetch(origin.connection, origin.channel));
        }
        let unacked = SharedLimit::Unacked(origin.connection);
        if was_saturated && self.clients.eased.last() != Some(&unacked) {
            self.clients.eased.push(unacked);
        }

        let queue = self.queues.get_mut(&lease.place.lane.queue())?;
        queue.outgoing.add(Count::Ack, acks, self.now);
        self.hosts[queue.host].flow.add(Count::Ack as usize, acks, self.now);
        if let Some(who) = resumed {
            queue.consumers.wait_turn(who);
        }
        self.agenda.wake(queue);
        let Some((stream, consumer)) =
            lease.place.lane.partition().and_then(|_| self.streams.get_mut(&queue.id).zip(consumer))
        else {
            return Some((queue, &mut self.storage));
        };
        let member = MemberId(origin.connection, origin.channel, consumer);
        stream.settle(member, lease.place, count as u64, verdict, &mut queue.consumers, &mut self.storage);
        None
    }

    /// Closes the channels that hold a delivery past its consumer timeout.
    pub(in crate::engine) fn close_overdue_channels(&mut self) {
        while let Some((connection, channel, timeout)) = self.clients.poll_overdue(self.now) {
            let refusal = Refusal::ConsumerTimeout { channel, milliseconds: timeout.as_millis() };
            self.refuse(Origin { connection, channel }, Label::default(), refusal);
        }
    }
}
