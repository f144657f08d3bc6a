//! The little that the journal and the runs need from a file system, so that tests can bring one that
//! loses what was not synced.
//!
//! Whatever only passes a sync on is `#[track_caller]`, so that the simulator can leave out each in turn.

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};
use rustix::io::Errno;

pub trait Disk: Send + Sync {
    /// Opens a file to read anywhere and to write from its start, over whatever is there.
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Makes the names in a folder durable.
    #[track_caller]
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Bytes that no client can guess.
    fn random(&self, into: &mut [u8]) -> io::Result<()>;
}

pub trait DiskFile: Write + Send {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    /// A hint that these bytes will be read soon.
    fn will_read(&self, _bytes: Range<u64>) {}
    /// A hint that these bytes will be synced soon, and not read.
    fn will_sync(&self, _bytes: Range<u64>) {}
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Gives the file exactly this size, with its blocks reserved.
    fn allocate(&self, size: u64) -> io::Result<()>;
    /// Cuts the file, and returns once the disk has let go of the rest. Returns false if it cannot be done.
    fn shorten(&self, _size: u64) -> bool {
        false
    }
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
}

pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(true).create(create).truncate(false).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn random(&self, into: &mut [u8]) -> io::Result<()> {
        getrandom::fill(into).map_err(io::Error::other)
    }
}

/// For looking at a folder. It needs no right to write, and cannot.
pub struct ReadOnlyDisk;

impl Disk for ReadOnlyDisk {
    fn open(&self, path: &Path, _: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::open(path)?))
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Err(Errno::ROFS.into())
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Err(Errno::ROFS.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        RealDisk.list(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        RealDisk.sync_folder(folder)
    }

    fn random(&self, into: &mut [u8]) -> io::Result<()> {
        RealDisk.random(into)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    fn will_read(&self, bytes: Range<u64>) {
        let _ = fadvise(self, bytes.start, NonZeroU64::new(bytes.end - bytes.start), Advice::WillNeed);
    }

    /// Linux starts to write the pages that it is advised to drop.
    fn will_sync(&self, bytes: Range<u64>) {
        let _ = fadvise(self, bytes.start, NonZeroU64::new(bytes.end - bytes.start), Advice::DontNeed);
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match fallocate(self, FallocateFlags::empty(), 0, size) {
            // ZFS and NFS cannot reserve blocks. That costs speed, not safety.
            Ok(()) | Err(Errno::OPNOTSUPP) => self.set_len(size),
            Err(error) => Err(error.into()),
        }
    }

    /// Another name may be somebody's copy of the folder. And some file systems need free space for this.
    fn shorten(&self, size: u64) -> bool {
        let is_ours = self.metadata().is_ok_and(|file| file.nlink() == 1);
        is_ours && self.set_len(size).and_then(|()| self.sync_data()).is_ok()
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
