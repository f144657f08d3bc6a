//! How much more a queue of the new broker takes. Past that it would refuse messages, or drop its oldest.

use serde_json::Value as Json;

#[derive(Clone, Copy)]
pub struct Room {
    messages: u64,
    bytes: u64,
}

impl Room {
    /// `queue` is the API's object.
    pub fn of(queue: &Json) -> Self {
        let left = |limit, used: &str| {
            setting(queue, limit)
                .map_or(u64::MAX, |limit| limit.saturating_sub(queue[used].as_u64().unwrap_or(0)))
        };
        Self {
            messages: left("max-length", "messages_ready"),
            bytes: left("max-length-bytes", "message_bytes_ready"),
        }
    }

    /// How many messages are almost sure to fit, given the largest so far. A size shows only once a message
    /// has been taken, so the last ones go one by one.
    pub fn estimate(self, largest: Option<u64>) -> u64 {
        let by_size = match largest {
            _ if self.bytes == u64::MAX => u64::MAX,
            Some(size) => self.bytes / size.max(1) / 2,
            None => 0,
        };
        self.messages.min(by_size.max(1))
    }

    pub fn holds(self, size: u64) -> bool {
        self.messages > 0 && size <= self.bytes
    }

    /// Takes the room for one message, if it is there.
    pub fn claim(&mut self, size: u64) -> bool {
        let holds = self.holds(size);
        if holds {
            *self = Self { messages: self.messages - 1, bytes: self.bytes - size };
        }
        holds
    }
}

/// The lower of the two that a queue may have.
pub fn setting(queue: &Json, key: &str) -> Option<u64> {
    given(queue, key).into_iter().filter_map(Json::as_u64).min()
}

pub fn dead_letters(queue: &Json) -> bool {
    given(queue, "dead-letter-exchange").into_iter().any(Json::is_string)
}

/// By a queue's arguments, and by its policies.
fn given<'a>(queue: &'a Json, key: &str) -> [&'a Json; 2] {
    [&queue["arguments"][format!("x-{key}")], &queue["effective_policy_definition"][key]]
}
