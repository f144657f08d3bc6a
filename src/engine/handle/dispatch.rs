//! Handing out messages: to consumers in turn, and to a client that asks for one.

use super::Origin;
use crate::engine::delivery::{Lease, Unacked};
use crate::engine::queue::{Front, Queue};
use crate::engine::storage::{Role, Storage};
use crate::engine::{Engine, SLICE};
use crate::model::{
    AT_ONCE, Count, DELIVERY_COUNT, Death, Delivery, DeliveryTag, Index, Message, Name, QueueId, QueueKind,
    Refusal, Reply, Timestamp, Value,
};

/// Takes the front message for a client, which may see it once the returned index has committed.
#[inline(always)]
fn hand_out(
    queue: &mut Queue,
    (lease, mut message): (&Lease, Message),
    tag: DeliveryTag,
    no_ack: bool,
    now: Timestamp,
    storage: &mut Storage,
) -> (Delivery, Index) {
    // Another leader may not have the message.
    let committed_at = match storage.role {
        Role::Leader if lease.durable => storage.journal.safe_at(queue.lane_of(lease).front_arrived()),
        _ => AT_ONCE,
    };
    let redelivered = queue.deliver(lease, now, storage);
    if redelivered
        && queue.settings.shows_delivery_count()
        && let count @ 1.. = queue.lane_of(lease).requeues(lease)
    {
        message = message.with_header(DELIVERY_COUNT, Value::I64(count.into()));
    }
    if no_ack {
        queue.settle(lease, storage);
    }
    let safe_at = match &mut storage.journal {
        // At most once: a crash must not bring back what a client got without an ack.
        journal if no_ack && lease.durable => journal.sync(),
        // If a crash undid its move, the message would be moved again, and come as if for the first time.
        journal if message.may_have_moved() && journal.moved_at > journal.committed() => journal.moved_at,
        _ => AT_ONCE,
    };
    (
        Delivery { tag, redelivered, seconds_left: lease.deadline.seconds_from(now), message },
        safe_at.max(committed_at),
    )
}

impl Engine {
    pub(in crate::engine) fn dispatch(&mut self, id: QueueId) {
        if self.queues.get(&id).is_some_and(|queue| queue.settings.single_active_consumer) {
            self.elect(id);
        }
        match self.queues.get(&id).map(|queue| queue.may_hold_back()) {
            Some(true) => self.deal::<true>(id),
            Some(false) => self.deal::<false>(id),
            None => {}
        }
    }

    /// It is compiled twice, so that a plain queue pays nothing for the others.
    fn deal<const MAY_HOLD_BACK: bool>(&mut self, id: QueueId) {
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        let (host_flow, reach) = (&mut self.hosts[queue.host].flow, queue.reach(&self.quotas));
        for _ in 0..SLICE {
            let may_deliver = queue.has(reach) && queue.dead_letters.room() > 0;
            let Some(who) = queue.consumers.next().filter(|_| may_deliver) else { return };
            if let Some(until) = queue.held_until(self.now) {
                return self.agenda.wake_by(queue, until);
            }
            let Some(mut taker) = self.clients.touch(who.connection).taker(who) else {
                queue.consumers.skip();
                continue;
            };
            let storage = &mut self.storage;
            let front = if MAY_HOLD_BACK { queue.next(reach, storage) } else { queue.front(reach, storage) };
            let (lease, message) = match front {
                Front::Message(lease, message) => (lease, message),
                Front::Again => continue,
                Front::Empty | Front::Loading => return,
            };
            // A message due at this very instant still goes to a consumer that waits for it.
            if lease.deadline < self.now {
                queue.take_and_discard(lease, Death::Expired, &mut self.storage);
                continue;
            }
            let (delivery, safe_at) = hand_out(
                queue,
                (&lease, message),
                taker.next_tag(),
                taker.no_ack,
                self.now,
                &mut self.storage,
            );
            queue.outgoing.add_deliveries(taker.count(), 1, delivery.redelivered, self.now);
            host_flow.add_delivery(taker.count(), delivery.redelivered, self.now);
            if let Some(due) = taker.deliver(lease, delivery, safe_at, self.now) {
                self.clients.watch(who.connection, who.channel, due);
            }
            queue.consumers.rotate();
        }
        self.agenda.wake(queue);
    }

