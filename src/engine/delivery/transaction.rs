//! What a channel has published and settled since its last commit or rollback.

use std::mem;

use super::{Connection, Unacked};
use crate::model::{ChannelNumber, MAX_BODY, Message, QueueId, Refusal, Verdict};

/// For the open transactions of one connection together: room for the largest message, and as much again.
const MAX_BYTES: usize = 2 * MAX_BODY;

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
}

impl Connection {
    /// Adds a publish to a channel's transaction.
    pub fn defer(&mut self, number: ChannelNumber, publish: Publish) -> Result<(), Refusal> {
        let bytes = size_of::<Publish>() + publish.message.as_bytes().len() + size_of_val(&*publish.route);
        if self.uncommitted_bytes + bytes > MAX_BYTES {
            return Err(Refusal::TransactionTooLarge { limit: MAX_BYTES });
        }
        self.uncommitted_bytes += bytes;
        let transaction = self.channel(number).transaction.get_or_insert_default();
        transaction.bytes += bytes;
        transaction.publishes.push(publish);
        Ok(())
    }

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
