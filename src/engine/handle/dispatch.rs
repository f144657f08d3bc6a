//! Handing out messages: to consumers in turn, and to a client that asks for one.

use super::Origin;
use crate::engine::delivery::Unacked;
use crate::engine::queue::{Front, Kind, Lease, Queue};
use crate::engine::storage::Storage;
use crate::engine::{Engine, SLICE};
use crate::model::{
    AT_ONCE, Death, Delivery, DeliveryTag, Index, Message, Name, QueueId, Refusal, Reply, Value,
};

/// Takes the front message for a client, which may see it once the returned index has committed.
#[inline]
fn hand_out(
    queue: &mut Queue,
    (lease, mut message): (&Lease, Message),
    tag: DeliveryTag,
    no_ack: bool,
    storage: &mut Storage,
) -> (Delivery, Index) {
    let redelivered = queue.deliver(lease, storage);
    if redelivered
        && queue.settings.shows_delivery_count()
        && let count @ 1.. = queue.lane_of(lease).requeues(lease)
    {
        message = message.with_header("x-delivery-count", Value::I64(count.into()));
    }
    if no_ack {
        queue.lane_of(lease).settle(lease, storage);
    }
    // At most once: a crash must not bring back what a client got without an ack.
    (
        Delivery { tag, redelivered, message },
        if no_ack && lease.durable { storage.journal.sync() } else { AT_ONCE },
    )
}

impl Engine {
    pub(in crate::engine) fn dispatch(&mut self, id: QueueId) {
        if self.queues.get(&id).is_some_and(|queue| queue.settings.single_active_consumer) {
            self.elect(id);
        }
        let Some(queue) = self.queues.get_mut(&id) else { return };
        for _ in 0..SLICE {
            // Too many dead letters hold the queue up, so that they do not grow with its backlog.
            let may_deliver = queue.has_ready() && queue.dead_letters.due() < SLICE;
            let Some(who) = queue.consumers.next().filter(|_| may_deliver) else { return };
            let Some(mut taker) = self.clients.touch(who.connection).taker(who) else {
                queue.consumers.skip();
                continue;
            };
            let Front::Message(lease, message) = queue.front(&mut self.storage) else { return };
            // A message due at this very instant still goes to a consumer that waits for it.
            if lease.deadline < self.now {
                queue.take_and_discard(lease, Death::Expired, &mut self.storage);
                continue;
            }
            let (delivery, safe_at) =
                hand_out(queue, (&lease, message), taker.next_tag(), taker.no_ack, &mut self.storage);
            if let Some(due) = taker.deliver(lease, delivery, safe_at, self.now) {
                self.clients.watch(who.connection, who.channel, due);
            }
            queue.consumers.skip();
            queue.consumers.line_up(who);
        }
        self.agenda.wake(queue);
    }

    /// Makes the first consumer the single active one. Another that was gets nothing more, and the first
    /// waits until that one has settled what it holds, so that no two work at once.
    fn elect(&mut self, id: QueueId) {
        let consumers = &mut self.queues.get_mut(&id).expect("the queue was just looked up").consumers;
        let Some(&first) = consumers.all.first().filter(|first| consumers.active != Some(**first)) else {
            return;
        };
        if let Some(active) = consumers.active {
            consumers.stand_down(active);
            self.clients.touch(active.connection).unpark(active);
        }
        if consumers
            .all
            .iter()
            .all(|other| *other == first || self.clients.consumer(*other).prefetch.used == 0)
        {
            consumers.active = Some(first);
            consumers.line_up(first);
        }
    }

    /// Gives the consumers that waited at a shared limit their turns, for as long as there is room.
    pub(in crate::engine) fn resume_consumers(&mut self) {
        while let Some(limit) = self.clients.eased.pop() {
            while let Some(who) = self.clients.next_in_line(limit) {
                let id = self.clients.consumer(who).queue;
                self.queue(id).consumers.line_up(who);
                self.advance(id);
            }
        }
    }

    /// Clears expired messages from the front, and says whether what is there then is still on disk.
    pub(super) fn get_must_wait(&mut self, origin: Origin, name: &Name) -> bool {
        let Ok(id) = self.current_queue(origin.connection, name) else { return false };
        self.renew(id);
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        for _ in queue.dead_letters.due()..SLICE {
            match queue.front(&mut self.storage) {
                Front::Message(lease, _) if lease.deadline <= self.now => {
                    queue.take_and_discard(lease, Death::Expired, &mut self.storage);
                    self.agenda.wake(queue);
                }
                front => return matches!(front, Front::Loading),
            }
        }
        true
    }

    /// Follows [`get_must_wait`](Self::get_must_wait). The reply waits for the returned index.
    pub(super) fn get(
        &mut self,
        origin: Origin,
        name: &Name,
        no_ack: bool,
    ) -> Result<(Reply, Index), Refusal> {
        let id = self.accessible_queue(origin.connection, name)?;
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        if queue.settings.kind == Kind::Quorum && queue.settings.single_active_consumer {
            return Err(Refusal::GetFromSingleActive(queue.resource()));
        }
        let client = self.clients.touch(origin.connection);
        let (Front::Message(lease, message), false) =
            (queue.front(&mut self.storage), client.outbox.abandoned)
        else {
            return Ok((Reply::Empty, AT_ONCE));
        };
        let channel = client.channel(origin.channel);
        let (delivery, safe_at) =
            hand_out(queue, (&lease, message), channel.next_tag(), no_ack, &mut self.storage);
        if !no_ack {
            let unacked = Unacked::new(
                lease,
                None,
                self.now,
                queue.settings.consumer_timeout.or(self.consumer_timeout),
            );
            channel.unacked.push(delivery.tag, unacked);
            self.clients.watch(origin.connection, origin.channel, unacked.due());
        }
        Ok((Reply::Got { delivery, ready: queue.ready() }, safe_at))
    }
}
