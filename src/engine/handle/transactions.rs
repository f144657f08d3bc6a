//! Transactions. A commit happens within one call, so its records share a journal batch: a crash finds
//! all of it or none, whatever queues it touches.

use std::collections::BTreeMap;

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Publish, Transaction};
use crate::engine::queue::Among;
use crate::model::{AT_ONCE, Index, QueueId, Refusal, TransactionStep, Verdict};

impl Engine {
    /// The reply waits for the returned index.
    pub(super) fn transact(&mut self, origin: Origin, step: TransactionStep) -> Result<Index, Refusal> {
        let channel = self.channel(origin);
        match (step, &channel.transaction) {
            (TransactionStep::Begin, _) if channel.confirms.is_some() => return Err(Refusal::ConfirmsAreOn),
            (TransactionStep::Begin, _) => _ = channel.transaction.get_or_insert_default(),
            (_, None) => return Err(Refusal::NoTransaction),
            (TransactionStep::Rollback, Some(_)) => {
                self.clients.touch(origin.connection).roll_back(origin.channel)
            }
            (TransactionStep::Commit, Some(_)) => return self.commit(origin),
        }
        Ok(AT_ONCE)
    }

    fn commit(&mut self, origin: Origin) -> Result<Index, Refusal> {
        let transaction = self.channel(origin).transaction.as_deref().ok_or(Refusal::NoTransaction)?;
        let demands = demands(&transaction.publishes);
        for (&id, demand) in &demands {
            if !self.has_room_for(id, demand) {
                // This closes the channel, which gives back what the transaction had settled.
                return Err(Refusal::TransactionRefused);
            }
        }

        let Transaction { publishes, settlements, .. } =
            self.clients.touch(origin.connection).end_transaction(origin.channel);
        let is_diverted = self.channel(origin).diverted.is_some();
        let mut is_durable = settlements.iter().any(|(unacked, _)| unacked.lease.durable);
        // A job that is done frees its header, with which it may publish its successor.
        let (first, last): (Vec<_>, _) = settlements.into_iter().partition(|(unacked, verdict)| {
            let queue = self.queues.get(&unacked.lease.place.lane.queue());
            matches!(verdict, Verdict::Ack | Verdict::Reject)
                && queue.is_some_and(|queue| queue.settings.deduplicates_headers)
        });
        first.into_iter().for_each(|(unacked, verdict)| self.settle_one(origin, unacked, verdict));
        for Publish { message, mandatory, route } in publishes {
            self.route.clear();
            self.route.extend(route.into_iter().filter(|queue| self.queues.contains_key(queue)));
            if mandatory && self.route.is_empty() {
                self.give_back(origin, message);
                continue;
            }
            if is_diverted && self.copy_to_stream(&message).is_some() {
                is_durable = true;
                continue;
            }
            is_durable |=
                !is_diverted && self.deduplicate(&message, &mut Vec::new(), usize::MAX).safe_at != AT_ONCE;
            is_durable |= self.enqueue(message) != AT_ONCE;
        }
        // As in RabbitMQ, the publishes drop heads first: what is requeued finds the room that they leave.
        for id in demands.into_keys() {
            if self.queues.get(&id).is_some_and(|queue| queue.must_drop_head()) {
                self.advance(id);
            }
        }
        last.into_iter().for_each(|(unacked, verdict)| self.settle_one(origin, unacked, verdict));
        self.agenda.is_behind = true;
        Ok(if is_durable { self.storage.journal.sync() } else { self.vouch(AT_ONCE) })
    }

    fn has_room_for(&mut self, id: QueueId, demand: &Demand) -> bool {
        self.make_room(id);
        let Some(queue) = self.queues.get_mut(&id) else { return true };
        if queue.settings.deduplicates() && queue.ids() as u64 + demand.count > self.quotas.ids as u64 {
            return false;
        }
        let flows = queue.settings.flows_freely() && !demand.is_scheduled;
        while let Some(who) = queue.consumers.next().filter(|_| flows && !queue.has(Among::All)) {
            // A consumer that waits takes messages as they come, so they need room only one at a time.
            if self.clients.touch(who.connection).taker(who).is_some() {
                return !queue.refuses(1, demand.largest);
            }
            queue.consumers.skip();
        }
        !queue.refuses(demand.count, demand.bytes)
    }
}

/// What a transaction has for one queue. The sizes are those of bodies.
#[derive(Default)]
struct Demand {
    count: u64,
    bytes: u64,
    largest: u64,
    is_scheduled: bool,
}

fn demands(publishes: &[Publish]) -> BTreeMap<QueueId, Demand> {
    let mut demands = BTreeMap::<_, Demand>::new();
    for Publish { message, route, .. } in publishes {
        let size = u64::from(message.body_size());
        for queue in route {
            let demand = demands.entry(*queue).or_default();
            demand.count += 1;
            demand.bytes += size;
            demand.largest = demand.largest.max(size);
            demand.is_scheduled |= message.schedule().is_some();
        }
    }
    demands
}
