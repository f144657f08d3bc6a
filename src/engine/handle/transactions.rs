//! Transactions. A commit happens within one call, so its records share a journal batch: a crash finds
//! all of it or none, whatever queues it touches.

use std::collections::BTreeMap;
use std::mem;

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Publish, Transaction};
use crate::model::{AT_ONCE, Index, QueueId, Refusal, TransactionStep};

impl Engine {
    /// The reply waits for the returned index.
    pub(super) fn transact(&mut self, origin: Origin, step: TransactionStep) -> Result<Index, Refusal> {
        let channel = self.channel(origin);
        match (step, &channel.transaction) {
            (TransactionStep::Begin, _) if channel.confirms.is_some() => return Err(Refusal::ConfirmsAreOn),
            (TransactionStep::Begin, _) => _ = channel.transaction.get_or_insert_default(),
            (_, None) => return Err(Refusal::NoTransaction),
            (TransactionStep::Rollback, Some(_)) => channel.roll_back(),
            (TransactionStep::Commit, Some(_)) => return self.commit(origin),
        }
        Ok(AT_ONCE)
    }

    fn commit(&mut self, origin: Origin) -> Result<Index, Refusal> {
        let transaction = self.channel(origin).transaction.as_deref_mut().ok_or(Refusal::NoTransaction)?;
        let publishes = mem::take(&mut transaction.publishes);
        let demands = demands(&publishes);
        // A refusal closes the channel, which gives back what the transaction had settled.
        if demands.into_iter().any(|(queue, (count, bytes))| self.refuses(queue, count, bytes)) {
            return Err(Refusal::TransactionRefused);
        }

        let mut safe_at = AT_ONCE;
        for Publish { message, mandatory, route } in publishes {
            self.route.clear();
            self.route.extend(route.into_iter().filter(|queue| self.queues.contains_key(queue)));
            safe_at = safe_at.max(self.enqueue_or_return(origin, message, mandatory).safe_at);
        }
        let Transaction { settlements, .. } =
            *self.channel(origin).transaction.replace(Box::default()).unwrap_or_default();
        for (_, unacked, verdict) in settlements {
            if unacked.lease.durable {
                safe_at = self.storage.journal.sync();
            }
            self.settle_one(origin, unacked, verdict);
        }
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
