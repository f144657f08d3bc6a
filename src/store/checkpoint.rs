//! Writing a checkpoint: the messages, the copy of the definitions if they have changed, then one batch in the catalog.

use super::catalog::{Catalog, Update};
use super::error::{Result, StoreError};
use super::folder::Folder;
use super::recovery::RUNS;
use super::{definitions, run, segment};
use crate::model::{Changes, Checkpoint, Item, Written};

pub struct Checkpointer {
    pub(super) shard: Folder,
    pub(super) catalog: Box<dyn Catalog>,
    /// A crash may have left the copy of the definitions with changes that the journal has since undone.
    pub(super) doubts_copy: bool,
}

impl Checkpointer {
    /// When this returns, the journal up to the checkpoint's index is no longer needed. After
    /// [`NoRoom`](super::StoreError::NoRoom) it may be tried again.
    pub fn write(&mut self, checkpoint: &mut Checkpoint) -> Result<Written> {
        let Checkpoint { head, run, pages, load, appends, changes } = checkpoint;
        // The files must be durable before the catalog names them, or a crash leaves a dangling reference.
        let folder = self.shard.child(RUNS);
        let mut runs = segment::append(&folder, appends).map_err(StoreError::or_no_room)?;
        runs.extend((!pages.is_empty()).then(|| run::write(&folder, *run, pages, *load)).transpose()?);
        runs.iter().for_each(|info| changes.put(Item::Run(*info)));
        let before: u64 = appends.iter().map(|append| append.file.size).sum();
        let written = Written { bytes: runs.iter().map(|info| info.size).sum::<u64>() - before, runs };

        let update = Update::new(&*self.catalog, *head, changes)?;
        // The copy first. If it gets ahead of the catalog, the journal holds the difference.
        if self.doubts_copy || update.changes_definitions() {
            definitions::write(&self.shard, &*self.catalog, &update)?;
            self.doubts_copy = false;
        }
        // No failure from here on is tried again, and the catalog needs several times their memory.
        *changes = Changes::default();
        update.commit(&mut *self.catalog).map(|()| written)
    }
}
