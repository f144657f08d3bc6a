//! A copy of the definitions outside sled. With it, the runs and the journal, a lost catalog can be rebuilt.

use super::block::Kind;
use super::catalog::{Catalog, Update};
use super::error::Result;
use super::folder::{Folder, Magic};

const MAGIC: &Magic = b"HUTCHDEF";
pub const NAME: &str = "definitions";
const DRAFT: &str = "definitions.new";

/// Replaces the copy with the definitions as `update` will leave them.
pub fn write(shard: &Folder, catalog: &dyn Catalog, update: &Update) -> Result<()> {
    shard.create(DRAFT, MAGIC, |file| {
        update.definitions(catalog, |bucket| file.write_block(Kind::Definitions, bucket).map(drop))?;
        file.write_block(Kind::End, &[])
    })?;
    shard.rename(DRAFT, NAME)?;
    shard.sync()
}
