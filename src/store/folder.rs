//! Folders and files on a [`Disk`] that know their paths, so that every error names one.

use std::io::{BufWriter, ErrorKind, IoSlice, Write};
use std::ops::{DerefMut, Range};
use std::path::PathBuf;
use std::sync::Arc;

use super::FORMAT_VERSION;
use super::disk::{Disk, DiskFile};
use super::error::{Context, Result, StoreError};
use crate::model::{Cursor, Malformed};

/// Every file starts with one of these, then the format version.
pub type Magic = [u8; 8];

pub const PREAMBLE: usize = 12;

pub fn preamble(magic: &Magic) -> [u8; PREAMBLE] {
    let mut preamble = [0; PREAMBLE];
    preamble[..8].copy_from_slice(magic);
    preamble[8..].copy_from_slice(&FORMAT_VERSION.to_be_bytes());
    preamble
}

/// Small writes are gathered up to this size. Larger ones go straight to the file.
const WRITE_BUFFER: usize = 256 << 10;

#[derive(Clone)]
pub struct Folder {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
}

impl Folder {
    pub fn child(&self, name: &str) -> Self {
        Self { disk: self.disk.clone(), path: self.path.join(name) }
    }

    /// The name of the file with this number. Names sort as their numbers do.
    pub fn name(number: u64, extension: &str) -> String {
        format!("{number:020}.{extension}")
    }

    pub fn names(&self) -> Result<Vec<String>> {
        self.disk.list(&self.path).cannot("list", &self.path)
    }

    /// The numbers of the files with this extension, in order.
    pub fn numbers(&self, extension: &str) -> Result<Vec<u64>> {
        let names = self.names()?;
        let number = |name: &String| name.strip_suffix(extension)?.strip_suffix('.')?.parse().ok();
        let mut numbers: Vec<_> = names.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn open(&self, name: &str) -> Result<File> {
        self.file(name, false)
    }

    pub fn open_or_create(&self, name: &str) -> Result<File> {
        self.file(name, true)
    }

    fn file(&self, name: &str, create: bool) -> Result<File> {
        let path = self.path.join(name);
        let inner = self.disk.open(&path, create).cannot(if create { "create" } else { "open" }, &path)?;
        Ok(File { size: inner.size().cannot("read", &path)?, inner, path })
    }

    /// Writes from the start of a file, which is created if need be and never truncated.
    pub fn write(&self, name: &str) -> Result<FileWriter> {
        let path = self.path.join(name);
        let inner = self.disk.open(&path, true).cannot("create", &path)?;
        Ok(FileWriter { inner: BufWriter::with_capacity(WRITE_BUFFER, inner), path, offset: 0 })
    }

    /// Writes and syncs a whole file, in place of any of that name. If the disk is full, it leaves none.
    #[track_caller]
    pub fn create<T>(
        &self,
        name: &str,
        magic: &Magic,
        fill: impl FnOnce(&mut FileWriter) -> Result<T>,
    ) -> Result<T> {
        self.remove_if_there(name)?;
        let filled = self.write(name).and_then(|mut file| {
            file.write_preamble(magic)?;
            Ok((fill(&mut file)?, file))
        });
        let written = match filled {
            Ok((filled, mut file)) => file.sync().map(|()| filled),
            Err(error) => Err(error),
        };
        match written {
            Err(error) if error.is_for_want_of_room() => {
                self.remove_if_there(name).and(Err(StoreError::NoRoom(Box::new(error))))
            }
            written => written,
        }
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.names()?.iter().any(|other| other == name))
    }

    pub fn remove_if_there(&self, name: &str) -> Result<()> {
        match self.remove(name) {
            Err(StoreError::Io { source, .. }) if source.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = self.path.join(from);
        self.disk.rename(&from, &self.path.join(to)).cannot("rename", &from)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        self.disk.remove(&path).cannot("delete", &path)
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.disk.sync_folder(&self.path).cannot("sync", &self.path)
    }

    pub fn missing(&self, what: String) -> StoreError {
        StoreError::Missing { path: self.path.clone(), what }
    }
}

/// A file that is read and written by position.
pub struct File {
    inner: Box<dyn DiskFile>,
    pub path: PathBuf,
    /// When it was opened.
    pub size: u64,
}

impl File {
    pub fn read(&self, offset: u64, size: usize) -> Result<Vec<u8>> {
        self.read_into(offset, size, |size| vec![0; size])
    }

