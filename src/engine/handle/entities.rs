//! Checking entities, and putting them in effect.

use crate::engine::Engine;
use crate::engine::access::Pattern;
use crate::engine::host::HostId;
use crate::engine::settings::policy;
use crate::model::{Entity, EntityKey, MAX_SHORT, Name, Refusal, Vhost, put_encoded};

/// Of an entity as it is stored.
const MAX_SIZE: usize = 256 << 10;

fn check_name(name: &str) -> Result<(), String> {
    let is_valid = (1..=MAX_SHORT).contains(&name.len()) && !name.contains(char::is_control);
    if is_valid {
        Ok(())
    } else {
        Err(format!("a name must have 1 to {MAX_SHORT} bytes, and no control characters"))
    }
}

fn check_contents(entity: &Entity) -> Result<(), String> {
    let mut stored = Vec::new();
    put_encoded(&mut stored, entity);
    if stored.len() > MAX_SIZE {
        return Err(format!("it is larger than {MAX_SIZE} bytes"));
    }
    let check_patterns = |texts: &[&String]| texts.iter().try_for_each(|text| Pattern::parse(text).map(drop));
    match entity {
        Entity::Vhost(vhost) => check_name(&vhost.name),
        Entity::User(user) => check_name(&user.name),
        Entity::Permission(permission) => {
            check_patterns(&[&permission.configure, &permission.write, &permission.read])
        }
        Entity::TopicPermission(topic) => {
            check_name(&topic.exchange).and(check_patterns(&[&topic.write, &topic.read]))
        }
        Entity::Limit(_) => Ok(()),
        Entity::Policy(policy) => check_name(&policy.name).and(policy::check(policy)),
        Entity::Parameter(parameter) => check_name(&parameter.name),
    }
}

impl Engine {
    pub(super) fn check_entity(&self, entity: &Entity) -> Result<(), Refusal> {
        let key = entity.key();
        let referents =
            [key.vhost().cloned().map(EntityKey::Vhost), key.user().cloned().map(EntityKey::User)];
        for referent in referents.into_iter().flatten().filter(|referent| *referent != key) {
            self.registry.get(&referent)?;
        }
        check_contents(entity).map_err(|reason| Refusal::InvalidEntity(key, reason))
    }

    /// Adds or replaces. Connections are not told.
    pub(super) fn install_entity(&mut self, entity: Entity) {
        let key = entity.key();
        let host = key.vhost().map(|vhost| self.host_named(vhost));
        if let (Entity::Policy(policy), Some(host)) = (&entity, host) {
            self.uninstall_entity(&key);
            self.hosts[host].policies.add(policy);
            self.reapply_policies(host);
        }
        self.registry.put(entity);
    }

    pub(super) fn uninstall_entity(&mut self, key: &EntityKey) {
        match self.registry.find(key) {
            Some(Entity::Vhost(vhost)) => self.hosts.remove(&vhost.name),
            Some(Entity::Policy(policy)) => {
                let host = self.hosts.id(&policy.vhost).expect("a host goes after its policies");
                self.hosts[host].policies.remove(policy);
                self.reapply_policies(host);
            }
            _ => {}
        }
        self.registry.remove(key);
    }

    /// A host is made by the first thing that is in it, so what is stored may come in any order, and a repair
    /// that has lost a host loses nothing with it.
    pub(super) fn host_named(&mut self, name: &Name) -> HostId {
        self.hosts.id(name).unwrap_or_else(|_| {
            self.registry.put(Entity::Vhost(Vhost { name: name.clone(), ..Vhost::default() }));
            self.hosts.add(name.clone())
        })
    }
}
