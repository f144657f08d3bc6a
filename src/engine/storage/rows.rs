//! All rows, in memory, and how they reach the catalog.
//!
//! A key costs the catalog far more than its bytes do, so a checkpoint adds the rows that have changed as *packs*. Once those
//! are mostly out of date, a *repack* writes every row again, a part with each checkpoint, and then all packs from before it go.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::{iter, mem};

use bytes::Bytes;

use crate::model::{Changes, Item, ItemKey, Owner, Pack, QueueId, Row, RowKey, Timestamp};

/// What a row takes beside its key and its value.
const OVERHEAD: usize = 256;
/// And about what it takes in a pack.
const PACKED_OVERHEAD: usize = 24;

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
    /// Of all.
    size: usize,
    pub packs: Packs,
    /// The first pack that the repack keeps, and the last row that it has written.
    repack: Option<(u64, Bound<RowKey>)>,
}

/// The numbers and sizes of those in the catalog.
#[derive(Default)]
pub struct Packs {
    all: VecDeque<(u64, usize)>,
    next: u64,
    size: usize,
}

impl Packs {
    pub fn add(&mut self, number: u64, pack: &Pack) {
        self.all.push_back((number, pack.size()));
        (self.next, self.size) = (number.saturating_add(1), self.size + pack.size());
    }

    fn write<'a>(
        &mut self,
        rows: impl Iterator<Item = (&'a RowKey, Option<&'a Row>)>,
        changes: &mut Changes,
    ) {
        for pack in Pack::all_of(rows) {
            let number = self.next;
            self.add(number, &pack);
            changes.put(Item::Pack(number, pack));
        }
    }

    fn delete_before(&mut self, first: u64, changes: &mut Changes) {
        while let Some((number, size)) = self.all.pop_front_if(|(number, _)| *number < first) {
            self.size -= size;
            changes.delete(ItemKey::Pack(number));
        }
    }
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
        self.size = self.size + after - before;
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

    /// A queue's id is never used again, so the catalog need not hear of this.
    pub fn remove_all_of(&mut self, queue: QueueId) {
        while let Some(key) = self.first_of(Owner::Queue(queue)) {
            self.set(key, None, false);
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

    pub fn checkpoint(&mut self, is_durable: impl Fn(QueueId) -> bool, changes: &mut Changes) {
        let Self { all, packs, .. } = self;
        if packs.size > 2 * (self.size - all.len() * (OVERHEAD - PACKED_OVERHEAD)) {
            self.repack.get_or_insert((packs.next, Bound::Unbounded));
        }
        let changed = mem::take(&mut self.changed);
        packs.write(changed.keys().map(|key| (key, all.get(key))), changes);

        // It goes as fast as the changes come, so the packs hold each row a few times at most.
        let mut budget = mem::take(&mut self.changed_size) + 2 * OVERHEAD;
        let Some((first, after)) = self.repack.take() else { return };
        let mut rest = all.range((after, Bound::Unbounded));
        let part = Vec::from_iter(iter::from_fn(|| {
            let (key, row) = (budget > 0).then(|| rest.next())??;
            budget = budget.saturating_sub(row_size(&key.key, &row.value));
            Some((key, Some(row)))
        }));
        let is_stored = |key: &RowKey| !matches!(key.owner, Owner::Queue(id) if !is_durable(id));
        packs.write(part.iter().copied().filter(|(key, _)| is_stored(key)), changes);
        match part.last().filter(|_| rest.next().is_some()) {
            Some((last, _)) => self.repack = Some((first, Bound::Excluded(RowKey::clone(last)))),
            None => packs.delete_before(first, changes),
        }
    }
}
