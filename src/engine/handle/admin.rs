//! An operator's changes. They are made one at a time, and each is answered once it holds everywhere.

use super::Origin;
use crate::engine::Engine;
use crate::engine::agenda::Errand;
use crate::model::{
    Admin, Declaration, DefinitionKey, Entity, EntityKey, Import, Imported, Label, Refusal, Reply,
};

impl Engine {
    pub(super) fn administer(&mut self, origin: Origin, label: Label, admin: Admin) -> Result<(), Refusal> {
        let reply = match admin {
            Admin::Put(entity) => {
                let declarations = vec![Declaration::Entity(entity)];
                match self.import(Import { declarations, dry_run: false, skip_refused: false }).pop() {
                    Some(Imported::Refused(refusal)) => return Err(*refusal),
                    outcome => Reply::Put { created: outcome == Some(Imported::Created) },
                }
            }
            Admin::Import(import) => Reply::Imported(self.import(import)),
            Admin::Delete(key) => self.delete_entity(key).map(|()| Reply::Done)?,
            Admin::Edit(vhost, edit) => {
                let host = self.hosts.id(&vhost)?;
                self.admit_edit(host, &edit).and_then(|()| self.edit_in(host, edit))?;
                self.storage.journal.note_definition();
                Reply::Done
            }
            Admin::Evict { connection, reason } => {
                self.evict(connection, &reason);
                Reply::Done
            }
        };
        self.agenda.errands.push_back(Errand::Answer(origin, label, Box::new(reply)));
        self.run_errands();
        Ok(())
    }

    fn delete_entity(&mut self, key: EntityKey) -> Result<(), Refusal> {
        if let Entity::Vhost(vhost) = self.registry.get(&key)?
            && vhost.is_protected
        {
            return Err(Refusal::ProtectedVhost(vhost.name.clone()));
        }
        let all = || self.registry.after(None).map(|(other, _)| other);
        let doomed: Vec<_> = match &key {
            EntityKey::Vhost(name) => {
                all().filter(|other| other.vhost() == Some(name) && **other != key).cloned().collect()
            }
            EntityKey::User(name) => all().filter(|other| other.user() == Some(name)).cloned().collect(),
            _ => vec![key.clone()],
        };
        doomed.iter().rev().for_each(|doomed| self.undefine(DefinitionKey::Entity(doomed.clone()), true));
        let mut users: Vec<_> = doomed.iter().filter_map(EntityKey::user).collect();
        users.dedup();
        users.into_iter().for_each(|user| self.review(user, &key));
        // With its permissions gone, nobody is in a host or can enter it, while it is emptied in slices.
        if let EntityKey::Vhost(name) = &key {
            self.agenda.errands = [Errand::Demolish(self.hosts.id(name)?)].into();
        }
        Ok(())
    }
}
