//! The catalog in sled 0.34.7, with the syncs that sled leaves out.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Catalog, Write};
use crate::model::Malformed;
use crate::store::error::{Context, Result, StoreError};

const CACHE_BYTES: u64 = 1 << 20;

pub struct SledCatalog {
    db: sled::Db,
    files: Files,
}

impl SledCatalog {
    /// The caller holds the data folder's lock.
    pub fn open(path: PathBuf) -> Result<Self> {
        let mut files = Files { path, synced_blobs: BTreeSet::new() };
        files.prepare()?;
        let config = sled::Config::new().path(&files.path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = config.open().map_err(|error| files.error(error))?;
        files.sync_top()?;
        Ok(Self { db, files })
    }
}

impl Catalog for SledCatalog {
    fn scan(&self, visit: &mut dyn FnMut(&[u8]) -> Result<(), Malformed>) -> Result<()> {
        self.db.iter().values().try_for_each(|value| {
            visit(&value.map_err(|error| self.files.error(error))?).map_err(|error| self.files.error(error))
        })
    }

    fn write(&mut self, writes: Vec<Write>) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        self.db.apply_batch(batch).map_err(|error| self.files.error(error))
    }

    /// On Linux sled's `flush` ends in `sync_file_range`, which reaches neither metadata nor the drive's cache.
    fn sync(&mut self) -> Result<()> {
        self.db.flush().map_err(|error| self.files.error(error))?;
        self.files.sync_blobs()?;
        sync(&self.files.path.join("db"))
    }
}

/// sled's folder: the log in `db`, snapshots of its page table beside it, and large pages in `blobs/`.
struct Files {
    path: PathBuf,
    synced_blobs: BTreeSet<PathBuf>,
}

impl Files {
    fn prepare(&mut self) -> Result<()> {
        for path in list(&self.path)? {
            // A kill during `open` leaves this behind, and every later `open` fails on it.
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(&path).cannot("delete", &path)?;
            } else if path.ends_with("db") {
                // A broker that has just stopped in this process may still hold sled's own lock from
                // one of sled's threads. Nobody else can, so waiting is safe.
                File::open(&path).and_then(|db| db.lock()).cannot("lock", &path)?;
            }
        }
        // `open` writes a snapshot of what it finds, which after a kill may not be on disk yet.
        self.sync_blobs()?;
        self.sync_top()
    }

    fn sync_top(&self) -> Result<()> {
        list(&self.path)?.iter().chain([&self.path]).try_for_each(|path| sync(path))
    }

    fn sync_blobs(&mut self) -> Result<()> {
        let folder = self.path.join("blobs");
        let blobs = list(&folder)?;
        if blobs != self.synced_blobs {
            blobs.difference(&self.synced_blobs).chain([&folder]).try_for_each(|path| sync(path))?;
            self.synced_blobs = blobs;
        }
        Ok(())
    }

    fn error(&self, source: impl std::error::Error + Send + Sync + 'static) -> StoreError {
        StoreError::Catalog { path: self.path.clone(), source: Box::new(source) }
    }
}

/// sled makes and deletes its files as it likes, so one that is not there needs nothing done.
fn unless_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

fn list(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    unless_absent(paths).cannot("list", folder)
}

fn sync(path: &Path) -> Result<()> {
    unless_absent(File::open(path).and_then(|file| file.sync_all())).cannot("sync", path)
}
