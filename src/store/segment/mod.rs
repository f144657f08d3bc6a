//! Segments: the files of a stream's partitions, which only grow, and are deleted whole.
//!
//! ```text
//! magic 8  version 4  salt 8  checksum 4  block...
//! block:  salt 8  checksum 4  size 4  lane 8  first offset 8  first arrival 8  messages
//! ```
//!
//! The heads of the blocks are the index. Each starts with the file's salt, which no client can guess, so a search
//! can jump anywhere and find the next one. That leaves no second file to write, sync and keep in step.

mod compactor;
mod file;
mod reader;
mod salvage;
mod writer;

use bytes::BufMut;
pub use compactor::compact;
pub use reader::SegmentReader;
pub use salvage::salvage;
pub use writer::{Writer, append};

use super::folder::{Magic, PREAMBLE};
use crate::model::{Cursor, LaneId, Malformed, Place, Sequence, Timestamp};

const MAGIC: &Magic = b"HUTCHSEG";
pub const EXTENSION: &str = "segment";

type Salt = [u8; 8];

const FIRST_BLOCK: u64 = PREAMBLE as u64 + 12;
const BLOCK_HEAD: usize = 40;
/// The checksum covers the block from here on.
const CHECKED_FROM: usize = 12;
/// A block is closed once it has this much in it. It is the least that a read takes.
const BLOCK_SIZE: usize = if cfg!(any(test, fuzzing)) { 96 } else { 16 << 10 };

/// What follows the preamble.
fn salt_with_checksum(salt: Salt) -> Vec<u8> {
    [&salt[..], &crc32fast::hash(&salt).to_be_bytes()].concat()
}

/// The head of a block. Each message after it has its offset and arrival as steps from those before, then its size
/// and its bytes.
#[derive(Clone, Copy)]
struct Head {
    checksum: u32,
    /// With the head.
    size: usize,
    first: Place,
    arrived: Timestamp,
}

impl Head {
    /// Checks nothing but the salt.
    fn read(salt: Salt, bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = Cursor(bytes.strip_prefix(&salt).ok_or(Malformed("no block starts here"))?);
        let (checksum, size) = (input.u32()?, BLOCK_HEAD + input.u32()? as usize);
        let first = Place { lane: LaneId::from_bits(input.u64()?), sequence: Sequence(input.u64()?) };
        Ok(Self { checksum, size, first, arrived: Timestamp(input.u64()?) })
    }

    /// Fills in the head of a `block` that has room for one.
    fn write(salt: Salt, first: Place, arrived: Timestamp, block: &mut [u8]) {
        let size = (block.len() - BLOCK_HEAD) as u32;
        let (mut start, checked) = block.split_at_mut(CHECKED_FROM);
        let mut fields = &mut checked[..];
        fields.put_u32(size);
        [first.lane.to_bits(), first.sequence.0, arrived.0]
            .into_iter()
            .for_each(|field| fields.put_u64(field));
        start.put_slice(&salt);
        start.put_u32(crc32fast::hash(checked));
    }
}
