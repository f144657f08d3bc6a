//! A hash map that can grow to millions of entries and stall nobody.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

use crate::engine::IdMap;

/// One table is split at this size, so that no later step rehashes more than a small part.
const SPLIT_AT: usize = if cfg!(test) { 8 } else { 28 << 10 };
const SHARDS: usize = 256;

/// Its keys are hashes already, or numbers that the broker gives.
pub struct Shards<K, V> {
    /// None, one or [`SHARDS`].
    tables: Vec<IdMap<K, V>>,
    count: usize,
}

impl<K, V> Default for Shards<K, V> {
    fn default() -> Self {
        Self { tables: Vec::new(), count: 0 }
    }
}

impl<K: Hash + Eq, V> Shards<K, V> {
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    fn index(&self, key: &K) -> usize {
        if self.tables.len() == SHARDS {
            (FixedState::with_seed(1).hash_one(key) >> 32) as usize % SHARDS
        } else {
            0
        }
    }

    #[inline]
    fn table(&mut self, key: &K) -> Option<&mut IdMap<K, V>> {
        let at = self.index(key);
        self.tables.get_mut(at)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.table(key)?.get_mut(key)
    }

    /// Returns the value that is there already, if any, and then changes nothing.
    #[inline]
    pub fn try_insert(&mut self, key: K, value: V) -> Option<&mut V> {
        if self.tables.is_empty() || self.tables.len() == 1 && self.count >= SPLIT_AT {
            self.grow();
        }
        let at = self.index(&key);
        match self.tables[at].entry(key) {
            Entry::Occupied(there) => Some(there.into_mut()),
            Entry::Vacant(room) => {
                room.insert(value);
                self.count += 1;
                None
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        let Some(all) = self.tables.pop() else { return self.tables.push(IdMap::default()) };
        self.tables.resize_with(SHARDS, IdMap::default);
        for (key, value) in all {
            let at = self.index(&key);
            self.tables[at].insert(key, value);
        }
    }

    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let table = self.table(key)?;
        let value = table.remove(key)?;
        if table.capacity() > SPLIT_AT / 16 && table.len() < table.capacity() / 8 {
            table.shrink_to(2 * table.len());
        }
        self.count -= 1;
        Some(value)
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&K, &mut V) -> bool) {
        for table in &mut self.tables {
            table.retain(&mut keeps);
            table.shrink_to_fit();
        }
        self.count = self.tables.iter().map(IdMap::len).sum();
    }
}
