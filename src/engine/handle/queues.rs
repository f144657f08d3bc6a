//! Declaring, purging and deleting queues.

use super::Origin;
use super::exchanges::RESERVED;
use crate::engine::Engine;
use crate::engine::queue::{Kind, Queue, Settings};
use crate::model::{
    AT_ONCE, BindingFilter, ConnectionId, Definition, DefinitionKey, EventKind, Index, Name, QUEUE_TYPE,
    QueueDefinition, QueueId, Refusal, Reply, Resource, Value,
};

impl Engine {
    /// A queue that is known to be there.
    #[inline]
    pub(super) fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.queues.get_mut(&id).expect("the queue was just looked up")
    }

    pub(super) fn accessible_queue(&self, connection: ConnectionId, name: &Name) -> Result<QueueId, Refusal> {
        let queue = &self.queues[&self.router.queue(name)?];
        match queue.owner {
            Some(owner) if owner != connection => Err(Refusal::ExclusiveQueue(queue.resource())),
            _ => Ok(queue.id),
        }
    }

    /// Like [`accessible_queue`](Self::accessible_queue), but first lets the queue deliver and expire what
    /// is due, so that a request sees the outcome of those before it in the same batch.
    pub(super) fn current_queue(
        &mut self,
        connection: ConnectionId,
        name: &Name,
    ) -> Result<QueueId, Refusal> {
        let id = self.accessible_queue(connection, name)?;
        self.catch_up(id);
        Ok(id)
    }

    pub(super) fn declare_queue(
        &mut self,
        connection: ConnectionId,
        mut wanted: QueueDefinition,
        exclusive: bool,
        server_named: bool,
    ) -> Result<Reply, Refusal> {
        if wanted.name.starts_with(RESERVED) && !server_named {
            return Err(Refusal::ReservedName(Resource::Queue(wanted.name)));
        }
        // An exclusive queue goes with its connection, and no connection survives a restart.
        wanted.durable &= !exclusive;
        if wanted.arguments.get(QUEUE_TYPE).is_none() {
            wanted.arguments.push(QUEUE_TYPE, Value::text("classic"));
        }
        let (name, owner) = (wanted.name.clone(), exclusive.then_some(connection));

        if let Ok(id) = self.router.queue(&name) {
            let current = &self.queues[&id];
            if current.owner != owner {
                return Err(Refusal::ExclusiveQueue(current.resource()));
            }
            current.settings.check_equivalent(&current.definition, &wanted)?;
            return self.check_queue(connection, &name);
        }

        if Settings::parse(&wanted)?.kind == Kind::Quorum {
            check_quorum(&wanted, exclusive, server_named)?;
        }
        let (id, durable) = (self.next_queue, wanted.durable);
        self.define(Definition::Queue(id, wanted), durable)?;
        if exclusive {
            self.queue(id).owner = owner;
            self.clients.touch(connection).exclusive_queues.insert(id);
        }
        self.renew(id);
        Ok(Reply::Queue { name, created: true, ready: 0, consumers: 0 })
    }

    pub(super) fn check_queue(&mut self, connection: ConnectionId, name: &Name) -> Result<Reply, Refusal> {
        let id = self.current_queue(connection, name)?;
        self.renew(id);
        let queue = self.queue(id);
        Ok(Reply::Queue {
            name: name.clone(),
            created: false,
            ready: queue.ready(),
            consumers: queue.consumers.all.len(),
        })
    }

    /// Starts a queue's `x-expires` again.
    pub(super) fn renew(&mut self, id: QueueId) {
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        if let Some(period) = queue.settings.expires {
            queue.unused_since = Some(self.now);
            self.agenda.wake_by(queue, self.now + period);
        }
    }

    /// Drops the ready messages. The reply waits for the returned index, so that they cannot come back.
    pub(super) fn purge(&mut self, connection: ConnectionId, name: &Name) -> Result<(Reply, Index), Refusal> {
        let id = self.current_queue(connection, name)?;
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        let dropped = queue.lanes().iter_mut().map(|lane| lane.purge(&mut self.storage)).sum();
        let safe_at = if queue.definition.durable { self.storage.journal.sync() } else { AT_ONCE };
        Ok((Reply::Dropped(dropped), safe_at))
    }

    /// Deleting a queue that is not there is no error.
    pub(super) fn delete_queue(
        &mut self,
        connection: ConnectionId,
        name: &Name,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<Reply, Refusal> {
        let id = match self.current_queue(connection, name) {
            Err(Refusal::NotFound(_)) => return Ok(Reply::Dropped(0)),
            found => found?,
        };
        let queue = self.queue(id);
        let ready = queue.ready();
        if queue.settings.kind == Kind::Quorum && (if_unused || if_empty) {
            return Err(Refusal::ConditionalDeleteOfQuorum(
                queue.resource(),
                if if_unused { "if-unused" } else { "if-empty" },
            ));
        }
        if if_empty && ready > 0 {
            return Err(Refusal::NotEmpty(queue.resource()));
        }
        if if_unused && !queue.consumers.all.is_empty() {
            return Err(Refusal::InUse(queue.resource()));
        }
        self.drop_queue(id);
        Ok(Reply::Dropped(ready))
    }

    /// What has died in a queue is no longer the queue's to lose, so a delete waits for it to leave.
    pub(super) fn has_dead_letters_due(&mut self, connection: ConnectionId, name: &Name) -> bool {
        self.current_queue(connection, name).is_ok_and(|id| self.queue(id).dead_letters.due() > 0)
    }

    /// Deletes a queue that has lost its last consumer or its owner, once its dead letters have left.
    pub(super) fn retire_queue(&mut self, id: QueueId) {
        self.move_dead_letters(id);
        let queue = self.queue(id);
        queue.retiring = true;
        if queue.dead_letters.due() == 0 {
            self.drop_queue(id);
        }
    }

    /// Removes a queue with its messages and bindings, and tells its consumers.
    pub(super) fn drop_queue(&mut self, id: QueueId) {
        while let Some(&who) = self.queue(id).consumers.all.first() {
            let consumer = self.remove_consumer(who).tag;
            let to = Origin { connection: who.connection, channel: who.channel };
            self.send(to, AT_ONCE, EventKind::Cancelled { consumer });
        }
        let queue = self.queue(id);
        let (resource, durable, owner) = (queue.resource(), queue.definition.durable, queue.owner);
        if let Some(owner) = owner {
            self.clients.disown(owner, id);
        }
        let unused = self.drop_bindings(&BindingFilter::To(resource));
        self.drop_exchanges(unused);
        self.undefine(DefinitionKey::Queue(id), durable);
    }
}

/// Refuses what RabbitMQ's quorum queues refuse.
fn check_quorum(queue: &QueueDefinition, exclusive: bool, server_named: bool) -> Result<(), Refusal> {
    if server_named {
        return Err(Refusal::ServerNamedQuorum);
    }
    let properties =
        [(queue.auto_delete, "auto-delete"), (exclusive, "exclusive-owner"), (!queue.durable, "non-durable")];
    let invalid = properties.into_iter().find(|(asked, _)| *asked);
    invalid.map_or(Ok(()), |(_, property)| {
        Err(Refusal::InvalidProperty(Resource::Queue(queue.name.clone()), property))
    })
}
