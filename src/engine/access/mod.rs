//! The entities that operators have set up, and what they allow.

mod grant;
mod pattern;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

pub use grant::{Grant, Right};
pub use pattern::Pattern;

use crate::model::{Entity, EntityKey, LimitKind, Name, Refusal, Vhost};

#[derive(Default)]
pub struct Registry {
    entities: BTreeMap<EntityKey, Entity>,
    /// By user and virtual host. Each is compiled when it is first needed.
    grants: BTreeMap<Name, BTreeMap<Name, Arc<Grant>>>,
}

impl Registry {
    pub fn count(&self) -> usize {
        self.entities.len()
    }

    pub fn find(&self, key: &EntityKey) -> Option<&Entity> {
        self.entities.get(key)
    }

    pub fn get(&self, key: &EntityKey) -> Result<&Entity, Refusal> {
        self.find(key).ok_or_else(|| Refusal::NoSuchEntity(key.clone()))
    }

    /// In order, from the one that follows `after`.
    pub fn after(&self, after: Option<EntityKey>) -> impl Iterator<Item = (&EntityKey, &Entity)> {
        self.entities.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
    }

    pub fn put(&mut self, entity: Entity) {
        let key = entity.key();
        self.remove(&key);
        self.entities.insert(key, entity);
    }

    pub fn remove(&mut self, key: &EntityKey) {
        self.entities.remove(key);
        key.user().into_iter().for_each(|user| _ = self.grants.remove(user));
    }

    pub fn vhost(&self, name: &Name) -> &Vhost {
        let Some(Entity::Vhost(vhost)) = self.find(&EntityKey::Vhost(name.clone())) else {
            unreachable!("every host has its entity")
        };
        vhost
    }

    /// The limit of this kind, if `used` has reached it.
    pub fn reached(&self, holder: &Name, kind: LimitKind, used: usize) -> Option<usize> {
        let Entity::Limit(limit) = self.find(&EntityKey::Limit { holder: holder.clone(), kind })? else {
            return None;
        };
        usize::try_from(limit.value).ok().filter(|limit| used >= *limit)
    }

    /// None unless the user has a permission there.
    pub fn grant(&mut self, user: &Name, vhost: &Name, client_id: Option<&str>) -> Option<Arc<Grant>> {
        let is_shared = |grant: &Grant| !grant.is_personal || client_id.is_none();
        if let Some(known) =
            self.grants.get(user).and_then(|grants| grants.get(vhost)).filter(|known| is_shared(known))
        {
            return Some(known.clone());
        }
        let key = EntityKey::Permission { user: user.clone(), vhost: vhost.clone() };
        let (Entity::User(who), Entity::Permission(permission)) =
            (self.find(&EntityKey::User(user.clone()))?, self.find(&key)?)
        else {
            return None;
        };
        let first =
            EntityKey::TopicPermission { user: user.clone(), vhost: vhost.clone(), exchange: "".into() };
        let topics = self.entities.range(first..).map_while(|(_, entity)| match entity {
            Entity::TopicPermission(topic) if topic.user == *user && topic.vhost == *vhost => Some(topic),
            _ => None,
        });
        let grant = Arc::new(Grant::new(who, permission, topics, client_id));
        if is_shared(&grant) {
            self.grants.entry(user.clone()).or_default().insert(vhost.clone(), grant.clone());
        }
        Some(grant)
    }
}
