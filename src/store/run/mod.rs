//! Runs: immutable files of messages in order of queue, priority and sequence.
//!
//! ```text
//! magic 8  version 4  block...  index block  span of the index 12
//! ```
//!
//! The serializable types are stored: see `docs/storage.md` before changing one.

mod file;
mod merger;
mod reader;
mod reclaimer;
mod salvage;
mod writer;

pub use merger::Merger;
pub use reader::RunReader;
pub use reclaimer::Reclaimer;
pub use salvage::Salvage;
use serde::{Deserialize, Serialize};
pub use writer::write;

use super::block::Span;
use super::error::Result;
use super::folder::{Folder, Magic};
use super::segment;
use crate::model::{Place, RunId, Timestamp};

const MAGIC: &Magic = b"HUTCHRUN";
const EXTENSION: &str = "run";
/// A run that nothing needs. It is never read, and may be half gone.
const DEAD: &str = "dead";

const FOOTER: usize = 12;

pub fn name(run: RunId) -> String {
    Folder::name(run.number(), if run.is_segment() { segment::EXTENSION } else { EXTENSION })
}

/// The runs and segments in a folder, in order.
pub fn list(folder: &Folder) -> Result<Vec<RunId>> {
    let segments = folder.numbers(segment::EXTENSION)?.into_iter().map(|number| RunId(number).to_segment());
    Ok(folder.numbers(EXTENSION)?.into_iter().map(RunId).chain(segments).collect())
}

/// A block of messages is a list of these. It starts with a `Start`, and so does each further lane in it.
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
    run: RunId,
    messages: Vec<(Place, Span)>,
    deadlines: Vec<(Timestamp, Span)>,
}
