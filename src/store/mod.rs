//! What is on disk: a journal of recent records, runs of waiting messages, and a catalog of the rest.
//!
//! Everything here is synchronous; `broker` gives each part a thread. `docs/storage.md` has the formats.

mod backup;
mod block;
mod catalog;
mod check;
mod checkpoint;
mod data_folder;
mod definitions;
mod disk;
mod draft;
mod error;
mod findings;
mod folder;
mod journal;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(unused))]
pub mod memory;
mod node;
mod recovery;
mod repair;
mod run;
mod segment;
mod snapshot;
mod survey;
mod walk;

pub use backup::{Export, Restore};
pub use check::{Checked, check};
pub use checkpoint::Checkpointer;
pub use data_folder::DataFolder;
pub use error::StoreError;
pub use journal::{JournalWriter, Log, LogReader, Logged};
pub use node::{NodeStore, PledgeFile};
pub use repair::repair;
pub use run::{Merger, Reclaimer, RunReader};
pub use snapshot::{Inbox, Piece};

/// The version of every stored format. A broker opens its own version and all before it.
const FORMAT_VERSION: u32 = 1;

/// The one engine's number. Whole virtual hosts can go to further shards without a change of format.
pub const SHARD: u32 = 0;

/// The parts of an open store, which work independently of each other.
pub struct Store {
    pub journal: JournalWriter,
    pub archive: Archive,
}

/// All of a store but its journal.
pub struct Archive {
    pub checkpointer: Checkpointer,
    pub runs: RunReader,
    pub reclaimer: Reclaimer,
    pub merger: Merger,
}
