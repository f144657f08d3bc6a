//! The engine's side of storage: what it has told the store, what it holds in memory meanwhile, and what
//! it has asked to have back.

mod cache;
mod deadlines;
mod journal;
mod reads;
mod runs;

use std::collections::BTreeSet;

use cache::Cache;
use deadlines::Deadlines;
use journal::Journal;
use reads::Reads;
use runs::Runs;

use crate::model::{Changes, Checkpoint, LaneId, Loaded, Message, QueueId, Read, RunId, SHARED_FROM};

/// How much the engine may hold, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A checkpoint starts when recent messages take this much. A second buffer fills while it is written.
    pub write_buffer: usize,
    /// A checkpoint starts when the journal has grown this much, which bounds the work of a restart.
    pub journal: usize,
    /// Publishers wait while this much of the journal is not yet synced.
    pub uncommitted: usize,
    /// Pages read back from runs.
    pub cache: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { write_buffer: 24 << 20, journal: 64 << 20, uncommitted: 8 << 20, cache: 16 << 20 }
    }
}

/// The memory that the lanes' write buffers take together.
#[derive(Default)]
pub struct BufferUse {
    /// The messages in them, counted once for each queue that holds one.
    pub held: usize,
    /// The messages that have entered them, counted as a run would store them.
    admitted: usize,
    /// The buffers themselves.
    pub slots: usize,
}

impl BufferUse {
    #[inline]
    pub fn admit(&mut self, message: &Message, queues: usize) {
        let size = message.as_bytes().len();
        self.admitted += size * if size >= SHARED_FROM { queues.min(1) } else { queues };
    }
}

/// Checkpoints happen one at a time.
pub enum Checkpointing {
    Idle,
    /// The state is frozen. The catalog must not get ahead of the journal, so it waits for a commit.
    Frozen(Checkpoint),
    /// With the run, if there is one.
    Writing(Option<RunId>),
}

pub struct Storage {
    limits: Limits,
    pub journal: Journal,
    pub buffer: BufferUse,
    pub cache: Cache,
    pub reads: Reads,
    pub runs: Runs,
    pub deadlines: Deadlines,
    /// The lanes that have changed since the last checkpoint, and all other changes to the catalog.
    pub dirty: BTreeSet<LaneId>,
    pub changes: Changes,
    pub checkpointing: Checkpointing,
}

impl Storage {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            journal: Journal::new(limits.uncommitted / 2),
            buffer: BufferUse::default(),
            cache: Cache::new(limits.cache),
            reads: Reads::default(),
            runs: Runs::default(),
            deadlines: Deadlines::default(),
            dirty: BTreeSet::new(),
            changes: Changes::new(),
            checkpointing: Checkpointing::Idle,
        }
    }

    #[inline]
    fn buffered_bytes(&self) -> usize {
        // Each of the two counts is an upper bound: one is blind to sharing, the other to consumption.
        let BufferUse { held, admitted, slots } = self.buffer;
        held.min(admitted) + slots + self.deadlines.buffered_bytes()
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.buffered_bytes() >= self.limits.write_buffer
            || self.journal.since_checkpoint >= self.limits.journal
    }

    /// Whether publishes must wait for the disk to catch up.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.is_past(|limit| limit)
    }

    /// Whether dead letters and declares must wait too. They get more room, so publishers cannot starve them.
    pub fn is_full(&self) -> bool {
        self.is_past(|limit| limit + limit / 4)
    }

    #[inline]
    fn is_past(&self, mark: impl Fn(usize) -> usize) -> bool {
        self.buffered_bytes() >= mark(self.limits.write_buffer)
            || self.journal.uncommitted_bytes() >= mark(self.limits.uncommitted)
            || self.journal.since_checkpoint >= mark(2 * self.limits.journal)
    }

    /// Takes in the answer to a read, and returns the queue that waits for it.
    pub fn loaded(&mut self, loaded: Loaded) -> Option<QueueId> {
        match loaded {
            Loaded::Page(page) => {
                let lane = page.lane;
                self.cache.insert(page);
                self.reads.finish(Some(lane))
            }
            Loaded::Deadlines { run, block, deadlines, next } => {
                self.deadlines.loaded(deadlines, next.map(|time| (time, run, block + 1)));
                self.reads.finish(None)
            }
        }
    }

    /// Forgets a read whose run has died since it was asked for, and returns the queue that waits for it.
    pub fn abandon(&mut self, read: Read) -> Option<QueueId> {
        match read {
            Read::Page(_, place) => self.reads.finish(Some(place.lane)),
            Read::Deadlines(..) => {
                self.deadlines.loaded(Vec::new(), None);
                self.reads.finish(None)
            }
        }
    }
}
