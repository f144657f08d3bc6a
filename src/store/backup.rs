//! A backup: a checkpoint and its runs as one stream of bytes, and a data folder made from that.
//!
//! ```text
//! magic 8  version 4  block of items...  end block  run...
//! ```
//!
//! The runs are those that extents name and the segments, in order, each of the size that its item gives. The stream names no file.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::block::{self, BLOCK_HEAD, Kind};
use super::check::{Checked, check_shard};
use super::data_folder::Unfinished;
use super::draft::Draft;
use super::error::{Result, StoreError};
use super::findings::Findings;
use super::folder::{File, Folder, Magic, PREAMBLE, preamble};
use super::recovery::RUNS;
use super::{Checkpointer, Piece, catalog, run};
use crate::model::{Head, Item, LaneState, Malformed, Progress, Recover, RunId, Stamp, put_encoded};

const MAGIC: &Magic = b"HUTCHBAK";

/// About the size of a block of items, and of what is read from a run at once.
const CHUNK: usize = 256 << 10;

/// Learns from a checkpoint's items which runs go with it.
#[derive(Default)]
pub(super) struct Manifest {
    pub stamp: Stamp,
    sizes: BTreeMap<RunId, u64>,
    named: BTreeSet<RunId>,
}

impl Manifest {
    pub fn note(&mut self, item: &Item) {
        match item {
            Item::Head(head) => self.stamp.position = head.position(),
            Item::Members(since, members) => self.stamp.members = Some((*since, members.clone())),
            Item::Run(info) => _ = self.sizes.insert(info.id, info.size),
            Item::Extent(_, extent) => _ = self.named.insert(extent.run),
            Item::Segment(segment) => _ = self.named.insert(segment.run),
            _ => {}
        }
    }

    /// In order, with their sizes.
    pub fn runs(&self) -> VecDeque<(RunId, u64)> {
        self.sizes
            .iter()
            .map(|(run, size)| (*run, *size))
            .filter(|(run, _)| self.named.contains(run))
            .collect()
    }
}

/// The stream, a chunk at a time. Its runs must not be deleted while it lasts.
pub struct Export {
    folder: Folder,
    pub(super) blocks: VecDeque<Vec<u8>>,
    runs: VecDeque<(RunId, u64)>,
    /// The first of those, and how much of it has been read.
    reading: Option<(File, u64)>,
}

impl Checkpointer {
    /// The last checkpoint.
    pub fn export(&self) -> Result<Export> {
        let mut blocks = VecDeque::from([preamble(MAGIC).to_vec()]);
        let (mut manifest, mut items) = (Manifest::default(), Vec::new());
        catalog::load(&*self.catalog, |item| {
            manifest.note(&item);
            put_encoded(&mut items, &item);
            if items.len() >= CHUNK {
                blocks.push_back(block::encode(Kind::Items, &items));
                items.clear();
            }
            Ok(())
        })?;
        blocks.extend([block::encode(Kind::Items, &items), block::encode(Kind::End, &[])]);
        Ok(Export { folder: self.shard.child(RUNS), blocks, runs: manifest.runs(), reading: None })
    }
}

impl Export {
    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        self.runs.iter().map(|(run, _)| *run)
    }

    /// The size of the stream, before any of it has been taken.
    pub fn size(&self) -> u64 {
        self.blocks
            .iter()
            .map(|block| block.len() as u64)
            .chain(self.runs.iter().map(|(_, size)| *size))
            .sum()
    }

    pub fn is_finished(&self) -> bool {
        self.blocks.is_empty() && self.runs.is_empty()
    }

    pub fn next_chunk(&mut self) -> Result<Vec<u8>> {
        match self.blocks.pop_front() {
            Some(block) => Ok(block),
            None => Ok(self.next_of_runs(|_| 0)?.map(|(_, chunk)| chunk).unwrap_or_default()),
        }
    }

    /// It passes over as much of each run as the receiver `has`.
    pub(super) fn next_of_runs(&mut self, has: impl Fn(RunId) -> u64) -> Result<Option<(Piece, Vec<u8>)>> {
        while self.runs.pop_front_if(|(run, size)| has(*run) >= *size).is_some() {}
        let Some(&(run, size)) = self.runs.front() else { return Ok(None) };
        let open = || self.folder.open(&run::name(run)).map(|file| (file, has(run)));
        let (file, offset) = self.reading.take().map_or_else(open, Ok)?;
        let end = size.min(offset + CHUNK as u64);
        let chunk = file.read(offset, (end - offset) as usize)?;
        if end < size {
            self.reading = Some((file, end));
        } else {
            self.runs.pop_front();
        }
        Ok(Some((Piece::Run { run, offset, is_last: end == size }, chunk)))
    }
}

