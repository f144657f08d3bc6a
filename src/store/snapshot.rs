//! A snapshot: another node's checkpoint, in place of this one's.
//!
//! Its runs gather beside the node's own, under other names. A run never changes and a segment only grows, so whatever has
//! come from one source serves for any later checkpoint of it too, and a transfer goes on where the last one ended.
//! The items come last. Once their file is there the snapshot counts, and a crash only delays it.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::backup::{CHUNK, take_items, take_preamble};
use super::catalog::Update;
use super::error::Result;
use super::folder::{File, Folder};
use super::recovery::RUNS;
use super::{Checkpointer, Export, definitions, run};
use crate::model::{Changes, Head, Malformed, RunId};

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
    pub fn next_piece(&mut self, has: &mut BTreeMap<RunId, u64>) -> Result<Option<(Piece, Vec<u8>)>> {
        while self.runs.pop_front_if(|(run, size)| has.get(run).is_some_and(|had| had >= size)).is_some() {}
        let Some(&(run, size)) = self.runs.front() else {
            return Ok(self.blocks.pop_front().map(|block| (Piece::Items, block)));
        };
        let offset = has.get(&run).copied().unwrap_or(0);
        let end = size.min(offset + CHUNK as u64);
        has.insert(run, end);
        let bytes = self.folder.open(&run::name(run))?.read(offset, (end - offset) as usize)?;
        Ok(Some((Piece::Run { run, offset, is_last: end == size }, bytes)))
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

    /// Begins a transfer, and returns how much has come of each of that source's runs.
    pub fn begin(&mut self, source: u64) -> Result<BTreeMap<RunId, u64>> {
        (self.partial, self.items) = (None, 0);
        self.shard.remove_if_there(DRAFT)?;
        remove_all(&self.runs, PARTIAL)?;
        if self.runs.numbers(SOURCE)? != [source] {
            empty(&self.runs)?;
            self.runs.write(&Folder::name(source, SOURCE))?;
            self.runs.sync()?;
        }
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

    /// All has come. It is durable now, though it does not count yet.
    pub fn finish(&mut self) -> Result<()> {
        self.runs.sync()?;
        self.shard.open(DRAFT)?.sync()
    }

    /// The next [`restore`](Checkpointer::restore) gives the snapshot.
    pub fn commit(&mut self) -> Result<()> {
        self.shard.rename(DRAFT, ITEMS)?;
        self.shard.sync()
    }

    /// Gives up what has come, for a node that has caught up without it.
    pub fn discard(&mut self) -> Result<()> {
        empty(&self.runs)
    }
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
        let mut stream = io::Cursor::new(file.read(0, file.size as usize)?);
        let read = take_preamble(&mut stream).and_then(|()| take_items(&mut stream, |item| items.put(item)));
        let (head, manifest) =
            read.map_err(|_| file.damaged(stream.position(), Malformed("the snapshot cannot be read")))?;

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
