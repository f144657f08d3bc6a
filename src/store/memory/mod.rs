//! A disk and a catalog in memory that lose what was not synced, and fail when they are told to.

mod catalog;
mod contents;
mod definitions;
mod disk;
mod faults;
mod names;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use catalog::Entries;
use contents::Contents;
use fastrand::Rng;
use faults::Faults;
pub use faults::{Fault, Operation, Site};
use names::Names;

use super::disk::Disk;
use super::error::Result;
use super::folder::Folder;
use super::{NodeStore, Store};
use crate::model::{NodeNumber, Recover};

/// Says, for one unsynced change after another, whether it reached the disk anyway.
type Luck<'a> = &'a mut dyn FnMut() -> bool;

/// A file's place in [`State::files`].
type Inode = usize;

#[derive(Clone)]
pub struct Memory(Arc<Mutex<State>>);

struct State {
    files: Vec<Contents>,
    names: Names,
    catalog: Entries,
    /// A store has been opened here, as a real folder's `FORMAT` would show.
    established: bool,
    faults: Faults,
    random: Rng,
    bytes_read: usize,
}

impl Default for Memory {
    fn default() -> Self {
        Self::new(0, None)
    }
}

impl Memory {
    /// An empty disk, on which the syncs of the `skipped` site do nothing.
    pub fn new(seed: u64, skipped: Option<Site>) -> Self {
        Self(Arc::new(Mutex::new(State {
            files: Vec::new(),
            names: Names::default(),
            catalog: Entries::default(),
            established: false,
            faults: Faults::new(skipped),
            random: Rng::with_seed(seed),
            bytes_read: 0,
        })))
    }

    /// Files are flushed as they are dropped, also while a failed check unwinds.
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self, state: &mut impl Recover) -> Result<Store> {
        let established = self.state().established;
        let folder = Folder { disk: Arc::new(self.clone()), path: PathBuf::new() };
        let store = Store::open(&folder, Box::new(self.clone()), established, state)?;
        self.state().established = true;
        Ok(store)
    }

    pub fn open_node(&self, number: NodeNumber) -> Result<NodeStore> {
        let established = self.state().established;
        let folder = Folder { disk: Arc::new(self.clone()), path: PathBuf::new() };
        let store = NodeStore::open(&folder, Box::new(self.clone()), established, number)?;
        self.state().established = true;
        Ok(store)
    }

    /// Another disk with what a program would see on this one, and no faults.
    pub fn copy(&self) -> Self {
        let (from, copy) = (self.state(), Self::new(u64::MAX, None));
        let mut to = copy.state();
        for (path, inode) in &from.names.seen {
            let mut contents = Contents::default();
            contents.write(0, &from.files[*inode].seen);
            to.create(path, contents);
        }
        (to.catalog, to.established) = (from.catalog.clone(), from.established);
        drop(to);
        copy
    }

    /// The system keeps what the files were given. The catalog has buffers of its own, and loses the
    /// unsynced batches that are not `lucky`.
    pub fn kill(&self, mut lucky: impl FnMut() -> bool) {
        self.state().catalog.crash(&mut lucky);
    }

    /// Loses what was not synced, except the sectors, sizes, names and batches that are `lucky`.
    pub fn cut_power(&self, mut lucky: impl FnMut() -> bool) {
        let State { files, names, catalog, .. } = &mut *self.state();
        catalog.crash(&mut lucky);
        names.cut_power(&mut lucky);
        names.seen.values().for_each(|inode| files[*inode].cut_power(&mut lucky));
    }

    /// The paths that end in `extension`, in order.
    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let has_it = |path: &&PathBuf| path.extension().is_some_and(|own| own == extension);
        self.state().names.seen.keys().filter(has_it).cloned().collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.state().names.seen.contains_key(Path::new(path))
    }

    pub fn read(&self, path: &Path) -> Vec<u8> {
        let state = self.state();
        state.files[state.names.seen[path]].seen.clone()
    }

    pub fn bytes_read(&self) -> usize {
        self.state().bytes_read
    }

    pub fn size(&self, path: &Path) -> usize {
        self.read(path).len()
    }

    /// Flips a bit of the first `needle` in a file.
    pub fn corrupt(&self, path: &Path, needle: &[u8]) {
        let State { files, names, .. } = &mut *self.state();
        let file = &mut files[names.seen[path]];
        let at = memchr::memmem::find(&file.seen, needle).expect("the file holds the needle");
        file.write(at, &[needle[0] ^ 1]);
    }

    pub fn replace(&self, path: &Path, bytes: &[u8]) {
        let mut contents = Contents::default();
        contents.write(0, bytes);
        self.state().create(path, contents);
    }

    pub fn delete(&self, path: &Path) {
        self.remove(path).unwrap();
    }

    /// A checksum of every file that there has been.
    pub fn fingerprint(&self) -> u32 {
        let mut checksum = crc32fast::Hasher::new();
        self.state().files.iter().for_each(|file| checksum.update(&file.seen));
        checksum.finalize()
    }
}

impl State {
    fn create(&mut self, path: &Path, contents: Contents) -> Inode {
        self.names.create(path, self.files.len());
        self.files.push(contents);
        self.files.len() - 1
    }
}
