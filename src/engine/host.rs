//! Virtual hosts: each has its own exchanges, bindings, names for queues, and policies.

use std::collections::BTreeMap;
use std::ops::{Bound, Index, IndexMut};

use super::roster::Roster;
use super::router::Router;
use super::settings::policy::Policies;
use crate::model::{Count, EntityKey, Flow, Meter, Name, Refusal, Timestamp};

/// Never reused while the broker runs, and never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostId(u32);

pub struct Host {
    pub name: Name,
    pub router: Router,
    pub policies: Policies,
    pub flow: Meter<{ Count::ALL }>,
    /// These count against its limits. The queues behind direct reply-to do not.
    pub connections: usize,
    pub queues: usize,
}

#[derive(Default)]
pub struct Hosts {
    all: Roster<HostId, Box<Host>>,
    ids: BTreeMap<Name, HostId>,
    made: u32,
    /// The flow through those that are gone.
    past: Flow,
    /// Of all hosts together, beside the broker's own.
    pub exchanges: usize,
    pub bindings: usize,
}

impl Hosts {
    pub fn id(&self, name: &Name) -> Result<HostId, Refusal> {
        self.ids.get(name).copied().ok_or_else(|| Refusal::NoSuchEntity(EntityKey::Vhost(name.clone())))
    }

    pub fn contains(&self, id: HostId) -> bool {
        self.all.contains_key(&id)
    }

    pub fn add(&mut self, name: Name) -> HostId {
        self.made = self.made.wrapping_add(1);
        let (id, router) = (HostId(self.made), Router::new());
        self.ids.insert(name.clone(), id);
        let host = Host {
            name,
            router,
            policies: Policies::default(),
            flow: Meter::ZERO,
            connections: 0,
            queues: 0,
        };
        self.all.insert(id, Box::new(host));
        id
    }

    pub fn remove(&mut self, name: &Name) {
        if let Some(host) = self.ids.remove(name).and_then(|id| self.all.swap_remove(&id)) {
            self.past += &Flow(host.flow.read(Timestamp::NEVER));
        }
    }

    /// In order of name, from the one that follows `after`.
    pub fn after(&self, after: Option<Name>) -> impl Iterator<Item = &Host> {
        let rest = self.ids.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        rest.map(|(_, id)| &self[*id])
    }

    pub fn flow(&self, now: Timestamp) -> Flow {
        let mut sum = self.past;
        self.all.values().for_each(|host| sum += &Flow(host.flow.read(now)));
        sum
    }
}

impl Index<HostId> for Hosts {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.all[&id]
    }
}

impl IndexMut<HostId> for Hosts {
    #[inline(always)]
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        self.all.get_mut(&id).expect("a host goes after its queues and connections")
    }
}