/// A new or empty folder that is about to take a backup.
pub struct Restore(Unfinished);

impl Restore {
    pub fn prepare(path: &Path) -> Result<Self> {
        Unfinished::claim(path).map(Self)
    }

    /// Writes a data folder and verifies it. Unless that finds a fault, it is then complete and durable.
    pub fn receive(self, mut stream: impl Read, recovery: impl Recover) -> Result<Checked> {
        take_preamble(&mut stream)?;
        let shard = self.0.begin()?;
        let mut draft = Draft::create(&shard)?;
        let (head, manifest) = receive_items(&mut stream, &mut draft)?;
        for (run, size) in manifest.runs() {
            let mut file = draft.runs.write(&run::name(run))?;
            while file.offset < size {
                file.write(&take(&mut stream, (size - file.offset).min(CHUNK as u64) as usize)?)?;
            }
            file.sync()?;
        }
        draft.finish(head)?;
        let checked = check_shard(&shard, recovery, Findings::default())?;
        if checked.findings.faults.is_empty() {
            self.0.finish()?;
        }
        Ok(checked)
    }
}

fn receive_items(stream: &mut impl Read, draft: &mut Draft) -> Result<(Head, Manifest)> {
    let mut ends = BTreeMap::new();
    take_items(stream, |item| match item {
        Item::Partition(lane, state) => {
            ends.insert(lane, state.next);
            draft.changes.put(item);
        }
        // The broker went on delivering.
        Item::Lane(id, state) => {
            draft.changes.put(Item::Lane(id, LaneState { delivered_below: state.next, ..state }))
        }
        Item::Progress(lane, group, progress) => {
            let progress =
                Progress { doubted_below: ends.get(&lane).copied().unwrap_or_default(), ..progress };
            draft.changes.put(Item::Progress(lane, group, progress));
        }
        other => draft.changes.put(other),
    })
}

pub(super) fn take_preamble(stream: &mut impl Read) -> Result<()> {
    match take(stream, PREAMBLE)? == preamble(MAGIC) {
        true => Ok(()),
        false => Err(garbled(Malformed("it is not a backup, or is that of another version of HutchMQ"))),
    }
}

/// Gives `keep` each item but the head.
pub(super) fn take_items(stream: &mut impl Read, mut keep: impl FnMut(Item)) -> Result<(Head, Manifest)> {
    let (mut head, mut manifest) = (None, Manifest::default());
    loop {
        let mut block = take(stream, BLOCK_HEAD)?;
        let (kind, size) = block::stated(&block).expect("a whole head was read");
        block.extend(take(stream, size)?);
        if !block::is_sound(&block) {
            return Err(garbled(Malformed("a block fails its checksum")));
        } else if kind == Kind::End as u8 {
            return Ok((head.ok_or(Malformed("it has no checkpoint")).map_err(garbled)?, manifest));
        }
        let visit = |item| {
            manifest.note(&item);
            match item {
                Item::Head(found) => head = Some(found),
                other => keep(other),
            }
            Ok(())
        };
        catalog::decode(&block[BLOCK_HEAD..], visit).map_err(garbled)?;
    }
}

/// Takes memory only as bytes come, whatever `size` the stream has announced.
fn take(stream: &mut impl Read, size: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(CHUNK));
    stream.take(size as u64).read_to_end(&mut bytes).map_err(StoreError::Transfer)?;
    if bytes.len() == size { Ok(bytes) } else { Err(garbled(Malformed("it ends too soon"))) }
}

fn garbled(cause: Malformed) -> StoreError {
    StoreError::Transfer(io::Error::new(ErrorKind::InvalidData, cause))
}
