//! Bringing queues and exchanges under the policies of their virtual host.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::arguments::Arguments;
use crate::engine::host::{Host, HostId};
use crate::engine::settings::{Settings, consumer_timeout};
use crate::model::{Name, QueueDefinition, QueueId, Refusal};

impl Engine {
    /// Queues that are declared by the thousand are declared alike, so each is compared with the one before.
    pub(super) fn settings_for(
        &self,
        host: HostId,
        queue: &QueueDefinition,
    ) -> Result<Arc<Settings>, Refusal> {
        let alike =
            self.queues.get(&self.last_resolved).filter(|last| last.definition.arguments == queue.arguments);
        let kind = match alike {
            Some(alike) => alike.settings.kind,
            None => Settings::parse(queue)?.kind,
        };
        let applied = self.hosts[host].policies.for_queue(&queue.name, kind);
        match alike.filter(|alike| alike.settings.applied.as_deref() == applied.as_ref()) {
            Some(alike) => Ok(alike.settings.clone()),
            None => Settings::resolve(queue, applied).map(Arc::new),
        }
    }

    /// Returns the exchange's name, if there is one after `after`.
    pub(super) fn reapply_to_next_exchange(&mut self, host: HostId, after: Option<Name>) -> Option<Name> {
        let Host { router, policies, .. } = &mut self.hosts[host];
        let name = router.exchanges.after(after).next()?.definition.name.clone();
        router.exchanges.get_mut(name.as_bytes())?.apply(policies.for_exchange(&name));
        router.revise();
        Some(name)
    }

    /// Returns the queue's name, if there is one after `after`.
    pub(super) fn reapply_to_next_queue(&mut self, host: HostId, after: Option<Name>) -> Option<Name> {
        let queue = &self.queues[self.hosts[host].router.queues.after(after).next()?];
        let (id, name) = (queue.id, queue.definition.name.clone());
        let settings =
            self.settings_for(host, &queue.definition).expect("its arguments and policies were checked");
        if settings.applied != queue.settings.applied {
            self.change_settings(id, settings);
        }
        self.last_resolved = id;
        Some(name)
    }

    pub(super) fn change_settings(&mut self, id: QueueId, settings: Arc<Settings>) {
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        if let Some((stream, settings)) = self.streams.get_mut(&id).zip(settings.stream) {
            stream.change(settings, &mut queue.consumers);
        }
        queue.change(settings);
        self.agenda.note_change(queue);
        // Held dead letters are tried again once a route may have changed.
        self.hosts[queue.host].router.revise();
        self.reset_consumer_timeouts(id);
    }

    fn reset_consumer_timeouts(&mut self, id: QueueId) {
        let queue = &self.queues[&id];
        for who in &queue.consumers.all {
            let consumers = &mut self.clients.touch(who.connection).channel(who.channel).consumers;
            let consumer = consumers.get_mut(&who.id).expect("a queue's consumers are subscribed");
            let own =
                consumer_timeout(&Arguments::new(queue.resource(), &consumer.arguments)).unwrap_or_default();
            consumer.timeout = own.or(queue.settings.consumer_timeout).or(self.consumer_timeout);
        }
    }
}
