//! What an operator asks of the whole broker. Whether they may is for the front end to say, by their tags.

use super::{
    Binding, ConnectionId, Edit, Entity, EntityKey, ExchangeDefinition, Name, QueueDefinition, Refusal,
};

/// Each is answered once what it has changed is safe, and applies to every connection and queue.
#[derive(Debug)]
pub enum Admin {
    /// Adds or replaces. Answered with [`Reply::Put`](super::Reply::Put).
    Put(Entity),
    /// Deletes an entity and all that goes with it. One that is missing is refused.
    Delete(EntityKey),
    /// Answered with [`Reply::Imported`](super::Reply::Imported).
    Import(Import),
    /// In this virtual host.
    Edit(Name, Edit),
    Evict {
        connection: ConnectionId,
        reason: String,
    },
}

/// Declarations that take effect together or not at all. Entities are replaced, and a queue or an exchange
/// that is there must be equivalent.
#[derive(Debug)]
pub struct Import {
    /// Each comes after whatever it refers to.
    pub declarations: Vec<Declaration>,
    pub dry_run: bool,
    /// Leave out what is refused, and take the rest.
    pub skip_refused: bool,
}

/// The names are those of virtual hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declaration {
    Entity(Entity),
    Exchange(Name, ExchangeDefinition),
    Queue(Name, QueueDefinition),
    Binding(Name, Binding),
}

/// What became of one [`Declaration`], or would have.
#[derive(Debug, PartialEq, Eq)]
pub enum Imported {
    Created,
    Replaced,
    Unchanged,
    Refused(Box<Refusal>),
}
