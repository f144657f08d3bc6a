//! One exchange's bindings, in the form that its kind of matching needs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::hash::Rendezvous;
use super::headers::Rules;
use super::topic::{Scratch, Trie};
use crate::model::{Binding, ExchangeDefinition, ExchangeKind, Message, Name, Parts, QueueId, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Queue(QueueId),
    Exchange(Name),
}

/// Where the messages go that match in one way.
#[derive(Default)]
pub struct Targets {
    /// Most keys have one binding, which needs no map.
    first: Option<Target>,
    /// With the number of further bindings that lead to each.
    #[expect(clippy::box_collection, reason = "there may be very many keys")]
    more: Option<Box<BTreeMap<Target, usize>>>,
}

impl Targets {
    pub fn add(&mut self, target: Target) {
        match self.first {
            None => self.first = Some(target),
            Some(_) => *self.more.get_or_insert_default().entry(target).or_default() += 1,
        }
    }

    /// Returns whether none is left.
    pub fn remove(&mut self, target: &Target) -> bool {
        if self.first.take_if(|first| first == target).is_none()
            && let Some(Entry::Occupied(mut bindings)) =
                self.more.as_mut().map(|more| more.entry(target.clone()))
        {
            *bindings.get_mut() -= 1;
            if *bindings.get() == 0 {
                bindings.remove();
            }
        }
        self.more.take_if(|more| more.is_empty());
        self.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.more.is_none()
    }

    /// It may give one twice.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Target> {
        self.first.iter().chain(self.more.iter().flat_map(|more| more.keys()))
    }
}

pub enum Matcher {
    Direct(HashMap<Arc<[u8]>, Targets>),
    Fanout(Targets),
    Topic(Trie),
    Headers(Rules),
    Hash(Rendezvous),
}

impl Matcher {
    pub fn new(exchange: &ExchangeDefinition) -> Result<Self, Refusal> {
        Ok(match exchange.routes_as() {
            Some(ExchangeKind::Direct) => Self::Direct(HashMap::default()),
            Some(ExchangeKind::Fanout) => Self::Fanout(Targets::default()),
            Some(ExchangeKind::Topic) => Self::Topic(Trie::default()),
            Some(ExchangeKind::Headers) => Self::Headers(Rules::default()),
            Some(ExchangeKind::ConsistentHash) => Self::Hash(Rendezvous::new(&exchange.arguments)?),
            Some(ExchangeKind::Delayed) | None => {
                let reason = "Invalid argument, 'x-delayed-type' must be an existing exchange type";
                return Err(Refusal::Unroutable(reason.into()));
            }
        })
    }

    /// Refuses a binding that makes no sense to this kind of exchange.
    pub fn add(&mut self, binding: &Binding, target: Target) -> Result<(), Refusal> {
        let key = binding.key.as_bytes();
        match self {
            Self::Direct(keys) => keys.entry(binding.key.clone().into()).or_default().add(target),
            Self::Fanout(targets) => targets.add(target),
            Self::Topic(trie) => trie.add(key, target),
            Self::Hash(members) => members.add(binding, target)?,
            Self::Headers(rules) => rules.add(&binding.arguments, target)?,
        }
        Ok(())
    }

    pub fn remove(&mut self, binding: &Binding, target: &Target) {
        let key = binding.key.as_bytes();
        match self {
            Self::Direct(keys) => {
                if keys.get_mut(key).is_some_and(|targets| targets.remove(target)) {
                    keys.remove(key);
                }
            }
            Self::Fanout(targets) => _ = targets.remove(target),
            Self::Topic(trie) => trie.remove(key, target),
            Self::Hash(members) => members.remove(binding),
            Self::Headers(rules) => rules.remove(&binding.arguments, target),
        }
    }

    /// Whether it looks at nothing but routing keys.
    pub fn goes_by_key(&self) -> bool {
        matches!(self, Self::Direct(_) | Self::Fanout(_) | Self::Topic(_))
    }

    /// Calls `found` with each target that matches, maybe more than once.
    #[inline]
    pub fn find<'a>(
        &'a self,
        message: &Message,
        parts: Parts<'_>,
        scratch: &mut Scratch,
        found: &mut impl FnMut(&'a Target),
    ) {
        match self {
            Self::Direct(keys) => {
                parts.routing_keys().filter_map(|key| keys.get(key)).flat_map(Targets::iter).for_each(found)
            }
            Self::Fanout(targets) => targets.iter().for_each(found),
            Self::Topic(trie) => {
                parts.routing_keys().for_each(|key| trie.find(key, scratch).for_each(&mut *found))
            }
            Self::Hash(members) => members.find(message).into_iter().for_each(found),
            Self::Headers(rules) => rules.find(message.headers()).for_each(found),
        }
    }
}
