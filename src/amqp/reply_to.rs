//! Direct reply-to: a requester consumes from a made-up queue name, and names it in its requests.
//!
//! Behind the name is an ordinary auto-delete queue with a name that nobody can guess.

use crate::auth::generated_name;
use crate::model::{Call, Name, REPLY_QUEUES, Refusal, Reply, Subscription, TableBuf, Topology};

pub const REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// A channel's consumer of replies.
#[derive(Debug)]
pub struct ReplyConsumer {
    pub tag: Name,
    pub address: Name,
}

impl ReplyConsumer {
    pub fn subscribe(slot: &mut Option<Self>, tag: Name, no_ack: bool) -> Result<Call, Refusal> {
        if !no_ack {
            return Err(Refusal::ReplyConsumerAcks);
        }
        if slot.is_some() {
            return Err(Refusal::SecondReplyConsumer);
        }
        // In the shape of RabbitMQ's addresses, which some clients look at: two parts, in padded base64.
        let queue = Name::from(format!("{REPLY_QUEUES}{}==", generated_name("hutchmq.")));
        *slot = Some(Self { tag: tag.clone(), address: queue.clone() });
        let arguments = TableBuf::default();
        Ok(Call::Subscribe(Subscription {
            queue,
            tag,
            no_ack,
            exclusive: true,
            creates_queue: true,
            arguments,
        }))
    }
}

/// Frameworks declare whatever they consume from or reply to. That only asks whether the requester is there.
pub fn declare(name: &Name) -> Option<Call> {
    if &**name == REPLY_TO {
        return Some(Call::Answer(Ok(Reply::Queue {
            name: name.clone(),
            created: false,
            ready: 0,
            consumers: 1,
        })));
    }
    name.starts_with(REPLY_QUEUES).then(|| Topology::CheckQueue(name.clone()).into())
}

/// As in RabbitMQ, a responder is not troubled with the news that its requester has gone.
#[inline]
pub fn is_reply(exchange: &[u8], routing_key: &[u8]) -> bool {
    exchange.is_empty() && routing_key.starts_with(REPLY_QUEUES.as_bytes())
}
