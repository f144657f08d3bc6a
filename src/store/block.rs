//! Checksummed blocks, which runs and the copy of the definitions are made of.
//!
//! ```text
//! checksum 4  size 4  kind 1  contents
//! ```

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::folder::{File, FileWriter};
use crate::model::{Malformed, Message, blank};

pub const BLOCK_HEAD: usize = 9;

const UNSOUND: Malformed = Malformed("a block fails its checksum");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Messages = 1,
    /// One large message, which any number of lines refer to.
    Shared = 2,
    /// Deadlines in order, each with its time counted from the one before.
    Deadlines = 3,
    Index = 4,
    /// Items of the catalog.
    Items = 5,
    /// Empty. It shows that a file is whole.
    End = 6,
    Pledge = 7,
}

/// Where a block lies: its offset, and the size of its contents.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    pub offset: u64,
    pub size: u32,
}

impl Span {
    pub fn end(self) -> u64 {
        self.offset.saturating_add(BLOCK_HEAD as u64 + u64::from(self.size))
    }

    pub fn bytes(self) -> Range<u64> {
        self.offset..self.end()
    }
}

fn head(kind: Kind, contents: &[u8]) -> [u8; BLOCK_HEAD] {
    let mut head = [kind as u8; BLOCK_HEAD];
    head[4..8].copy_from_slice(&(contents.len() as u32).to_be_bytes());
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&head[4..]);
    checksum.update(contents);
    head[..4].copy_from_slice(&checksum.finalize().to_be_bytes());
    head
}

pub fn encode(kind: Kind, contents: &[u8]) -> Vec<u8> {
    [&head(kind, contents), contents].concat()
}

/// The kind and the size that the head at the start of `bytes` states.
pub fn stated(bytes: &[u8]) -> Option<(u8, usize)> {
    let [_, _, _, _, size @ .., kind] = *bytes.first_chunk::<BLOCK_HEAD>()?;
    Some((kind, u32::from_be_bytes(size) as usize))
}

/// Whether a whole block, of any kind, passes its checksum.
pub fn is_sound(block: &[u8]) -> bool {
    block.split_first_chunk().is_some_and(|(sum, rest)| u32::from_be_bytes(*sum) == crc32fast::hash(rest))
}

impl FileWriter {
    pub fn write_block(&mut self, kind: Kind, contents: &[u8]) -> Result<Span> {
        let span = Span { offset: self.offset, size: contents.len() as u32 };
        self.write(&head(kind, contents))?;
        self.write(contents)?;
        Ok(span)
    }
}

impl File {
    /// Reads a message that has a block to itself, straight into its own memory.
    pub fn read_shared(&self, span: Span) -> Result<Message> {
        let found = self.read(span.offset, BLOCK_HEAD)?;
        let contents = self.read_into(span.offset + BLOCK_HEAD as u64, span.size as usize, blank)?;
        let message =
            if found == head(Kind::Shared, &contents) { Message::from_blank(contents) } else { Err(UNSOUND) };
        message.map_err(|cause| self.damaged(span.offset, cause))
    }

    /// Reads a block, checks it, and gives its contents to `decode`.
    pub fn read_block<T>(
        &self,
        kind: Kind,
        span: Span,
        decode: impl FnOnce(Bytes) -> Result<T, Malformed>,
    ) -> Result<T> {
        let mut found = Bytes::from(self.read(span.offset, BLOCK_HEAD + span.size as usize)?);
        let contents = found.split_off(BLOCK_HEAD);
        let sound = found[..] == head(kind, &contents);
        let decoded = if sound { decode(contents) } else { Err(UNSOUND) };
        decoded.map_err(|cause| self.damaged(span.offset, cause))
    }
}
