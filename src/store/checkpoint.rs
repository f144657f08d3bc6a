//! Writing a checkpoint: a run, then one batch in the catalog.

use super::catalog::{self, Catalog};
use super::error::Result;
use super::folder::Folder;
use super::run;
use crate::model::Checkpoint;

pub struct Checkpointer {
    runs: Folder,
    catalog: Box<dyn Catalog>,
}

impl Checkpointer {
    pub(super) fn new(runs: Folder, catalog: Box<dyn Catalog>) -> Self {
        Self { runs, catalog }
    }

    /// When this returns, the journal up to the checkpoint's index is no longer needed.
    pub fn write(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        if !checkpoint.pages.is_empty() {
            // The run must be durable before the catalog names it, or a crash leaves a dangling reference.
            run::write(&self.runs, checkpoint.run, &checkpoint.pages)?;
            self.runs.sync()?;
        }
        catalog::commit(&mut *self.catalog, checkpoint.head, &checkpoint.changes)
    }
}
