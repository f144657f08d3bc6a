//! Declaring, purging and deleting queues.

use super::exchanges::RESERVED;
use crate::engine::Engine;
use crate::engine::queue::{Queue, Settings};
use crate::model::{
    AT_ONCE, ConnectionId, Definition, Index, Name, QUEUE_TYPE, QueueDefinition, QueueId, Refusal, Reply,
    Resource, Value,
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

        Settings::parse(&wanted)?.check_declare(&wanted, exclusive, server_named)?;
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
        queue.settings.check_delete(&queue.definition, if_unused, if_empty)?;
        if if_empty && ready > 0 {
            return Err(Refusal::NotEmpty(queue.resource()));
        }
        if if_unused && !queue.consumers.all.is_empty() {
            return Err(Refusal::InUse(queue.resource()));
        }
        self.drop_queue(id);
        Ok(Reply::Dropped(ready))
    }
}
