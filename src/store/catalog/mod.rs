//! The catalog: definitions, and where each lane's messages lie, as of the last checkpoint.
//!
//! A key costs sled far more than its bytes do, so items that change together share one, in a *bucket*.

mod bucket;
mod guard;
mod sled;

use std::collections::BTreeMap;

use serde::Serialize;

use self::bucket::{Bucket, holds_definitions};
pub use self::sled::SledCatalog;
use super::error::{Result, StoreError};
use crate::model::{Change, Changes, Cursor, Head, Item, Malformed, put_encoded, take_encoded};

/// A key, with the value to put there or none to delete it.
pub type Write = (Vec<u8>, Option<Vec<u8>>);

/// Takes a key and its value.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// An ordered store of short keys, none of which starts with another, and their values.
pub trait Catalog: Send {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;
    /// Visits every key before `end` with its value, in order.
    fn scan_to(&self, end: &[u8], visit: Visitor<'_>) -> Result<()>;
    fn scan(&self, visit: Visitor<'_>) -> Result<()> {
        self.scan_to(&[u8::MAX], visit)
    }
    /// Makes all of the writes or, in a crash, none.
    fn write(&mut self, batch: Vec<Write>) -> Result<()>;
    #[track_caller]
    fn sync(&mut self) -> Result<()>;
    /// An error that names the catalog.
    fn damaged(&self, cause: Malformed) -> StoreError;
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_encoded(&mut bytes, value);
    bytes
}

fn checksum(key: &[u8], value: Option<&[u8]>) -> u32 {
    value.map_or(0, |value| crc32fast::hash(key) ^ crc32fast::hash(value).rotate_left(1))
}

fn stored_sum(catalog: &dyn Catalog) -> Result<u32> {
    let sum = catalog.get(&encode(&Bucket::Sum))?.map_or(Ok(0), |sum| Cursor(&sum).u32());
    sum.map_err(|cause| catalog.damaged(cause))
}

/// Visits the items of a bucket.
pub fn decode(bucket: &[u8], mut visit: impl FnMut(Item) -> Result<(), Malformed>) -> Result<(), Malformed> {
    let mut input = Cursor(bucket);
    while !input.0.is_empty() {
        visit(take_encoded(&mut input)?)?;
    }
    Ok(())
}

/// Visits every item, each after those that it refers to.
pub fn load(catalog: &dyn Catalog, mut visit: impl FnMut(Item) -> Result<(), Malformed>) -> Result<()> {
    let (sum_key, mut sum) = (encode(&Bucket::Sum), 0_u32);
    catalog.scan(&mut |key, bucket| {
        if key == sum_key {
            return Ok(());
        }
        sum = sum.wrapping_add(checksum(key, Some(bucket)));
        decode(bucket, &mut visit).map_err(|cause| catalog.damaged(cause))
    })?;
    if sum == stored_sum(catalog)? {
        Ok(())
    } else {
        Err(catalog.damaged(Malformed("a part of it is missing")))
    }
}

/// The buckets as some changes leave them.
pub struct Update(BTreeMap<Vec<u8>, Option<Vec<u8>>>);

impl Update {
    pub fn new(catalog: &dyn Catalog, head: Head, changes: &Changes) -> Result<Self> {
        Self::over(|key| catalog.get(key), stored_sum(catalog)?, catalog, head, changes)
    }

    fn over(
        get: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>,
        mut sum: u32,
        catalog: &dyn Catalog,
        head: Head,
        changes: &Changes,
    ) -> Result<Self> {
        let mut positions = BTreeMap::<_, Vec<_>>::from([(Bucket::Head, Vec::new())]);
        for (position, change) in changes.iter() {
            positions.entry(Bucket::of(&change.key())).or_default().push(position);
        }
        let mut writes = BTreeMap::new();
        for (bucket, positions) in positions {
            let (key, mut items) = (encode(&bucket), BTreeMap::new());
            let old = get(&key)?;
            let mut apply = |change: Change| match change {
                Change::Put(item) => _ = items.insert(item.key(), item),
                Change::Delete(key) => _ = items.remove(&key),
            };
            let restore = |item| {
                apply(Change::Put(item));
                Ok(())
            };
            decode(old.as_deref().unwrap_or_default(), restore).map_err(|cause| catalog.damaged(cause))?;
            positions.into_iter().for_each(|position| apply(changes.at(position)));
            if bucket == Bucket::Head {
                apply(Change::Put(Item::Head(head)));
            }

            let mut new = Vec::new();
            items.values().for_each(|item| put_encoded(&mut new, item));
            let new = Some(new).filter(|new| !new.is_empty());
            if new != old {
                sum = sum
                    .wrapping_sub(checksum(&key, old.as_deref()))
                    .wrapping_add(checksum(&key, new.as_deref()));
                writes.insert(key, new);
            }
        }
        writes.insert(encode(&Bucket::Sum), Some(sum.to_be_bytes().into()));
        Ok(Self(writes))
    }

    /// Puts these items in place of all that the catalog has.
    pub fn replacing(catalog: &dyn Catalog, head: Head, items: &Changes) -> Result<Self> {
        let mut update = Self::over(|_| Ok(None), 0, catalog, head, items)?;
        catalog.scan(&mut |key, _| {
            update.0.entry(key.into()).or_default();
            Ok(())
        })?;
        Ok(update)
    }

    pub fn changes_definitions(&self) -> bool {
        self.0.keys().any(|key| holds_definitions(key))
    }

    /// Visits the buckets of definitions as they will be, in no order.
    pub fn definitions(
        &self,
        catalog: &dyn Catalog,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        catalog.scan_to(&encode(&Bucket::Runs(0)), &mut |key, bucket| match holds_definitions(key)
            && !self.0.contains_key(key)
        {
            true => visit(bucket),
            false => Ok(()),
        })?;
        let changed = self.0.iter().filter(|(key, _)| holds_definitions(key));
        changed.filter_map(|(_, bucket)| bucket.as_deref()).try_for_each(visit)
    }

    #[track_caller]
    pub fn commit(self, catalog: &mut dyn Catalog) -> Result<()> {
        catalog.write(self.0.into_iter().collect())?;
        catalog.sync()
    }
}
