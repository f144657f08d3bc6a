//! The bytes of one file: in the system's cache, and on the disk.

use super::Luck;

/// The most that is written whole or not at all. It is small so that small entries tear.
const SECTOR: usize = 64;

#[derive(Default)]
pub struct Contents {
    pub seen: Vec<u8>,
    stored: Vec<u8>,
    /// The writes since the last sync, each with its offset.
    unsynced: Vec<(usize, Vec<u8>)>,
}

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    let end = offset + bytes.len();
    if end > file.len() {
        resize(file, end);
    }
    file[offset..end].copy_from_slice(bytes);
}

/// Unlike `Vec::resize`, this is quick in a debug build.
fn resize(file: &mut Vec<u8>, size: usize) {
    file.truncate(size);
    file.extend_from_slice(&vec![0; size - file.len()]);
}

impl Contents {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        put(&mut self.seen, offset, bytes);
        self.unsynced.push((offset, bytes.to_vec()));
    }

    pub fn resize(&mut self, size: usize) {
        resize(&mut self.seen, size);
    }

    pub fn has_grown(&self) -> bool {
        self.seen.len() > self.stored.len()
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|(offset, bytes)| put(&mut self.stored, offset, &bytes));
        resize(&mut self.stored, self.seen.len());
    }

    /// Stores the `lucky` sectors, and gives up on the rest: no later sync writes them, though they are
    /// still seen. That is what Linux does when a sync fails.
    pub fn fail_sync(&mut self, lucky: Luck<'_>) {
        for (offset, bytes) in self.unsynced.drain(..) {
            let (first, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
            let mut at = offset;
            for sector in [first].into_iter().chain(rest.chunks(SECTOR)) {
                if lucky() {
                    put(&mut self.stored, at, sector);
                }
                at += sector.len();
            }
        }
    }

    /// The file's new size may arrive without its contents, and its contents without the size.
    pub fn cut_power(&mut self, lucky: Luck<'_>) {
        let synced_size = self.stored.len();
        self.fail_sync(lucky);
        if self.seen.len() != synced_size {
            let size = [self.seen.len(), self.stored.len()].into_iter().find(|_| lucky());
            resize(&mut self.stored, size.unwrap_or(synced_size));
        }
        self.seen.clone_from(&self.stored);
    }
}