    /// Makes the first consumer the single active one. On a quorum queue it displaces one of lower priority,
    /// which gets nothing more, and waits until that one has settled what it holds, so that no two work at once.
    fn elect(&mut self, id: QueueId) {
        let Queue { consumers, settings, .. } =
            &mut **self.queues.get_mut(&id).expect("the queue was just looked up");
        let Some(&first) = consumers.all.first() else { return };
        if consumers.active.is_some_and(|active| active == first || settings.kind == QueueKind::Classic) {
            return;
        }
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
            consumers.wait_turn(first);
        }
    }

    /// Gives the consumers that waited at a shared limit their turns, for as long as there is room.
    pub(in crate::engine) fn resume_consumers(&mut self) {
        while let Some(limit) = self.clients.eased.pop() {
            while let Some(who) = self.clients.next_in_line(limit) {
                let id = self.clients.consumer(who).queue;
                self.queue(id).consumers.wait_turn(who);
                self.advance(id);
            }
        }
    }

    /// Clears the front of messages that have expired or must wait, and returns whether the get must.
    pub(super) fn get_waits(&mut self, origin: Origin, name: &Name) -> bool {
        let Ok(id) = self.current_queue(origin.connection, name) else { return false };
        self.renew(id);
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        if queue.held_until(self.now).is_some() {
            return false;
        }
        for _ in 0..queue.dead_letters.room().min(SLICE) {
            match queue.next(queue.reach(&self.quotas), &mut self.storage) {
                Front::Again => self.agenda.wake(queue),
                Front::Message(lease, _) if lease.deadline <= self.now => {
                    queue.take_and_discard(lease, Death::Expired, &mut self.storage);
                    self.agenda.wake(queue);
                }
                front => return matches!(front, Front::Loading),
            }
        }
        true
    }

    /// Follows [`get_waits`](Self::get_waits). The reply waits for the returned index.
    pub(super) fn get(
        &mut self,
        origin: Origin,
        name: &Name,
        no_ack: bool,
    ) -> Result<(Reply, Index), Refusal> {
        let id = self.accessible_queue(origin.connection, name)?;
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        queue.settings.check_get(&queue.definition)?;
        let client = self.clients.touch(origin.connection);
        if !no_ack {
            client.claim_unacked()?;
        }
        let may_get = !client.outbox.abandoned && queue.held_until(self.now).is_none();
        let front = may_get.then(|| queue.next(queue.reach(&self.quotas), &mut self.storage));
        let Some(Front::Message(lease, message)) = front else {
            self.count_get(origin, id, Count::GetEmpty, false);
            return Ok((Reply::Empty, AT_ONCE));
        };
        let channel = client.channel(origin.channel);
        let (delivery, safe_at) =
            hand_out(queue, (&lease, message), channel.next_tag(), no_ack, self.now, &mut self.storage);
        let timeout = queue.settings.consumer_timeout.or(self.consumer_timeout);
        if !no_ack
            && let Some(due) =
                channel.hold(Unacked::new(delivery.tag, lease, None, self.now), timeout, self.now)
        {
            self.clients.watch(origin.connection, origin.channel, due);
        }
        let ready = queue.ready();
        self.count_get(origin, id, if no_ack { Count::GetNoAck } else { Count::Get }, delivery.redelivered);
        Ok((Reply::Got { delivery, ready }, safe_at))
    }

    fn count_get(&mut self, origin: Origin, id: QueueId, how: Count, redelivered: bool) {
        let (now, host) = (self.now, self.queue(id).host);
        self.channel(origin).flow.add_delivery(how, redelivered, now);
        self.queue(id).outgoing.add_deliveries(how, 1, redelivered, now);
        self.hosts[host].flow.add_delivery(how, redelivered, now);
    }
}
