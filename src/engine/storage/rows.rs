//! All rows, in memory, and which of them the catalog has yet to hear of.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Bound;

use bytes::Bytes;

use crate::model::{Changes, Item, ItemKey, Owner, QueueId, Row, RowKey, Timestamp};

/// What a row takes beside its key and its value.
const OVERHEAD: usize = 256;

#[derive(Default)]
pub struct Rows {
    all: BTreeMap<RowKey, Row>,
    expiring: BTreeSet<(Timestamp, RowKey)>,
    /// How many rows use each queue, and the queues that have lost their last.
    uses: BTreeMap<QueueId, usize>,
    pub unused: Vec<QueueId>,
    /// The durable ones that have changed since the last checkpoint, each with whether the catalog has it.
    changed: BTreeMap<RowKey, bool>,
    pub changed_size: usize,
    /// Of those that belong to virtual hosts.
    pub hosted_size: usize,
}

pub fn row_size(key: &[u8], value: &[u8]) -> usize {
    OVERHEAD + key.len() + value.len()
}

impl Rows {
    pub fn get(&self, key: &RowKey) -> Option<&Row> {
        self.all.get(key)
    }

    /// One owner's, in order.
    pub fn from(&self, owner: Owner, start: Bound<Bytes>) -> impl Iterator<Item = (&RowKey, &Row)> {
        let at = |key| RowKey { owner: owner.clone(), key };
        let start = if let Bound::Unbounded = start { Bound::Included(Bytes::new()) } else { start }.map(at);
        self.all.range((start, Bound::Unbounded)).take_while(move |(key, _)| key.owner == owner)
    }

    pub fn first_of(&self, owner: Owner) -> Option<RowKey> {
        self.from(owner, Bound::Unbounded).next().map(|(key, _)| key.clone())
    }

    #[inline]
    pub fn are_using(&self, queue: QueueId) -> bool {
        self.uses.contains_key(&queue)
    }

    /// Puts a row or removes it. The next checkpoint does the same if that `is_news` to the catalog.
    pub fn set(&mut self, key: RowKey, new: Option<Row>, is_news: bool) {
        let size = |row: &Option<Row>| row.as_ref().map_or(0, |row| row_size(&key.key, &row.value));
        let old = match new.clone() {
            Some(new) => self.all.insert(key.clone(), new),
            None => self.all.remove(&key),
        };
        let (before, after) = (size(&old), size(&new));
        if let Owner::Vhost(_) = key.owner {
            self.hosted_size = self.hosted_size + after - before;
        }
        old.iter().for_each(|row| self.unlist(&key, row));
        new.iter().for_each(|row| self.list(&key, row));
        match self.changed.entry(key) {
            Entry::Vacant(entry) if is_news && before + after > 0 => {
                self.changed_size += after.max(OVERHEAD);
                entry.insert(old.is_some());
            }
            Entry::Vacant(_) => {}
            // Most rows of queues come and go between two checkpoints.
            Entry::Occupied(entry) if new.is_none() && !entry.get() => {
                self.changed_size -= before;
                entry.remove();
            }
            Entry::Occupied(_) => {
                self.changed_size = self.changed_size + after.max(OVERHEAD) - before.max(OVERHEAD)
            }
        }
    }

    fn list(&mut self, key: &RowKey, row: &Row) {
        self.expiring.extend((row.expires != Timestamp::NEVER).then(|| (row.expires, key.clone())));
        row.uses.into_iter().for_each(|queue| *self.uses.entry(queue).or_default() += 1);
    }

    fn unlist(&mut self, key: &RowKey, row: &Row) {
        if row.expires != Timestamp::NEVER {
            self.expiring.remove(&(row.expires, key.clone()));
        }
        if let Some(Entry::Occupied(mut users)) = row.uses.map(|queue| self.uses.entry(queue)) {
            *users.get_mut() -= 1;
            if *users.get() == 0 {
                self.unused.push(users.remove_entry().0);
            }
        }
    }

    pub fn remove_all_of(&mut self, queue: QueueId, durable: bool) {
        while let Some(key) = self.first_of(Owner::Queue(queue)) {
            self.set(key, None, durable);
        }
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expiring.first().map(|(time, _)| *time)
    }

    /// Removes up to `most` that have expired. That needs no record, since they would expire again after a replay.
    pub fn expire(&mut self, now: Timestamp, most: usize) {
        for _ in 0..most {
            let Some((_, key)) = self.expiring.first().filter(|(time, _)| *time <= now) else { return };
            self.set(key.clone(), None, true);
        }
    }

    pub fn checkpoint(&mut self, changes: &mut Changes) {
        self.changed_size = 0;
        for key in mem::take(&mut self.changed).into_keys() {
            match self.all.get(&key) {
                Some(row) => changes.put(Item::Row(key, row.clone())),
                None => changes.delete(ItemKey::Row(key)),
            }
        }
    }
}
