//! Publishing: a message is routed, and joins all of its queues in one record.

use super::Origin;
use crate::engine::delivery::{Outcome, Publish};
use crate::engine::host::HostId;
use crate::engine::queue::{Lane, Queue};
use crate::engine::router::Entrance;
use crate::engine::storage::{Role, Storage};
use crate::engine::stream::{Partition, Stream};
use crate::engine::{Agenda, Engine, IdMap, death};
use crate::model::{
    AT_ONCE, Count, EventKind, Index, Message, Name, Place, QueueId, Queued, Refusal, Reply, Resource,
};

pub(super) const TAKEN: Outcome = Outcome { accepted: true, safe_at: AT_ONCE };

impl Engine {
    #[inline]
    pub(super) fn publish(
        &mut self,
        origin: Origin,
        mut message: Message,
        mandatory: bool,
    ) -> Result<(), Refusal> {
        let client = self.clients.touch(origin.connection);
        let seat = client.seat.as_ref().ok_or(Refusal::NotEntered)?;
        let (host, publishes_freely) = (seat.host, seat.grant.publishes_freely);
        let channel = client.channel(origin.channel);
        let (is_deferred, is_diverted) = (channel.transaction.is_some(), channel.diverted.is_some());
        let wants_confirm = channel.confirms.is_some();
        if let Some(queue) = &channel.diverted {
            self.route.clear();
            self.route.push(self.hosts[host].router.queue(queue)?);
            // It comes from another broker's queue, where it has been due, and may have been a dead letter.
            let has_died = death::has_history(&message);
            if has_died || message.schedule().is_some() {
                message = Message::restored(message.parts(), false, has_died)?;
            }
        } else {
            if !publishes_freely {
                self.authorize_publish(origin.connection, &message)?;
            }
            self.find_route(host, &message)?;
        }
        if !self.streams.is_empty() {
            self.check_partition(&message)?;
        }
        self.count_publish(origin, host, mandatory);
        if is_deferred {
            let publish = Publish { message, mandatory, route: self.route[..].into() };
            return self.clients.defer(origin.connection, origin.channel, publish, &self.quotas);
        }
        let outcome = if mandatory && self.route.is_empty() {
            self.give_back(origin, message);
            TAKEN
        } else if is_diverted && let Some(safe_at) = self.copy_to_stream(&message) {
            Outcome { accepted: true, safe_at }
        } else if self.route.iter().all(|id| self.queues[id].takes_unseen(message.body_size())) {
            Outcome { accepted: true, safe_at: self.enqueue(message) }
        } else {
            let mut full = self.find_full(message.body_size());
            let screened =
                if is_diverted { TAKEN } else { self.deduplicate(&message, &mut full, self.quotas.ids) };
            let Outcome { accepted, safe_at } = self.offer(message, full);
            Outcome { accepted: accepted && screened.accepted, safe_at: safe_at.max(screened.safe_at) }
        };
        let outcome =
            if wants_confirm { Outcome { safe_at: self.vouch(outcome.safe_at), ..outcome } } else { outcome };
        if self.clients.touch(origin.connection).published(origin.channel, outcome)
            && outcome.safe_at != AT_ONCE
        {
            self.storage.journal.sync();
        }
        Ok(())
    }

    /// When a publisher may be told of what is `safe_at` some index. Only a commit shows a leader that it still is one,
    /// and that its routes are not out of date, so it waits for one even if it has written nothing.
    #[inline]
    pub(super) fn vouch(&mut self, safe_at: Index) -> Index {
        if self.storage.role == Role::Leader && safe_at <= self.storage.journal.committed() {
            self.storage.journal.sync()
        } else {
            safe_at
        }
    }

    /// Makes the current route that of a client's message.
    #[inline]
    fn find_route(&mut self, host: HostId, message: &Message) -> Result<(), Refusal> {
        let exchange = || Resource::Exchange(String::from_utf8_lossy(message.parts().exchange).into());
        let router = &mut self.hosts[host].router;
        match router.route(message, &mut self.route) {
            Entrance::Missing => return Err(Refusal::NotFound(exchange())),
            Entrance::Internal => return Err(Refusal::InternalExchange(exchange())),
            Entrance::Open => router.count(self.route.len(), self.now),
        }
        Ok(())
    }

