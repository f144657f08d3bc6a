//! What a channel has published and settled since its last commit or rollback.

use std::mem;

use super::{Clients, Connection, Unacked};
use crate::engine::Quotas;
use crate::engine::storage::disk_cost;
use crate::model::{ChannelNumber, ConnectionId, Message, QueueId, Refusal, Verdict};

/// The transactions of all connections are added up whenever one has grown by this much. So a small one
/// is never refused for what others hold.
const STEP: usize = 1 << 20;

/// Together they get one part in this many of the broker's memory. If they could raise its alarm, they
/// would hold up every other publisher for as long as they liked.
const MEMORY_SHARE: usize = 8;

pub struct Publish {
    pub message: Message,
    pub mandatory: bool,
    /// As in RabbitMQ, a message is routed when it is published.
    pub route: Box<[QueueId]>,
}

#[derive(Default)]
pub struct Transaction {
    pub publishes: Vec<Publish>,
    pub settlements: Vec<(Unacked, Verdict)>,
    /// The memory that the publishes hold.
    bytes: usize,
    pub disk_cost: u64,
}

impl Clients {
    /// Adds a publish to a channel's transaction.
    pub fn defer(
        &mut self,
        id: ConnectionId,
        number: ChannelNumber,
        publish: Publish,
        quotas: &Quotas,
    ) -> Result<(), Refusal> {
        let bytes = size_of::<Publish>() + publish.message.as_bytes().len() + size_of_val(&*publish.route);
        let before = self.touch(id).uncommitted_bytes;
        if before + bytes > quotas.transactions {
            return Err(Refusal::TransactionTooLarge { limit: quotas.transactions });
        }
        if (before + bytes) / STEP > before / STEP {
            let all: usize = self.connections.values().map(|connection| connection.uncommitted_bytes).sum();
            let limit = quotas.transactions.max(quotas.memory / MEMORY_SHARE);
            if all + bytes > limit {
                return Err(Refusal::TransactionsTooLarge { limit });
            }
        }
        let connection = self.touch(id);
        connection.uncommitted_bytes += bytes;
        let transaction = connection.channel(number).transaction.get_or_insert_default();
        transaction.bytes += bytes;
        transaction.disk_cost += disk_cost(&publish.message, publish.route.len());
        transaction.publishes.push(publish);
        Ok(())
    }
}

impl Connection {
    /// Takes what a channel's transaction holds, and starts the next.
    pub fn end_transaction(&mut self, number: ChannelNumber) -> Transaction {
        let transaction = self.channel(number).transaction.as_deref_mut().map(mem::take).unwrap_or_default();
        self.uncommitted_bytes -= transaction.bytes;
        transaction
    }

    /// Drops the transaction's publishes, and makes what it settled unacked again.
    pub fn roll_back(&mut self, number: ChannelNumber) {
        let Transaction { settlements, .. } = self.end_transaction(number);
        if !settlements.is_empty() {
            self.channel(number).unacked.restore(settlements.into_iter().map(|(unacked, _)| unacked));
        }
    }
}
