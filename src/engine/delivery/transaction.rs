//! What a channel has published and settled since its last commit or rollback.

use super::Unacked;
use crate::model::{DeliveryTag, Message, QueueId, Refusal, Verdict};

/// Room for the largest message, and as much again.
const MAX_BYTES: usize = 2 * crate::model::MAX_BODY;

pub struct Publish {
    pub message: Message,
    pub mandatory: bool,
    /// As in RabbitMQ, a message is routed when it is published.
    pub route: Box<[QueueId]>,
}

#[derive(Default)]
pub struct Transaction {
    pub publishes: Vec<Publish>,
    pub settlements: Vec<(DeliveryTag, Unacked, Verdict)>,
    /// The memory that the publishes hold.
    bytes: usize,
}

impl Transaction {
    pub fn publish(&mut self, publish: Publish) -> Result<(), Refusal> {
        self.bytes += size_of::<Publish>() + publish.message.as_bytes().len() + size_of_val(&*publish.route);
        if self.bytes > MAX_BYTES {
            return Err(Refusal::TransactionTooLarge { limit: MAX_BYTES });
        }
        self.publishes.push(publish);
        Ok(())
    }
}
