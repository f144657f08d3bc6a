//! Things by name: hashed for publishes, and in order for listings.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::model::Name;

pub struct Directory<T> {
    /// Keyed by bytes, so that a name from a publish is looked up as it arrived.
    items: IndexMap<Arc<[u8]>, T, RandomState>,
    names: BTreeSet<Name>,
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self { items: IndexMap::default(), names: BTreeSet::new() }
    }
}

impl<T> Directory<T> {
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&T> {
        self.items.get(name)
    }

    /// With its position, which holds until something is removed.
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<(usize, &T)> {
        self.items.get_full(name).map(|(position, _, item)| (position, item))
    }

    #[inline]
    pub fn at(&mut self, position: usize) -> &mut T {
        &mut self.items[position]
    }

    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut T> {
        self.items.get_mut(name)
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn insert(&mut self, name: Name, item: T) {
        self.items.insert(name.clone().into(), item);
        self.names.insert(name);
    }

    pub fn remove(&mut self, name: &str) {
        self.items.swap_remove(name.as_bytes());
        self.names.remove(name);
    }

    /// The items in order of name, from the one that follows `after`.
    pub fn after(&self, after: Option<Name>) -> impl Iterator<Item = &T> {
        let rest = self.names.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        rest.map(|name| &self.items[name.as_bytes()])
    }
}
