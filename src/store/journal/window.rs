//! A part of a segment in memory, so that reading one takes a few entries' worth and not the whole file.

use memchr::memmem;

use super::entry::{ENTRY_HEAD, Entry, Salt};
use crate::model::MAX_ENTRY;
use crate::store::error::Result;
use crate::store::folder::File;

pub const LARGEST_ENTRY: u64 = (ENTRY_HEAD + MAX_ENTRY) as u64;

pub struct Window {
    pub file: File,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    pub fn new(file: File) -> Self {
        Self { file, start: 0, bytes: Vec::new() }
    }

    /// What follows `offset`: enough for any entry, or all that is left.
    pub fn from(&mut self, offset: u64) -> Result<&[u8]> {
        let end = |size: u64| self.file.size.min(offset + size);
        if offset < self.start || end(LARGEST_ENTRY) > self.start + self.bytes.len() as u64 {
            self.bytes = self.file.read(offset, (end(3 * LARGEST_ENTRY) - offset) as usize)?;
            self.start = offset;
        }
        Ok(&self.bytes[(offset - self.start) as usize..])
    }

    /// The entry at `offset` and its records, if a whole and sound one is there.
    pub fn entry(&mut self, salt: Salt, offset: u64) -> Result<Option<(Entry, &[u8])>> {
        Ok(Entry::read(salt, self.from(offset)?))
    }

    /// The first place from `offset` on where an entry seems to start.
    pub fn find(&mut self, salt: Salt, mut offset: u64) -> Result<Option<u64>> {
        loop {
            let bytes = self.from(offset)?;
            match memmem::find(bytes, &salt) {
                Some(found) => return Ok(Some(offset + found as u64)),
                None if bytes.len() < salt.len() => return Ok(None),
                None => offset += (bytes.len() + 1 - salt.len()) as u64,
            }
        }
    }
}
