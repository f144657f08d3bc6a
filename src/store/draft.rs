//! A new shard, as a repair or a backup writes it: runs, and a sealed checkpoint with no journal.

use super::catalog::{SledCatalog, Update};
use super::data_folder::create_shard;
use super::definitions;
use super::error::Result;
use super::folder::Folder;
use super::recovery::{CATALOG, RUNS};
use crate::model::{Changes, Head};

pub struct Draft {
    shard: Folder,
    pub runs: Folder,
    pub changes: Changes,
}

impl Draft {
    pub fn create(shard: &Folder) -> Result<Self> {
        create_shard(&shard.path)?;
        Ok(Self { shard: shard.clone(), runs: shard.child(RUNS), changes: Changes::default() })
    }

    /// Writes the catalog and the copy of the definitions, durably.
    pub fn finish(self, head: Head) -> Result<()> {
        self.runs.sync()?;
        let mut catalog = SledCatalog::open(self.shard.path.join(CATALOG))?;
        let update = Update::new(&catalog, Head { sealed: true, ..head }, &self.changes)?;
        definitions::write(&self.shard, &catalog, &update)?;
        update.commit(&mut catalog)
    }
}
