//! Holding publishers while disk or memory is short, and refusing definitions that there is no room for.

use std::mem;

use super::Origin;
use crate::engine::quotas::one_more;
use crate::engine::storage::disk_cost;
use crate::engine::{Engine, Sample};
use crate::model::{AT_ONCE, Alarm, ConnectionId, Definition, EventKind, Message, Refusal};

/// While memory is high a connection gets no more unacked deliveries than the highest prefetch.
const UNACKED_WHILE_SHORT: usize = u16::MAX as usize;

impl Engine {
    /// What the system has free at this moment. Without samples nobody is ever held.
    pub fn handle_sample(&mut self, sample: Sample) {
        let before = self.max_unacked();
        self.storage.sampled(sample, &self.quotas);
        if self.max_unacked() != before {
            self.clients.limit_unacked(self.max_unacked());
        }
    }

    /// Whether a publish waits for a sample to be taken at once.
    pub fn wants_sample(&self) -> bool {
        self.storage.alarms.wants_sample
    }

    /// Whether samples must go on without any other input.
    pub fn awaits_relief(&self) -> bool {
        self.storage.alarms.is_awaited()
    }

    /// Whether what the engine frees should go back to the system.
    pub fn is_memory_tight(&self) -> bool {
        self.storage.alarms.memory_is_tight
    }

    pub fn alarm(&self) -> Option<Alarm> {
        self.storage.alarms.raised()
    }

    /// Whether the connection's next request, if it waits, may do so for disk or memory, which takes any time.
    pub fn is_held(&self, connection: ConnectionId) -> bool {
        self.clients.is_held(connection) || self.storage.alarms.holds_letters
    }

    pub(super) fn max_unacked(&self) -> usize {
        let most = if self.storage.alarms.memory_is_high() { UNACKED_WHILE_SHORT } else { usize::MAX };
        self.quotas.unacked.min(most)
    }

    /// Whether there is room for a publish. `was_held` says that its client has been told otherwise.
    #[inline]
    pub(super) fn admits_publish(&mut self, origin: Origin, message: &Message, was_held: bool) -> bool {
        let alarms = &self.storage.alarms;
        let fits_any_route = alarms.has_disk_for(disk_cost(message, self.queues.len()));
        fits_any_route && !alarms.memory_is_high() && !was_held || self.admits_when_short(origin, message)
    }

    #[cold]
    fn admits_when_short(&mut self, origin: Origin, message: &Message) -> bool {
        // A transaction that has begun must be able to end, or its memory would never be given back.
        let transaction = self.channel(origin).transaction.as_ref();
        if transaction.is_some_and(|transaction| !transaction.publishes.is_empty()) {
            return true;
        }
        if let Some(alarm) = self.alarm() {
            self.hold(origin.connection, Some(alarm));
            return false;
        }
        let copies = if self.channel(origin).diverted.is_some() {
            1
        } else {
            let host = self.host_of(origin.connection);
            self.hosts[host].router.route(message, &mut self.route);
            self.route.len()
        };
        self.admits_cost(origin.connection, disk_cost(message, copies))
    }

    /// Whether there is room for a commit. One that only settles always goes through.
    pub(super) fn admits_commit(&mut self, origin: Origin) -> bool {
        let transaction = self.channel(origin).transaction.as_ref().filter(|open| !open.publishes.is_empty());
        transaction.map(|open| open.disk_cost).is_none_or(|cost| self.admits_cost(origin.connection, cost))
    }

    pub(super) fn admits_cost(&mut self, connection: ConnectionId, cost: u64) -> bool {
        let fits = self.storage.alarms.has_disk_for(cost);
        if fits {
            self.hold(connection, None);
        } else if self.storage.alarms.confirm_shortage(self.clients.is_held(connection)) {
            self.hold(connection, Some(Alarm::Disk));
        }
        fits
    }

    /// Tells a client when it starts or ceases to be held.
    pub(super) fn hold(&mut self, connection: ConnectionId, alarm: Option<Alarm>) {
        if mem::replace(&mut self.clients.touch(connection).is_held, alarm.is_some()) != alarm.is_some() {
            self.send(Origin { connection, channel: 0 }, AT_ONCE, EventKind::Held(alarm));
        }
    }

    pub(super) fn admit_definition(&self, definition: &Definition, durable: bool) -> Result<(), Refusal> {
        let Self { registry, hosts, quotas, .. } = self;
        match (definition, self.storage.alarms.exhausted(durable)) {
            // No alarm stops these: a policy or a permission may be what ends it.
            (Definition::Entity(entity), _) if registry.find(&entity.key()).is_some() => Ok(()),
            (Definition::Entity(_), _) => one_more(registry.count(), quotas.entities, "max_entities"),
            (_, Some(alarm)) => Err(Refusal::Exhausted(alarm)),
            (Definition::Queue(..), None) => one_more(self.queues.len(), quotas.queues, "max_queues"),
            (Definition::Exchange(..), None) => one_more(hosts.exchanges, quotas.exchanges, "max_exchanges"),
            (Definition::Binding(..), None) => one_more(hosts.bindings, quotas.bindings, "max_bindings"),
        }
    }
}
