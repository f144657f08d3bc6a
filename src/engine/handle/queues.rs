//! Declaring, changing, purging and deleting queues.

use std::collections::BTreeSet;

use super::definitions::Addition;
use crate::engine::Engine;
use crate::engine::host::HostId;
use crate::engine::queue::Queue;
use crate::engine::settings::policy;
use crate::engine::settings::{CHANGED, Settings};
use crate::model::{
    AT_ONCE, ArrayBuf, ConnectionId, DELAY_QUEUES, Definition, Index, LimitKind, Name, PARTITIONS, PAUSED,
    QUEUE_TYPE, QueueDefinition, QueueId, QueueKind, REPLY_QUEUES, RESERVED, Refusal, Reply, Resource,
    TableBuf, Value,
};

impl Engine {
    /// A queue that is known to be there.
    #[inline]
    pub(super) fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.queues.get_mut(&id).expect("the queue was just looked up")
    }

    pub(super) fn accessible_queue(&self, connection: ConnectionId, name: &Name) -> Result<QueueId, Refusal> {
        let id = self.hosts[self.host_of(connection)].router.queue(name)?;
        self.queues[&id].check_owner(Some(connection)).map(|()| id)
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
        wanted: QueueDefinition,
        exclusive: bool,
        server_named: bool,
    ) -> Result<Reply, Refusal> {
        let (name, owner, id) = (wanted.name.clone(), exclusive.then_some(connection), self.next_queue);
        if !exclusive {
            self.grow_if_asked(connection, &wanted)?;
        }
        if !self.define(self.new_queue(self.host_of(connection), wanted, owner, server_named)?)? {
            return self.check_queue(connection, &name);
        }
        if exclusive {
            self.queue(id).lifespan.owner = owner;
            self.clients.touch(connection).exclusive_queues.insert(id);
        }
        self.renew(id);
        Ok(Reply::Queue { name, created: true, ready: 0, consumers: 0 })
    }

    /// A redeclare of a stream with more partitions, and otherwise the same, adds them.
    fn grow_if_asked(&mut self, connection: ConnectionId, wanted: &QueueDefinition) -> Result<(), Refusal> {
        let (Ok(id), Some(asked)) =
            (self.accessible_queue(connection, &wanted.name), wanted.arguments.get(PARTITIONS))
        else {
            return Ok(());
        };
        let Some(stream) = self.streams.get(&id) else { return Ok(()) };
        if asked.as_integer().is_some_and(|asked| asked > stream.partitions.len() as i64) {
            let Queue { definition, settings, .. } = &*self.queues[&id];
            let grown = QueueDefinition {
                arguments: definition.arguments.as_table().with(PARTITIONS, asked),
                ..definition.clone()
            };
            settings.check_equivalent(&grown, wanted)?;
            self.redefine(id, grown)?;
        }
        Ok(())
    }

    pub(super) fn new_queue(
        &self,
        host: HostId,
        mut wanted: QueueDefinition,
        owner: Option<ConnectionId>,
        server_named: bool,
    ) -> Result<Addition, Refusal> {
        if wanted.name.starts_with(if server_named { DELAY_QUEUES } else { RESERVED }) {
            return Err(Refusal::ReservedName(Resource::Queue(wanted.name)));
        }
        let (host, vhost) = (&self.hosts[host], self.hosts[host].name.clone());
        // An exclusive queue goes with its connection, and no connection survives a restart.
        wanted.durable &= owner.is_none();
        if wanted.arguments.get(QUEUE_TYPE).is_none() {
            let takes_any_type = wanted.durable && !wanted.auto_delete && !server_named;
            let kind = if takes_any_type {
                self.registry.vhost(&vhost).default_queue_type
            } else {
                QueueKind::Classic
            };
            wanted.arguments.push(QUEUE_TYPE, Value::text(kind.as_str()));
        }

        if let Ok(id) = host.router.queue(&wanted.name) {
            let current = &self.queues[&id];
            if current.lifespan.owner != owner {
                return Err(Refusal::ExclusiveQueue(current.resource()));
            }
            return current.settings.check_equivalent(&current.definition, &wanted).map(|()| None);
        }

        Settings::parse(&wanted)?.check_declare(&wanted, owner.is_some(), server_named)?;
        match self.registry.reached(&vhost, LimitKind::VhostQueues, host.queues) {
            Some(limit) if !wanted.name.starts_with(REPLY_QUEUES) => {
                Err(Refusal::QueueLimit { queue: wanted.name, vhost, limit })
            }
            _ => {
                let durable = wanted.durable;
                Ok(Some((Definition::Queue(self.next_queue, vhost, wanted), durable)))
            }
        }
    }

    /// The messages that queue `id` has if it is a stream.
    fn retained(&self, id: QueueId) -> u64 {
        self.streams.get(&id).map_or(0, |stream| stream.load().count)
    }

    pub(super) fn check_queue(&mut self, connection: ConnectionId, name: &Name) -> Result<Reply, Refusal> {
        let id = self.current_queue(connection, name)?;
        self.renew(id);
        let retained = self.retained(id);
        let queue = self.queue(id);
        Ok(Reply::Queue {
            name: name.clone(),
            created: false,
            ready: queue.ready() + retained,
            consumers: queue.consumers.all.len(),
        })
    }

    /// Its messages stay. From now on a redeclare may give anything for these arguments.
    pub(super) fn change_queue(
        &mut self,
        connection: ConnectionId,
        name: &Name,
        changes: &TableBuf,
    ) -> Result<Reply, Refusal> {
        let id = self.current_queue(connection, name)?;
        let queue = &self.queues[&id];
        let (old, changes) = (queue.definition.arguments.as_table(), changes.as_table());
        if let Some((key, _)) = changes
            .iter()
            .find(|(key, _)| ![PAUSED, PARTITIONS].map(str::as_bytes).contains(key) && !policy::can_set(key))
        {
            return Err(Refusal::Unchangeable(queue.resource(), String::from_utf8_lossy(key).into()));
        }
        // No redeclare is compared for a pause.
        let earlier = old.get(CHANGED).into_iter().flat_map(Value::items).filter_map(Value::as_text);
        let is_change = |(key, value): &(&[u8], Value<'_>)| {
            *key != PAUSED.as_bytes() && (*value != Value::Void || old.iter().any(|(other, _)| other == *key))
        };
        let changed = changes.iter().filter(is_change).map(|(key, _)| key);
        let changed: ArrayBuf =
            BTreeSet::from_iter(earlier.chain(changed)).into_iter().map(Value::Text).collect();
        let list =
            changed.as_array().iter().next().map(|_| (CHANGED.as_bytes(), Value::Array(changed.as_array())));
        // Of two with one name, the first counts.
        let merged =
            TableBuf::from_iter(list.into_iter().chain(changes.iter()).chain(old.iter())).as_table().sorted();
        let arguments = merged.as_table().iter().filter(|(_, value)| *value != Value::Void).collect();

        self.redefine(id, QueueDefinition { arguments, ..queue.definition.clone() }).map(|()| Reply::Done)
    }

    /// Gives a queue other arguments.
    fn redefine(&mut self, id: QueueId, wanted: QueueDefinition) -> Result<(), Refusal> {
        if let Some((stream, settings)) = self.streams.get(&id).zip(Settings::parse(&wanted)?.stream) {
            let count = stream.partitions.len();
            if settings.partitions < count {
                return Err(Refusal::FewerPartitions { resource: self.queues[&id].resource(), count });
            }
            self.check_cursors(id, settings.partitions, 0)?;
        }
        let (durable, vhost) = (wanted.durable, self.hosts[self.queues[&id].host].name.clone());
        self.put_definition(Definition::Queue(id, vhost, wanted), durable)
    }

    /// Drops the messages that no client has. The reply waits for the returned index, so that they cannot come back.
    pub(super) fn purge(&mut self, connection: ConnectionId, name: &Name) -> Result<(Reply, Index), Refusal> {
        let id = self.current_queue(connection, name)?;
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        queue.settings.refuse_on_stream(&queue.definition, "queue.purge")?;
        let dropped = queue.purge(&mut self.storage);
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
        let waiting = self.queues[&id].waiting() + self.retained(id);
        let queue = self.queue(id);
        queue.settings.check_delete(&queue.definition, if_unused, if_empty)?;
        if if_empty && waiting > 0 {
            return Err(Refusal::NotEmpty(queue.resource()));
        }
        if if_unused && !queue.consumers.all.is_empty() {
            return Err(Refusal::InUse(queue.resource()));
        }
        self.drop_queue(id);
        Ok(Reply::Dropped(waiting))
    }
}