    /// `room` is asked only for as much as the file has.
    pub fn read_into<T: DerefMut<Target = [u8]>>(
        &self,
        offset: u64,
        size: usize,
        room: fn(usize) -> T,
    ) -> Result<T> {
        if offset.saturating_add(size as u64) > self.size {
            return Err(self.damaged(offset.min(self.size), Malformed("the file ends too soon")));
        }
        let mut bytes = room(size);
        self.inner.read_at(offset, &mut bytes).cannot("read", &self.path).map(|()| bytes)
    }

    pub fn will_read(&self, bytes: Range<u64>) {
        self.inner.will_read(bytes);
    }

    pub fn check_preamble(&self, magic: &Magic) -> Result<()> {
        let preamble = self.read(0, PREAMBLE)?;
        match preamble.strip_prefix(magic).and_then(|version| Cursor(version).u32().ok()) {
            Some(1..=FORMAT_VERSION) => Ok(()),
            // A higher version is damage too, since the folder's own has been accepted.
            _ => Err(self.damaged(0, Malformed("the file does not start as one of its kind should"))),
        }
    }

    /// Makes `bytes` durable, which were read at `offset`. A sync alone would not: after one has failed,
    /// Linux keeps the pages that it could not write in its cache, and counts them as written.
    #[track_caller]
    pub fn secure(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.inner.write_at(offset, bytes).cannot("write", &self.path)?;
        self.sync()
    }

    /// Writes, and sets the disk to work on it.
    pub fn write_for_sync(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.inner.write_at(offset, bytes).cannot("write", &self.path)?;
            self.inner.will_sync(offset..offset + bytes.len() as u64);
        }
        Ok(())
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.inner.sync().cannot("sync", &self.path)
    }

    pub fn shorten(&self, size: u64) -> bool {
        self.inner.shorten(size)
    }

    pub fn damaged(&self, offset: u64, cause: Malformed) -> StoreError {
        StoreError::Damaged { path: self.path.clone(), offset, cause }
    }
}

pub struct FileWriter {
    inner: BufWriter<Box<dyn DiskFile>>,
    pub path: PathBuf,
    /// Where the next byte goes.
    pub offset: u64,
}

impl FileWriter {
    pub fn allocate(&self, size: u64) -> Result<()> {
        self.inner.get_ref().allocate(size).cannot("reserve space for", &self.path)
    }

    pub fn write_preamble(&mut self, magic: &Magic) -> Result<()> {
        self.write(&preamble(magic))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        self.inner.write_all(bytes).cannot("write", &self.path)
    }

    /// If the parts are large together, they are not copied, and the disk starts on them at once.
    pub fn write_parts(&mut self, parts: &[&[u8]]) -> Result<()> {
        let size: usize = parts.iter().map(|part| part.len()).sum();
        if size < WRITE_BUFFER / 4 {
            return parts.iter().try_for_each(|part| self.write(part));
        }
        self.flush()?;
        let mut slices: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
        let (file, mut rest) = (self.inner.get_mut(), &mut slices[..]);
        let written = match file.write_vectored(rest) {
            Err(error) if error.kind() == ErrorKind::Interrupted => 0,
            written => written.cannot("write", &self.path)?,
        };
        IoSlice::advance_slices(&mut rest, written);
        rest.iter().try_for_each(|part| file.write_all(part)).cannot("write", &self.path)?;
        file.will_sync(self.offset..self.offset + size as u64);
        self.offset += size as u64;
        Ok(())
    }

    /// Hands what was written to the system, where it survives the process but not the power.
    pub fn flush(&mut self) -> Result<()> {
        self.inner.flush().cannot("write", &self.path)
    }

    #[track_caller]
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.inner.get_ref().sync().cannot("sync", &self.path)
    }
}
