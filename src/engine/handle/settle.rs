//! Acks, rejects and requeues, and the channels that take too long over them.

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{SharedLimit, Unacked};
use crate::model::{AT_ONCE, Death, DeliveryTag, EventKind, Label, Refusal, Verdict};

const LAST_TAG: DeliveryTag = DeliveryTag(u64::MAX);

impl Engine {
    #[inline]
    pub(super) fn settle(
        &mut self,
        origin: Origin,
        tag: DeliveryTag,
        multiple: bool,
        verdict: Verdict,
    ) -> Result<(), Refusal> {
        let unacked = &mut self.channel(origin).unacked;
        let last = match (multiple, tag) {
            (false, _) => {
                let delivery = unacked.remove(tag).ok_or(Refusal::UnknownDeliveryTag(tag))?;
                self.settle_or_defer(origin, tag, delivery, verdict);
                return Ok(());
            }
            (true, DeliveryTag(0)) => LAST_TAG,
            (true, _) if unacked.contains(tag) => tag,
            (true, _) => return Err(Refusal::UnknownDeliveryTag(tag)),
        };
        while let Some((tag, delivery)) = self.channel(origin).unacked.pop_up_to(last) {
            self.settle_or_defer(origin, tag, delivery, verdict);
        }
        Ok(())
    }

    /// This is no part of a transaction.
    pub(super) fn requeue_all(&mut self, origin: Origin) {
        while let Some((_, delivery)) = self.channel(origin).unacked.pop_up_to(LAST_TAG) {
            self.settle_one(origin, delivery, Verdict::Requeue);
        }
    }

    #[inline]
    fn settle_or_defer(&mut self, origin: Origin, tag: DeliveryTag, delivery: Unacked, verdict: Verdict) {
        match &mut self.channel(origin).transaction {
            Some(transaction) => transaction.settlements.push((tag, delivery, verdict)),
            None => self.settle_one(origin, delivery, verdict),
        }
    }

    #[inline]
    pub(super) fn settle_one(
        &mut self,
        origin: Origin,
        Unacked { lease, consumer, .. }: Unacked,
        verdict: Verdict,
    ) {
        let client = self.clients.touch(origin.connection);
        client.has_settled |= lease.durable;
        let channel = client.channel(origin.channel);
        let was_full = !channel.prefetch.has_room();
        let resumed = consumer.and_then(|id| channel.credit(id));
        if was_full && channel.prefetch.has_room() {
            self.clients.eased.push(SharedLimit::Prefetch(origin.connection, origin.channel));
        }

        // The message may have gone with its queue.
        let Some(queue) = self.queues.get_mut(&lease.place.lane.queue) else { return };
        if let Some(who) = resumed {
            queue.consumers.line_up(who);
        }
        match verdict {
            Verdict::Ack => queue.lane_of(&lease).settle(&lease, &mut self.storage),
            Verdict::Reject => queue.discard(lease, Death::Rejected, &mut self.storage),
            Verdict::Requeue => queue.requeue(lease, self.now, &mut self.storage),
        }
        self.agenda.wake(queue);
    }

    /// Closes the channels that hold a delivery past its consumer timeout.
    pub(in crate::engine) fn close_overdue_channels(&mut self) {
        while let Some((connection, channel, timeout)) = self.clients.poll_overdue(self.now) {
            let origin = Origin { connection, channel };
            self.close_channel(origin);
            let refusal = Refusal::ConsumerTimeout { channel, milliseconds: timeout.as_millis() };
            self.send(origin, AT_ONCE, EventKind::Refused(Label::default(), Box::new(refusal)));
        }
    }
}
