//! A copy of the definitions outside sled. With it, the runs and the journal, a lost catalog can be rebuilt.

use super::block::{Kind, Span};
use super::catalog::{self, Catalog, Update};
use super::error::Result;
use super::findings::{Finding, Findings};
use super::folder::{File, Folder, Magic};
use super::walk::Walk;
use crate::model::{Definition, Item, Malformed};

const MAGIC: &Magic = b"HUTCHDEF";
pub const NAME: &str = "definitions";
const DRAFT: &str = "definitions.new";

/// Replaces the copy with the definitions as `update` will leave them.
pub fn write(shard: &Folder, catalog: &dyn Catalog, update: &Update) -> Result<()> {
    shard.create(DRAFT, MAGIC, |file| {
        update.definitions(catalog, |bucket| file.write_block(Kind::Items, bucket).map(drop))?;
        file.write_block(Kind::End, &[])
    })?;
    shard.rename(DRAFT, NAME)?;
    shard.sync()
}

/// Visits the sound blocks of the copy, and returns whether they are all of it.
fn visit(
    shard: &Folder,
    findings: &mut Findings,
    mut visit: impl FnMut(&File, Span) -> Result<()>,
) -> Result<bool> {
    let Some(file) = findings.note(shard.open(NAME))? else { return Ok(false) };
    findings.note(file.check_preamble(MAGIC))?;
    let Walk { blocks, mut is_whole } = file.walk(Kind::Items, Kind::End, findings)?;
    for block in blocks {
        is_whole &= findings.note_at(block.bytes(), visit(&file, block))?.is_some();
    }
    Ok(is_whole)
}

/// What is wrong with the copy's blocks.
pub fn faults(shard: &Folder) -> Result<Vec<Finding>> {
    let mut findings = Findings::default();
    visit(shard, &mut findings, |_, _| Ok(())).map(|_| findings.faults)
}

/// The definitions that can be read, and whether they are all.
pub fn read(shard: &Folder, findings: &mut Findings) -> Result<(Vec<Definition>, bool)> {
    let mut definitions = Vec::new();
    let mut keep = |item| match item {
        Item::Definition(definition) => {
            definitions.push(definition);
            Ok(())
        }
        _ => Err(Malformed("an item is not a definition")),
    };
    let is_whole = visit(shard, findings, |file, block| {
        file.read_block(Kind::Items, block, |bucket| catalog::decode(&bucket, &mut keep))
    })?;
    Ok((definitions, is_whole))
}
