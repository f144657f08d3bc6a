//! The file operations, each of which can be the one that a fault strikes.

use std::io::{self, ErrorKind, Write};
use std::panic::Location;
use std::path::Path;

use rustix::io::Errno;

use super::{Contents, Inode, Memory, Operation, State};
use crate::store::disk::{Disk, DiskFile};

impl Disk for Memory {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.state();
        let inode = match state.names.seen.get(path).copied() {
            None if create => {
                state.faults.admit(Operation::Create)?;
                state.create(path, Contents::default())
            }
            found => {
                state.faults.admit(Operation::Read)?;
                found.ok_or(ErrorKind::NotFound)?
            }
        };
        Ok(Box::new(File { disk: self.clone(), inode, position: 0 }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.faults.admit(Operation::Rename)?;
        state.names.rename(from, to).ok_or(ErrorKind::NotFound.into())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.faults.admit(Operation::Remove)?;
        state.names.remove(path).ok_or(ErrorKind::NotFound.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let mut state = self.state();
        state.faults.admit(Operation::Read)?;
        let paths = state.names.seen.keys().filter(|path| path.parent() == Some(folder));
        Ok(paths.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let mut state = self.state();
        if !state.faults.skips(Location::caller()) {
            state.faults.admit(Operation::SyncFolder)?;
            state.names.sync(folder);
        }
        Ok(())
    }

    fn random(&self, into: &mut [u8]) -> io::Result<()> {
        self.state().random.fill(into);
        Ok(())
    }
}

struct File {
    disk: Memory,
    inode: Inode,
    position: u64,
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_at(self.position, bytes)?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().files[self.inode].seen.len() as u64)
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let mut state = self.disk.state();
        state.faults.admit(Operation::Read)?;
        if state.faults.readable.is_some_and(|end| offset + into.len() as u64 > end) {
            return Err(Errno::IO.into());
        }
        state.bytes_read += into.len();
        let mut rest = state.files[self.inode].seen.get(offset as usize..).unwrap_or_default();
        io::Read::read_exact(&mut rest, into)
    }

    /// The write that a fault strikes gets part of the way.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let State { files, faults, random, .. } = &mut *self.disk.state();
        let (file, was_sound) = (&mut files[self.inode], !faults.halted && !faults.full);
        let grows = offset as usize + bytes.len() > file.seen.len();
        let outcome = faults.admit(if grows { Operation::Grow } else { Operation::Write });
        match outcome {
            Ok(()) => file.write(offset as usize, bytes),
            Err(_) if was_sound => file.write(offset as usize, &bytes[..random.usize(..=bytes.len())]),
            Err(_) => {}
        }
        outcome
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let State { files, faults, .. } = &mut *self.disk.state();
        let file = &mut files[self.inode];
        faults.admit(if size as usize > file.seen.len() { Operation::Grow } else { Operation::Write })?;
        file.resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let State { files, faults, random, .. } = &mut *self.disk.state();
        if faults.skips(Location::caller()) {
            return Ok(());
        }
        let file = &mut files[self.inode];
        let outcome = faults.admit(if file.has_grown() { Operation::SyncGrown } else { Operation::Sync });
        match outcome {
            Ok(()) => file.sync(),
            Err(_) if faults.halted => {}
            Err(_) => file.fail_sync(&mut || random.bool()),
        }
        outcome
    }
}
