//! Adding and removing one definition: the step that requests and replay share.

use std::borrow::Cow;

use crate::engine::Engine;
use crate::engine::queue::{Queue, Settings};
use crate::model::{Binding, Definition, DefinitionKey, Item, ItemKey, Record, Refusal, Resource};

impl Engine {
    /// Adds a definition that has been checked, and journals it if it is `durable`.
    pub(super) fn define(&mut self, definition: Definition, durable: bool) -> Result<(), Refusal> {
        self.admit_definition(&definition, durable)?;
        self.install(definition.clone())?;
        if durable {
            self.journal_definition(&Record::Define(Cow::Borrowed(&definition)));
            self.storage.changes.put(Item::Definition(definition));
        }
        Ok(())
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
        let journal = &mut self.storage.journal;
        journal.write(record);
        journal.defined_at = journal.sync();
    }

    pub(super) fn install(&mut self, definition: Definition) -> Result<(), Refusal> {
        self.router.revise();
        match definition {
            Definition::Exchange(exchange) => self.router.add_exchange(exchange)?,
            Definition::Queue(id, mut queue) => {
                // Queues that are declared by the thousand are declared alike.
                let alike = self
                    .queues
                    .get(&self.newest_queue)
                    .filter(|newest| newest.definition.arguments == queue.arguments);
                let settings = match alike {
                    Some(alike) => alike.settings.clone(),
                    None => Settings::parse(&queue)?.into(),
                };
                queue.arguments.shrink_to_fit();
                self.newest_queue = id;
                self.next_queue = self.next_queue.max(id + 1);
                self.router.queues.insert(queue.name.clone(), id);
                self.queues.insert(id, Box::new(Queue::new(id, queue, settings)));
            }
            Definition::Binding(binding) => self.router.bind(self.with_shared_names(binding)?)?,
        }
        Ok(())
    }

    /// There may be as many bindings as queues, so each uses the names that are in memory already.
    fn with_shared_names(&self, mut binding: Binding) -> Result<Binding, Refusal> {
        binding.source = self.router.exchange(&binding.source)?.name.clone();
        if let Resource::Queue(name) = &mut binding.destination {
            *name = self.queues[&self.router.queue(name)?].definition.name.clone();
            if binding.key == *name {
                binding.key = name.clone();
            }
        }
        Ok(binding)
    }

    pub(super) fn uninstall(&mut self, key: &DefinitionKey) {
        self.router.revise();
        match key {
            DefinitionKey::Exchange(name) => self.router.exchanges.remove(name),
            DefinitionKey::Queue(id) => {
                let Some(mut queue) = self.queues.remove(id) else { return };
                self.router.queues.remove(&queue.definition.name);
                self.agenda.cancel_timer(&mut queue);
                queue.lanes().iter_mut().for_each(|lane| lane.delete(&mut self.storage));
            }
            DefinitionKey::Binding(binding) => self.router.unbind(binding),
        }
    }
}
