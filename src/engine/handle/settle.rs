//! Acks, rejects and requeues, and the channels that take too long over them.

use std::iter;

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Chore, SharedLimit, Unacked};
use crate::model::{AT_ONCE, Death, DeliveryTag, EventKind, Label, Refusal, Verdict};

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
            (true, _) if channel.unacked.contains(tag) => tag,
            (true, _) => return Err(unknown()),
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
    pub(super) fn settle_one(
        &mut self,
        origin: Origin,
        Unacked { tag, lease, consumer }: Unacked,
        verdict: Verdict,
    ) {
        let client = self.clients.touch(origin.connection);
        client.has_settled |= lease.durable;
        let was_saturated = client.is_saturated();
        let channel = client.channel(origin.channel);
        channel.timeouts.remove(&tag);
        let was_full = !channel.prefetch.has_room();
        let resumed = consumer.and_then(|id| channel.credit(id));
        if was_full && channel.prefetch.has_room() {
            self.clients.eased.push(SharedLimit::Prefetch(origin.connection, origin.channel));
        }
        let unacked = SharedLimit::Unacked(origin.connection);
        if was_saturated && self.clients.eased.last() != Some(&unacked) {
            self.clients.eased.push(unacked);
        }

        // The message may have gone with its queue.
        let Some(queue) = self.queues.get_mut(&lease.place.lane.queue()) else { return };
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
