//! The journal: checksummed entries in preallocated segment files, one sync for many.

mod entry;
mod log;
mod marker;
mod replay;
mod salvage;
mod window;
mod writer;

use std::ops::Range;

pub use log::{Log, LogReader, Logged};
pub use replay::replay;
pub use salvage::{Follower, salvage};
pub use writer::JournalWriter;

use super::folder::{Folder, Magic};
use crate::model::Index;

const MAGIC: &Magic = b"HUTCHJNL";

/// A segment is named for the index of its first entry.
const SEGMENT: &str = "log";

/// sled passes over damage to its last batches, and then it is the journal that seems to have a part missing.
const OR_FALLEN_BACK: &str = ", or the catalog has fallen back to an earlier checkpoint";

/// Where some batches lie.
#[derive(Clone)]
pub struct Spot {
    segment: Index,
    salt: entry::Salt,
    bytes: Range<u64>,
}

fn segment_name(first: Index) -> String {
    Folder::name(first.0, SEGMENT)
}
