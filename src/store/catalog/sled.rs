//! The catalog in sled 0.34.7, with the syncs that sled leaves out.
//!
//! sled writes a page over 128 KiB to a file of its own in `blobs/`, never syncs that, and if a power cut
//! loses it, recovers the rest of the batch without it. So no page may grow that large: a page splits
//! past 16 values or 256 children, and here long values are cut into pieces.

use std::fs::{self, File};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use rustix::thread::set_current_timer_slack;

use super::guard::guarded;
use super::{Catalog, Visitor, Write};
use crate::model::Malformed;
use crate::store::error::{Context, Result, StoreError, is_disk_full};

const CACHE_BYTES: u64 = 1 << 20;

const PIECE: usize = 2 << 10;

/// Each frees up to 512 objects, or takes a few nanoseconds.
const COLLECTIONS: usize = 256;

const INCOMPLETE: Malformed = Malformed("a piece of a value is missing");

pub struct SledCatalog {
    db: sled::Db,
    path: PathBuf,
}

impl SledCatalog {
    /// The caller holds the data folder's lock.
    pub fn open(path: PathBuf) -> Result<Self> {
        for file in list(&path)? {
            // A kill during `open` leaves this behind, and every later `open` fails on it.
            if file.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(&file).cannot("delete", &file)?;
            } else if file.ends_with("db") {
                // A broker that has just stopped in this process may still hold sled's own lock from
                // one of sled's threads. Nobody else can, so waiting is safe.
                File::open(&file).and_then(|db| db.lock()).cannot("lock", &file)?;
            }
        }
        // `open` writes a snapshot of what it finds, which after a kill may not be on disk yet.
        sync_all(&path)?;
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let open = || config.open().and_then(|db| db.flush().map(|_| db));
        let db = drowsily(|| guarded(open)).map_err(failed(&path))?;
        sync_all(&path)?;
        Ok(Self { db, path })
    }

    /// Lets `look` read a copy of the catalog in `path`, since sled writes to what it opens.
    pub fn inspect(path: &Path, look: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let files = list(path)?;
        let scratch = tempfile::tempdir().map_err(|source| no_scratch(&env::temp_dir(), source))?;
        for file in files.iter().filter(|file| file.is_file()) {
            let copy = scratch.path().join(file.file_name().unwrap_or_default());
            let mut original = File::open(file).cannot("open", file)?;
            let mut copy = File::create(&copy).map_err(|source| no_scratch(scratch.path(), source))?;
            io::copy(&mut original, &mut copy).cannot("make a temporary copy of", file)?;
        }
        let outcome = Self::open(scratch.path().into()).and_then(|catalog| look(&catalog));
        outcome.map_err(|error| match error {
            StoreError::Catalog { source, .. } => StoreError::Catalog { path: path.to_owned(), source },
            other => other,
        })
    }

    /// Puts values together. A piece's key ends with its number.
    fn assemble(&self, mut pieces: sled::Iter, visit: Visitor<'_>) -> Result<()> {
        let mut value = Vec::new();
        while let Some((key, piece)) = guarded(|| pieces.next().transpose()).map_err(failed(&self.path))? {
            let number = ((value.len() / PIECE) as u32).to_be_bytes();
            let key = key.strip_suffix(&number).ok_or_else(|| self.damaged(INCOMPLETE))?;
            value.extend_from_slice(&piece);
            if piece.len() < PIECE {
                visit(key, &value)?;
                value.clear();
            }
        }
        if value.is_empty() { Ok(()) } else { Err(self.damaged(INCOMPLETE)) }
    }
}

