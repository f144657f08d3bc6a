//! Acks, rejects and requeues.

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{ConsumerRef, SharedLimit, Unacked};
use crate::engine::queue::Death;
use crate::model::{DeliveryTag, Refusal, Verdict};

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
        match (multiple, tag) {
            (false, _) => {
                let delivery = unacked.remove(tag).ok_or(Refusal::UnknownDeliveryTag(tag))?;
                self.settle_one(origin, delivery, verdict);
            }
            (true, DeliveryTag(0)) => self.settle_all(origin, verdict),
            (true, _) if unacked.contains(tag) => self.settle_up_to(origin, tag, verdict),
            (true, _) => return Err(Refusal::UnknownDeliveryTag(tag)),
        }
        Ok(())
    }

    pub(super) fn settle_all(&mut self, origin: Origin, verdict: Verdict) {
        self.settle_up_to(origin, DeliveryTag(u64::MAX), verdict);
    }

    fn settle_up_to(&mut self, origin: Origin, last: DeliveryTag, verdict: Verdict) {
        while let Some(delivery) = self.channel(origin).unacked.pop_up_to(last) {
            self.settle_one(origin, delivery, verdict);
        }
    }

    #[inline]
    fn settle_one(&mut self, origin: Origin, Unacked { lease, consumer }: Unacked, verdict: Verdict) {
        let Origin { connection, channel: number } = origin;
        let channel = self.channel(origin);
        let was_full = !channel.prefetch.has_room();
        let resumed = consumer.filter(|id| channel.release(*id));
        if was_full && channel.prefetch.has_room() {
            self.clients.eased.push(SharedLimit::Prefetch(connection, number));
        }

        // The message may have gone with its queue.
        let Some(queue) = self.queues.get_mut(&lease.place.lane.queue) else { return };
        queue.turns.extend(resumed.map(|id| ConsumerRef { id, connection, channel: number }));
        match verdict {
            Verdict::Ack => queue.lane_of(&lease).settle(&lease, &mut self.storage),
            Verdict::Reject => queue.discard(lease, Death::Rejected, &mut self.storage),
            Verdict::Requeue if lease.deadline <= self.now => {
                queue.discard(lease, Death::Expired, &mut self.storage)
            }
            Verdict::Requeue => queue.lane_of(&lease).requeue(&lease, &mut self.storage),
        }
        self.agenda.wake(queue);
    }
}
