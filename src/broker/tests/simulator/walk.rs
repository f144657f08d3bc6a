//! An operator's walk through a queue's messages, in the model's terms and in the engine's.

use std::sync::Arc;

use super::plan::{EXCHANGE, Queue};
use super::post::{FANOUT, KEY, Post};
use crate::model::{Action, Bookmark, Browse, Filter, Resource, State};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Peek,
    Delete,
    Move(Queue),
    Redrive,
}

#[derive(Clone, Copy, Debug)]
pub struct Walk {
    pub source: Queue,
    pub deed: Deed,
    /// The most messages in a step.
    pub limit: u64,
    /// The filter. A routing key picks the messages that were published straight to that queue.
    pub state: Option<State>,
    pub routing_key: Option<Queue>,
    pub key: Option<u8>,
    pub id: Option<u32>,
}

impl Walk {
    /// A peek at everything.
    pub fn through(source: Queue) -> Self {
        Self {
            source,
            deed: Deed::Peek,
            limit: u64::MAX,
            state: None,
            routing_key: None,
            key: None,
            id: None,
        }
    }

    /// Whether the filter passes a message, if it is in the right state.
    pub fn picks(&self, post: &Post) -> bool {
        self.routing_key.is_none_or(|queue| post.to == Some(queue))
            && self.key.is_none_or(|key| post.key == Some(key))
            && self.id.is_none_or(|id| post.id == Some(id))
    }

    pub fn step(self, from: Option<Bookmark>) -> Browse {
        let filter = Filter {
            states: self.state.map(|state| vec![state]),
            routing_key: self.routing_key.map(|queue| queue.to_string()),
            headers: self.key.map(|key| (KEY.into(), key.to_string())).into_iter().collect(),
            message_id: self.id.map(|id| id.to_string()),
            ..Filter::default()
        };
        let source = match self.source {
            EXCHANGE => Resource::Exchange(FANOUT.into()),
            queue => Resource::Queue(queue.to_string().into()),
        };
        let action = match self.deed {
            Deed::Peek => Action::Peek,
            Deed::Delete => Action::Delete,
            Deed::Move(queue) => Action::Move(queue.to_string().into()),
            Deed::Redrive => Action::Redrive,
        };
        Browse { source, filter: Arc::new(filter), action, from, limit: self.limit }
    }
}
