//! A stand-in for sled: batches are atomic, and a crash loses some of the last that were not synced.

use std::collections::BTreeMap;
use std::panic::Location;
use std::path::Path;

use super::{Luck, Memory, Operation, State};
use crate::model::Malformed;
use crate::store::StoreError;
use crate::store::catalog::{Catalog, Visitor, Write};
use crate::store::error::{Context, Result};

const PATH: &str = "catalog";

type Map = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Default)]
pub struct Entries {
    seen: Map,
    stored: Map,
    unsynced: Vec<Vec<Write>>,
}

fn apply(map: &mut Map, batch: Vec<Write>) {
    for (key, value) in batch {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}

impl Entries {
    fn store(&mut self, lucky: Luck<'_>) {
        self.unsynced.drain(..).take_while(|_| lucky()).for_each(|batch| apply(&mut self.stored, batch));
    }

    /// What is left is durable, since the real catalog syncs what it finds as it opens.
    pub fn crash(&mut self, lucky: Luck<'_>) {
        self.store(lucky);
        self.seen.clone_from(&self.stored);
    }
}

impl Memory {
    pub fn catalog_size(&self) -> usize {
        self.state().catalog.seen.values().map(Vec::len).sum()
    }
}

impl Catalog for Memory {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.state().faults.admit(Operation::ReadCatalog).cannot("read", Path::new(PATH))?;
        Ok(self.state().catalog.seen.get(key).cloned())
    }

    fn scan_to(&self, end: &[u8], visit: Visitor<'_>) -> Result<()> {
        self.state().faults.admit(Operation::ReadCatalog).cannot("read", Path::new(PATH))?;
        let seen = self.state().catalog.seen.clone();
        seen.range(..end.to_vec()).try_for_each(|(key, value)| visit(key, value))
    }

    fn damaged(&self, cause: Malformed) -> StoreError {
        StoreError::Catalog { path: PATH.into(), source: Box::new(cause) }
    }

    fn write(&mut self, batch: Vec<Write>) -> Result<()> {
        let State { catalog, faults, .. } = &mut *self.state();
        faults.admit(Operation::WriteCatalog).cannot("write", Path::new(PATH))?;
        catalog.unsynced.push(batch.clone());
        apply(&mut catalog.seen, batch);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let State { catalog, faults, random, .. } = &mut *self.state();
        if faults.skips(Location::caller()) {
            return Ok(());
        }
        let outcome = faults.admit(Operation::SyncCatalog);
        if !faults.halted {
            catalog.store(&mut || outcome.is_ok() || random.bool());
        }
        outcome.cannot("sync", Path::new(PATH))
    }
}
