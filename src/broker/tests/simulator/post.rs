//! A message as a client publishes it, in the model's terms and in the engine's.

use std::time::Duration;

use super::plan::{Queue, number};
use crate::broker::tests::rig::Spec;
use crate::model::{Message, Properties, TableBuf, Timestamp};

pub const FANOUT: &str = "fanout";

pub const KEY: &str = "x-message-key";

/// In milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    After(u64),
    At(u64),
    InExchange(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Post {
    pub spec: Spec,
    /// A queue, or else the exchange.
    pub to: Option<Queue>,
    pub wait: Option<Wait>,
    pub key: Option<u8>,
    /// The `message-id`, which is the number of this message or of one that it repeats.
    pub id: Option<u32>,
    /// The `x-deduplication-header`.
    pub header: Option<u8>,
}

impl Post {
    pub fn message(self) -> Message {
        let plain = match self.to {
            Some(queue) => self.spec.message("", &queue.to_string()),
            None => self.spec.message(FANOUT, ""),
        };
        let wait = self.wait.and_then(|wait| match wait {
            Wait::After(wait) => number("x-deliver-after", Some(wait)),
            Wait::At(time) => number("x-deliver-at", Some(time)),
            Wait::InExchange(wait) => number("x-delay", Some(wait)),
        });
        let headers = [wait, number(KEY, self.key), number("x-deduplication-header", self.header)];
        let headers: TableBuf = headers.into_iter().flatten().collect();
        let (id, parts) = (self.id.map(|id| id.to_string()), plain.parts());
        let properties = Properties {
            headers: Some(headers.as_table()).filter(|headers| !headers.is_empty()),
            message_id: id.as_deref().map(str::as_bytes),
            ..plain.properties()
        };
        let text = |bytes| str::from_utf8(bytes).unwrap();
        Message::for_test(text(parts.exchange), text(parts.routing_key), properties, parts.body)
    }

    /// When it is due if it is published `now`, unless that is at once.
    pub fn due(&self, now: Timestamp) -> Option<Timestamp> {
        let due = match self.wait? {
            Wait::After(wait) | Wait::InExchange(wait) => now + Duration::from_millis(wait),
            Wait::At(time) => Timestamp::from_unix_milliseconds(time),
        };
        (due > now).then_some(due)
    }
}
