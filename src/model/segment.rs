//! A partition's files as the engine sees them: what is in one, adding to it, and compacting it.
//!
//! The serializable types are stored: see `docs/storage.md` before changing one.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{LaneId, Load, Page, Queued, RunId, RunInfo, Sequence, Timestamp};

/// Neighbouring messages of a partition, which retention drops together. Its file is a run that belongs to that
/// partition alone, and that grows at each checkpoint until the next segment begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub run: RunId,
    pub lane: LaneId,
    /// There is a message just before the end. Compaction leaves the start and its time as they are.
    pub offsets: Range<Sequence>,
    pub oldest: Timestamp,
    pub newest: Timestamp,
    /// With the messages' whole sizes.
    pub load: Load,
}

impl Segment {
    /// An empty one, for a message that is about to be added.
    pub fn new(run: RunId, lane: LaneId, offset: Sequence, arrived: Timestamp) -> Self {
        Self { run, lane, offsets: offset..offset, oldest: arrived, newest: arrived, load: Load::default() }
    }

    #[inline]
    pub fn add(&mut self, offset: Sequence, queued: &Queued) {
        (self.offsets.end, self.newest) = (offset + 1, queued.arrived);
        self.load.add(Self::load_of(queued));
    }

    /// What a message adds to the load.
    #[inline]
    pub fn load_of(queued: &Queued) -> Load {
        Load { count: 1, bytes: queued.message.as_bytes().len() as u64 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionState {
    pub next: Sequence,
    /// The messages before this offset in another broker's stream have been copied here.
    pub copied_below: Sequence,
    /// No key has two messages before this.
    pub compacted_below: Sequence,
    pub tombstones: Option<Tombstones>,
}

/// The tombstones that go next. Their time counts from when the messages that they delete had gone, since a reader
/// may have got one of those until then.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tombstones {
    pub below: Sequence,
    pub since: Timestamp,
}

/// A segment's file, and how much of it has been written and synced. Whatever follows that is void.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentFile {
    pub run: RunId,
    pub size: u64,
}

/// The part of a checkpoint that goes to the end of one segment.
#[derive(Debug)]
pub struct Append {
    pub file: SegmentFile,
    pub page: Arc<Page>,
    /// Those of the page's that are in the segment.
    pub offsets: Range<Sequence>,
}

/// One step of a pass over a partition. The first steps learn its newest keys, and the rest drop what those replace.
#[derive(Debug)]
pub struct Compaction {
    pub lane: LaneId,
    /// It goes from step to step, so the store keeps nothing in between.
    pub latest: Latest,
    pub step: CompactionStep,
}

#[derive(Debug)]
pub enum CompactionStep {
    Learn(SegmentFile),
    /// Copies what stays of neighbouring segments to a new one. The tombstones before `expired_below` go.
    Rewrite {
        inputs: Vec<SegmentFile>,
        output: RunId,
        expired_below: Sequence,
    },
}

#[derive(Debug)]
pub enum Compacted {
    Learned,
    /// A lone input has nothing to drop.
    Unchanged(Kept),
    Rewritten(RunInfo, Kept),
    NoRoom,
}

/// What stays of some segments.
#[derive(Debug, Default)]
pub struct Kept {
    pub load: Load,
    /// The offset after the last message, and when that arrived.
    pub end: Sequence,
    pub newest: Timestamp,
    pub has_tombstones: bool,
}

/// For each key, the latest of some neighbouring offsets that has it.
#[derive(Debug)]
pub struct Latest {
    pub offsets: Range<Sequence>,
    /// From 96 bits of a key's hash to the distance from the first offset, which makes 17 bytes a key.
    keys: HashMap<[u8; 12], u32>,
    pub is_full: bool,
}

impl Latest {
    /// As many as fit in a table of 17 MiB.
    const MAX_KEYS: usize = if cfg!(any(test, fuzzing)) { 3 } else { 7 << 17 };

    pub fn starting_at(offset: Sequence) -> Self {
        Self { offsets: offset..offset, keys: HashMap::default(), is_full: false }
    }

    fn hash(key: &[u8]) -> [u8; 12] {
        let [_, _, _, _, bits @ ..] = xxh3_128(key).to_be_bytes();
        bits
    }

    /// Takes in the next message, unless there is no more room.
    pub fn learn(&mut self, offset: Sequence, key: Option<&[u8]>) {
        if self.is_full || offset < self.offsets.end {
            return;
        }
        if self.offsets.is_empty() {
            self.offsets.start = offset;
        }
        if let Some(hash) = key.map(Self::hash) {
            match (u32::try_from(offset.0 - self.offsets.start.0), self.keys.len() < Self::MAX_KEYS) {
                (Ok(distance), true) => _ = self.keys.insert(hash, distance),
                _ => return self.is_full = true,
            }
        }
        self.offsets.end = offset + 1;
    }

    /// Whether a later message has the key.
    pub fn replaces(&self, offset: Sequence, key: &[u8]) -> bool {
        self.keys
            .get(&Self::hash(key))
            .is_some_and(|distance| self.offsets.start + u64::from(*distance) > offset)
    }
}
