//! Imports. Each declaration is put in effect in memory, so that the next is checked against it. At the end
//! all of them are journalled, in one batch, or all are undone. No client is served in between.

use std::collections::BTreeMap;

use crate::engine::Engine;
use crate::engine::host::HostId;
use crate::model::{
    Declaration, Definition, Entity, Import, Imported, PARTITIONS, QueueDefinition, RESERVED, Refusal,
    TopicPermission, Value,
};

struct Staged {
    definition: Definition,
    durable: bool,
    replaced: Option<Entity>,
}

impl Engine {
    pub(super) fn import(&mut self, Import { declarations, dry_run, skip_refused }: Import) -> Vec<Imported> {
        let (mut staged, mut outcomes, churn) = (Vec::new(), Vec::new(), self.queue_churn);
        for declaration in declarations {
            let stand_in = stand_in(&declaration).filter(|_| skip_refused);
            outcomes.push(match self.stage(declaration) {
                Err(refusal) => {
                    staged.extend(stand_in.and_then(|stand_in| self.stage(stand_in).ok()?));
                    Imported::Refused(Box::new(refusal))
                }
                Ok(None) => Imported::Unchanged,
                Ok(Some(step)) => {
                    let outcome =
                        if step.replaced.is_some() { Imported::Replaced } else { Imported::Created };
                    staged.push(step);
                    outcome
                }
            });
        }
        if dry_run || !skip_refused && outcomes.iter().any(|outcome| matches!(outcome, Imported::Refused(_)))
        {
            staged.into_iter().rev().for_each(|step| self.undo(step));
            self.queue_churn = churn;
        } else {
            self.keep(staged);
        }
        outcomes
    }

    /// None if it is there already.
    fn stage(&mut self, declaration: Declaration) -> Result<Option<Staged>, Refusal> {
        let mut replaced = None;
        let new = match declaration {
            Declaration::Entity(entity) => {
                replaced = self.registry.find(&entity.key()).cloned();
                if replaced.as_ref() == Some(&entity) {
                    return Ok(None);
                }
                self.check_entity(&entity)?;
                Some((Definition::Entity(Box::new(entity)), true))
            }
            Declaration::Exchange(vhost, exchange) => self.new_exchange(self.hosts.id(&vhost)?, exchange)?,
            Declaration::Queue(vhost, queue) => {
                // Another broker has named it.
                let server_named = queue.name.starts_with(RESERVED);
                let host = self.hosts.id(&vhost)?;
                self.new_queue(host, self.with_growth(host, queue), None, server_named)?
            }
            Declaration::Binding(vhost, binding) => {
                self.new_binding(self.hosts.id(&vhost)?, None, binding)?
            }
        };
        let Some((definition, durable)) = new else { return Ok(None) };
        self.admit_definition(&definition, durable)?;
        self.install(definition.clone())?;
        Ok(Some(Staged { definition, durable, replaced }))
    }

    /// A file that is older than a stream's last partitions still describes that stream.
    fn with_growth(&self, host: HostId, queue: QueueDefinition) -> QueueDefinition {
        let Ok(id) = self.hosts[host].router.queue(&queue.name) else { return queue };
        let asked = queue.arguments.get(PARTITIONS).map_or(Some(1), Value::as_integer);
        let has_more = |count: &Value<'_>| asked.is_some_and(|asked| Some(asked) < count.as_integer());
        let Some(count) = self.queues[&id].definition.arguments.get(PARTITIONS).filter(has_more) else {
            return queue;
        };
        QueueDefinition { arguments: queue.arguments.as_table().with(PARTITIONS, count), ..queue }
    }

    fn undo(&mut self, Staged { definition, replaced, .. }: Staged) {
        match replaced {
            Some(entity) => self.install_entity(entity),
            None => self.uninstall(&definition.key()),
        }
    }

    fn keep(&mut self, staged: Vec<Staged>) {
        let (mut users, mut exchanges) = (BTreeMap::new(), Vec::new());
        for Staged { definition, durable, .. } in staged {
            match &definition {
                Definition::Entity(entity) => {
                    let key = entity.key();
                    users.extend(key.user().cloned().map(|user| (user, key)));
                }
                Definition::Queue(id, ..) => self.renew(*id),
                Definition::Exchange(vhost, exchange) => {
                    exchanges.push((self.host_named(vhost), exchange.name.clone()))
                }
                Definition::Binding(..) => {}
            }
            if durable {
                self.store_definition(definition);
            }
        }
        exchanges.iter().for_each(|(host, name)| self.equip(*host, name));
        users.iter().for_each(|(user, cause)| self.review(user, cause));
    }
}

/// What takes the place of a declaration that is skipped. Without its topic permission a user could do more.
fn stand_in(declaration: &Declaration) -> Option<Declaration> {
    let Declaration::Entity(Entity::TopicPermission(topic)) = declaration else { return None };
    let nothing = TopicPermission { write: String::new(), read: String::new(), ..topic.clone() };
    Some(Declaration::Entity(Entity::TopicPermission(nothing)))
}
