//! What a declare or a bind asks for. These types are stored: see `docs/storage.md` before changing one.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Entity, EntityKey, Name, QueueId, Refusal, TableBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExchangeKind {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
    /// Holds a message for its `x-delay`, and routes as the kind in its `x-delayed-type`.
    Delayed,
}

words!(ExchangeKind {
    Direct: "direct",
    Fanout: "fanout",
    Topic: "topic",
    Headers: "headers",
    ConsistentHash: "x-consistent-hash",
    Delayed: "x-delayed-message",
});

impl FromStr for ExchangeKind {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        Self::from_word(name).ok_or_else(|| Refusal::UnknownExchangeKind(name.into()))
    }
}

impl fmt::Display for ExchangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExchangeDefinition {
    pub name: Name,
    pub kind: ExchangeKind,
    pub durable: bool,
    /// Deleted when its last binding is removed.
    pub auto_delete: bool,
    /// Takes messages only from other exchanges.
    pub internal: bool,
    pub arguments: TableBuf,
}

impl ExchangeDefinition {
    /// The kind whose matching it uses. None if it is a delayed one that names no other.
    pub fn routes_as(&self) -> Option<ExchangeKind> {
        let named = || str::from_utf8(self.arguments.get(DELAYED_TYPE)?.as_text()?).ok()?.parse().ok();
        let kind = if self.kind == ExchangeKind::Delayed { named() } else { Some(self.kind) };
        kind.filter(|kind| *kind != ExchangeKind::Delayed)
    }
}

pub const DELAYED_TYPE: &str = "x-delayed-type";

pub const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";

/// The argument that stops a queue's deliveries.
pub const PAUSED: &str = "x-paused";

/// The argument that names a queue's type. Every declared queue has it.
pub const QUEUE_TYPE: &str = "x-queue-type";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueDefinition {
    pub name: Name,
    pub durable: bool,
    /// Deleted when its last consumer leaves.
    pub auto_delete: bool,
    pub arguments: TableBuf,
}

/// A queue or an exchange, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Resource {
    Queue(Name),
    Exchange(Name),
}

impl Resource {
    pub fn name(&self) -> &Name {
        let (Self::Queue(name) | Self::Exchange(name)) = self;
        name
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Queue(_) => "queue",
            Self::Exchange(_) => "exchange",
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} '{}'", self.kind(), self.name())
    }
}

/// All four fields make up a binding's identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub source: Name,
    pub destination: Resource,
    pub key: Name,
    pub arguments: TableBuf,
}

/// The names are those of virtual hosts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Definition {
    Entity(Box<Entity>),
    Exchange(Name, ExchangeDefinition),
    Queue(QueueId, Name, QueueDefinition),
    Binding(Name, Binding),
}

/// Identifies a [`Definition`]. Whatever a definition refers to sorts before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DefinitionKey {
    Entity(EntityKey),
    Exchange(Name, Name),
    Queue(QueueId),
    Binding(Name, Binding),
}

impl Definition {
    pub fn key(&self) -> DefinitionKey {
        match self {
            Self::Entity(entity) => DefinitionKey::Entity(entity.key()),
            Self::Exchange(vhost, exchange) => DefinitionKey::Exchange(vhost.clone(), exchange.name.clone()),
            Self::Queue(id, ..) => DefinitionKey::Queue(*id),
            Self::Binding(vhost, binding) => DefinitionKey::Binding(vhost.clone(), binding.clone()),
        }
    }
}
