//! A disk and a catalog in memory that lose what was not synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::Store;
use super::catalog::{self, Catalog};
use super::disk::{Disk, DiskFile};
use super::error::Result;
use super::folder::Folder;
use crate::model::{Malformed, Recover};

const SECTOR: usize = 64;

/// What a program sees, and what a power cut would leave.
#[derive(Default)]
struct Volatile<T> {
    seen: T,
    synced: T,
}

type Shared<T> = Arc<Mutex<Volatile<T>>>;
type Inode = Shared<Vec<u8>>;

#[derive(Clone, Default)]
pub struct Memory {
    names: Shared<BTreeMap<PathBuf, Inode>>,
    catalog: Shared<BTreeMap<Vec<u8>, Vec<u8>>>,
}

impl Memory {
    pub fn open(&self, state: &mut impl Recover) -> Result<Store> {
        let established = !self.names.lock().unwrap().seen.is_empty();
        Store::open(
            &Folder { disk: Arc::new(self.clone()), path: PathBuf::new() },
            Box::new(self.clone()),
            established,
            state,
        )
    }

    /// Loses what was not synced, except the sectors that `lucky` picks.
    pub fn cut_power(&self, mut lucky: impl FnMut() -> bool) {
        let (names, catalog) = (&mut *self.names.lock().unwrap(), &mut *self.catalog.lock().unwrap());
        catalog.seen = catalog.synced.clone();
        names.seen = names.synced.clone();
        for inode in names.seen.values() {
            let Volatile { seen, synced } = &mut *inode.lock().unwrap();
            for (seen, synced) in seen.chunks(SECTOR).zip(synced.chunks_mut(SECTOR)) {
                if seen != synced && seen.len() == synced.len() && lucky() {
                    synced.copy_from_slice(seen);
                }
            }
            *seen = synced.clone();
        }
    }

    /// The paths that end in `extension`, in order.
    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let names = self.names.lock().unwrap();
        names
            .seen
            .keys()
            .filter(|path| path.extension().is_some_and(|own| own == extension))
            .cloned()
            .collect()
    }

    /// Flips a bit of the first `needle` in a file.
    pub fn corrupt(&self, path: &Path, needle: &[u8]) {
        let names = self.names.lock().unwrap();
        let bytes = &mut names.seen[path].lock().unwrap().seen;
        let at = memchr::memmem::find(bytes, needle).expect("the file holds the needle");
        bytes[at] ^= 1;
    }

    pub fn size(&self, path: &Path) -> usize {
        self.names.lock().unwrap().seen[path].lock().unwrap().seen.len()
    }

    pub fn delete(&self, path: &Path) {
        self.remove(path).unwrap();
    }
}

impl Disk for Memory {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        let names = &mut self.names.lock().unwrap().seen;
        if !create && !names.contains_key(path) {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Box::new(MemoryFile { inode: names.entry(path.into()).or_default().clone(), position: 0 }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let names = &mut self.names.lock().unwrap().seen;
        let inode = names.remove(from).ok_or(ErrorKind::NotFound)?;
        names.insert(to.into(), inode);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let names = &mut *self.names.lock().unwrap();
        // The worst case for a deletion is that it is durable at once.
        names.synced.remove(path);
        names.seen.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let names = &self.names.lock().unwrap().seen;
        Ok(names
            .keys()
            .filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned()))
            .collect())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let Volatile { seen, synced } = &mut *self.names.lock().unwrap();
        synced.retain(|path, _| !path.starts_with(folder));
        synced.extend(seen.clone().into_iter().filter(|(path, _)| path.starts_with(folder)));
        Ok(())
    }
}

struct MemoryFile {
    inode: Inode,
    position: usize,
}

impl Write for MemoryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let seen = &mut self.inode.lock().unwrap().seen;
        let end = self.position + bytes.len();
        seen.resize(seen.len().max(end), 0);
        seen[self.position..end].copy_from_slice(bytes);
        self.position = end;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.inode.lock().unwrap().seen.len() as u64)
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let seen = &self.inode.lock().unwrap().seen;
        io::Read::read_exact(&mut seen.get(offset as usize..).unwrap_or_default(), into)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.inode.lock().unwrap().seen.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let inode = &mut *self.inode.lock().unwrap();
        inode.synced = inode.seen.clone();
        Ok(())
    }
}

impl Catalog for Memory {
    fn scan(&self, visit: &mut dyn FnMut(&[u8]) -> Result<(), Malformed>) -> Result<()> {
        self.catalog.lock().unwrap().seen.values().for_each(|value| visit(value).unwrap());
        Ok(())
    }

    fn write(&mut self, batch: Vec<catalog::Write>) -> Result<()> {
        let seen = &mut self.catalog.lock().unwrap().seen;
        for (key, value) in batch {
            match value {
                Some(value) => seen.insert(key, value),
                None => seen.remove(&key),
            };
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let catalog = &mut *self.catalog.lock().unwrap();
        catalog.synced = catalog.seen.clone();
        Ok(())
    }
}
