//! The head of a segment and of an entry.
//!
//! ```text
//! segment:  magic 8  version 4  salt 8  first index 8  size 8  checksum 4
//! entry:    salt 8  checksum 4  size 4  shard 4  flags 4  term 8  index 8  synced 8  records
//! ```

use bytes::BufMut;

use crate::model::{Batch, Cursor, Index, MAX_ENTRY, Malformed, Position};
use crate::store::SHARD;
use crate::store::folder::PREAMBLE;

/// Random for each use of a segment file. Entries start with it and their checksums cover it, so neither
/// what an earlier use left behind nor anything in a message's body can pass for one.
pub type Salt = [u8; 8];

pub const SEGMENT_HEAD: usize = 28;
pub const ENTRY_HEAD: usize = Batch::OVERHEAD;

pub const FIRST_ENTRY: u64 = (PREAMBLE + SEGMENT_HEAD) as u64;

/// The batch goes on in the next entry.
const CONTINUES: u32 = 1;
/// It began in an earlier one.
const RESUMES: u32 = 2;

/// The file is never smaller than `size`.
pub fn segment_head(salt: Salt, first: Index, size: u64) -> Vec<u8> {
    let mut head = [salt, first.0.to_be_bytes(), size.to_be_bytes()].concat();
    head.put_u32(crc32fast::hash(&head));
    head
}

/// The salt and the size in the head at the start of `bytes`.
pub fn read_segment_head(bytes: &[u8], first: Index) -> Result<(Salt, u64), Malformed> {
    let mut fields = Cursor(bytes);
    let (salt, _first, size) = (fields.array()?, fields.u64()?, fields.u64()?);
    let is_sound = bytes.starts_with(&segment_head(salt, first, size));
    is_sound.then_some((salt, size)).ok_or(Malformed("the segment's head fails its checksum"))
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Its batch's.
    pub position: Position,
    /// The last index that was known to be synced when this entry was written.
    pub synced: Index,
    pub continues: bool,
    pub resumes: bool,
}

impl Entry {
    /// The bytes that go before `records`.
    pub fn head(self, salt: Salt, records: &[&[u8]]) -> [u8; ENTRY_HEAD] {
        let mut head = [0; ENTRY_HEAD];
        let mut fields = &mut head[12..];
        fields.put_u32(records.iter().map(|part| part.len() as u32).sum());
        fields.put_u32(SHARD);
        fields.put_u32((CONTINUES * u32::from(self.continues)) | (RESUMES * u32::from(self.resumes)));
        fields.put_u64(self.position.term);
        fields.put_u64(self.position.index.0);
        fields.put_u64(self.synced.0);

        let mut checksum = crc32fast::Hasher::new();
        [&salt, &head[12..]].iter().chain(records).for_each(|part| checksum.update(part));
        head[..8].copy_from_slice(&salt);
        head[8..12].copy_from_slice(&checksum.finalize().to_be_bytes());
        head
    }

    /// The entry at the start of `bytes` and its records, if a whole and sound one is there.
    pub fn read(salt: Salt, bytes: &[u8]) -> Option<(Self, &[u8])> {
        let mut input = Cursor(bytes.strip_prefix(&salt)?);
        let (_checksum, size, _shard) = (input.u32().ok()?, input.u32().ok()? as usize, input.u32().ok()?);
        let (flags, term) = (input.u32().ok()?, input.u64().ok()?);
        let (index, synced) = (Index(input.u64().ok()?), Index(input.u64().ok()?));
        let records = input.take(size).ok().filter(|_| size <= MAX_ENTRY)?;
        let entry = Self {
            position: Position { term, index },
            synced,
            continues: flags & CONTINUES != 0,
            resumes: flags & RESUMES != 0,
        };
        bytes.starts_with(&entry.head(salt, &[records])).then_some((entry, records))
    }

    /// The records that the head at the start of `bytes` announces, unchecked.
    pub fn stated_records(bytes: &[u8]) -> &[u8] {
        let Some((head, rest)) = bytes.split_at_checked(ENTRY_HEAD) else { return &[] };
        let size = Cursor(&head[12..]).u32().unwrap_or(0) as usize;
        &rest[..size.min(rest.len())]
    }
}
