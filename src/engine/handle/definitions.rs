//! Adding and removing one definition: the step that requests and replay share.

use std::borrow::Cow;

use crate::engine::Engine;
use crate::engine::host::{Host, HostId};
use crate::engine::queue::Queue;
use crate::engine::stream::Stream;
use crate::model::{Binding, Definition, DefinitionKey, Item, ItemKey, Record, Refusal, Resource};

/// A definition to add, and whether it is durable. None if an equivalent one is there.
pub(super) type Addition = Option<(Definition, bool)>;

impl Engine {
    /// Adds a definition that has been checked, and returns whether there was one.
    pub(super) fn define(&mut self, addition: Addition) -> Result<bool, Refusal> {
        let Some((definition, durable)) = addition else { return Ok(false) };
        self.admit_definition(&definition, durable)?;
        self.put_definition(definition, durable).map(|()| true)
    }

    pub(super) fn put_definition(&mut self, definition: Definition, durable: bool) -> Result<(), Refusal> {
        self.install(definition.clone())?;
        if durable {
            self.store_definition(definition);
        }
        Ok(())
    }

    pub(super) fn store_definition(&mut self, definition: Definition) {
        self.journal_definition(&Record::Define(Cow::Borrowed(&definition)));
        self.storage.changes.put(Item::Definition(definition));
    }

    /// Removes a definition that nothing refers to any more, and journals that if it is `durable`.
    pub(super) fn undefine(&mut self, key: DefinitionKey, durable: bool) {
        self.uninstall(&key);
        if durable {
            self.journal_definition(&Record::Undefine(Cow::Borrowed(&key)));
            self.storage.changes.delete(ItemKey::Definition(key));
        }
    }

    fn journal_definition(&mut self, record: &Record<'_>) {
        self.storage.journal.write(record);
        self.storage.journal.note_definition();
    }

    pub(super) fn install(&mut self, definition: Definition) -> Result<(), Refusal> {
        match definition {
            Definition::Entity(entity) => self.install_entity(*entity),
            Definition::Exchange(vhost, exchange) => {
                let host = self.host_named(&vhost);
                let Host { router, policies, .. } = self.revised(host);
                let applied = policies.for_exchange(&exchange.name);
                router.add_exchange(exchange, applied)?;
                self.hosts.exchanges += 1;
            }
            Definition::Queue(id, vhost, mut definition) => {
                let host = self.host_named(&vhost);
                let settings = self.settings_for(host, &definition)?;
                definition.arguments.shrink_to_fit();
                if let Some(changed) = self.queues.get_mut(&id) {
                    changed.definition.arguments = definition.arguments;
                    self.change_settings(id, settings);
                    return Ok(());
                }
                self.streams
                    .extend(settings.stream.map(|settings| (id, Box::new(Stream::new(id, settings)))));
                let queue = Box::new(Queue::new(id, host, definition, settings));
                (self.last_resolved, self.next_queue) = (id, self.next_queue.max(id + 1));
                self.revised(host).router.name_queue(&queue.definition.name, Some(id));
                self.hosts[host].queues += usize::from(queue.is_listed());
                self.queue_churn.created += u64::from(queue.is_listed());
                self.queues.insert(id, queue);
            }
            Definition::Binding(vhost, binding) => {
                let host = self.host_named(&vhost);
                let binding = self.with_shared_names(host, binding)?;
                self.revised(host).router.bind(binding)?;
                self.hosts.bindings += 1;
            }
        }
        Ok(())
    }

    /// A host whose routes are about to change.
    fn revised(&mut self, host: HostId) -> &mut Host {
        let host = &mut self.hosts[host];
        host.router.revise();
        host
    }

    /// There may be as many bindings as queues, so each uses the names that are in memory already.
    fn with_shared_names(&self, host: HostId, mut binding: Binding) -> Result<Binding, Refusal> {
        let router = &self.hosts[host].router;
        binding.source = router.exchange(&binding.source)?.name.clone();
        if let Resource::Queue(name) = &mut binding.destination {
            *name = self.queues[&router.queue(name)?].definition.name.clone();
            if binding.key == *name {
                binding.key = name.clone();
            }
        }
        Ok(binding)
    }

    pub(super) fn uninstall(&mut self, key: &DefinitionKey) {
        match key {
            DefinitionKey::Entity(key) => self.uninstall_entity(key),
            DefinitionKey::Exchange(vhost, name) => {
                let host = self.host_named(vhost);
                self.revised(host).router.exchanges.remove(name);
                self.hosts.exchanges = self.hosts.exchanges.saturating_sub(1);
            }
            DefinitionKey::Queue(id) => {
                let Some(mut queue) = self.queues.remove(id) else { return };
                self.revised(queue.host).router.name_queue(&queue.definition.name, None);
                self.hosts[queue.host].queues -= usize::from(queue.is_listed());
                self.queue_churn.closed += u64::from(queue.is_listed());
                self.agenda.unsure.remove(id);
                self.storage.rows.remove_all_of(*id);
                self.agenda.cancel_timer(&mut queue);
                queue.all_lanes().for_each(|lane| lane.delete(&mut self.storage));
                self.streams.remove(id).into_iter().for_each(|stream| stream.delete(&mut self.storage));
            }
            DefinitionKey::Binding(vhost, binding) => {
                let host = self.host_named(vhost);
                self.revised(host).router.unbind(binding);
                self.hosts.bindings = self.hosts.bindings.saturating_sub(1);
            }
        }
    }
}
