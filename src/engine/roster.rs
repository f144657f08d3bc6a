//! Hosts, connections, channels or consumers by their numbers. Requests come in batches, so it is nearly always
//! the same one that is looked up again.

use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use foldhash::fast::FixedState;
use indexmap::IndexMap;

/// A map that tries the place of its last lookup before it hashes.
pub struct Roster<K, V> {
    items: IndexMap<K, V, FixedState>,
    last: usize,
}

impl<K, V> Default for Roster<K, V> {
    fn default() -> Self {
        Self { items: IndexMap::default(), last: 0 }
    }
}

impl<K: Eq + Hash, V> Roster<K, V> {
    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        if self.items.get_index(self.last).is_none_or(|(last, _)| last != key) {
            self.last = self.find(key)?;
        }
        self.items.get_index_mut(self.last).map(|(_, value)| value)
    }

    #[inline(never)]
    fn find(&self, key: &K) -> Option<usize> {
        self.items.get_index_of(key)
    }
}

impl<K, V> Deref for Roster<K, V> {
    type Target = IndexMap<K, V, FixedState>;

    fn deref(&self) -> &Self::Target {
        &self.items
    }
}

impl<K, V> DerefMut for Roster<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.items
    }
}