impl Catalog for SledCatalog {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.assemble(self.db.scan_prefix(key), &mut |_, value| {
            found = Some(value.to_vec());
            Ok(())
        })?;
        Ok(found)
    }

    fn scan_to(&self, end: &[u8], visit: Visitor<'_>) -> Result<()> {
        self.assemble(self.db.range(..end), visit)
    }

    fn write(&mut self, writes: Vec<Write>) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            for old in self.db.scan_prefix(&key).keys() {
                batch.remove(old.map_err(failed(&self.path))?);
            }
            let Some(value) = value else { continue };
            // The last piece is the one that is not full, even if that leaves it empty.
            let (full, last) = value.as_chunks::<PIECE>();
            for (piece, number) in full.iter().map(|piece| &piece[..]).chain([last]).zip(0_u32..) {
                batch.insert([&key[..], &number.to_be_bytes()].concat(), piece);
            }
        }
        drowsily(|| self.db.apply_batch(batch)).map_err(failed(&self.path))
    }

    /// On Linux sled's `flush` ends in `sync_file_range`, which reaches neither metadata nor the drive's cache.
    fn sync(&mut self) -> Result<()> {
        drowsily(|| self.db.flush()).map_err(failed(&self.path))?;
        collect_garbage();
        sync(&self.path.join("db"))
    }

    fn damaged(&self, cause: Malformed) -> StoreError {
        StoreError::Catalog { path: self.path.clone(), source: Box::new(cause) }
    }
}

/// Makes a call in which sled may start threads. Each of those looks for work once a second, for ever, although
/// it is also woken when there is some. A thread inherits its maker's timer slack, so these oversleep.
fn drowsily<T>(call: impl FnOnce() -> T) -> T {
    let _ = set_current_timer_slack(NonZeroU64::new(Duration::from_secs(3600).as_nanos() as u64));
    let outcome = call();
    let _ = set_current_timer_slack(None);
    outcome
}

/// sled frees what it has replaced only in the course of later calls. With publishers held for memory
/// there would be none, and they would stay held.
fn collect_garbage() {
    (0..COLLECTIONS).for_each(|_| crossbeam_epoch::pin().flush());
}

fn failed(path: &Path) -> impl Fn(sled::Error) -> StoreError {
    |error| {
        let source = match error {
            sled::Error::Io(source) if is_disk_full(&source) => {
                return StoreError::Io { action: "write", path: path.to_owned(), source };
            }
            sled::Error::Corruption { at: Some(at), .. } => {
                format!("sled finds its file db damaged at offset {}", at.lid()).into()
            }
            sled::Error::Corruption { .. } => "sled finds its files damaged, and does not say where".into(),
            sled::Error::Io(cause) => cause.into(),
            other => other.into(),
        };
        StoreError::Catalog { path: path.to_owned(), source }
    }
}

fn no_scratch(path: &Path, source: io::Error) -> StoreError {
    StoreError::NoScratch { path: path.to_owned(), source }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths: io::Result<_> =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    paths.cannot("list", folder)
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).cannot("sync", path)
}

fn sync_all(folder: &Path) -> Result<()> {
    list(folder)?.iter().try_for_each(|path| sync(path))?;
    sync(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(catalog: &SledCatalog) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        let mut keep = |_: &[u8], value: &[u8]| {
            values.push(value.to_vec());
            Ok(())
        };
        catalog.scan(&mut keep).unwrap();
        values
    }

    #[test]
    fn long_values_come_back_whole_and_make_no_blobs() {
        let folder = tempfile::tempdir().unwrap();
        let mut catalog = SledCatalog::open(folder.path().into()).unwrap();
        let key = |number: u8| vec![number];
        for sizes in [[1 << 20, PIECE, 0], [1, 3 * PIECE, 300_000]] {
            let written: Vec<_> = sizes.into_iter().zip(0..).map(|(size, byte)| vec![byte; size]).collect();
            catalog
                .write(
                    written
                        .iter()
                        .zip(0..)
                        .map(|(value, number)| (key(number), Some(value.clone())))
                        .collect(),
                )
                .unwrap();
            catalog.sync().unwrap();
            assert!(values(&catalog) == written);
            assert!(catalog.get(&key(1)).unwrap().as_ref() == Some(&written[1]));
            assert_eq!(list(&folder.path().join("blobs")).unwrap(), [] as [PathBuf; 0]);
        }
        catalog.write(vec![(key(1), None), (key(2), None)]).unwrap();
        catalog.sync().unwrap();
        drop(catalog);

        File::create(folder.path().join("snap.0000000000000001.generating")).unwrap();
        assert_eq!(values(&SledCatalog::open(folder.path().into()).unwrap()), [[0]]);
    }
}
