//! Publishing: a message is routed, and joins all of its queues in one record.

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Outcome, Publish};
use crate::engine::router::Access;
use crate::engine::storage::disk_cost;
use crate::model::{AT_ONCE, EventKind, Index, Message, QueueId, Queued, Refusal, Resource};

impl Engine {
    #[inline]
    pub(super) fn publish(
        &mut self,
        origin: Origin,
        message: Message,
        mandatory: bool,
    ) -> Result<(), Refusal> {
        let exchange = || Resource::Exchange(String::from_utf8_lossy(message.parts().exchange).into());
        match self.router.route(&message, &mut self.route) {
            Access::Missing => return Err(Refusal::NotFound(exchange())),
            Access::Internal => return Err(Refusal::InternalExchange(exchange())),
            Access::Open => {}
        }
        let client = self.clients.touch(origin.connection);
        if client.channel(origin.channel).transaction.is_some() {
            let publish = Publish { message, mandatory, route: self.route[..].into() };
            return self.clients.defer(origin.connection, origin.channel, publish, &self.quotas);
        }
        let outcome = if mandatory && self.route.is_empty() {
            self.give_back(origin, message);
            Outcome { accepted: true, safe_at: AT_ONCE }
        } else {
            let full = self.find_full(message.body_size());
            self.offer(message, full)
        };
        self.clients.touch(origin.connection).published(origin.channel, outcome);
        Ok(())
    }

    /// Returns a mandatory message that has no route.
    pub(super) fn give_back(&mut self, origin: Origin, message: Message) {
        // Clients take the first confirm after a return to be for that message.
        self.clients.touch(origin.connection).confirm(self.storage.journal.committed());
        self.send(origin, AT_ONCE, EventKind::Returned(message));
    }

    /// Puts `message` in each queue of the current route but those that are `full`, which are in order.
    #[inline]
    pub(super) fn offer(&mut self, message: Message, full: Vec<QueueId>) -> Outcome {
        if full.is_empty() {
            return Outcome { accepted: true, safe_at: self.enqueue(message) };
        }
        // To be dead-lettered it joins the queue and dies at once, so that it is never in memory alone.
        self.route.retain(|id| full.binary_search(id).is_err() || self.queues[id].dead_letters_the_refused());
        let safe_at = self.enqueue(message.clone());
        for id in full {
            let queue = self.queues.get_mut(&id).filter(|queue| queue.dead_letters_the_refused());
            queue.into_iter().for_each(|queue| queue.discard_newest(&message, &mut self.storage));
        }
        Outcome { accepted: false, safe_at }
    }

    /// The queues of the current route that stay too full for a message once they have made room, in order.
    #[inline(always)]
    pub(super) fn find_full(&mut self, body_size: u32) -> Vec<QueueId> {
        if self.route.iter().any(|id| self.is_full(*id, body_size)) {
            self.find_still_full(body_size)
        } else {
            Vec::new()
        }
    }

    #[cold]
    fn find_still_full(&mut self, body_size: u32) -> Vec<QueueId> {
        let mut full: Vec<_> = self.route.iter().copied().filter(|id| self.is_full(*id, body_size)).collect();
        full.retain(|id| {
            self.make_room(*id);
            self.is_full(*id, body_size)
        });
        full
    }

    #[inline(always)]
    fn is_full(&self, id: QueueId, body_size: u32) -> bool {
        self.queues[&id].refuses(1, body_size.into())
    }

    /// Rids a queue of what its consumers have room for and of what has expired, which are not waiting.
    pub(super) fn make_room(&mut self, id: QueueId) {
        self.dispatch(id);
        self.expire_heads(id);
        self.wake(id);
    }

    /// Puts `message` in each queue of the current route. It is safe once the returned index has committed.
    #[inline]
    pub(super) fn enqueue(&mut self, message: Message) -> Index {
        self.storage.buffer.admit(&message, self.route.len());
        self.storage.alarms.spend(disk_cost(&message, self.route.len()));
        self.effort += self.route.len();
        let queued = Queued { message, arrived: self.now };
        let Some((last, others)) = self.route.split_last() else { return AT_ONCE };
        self.places.clear();
        for id in others {
            let queue = self.queues.get_mut(id).expect("a route names only queues that are there");
            self.agenda.wake(queue);
            let lane = queue.lane_for(&queued.message);
            self.places.extend(lane.durable_back(&queued.message));
            lane.push(queued.clone(), &mut self.storage);
        }
        // The last gets the message itself: a change to its reference count would wait for every copy before.
        let queue = self.queues.get_mut(last).expect("a route names only queues that are there");
        self.agenda.wake(queue);
        let lane = queue.lane_for(&queued.message);
        self.places.extend(lane.durable_back(&queued.message));
        let safe_at = if self.places.is_empty() {
            AT_ONCE
        } else {
            self.storage.journal.enqueue(&self.places, &queued)
        };
        lane.push(queued, &mut self.storage);
        safe_at
    }
}
