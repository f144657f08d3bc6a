//! A snapshot: another node's checkpoint, in place of this one's.
//!
//! Its runs gather beside the node's own, under other names. A run never changes and a segment only grows, so whatever has
//! come from one source serves for any later checkpoint of it too, and a transfer goes on where the last one ended.
//! The items come last. Once their file is there the snapshot counts, and a crash only delays it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::backup::{Manifest, take_items, take_preamble};
use super::catalog::Update;
use super::error::{Result, StoreError};
use super::folder::{File, Folder};
use super::recovery::RUNS;
use super::{Checkpointer, Export, definitions, run};
use crate::model::{Changes, Head, Item, Malformed, RunId, Stamp};

const ITEMS: &str = "snapshot";
const DRAFT: &str = "snapshot.new";

/// A run that is being written, one that has been synced, and an empty file that is named for their source.
const PARTIAL: &str = "partial";
const INCOMING: &str = "incoming";
const SOURCE: &str = "source";

/// What some bytes of a snapshot are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Piece {
    Run { run: RunId, offset: u64, is_last: bool },
    Items,
}

impl Export {
    /// The next piece that a node lacks, which `has` so much of each run, or none at the end.
    pub fn next_piece(&mut self, has: &BTreeMap<RunId, u64>) -> Result<Option<(Piece, Vec<u8>)>> {
        let of_runs = self.next_of_runs(|run| has.get(&run).copied().unwrap_or(0))?;
        Ok(of_runs.or_else(|| self.blocks.pop_front().map(|block| (Piece::Items, block))))
    }
}

pub struct Inbox {
    shard: Folder,
    runs: Folder,
    partial: Option<File>,
    /// How much has come of the items.
    items: u64,
}

impl Inbox {
    pub(super) fn new(shard: &Folder) -> Self {
        Self { shard: shard.clone(), runs: shard.child(RUNS), partial: None, items: 0 }
    }

    /// Begins a transfer, and returns how much has come of each run that is `named`.
    pub fn begin(&mut self, source: u64, named: &BTreeSet<RunId>) -> Result<BTreeMap<RunId, u64>> {
        if self.is_committed()? {
            return Err(StoreError::Replication("a snapshot has come before the last is installed".into()));
        }
        (self.partial, self.items) = (None, 0);
        self.shard.remove_if_there(DRAFT)?;
        remove_all(&self.runs, PARTIAL)?;
        if self.runs.numbers(SOURCE)? != [source] {
            empty(&self.runs)?;
            self.runs.write(&Folder::name(source, SOURCE))?;
            self.runs.sync()?;
        }
        for died in self.runs.numbers(INCOMING)?.into_iter().filter(|run| !named.contains(&RunId(*run))) {
            self.runs.remove(&Folder::name(died, INCOMING))?;
        }
        self.sizes()
    }

    fn sizes(&self) -> Result<BTreeMap<RunId, u64>> {
        let size = |run| Ok((RunId(run), self.runs.open(&Folder::name(run, INCOMING))?.size));
        self.runs.numbers(INCOMING)?.into_iter().map(size).collect()
    }

    pub fn write(&mut self, piece: Piece, bytes: &[u8]) -> Result<()> {
        let Piece::Run { run, offset, is_last } = piece else {
            self.shard.open_or_create(DRAFT)?.write_for_sync(self.items, bytes)?;
            self.items += bytes.len() as u64;
            return Ok(());
        };
        let [partial, incoming] = [PARTIAL, INCOMING].map(|kind| Folder::name(run.0, kind));
        if self.partial.is_none() && offset > 0 {
            self.runs.rename(&incoming, &partial)?;
            // Or a power cut could leave it longer under its old name, with nothing in the new part.
            self.runs.sync()?;
        }
        let file = self.partial.take().map_or_else(|| self.runs.open_or_create(&partial), Ok)?;
        file.write_for_sync(offset, bytes)?;
        if is_last {
            file.sync()?;
            return self.runs.rename(&partial, &incoming);
        }
        self.partial = Some(file);
        Ok(())
    }

    /// Makes what has come durable, though it does not count yet. Returns its stamp, if it is a whole snapshot.
    pub fn finish(&mut self) -> Result<Option<Stamp>> {
        let (file, sizes) = (self.shard.open_or_create(DRAFT)?, self.sizes()?);
        self.runs.sync()?;
        file.sync()?;
        let is_whole = |manifest: &Manifest| {
            manifest.runs().iter().all(|(run, size)| sizes.get(run) >= Some(size))
                && manifest.stamp.members.iter().all(|(_, members)| members.is_sound())
        };
        let read = read_items(&file.read(0, file.size as usize)?, drop);
        Ok(read.map(|(_, manifest)| manifest).filter(is_whole).map(|manifest| manifest.stamp))
    }

    /// The next [`restore`](Checkpointer::restore) gives the snapshot.
    pub fn commit(&mut self) -> Result<()> {
        self.shard.rename(DRAFT, ITEMS)?;
        self.shard.sync()
    }

    /// Gives up what has come, for a node that has caught up without it.
    pub fn discard(&mut self) -> Result<()> {
        if self.is_committed()? { Ok(()) } else { empty(&self.runs) }
    }

    /// A node that stops leaves the installing to its next start, and still answers its leader meanwhile.
    fn is_committed(&self) -> Result<bool> {
        self.shard.has(ITEMS)
    }
}

fn read_items(mut bytes: &[u8], keep: impl FnMut(Item)) -> Option<(Head, Manifest)> {
    take_preamble(&mut bytes).and_then(|()| take_items(&mut bytes, keep)).ok()
}

fn remove_all(runs: &Folder, kind: &str) -> Result<()> {
    runs.numbers(kind)?.into_iter().try_for_each(|number| runs.remove(&Folder::name(number, kind)))
}

fn empty(runs: &Folder) -> Result<()> {
    [PARTIAL, INCOMING, SOURCE].into_iter().try_for_each(|kind| remove_all(runs, kind))?;
    // Or another source's runs could pass for the next one's.
    runs.sync()
}

impl Checkpointer {
    /// Puts a snapshot that has been committed in effect, if there is one. Each step can be done again.
    pub(super) fn install_snapshot(&mut self) -> Result<()> {
        if !self.shard.has(ITEMS)? {
            return Ok(());
        }
        let (file, mut items) = (self.shard.open(ITEMS)?, Changes::default());
        let read = read_items(&file.read(0, file.size as usize)?, |item| items.put(item));
        let (head, manifest) =
            read.ok_or_else(|| file.damaged(0, Malformed("the snapshot cannot be read")))?;

        let runs = self.shard.child(RUNS);
        let incoming = runs.numbers(INCOMING)?;
        for (run, _) in manifest.runs().into_iter().filter(|(run, _)| incoming.binary_search(&run.0).is_ok())
        {
            runs.rename(&Folder::name(run.0, INCOMING), &run::name(run))?;
        }
        empty(&runs)?;
        let update = Update::replacing(&*self.catalog, Head { sealed: false, ..head }, &items)?;
        definitions::write(&self.shard, &*self.catalog, &update)?;
        update.commit(&mut *self.catalog)?;
        self.shard.remove(ITEMS)?;
        // Or it could come back, and undo later checkpoints.
        self.shard.sync()
    }
}
