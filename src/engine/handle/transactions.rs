//! Transactions. A commit happens within one call, so its records share a journal batch: a crash finds
//! all of it or none, whatever queues it touches.

use std::collections::BTreeMap;

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Publish, Transaction};
use crate::engine::queue::Queue;
use crate::model::{AT_ONCE, Index, QueueId, Refusal, TransactionStep};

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
        for (id, (count, bytes)) in demands(&transaction.publishes) {
            self.make_room(id);
            // A consumer that waits takes messages as they come, so they may pass the limit on their way.
            let refuses = |queue: &Queue| {
                queue.refuses(count, bytes) && (queue.has_ready() || queue.consumers.next().is_none())
            };
            if self.queues.get(&id).is_some_and(|queue| refuses(queue)) {
                // This closes the channel, which gives back what the transaction had settled.
                return Err(Refusal::TransactionRefused);
            }
        }

        let Transaction { publishes, settlements, .. } =
            self.clients.touch(origin.connection).end_transaction(origin.channel);
        let mut safe_at = AT_ONCE;
        for Publish { message, mandatory, route } in publishes {
            self.route.clear();
            self.route.extend(route.into_iter().filter(|queue| self.queues.contains_key(queue)));
            if mandatory && self.route.is_empty() {
                self.give_back(origin, message);
            } else {
                safe_at = safe_at.max(self.enqueue(message));
            }
        }
        for (unacked, verdict) in settlements {
            if unacked.lease.durable {
                safe_at = self.storage.journal.sync();
            }
            self.settle_one(origin, unacked, verdict);
        }
        self.agenda.is_behind = true;
        Ok(safe_at)
    }
}

/// How many messages each queue is to get, and the sum of their body sizes.
fn demands(publishes: &[Publish]) -> BTreeMap<QueueId, (u64, u64)> {
    let mut demands = BTreeMap::<_, (u64, u64)>::new();
    for Publish { message, route, .. } in publishes {
        for queue in route {
            let (count, bytes) = demands.entry(*queue).or_default();
            *count += 1;
            *bytes += u64::from(message.body_size());
        }
    }
    demands
}