    #[inline]
    fn count_publish(&mut self, origin: Origin, host: HostId, mandatory: bool) {
        self.routed += self.route.len() as u64;
        let unroutable = if mandatory { Count::ReturnUnroutable } else { Count::DropUnroutable };
        let channel = self.clients.touch(origin.connection).channel(origin.channel);
        for flow in [&mut channel.flow, &mut self.hosts[host].flow] {
            flow.add(Count::Publish as usize, 1, self.now);
            if self.route.is_empty() {
                flow.add(unroutable as usize, 1, self.now);
            }
        }
    }

    pub(super) fn divert(&mut self, origin: Origin, queue: Name) -> Result<Reply, Refusal> {
        let reply = self.check_queue(origin.connection, &queue)?;
        self.channel(origin).diverted = Some(queue);
        Ok(reply)
    }

    /// Returns a mandatory message that has no route.
    pub(super) fn give_back(&mut self, origin: Origin, message: Message) {
        // Clients take the first confirm after a return to be for that message.
        self.clients.touch(origin.connection).confirm(self.storage.journal.committed(), self.now);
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
            queue.into_iter().for_each(|queue| queue.discard_newest(&message, self.now, &mut self.storage));
        }
        Outcome { accepted: false, safe_at }
    }

    /// The queues of the current route that stay too full for a message once they have made room, in order.
    pub(super) fn find_full(&mut self, body_size: u32) -> Vec<QueueId> {
        let is_full = |engine: &Self, id: &QueueId| engine.queues[id].refuses(1, body_size.into());
        let mut full: Vec<_> = self.route.iter().copied().filter(|id| is_full(self, id)).collect();
        full.retain(|id| {
            self.make_room(*id);
            is_full(self, id)
        });
        full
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
        self.storage.admit(&message, self.route.len());
        self.effort += self.route.len();
        let queued = Queued { message, arrived: self.now };
        let Self { route, queues, streams, agenda, places, storage, .. } = self;
        let Some((last, others)) = route.split_last() else { return AT_ONCE };
        places.clear();
        for id in others {
            accept(queues, streams, id, &queued, agenda, places, storage).push(queued.clone(), storage);
        }
        // The last gets the message itself: a change to its reference count would wait for every copy before.
        let back = accept(queues, streams, last, &queued, agenda, places, storage);
        let safe_at = if places.is_empty() { AT_ONCE } else { storage.journal.enqueue(places, &queued) };
        back.push(queued, storage);
        safe_at
    }
}

/// Where a message joins a queue.
enum Back<'a> {
    Lane(&'a mut Lane),
    Partition(&'a mut Partition),
}

impl Back<'_> {
    #[inline(always)]
    fn push(self, queued: Queued, storage: &mut Storage) {
        match self {
            Self::Lane(lane) => lane.push(queued, storage),
            Self::Partition(partition) => partition.push(queued, storage),
        }
    }
}

/// Gets a queue ready for a message, notes its place if that is durable, and returns where to push it.
#[inline(always)]
fn accept<'a>(
    queues: &'a mut IdMap<QueueId, Box<Queue>>,
    streams: &'a mut IdMap<QueueId, Box<Stream>>,
    id: &QueueId,
    Queued { message, arrived }: &Queued,
    agenda: &mut Agenda,
    places: &mut Vec<Place>,
    storage: &mut Storage,
) -> Back<'a> {
    let queue = queues.get_mut(id).expect("a route names only queues that are there");
    queue.incoming.add(0, 1, *arrived);
    if queue.appends(message, *arrived) {
        let partition = streams
            .get_mut(id)
            .expect("a stream goes with its queue")
            .prepare_for(message, *arrived, storage);
        places.push(partition.back());
        return Back::Partition(partition);
    }
    agenda.wake(queue);
    let lane = queue.prepare_for(message, queue.lane_for(message, *arrived));
    places.extend(lane.durable_back(message));
    Back::Lane(lane)
}
