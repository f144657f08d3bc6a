//! The journal: checksummed entries in preallocated segment files, one sync for many.

mod entry;
mod marker;
mod replay;
mod writer;

pub use replay::replay;
pub use writer::JournalWriter;

use super::folder::{Folder, Magic};
use crate::model::Index;

const MAGIC: &Magic = b"HUTCHJNL";

/// A segment is named for the index of its first entry.
const SEGMENT: &str = "log";

fn segment_name(first: Index) -> String {
    Folder::name(first.0, SEGMENT)
}
