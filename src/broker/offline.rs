//! The work on a data folder that no broker runs on. The store does it, with an engine to judge what it reads.

use std::io::Read;
use std::path::Path;

use crate::engine::{Buffers, Engine};
use crate::model::Position;
use crate::store::{self, DataFolder, StoreError};
pub use crate::store::{Checked, Restore};

fn engine() -> Engine {
    Engine::new(Buffers::default())
}

pub fn check(data_dir: &Path) -> Result<Checked, StoreError> {
    store::check(data_dir, engine())
}

/// Returns the lines of a report, or none if the folder is sound.
pub fn repair(data_dir: &Path) -> Result<Option<Vec<String>>, StoreError> {
    store::repair(data_dir, engine)
}

/// Makes a node's folder a single broker's, and returns how far its journal has come.
pub fn detach(data_dir: &Path, dry_run: bool) -> Result<Position, StoreError> {
    DataFolder::detach(data_dir, dry_run)
}

pub fn receive(restore: Restore, backup: impl Read) -> Result<Checked, StoreError> {
    restore.receive(backup, engine())
}
