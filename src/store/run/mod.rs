//! Runs: immutable files of messages in order of queue, priority and sequence.
//!
//! ```text
//! run:    magic 8  version 4  block...  index block  span of the index 12
//! block:  checksum 4  size 4  kind 1  contents
//! ```

mod reader;
mod writer;

pub use reader::RunReader;
use serde::{Deserialize, Serialize};
pub use writer::write;

use super::folder::{Folder, Magic};
use crate::model::{Place, RunId, Timestamp};

const MAGIC: &Magic = b"HUTCHRUN";
pub const EXTENSION: &str = "run";

const BLOCK_HEAD: usize = 9;
const FOOTER: usize = 12;

pub fn name(run: RunId) -> String {
    Folder::name(run.0, EXTENSION)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A list of [`Line`]s.
    Messages = 1,
    /// One large message, which any number of lines refer to.
    Shared = 2,
    /// Deadlines in order, each with its time counted from the one before.
    Deadlines = 3,
    Index = 4,
}

/// Where a block lies: its offset, and the size of its contents.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Span {
    offset: u64,
    size: u32,
}

/// Each block starts with a `Start`, and so does each further lane in it.
#[derive(Serialize, Deserialize)]
enum Line {
    Start {
        place: Place,
        arrived: Timestamp,
    },
    /// The sequence and the time of arrival are counted from the line before.
    Message {
        skipped: u64,
        later: u64,
        at: Stored,
    },
}

#[derive(Serialize, Deserialize)]
enum Stored {
    /// This many bytes follow the line.
    Here(usize),
    Shared(Span),
}

/// The blocks of messages and of deadlines, each with the first thing in it.
#[derive(Default, Serialize, Deserialize)]
struct Directory {
    messages: Vec<(Place, Span)>,
    deadlines: Vec<(Timestamp, Span)>,
}

fn block_head(kind: Kind, contents: &[u8]) -> [u8; BLOCK_HEAD] {
    let mut head = [kind as u8; BLOCK_HEAD];
    head[4..8].copy_from_slice(&(contents.len() as u32).to_be_bytes());
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&head[4..]);
    checksum.update(contents);
    head[..4].copy_from_slice(&checksum.finalize().to_be_bytes());
    head
}
