//! The engine's side of storage: what it has told the store, what it holds in memory meanwhile, and what
//! it has asked to have back.

mod alarms;
mod cache;
mod deadlines;
mod journal;
mod merges;
mod reads;
mod rows;
mod runs;
mod upcoming;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use alarms::Alarms;
pub use alarms::{Sample, disk_cost};
use cache::Cache;
use deadlines::Deadlines;
use journal::Journal;
use merges::Merges;
use reads::Reads;
use rows::Rows;
pub use rows::row_size;
use runs::Runs;

use crate::model::{
    Changes, Checkpoint, Index, ItemKey, LaneId, Load, Loaded, Message, Place, QueueId, RunId, RunInfo,
    SHARED_FROM, Timestamp,
};

/// The catalog makes several copies of a change as it writes it.
const CHANGE_WEIGHT: usize = 8;
/// A row's size has a generous overhead in it already.
const ROW_WEIGHT: usize = 2;

/// What a checkpoint needs for each lane that has changed. This alone never fills the write buffer, or a
/// very wide fanout would make a checkpoint for each message.
const LANE_WEIGHT: usize = if cfg!(test) { 0 } else { 512 };

/// How soon a checkpoint follows the death of a run, where only that lets its file go.
const FREE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Single,
    Follower,
    Leader,
}

/// How much the engine may hold, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Buffers {
    /// A checkpoint starts when recent messages take this much. A second buffer fills while it is written.
    pub write_buffer: usize,
    /// A checkpoint starts when the journal has grown this much, which bounds the work of a restart.
    pub journal: usize,
    /// Publishers wait while this much of the journal is not yet synced.
    pub uncommitted: usize,
    /// Pages read back from runs.
    pub cache: usize,
}

impl Default for Buffers {
    fn default() -> Self {
        Self { write_buffer: 16 << 20, journal: 64 << 20, uncommitted: 8 << 20, cache: 8 << 20 }
    }
}

/// The memory that the lanes' write buffers take together.
#[derive(Default)]
pub struct BufferUse {
    /// The messages in them, counted once for each queue that holds one.
    pub held: usize,
    /// The messages that have entered them, counted as a run would store them.
    pub admitted: usize,
    /// The buffers themselves.
    pub slots: usize,
}

impl BufferUse {
    #[inline]
    pub fn admit(&mut self, message: &Message, queues: usize) {
        let size = message.as_bytes().len();
        self.admitted += match queues {
            0 => 0,
            _ if size >= SHARED_FROM => message.footprint(),
            _ => message.footprint() + (queues - 1) * size,
        };
    }
}

/// A checkpoint under way. They happen one at a time.
pub struct Checkpointing {
    /// The last batch that it includes.
    pub index: Index,
    /// Until the store has it. The catalog must not get ahead of the journal, so it waits for a commit.
    pub frozen: Option<Checkpoint>,
    pub retry_at: Option<Timestamp>,
    /// The files that it writes, and those that only the checkpoint before it names.
    pub holds: Vec<RunId>,
    /// Those that it has messages of.
    pub partitions: Vec<LaneId>,
}

/// For each [`Death`](crate::model::Death), the messages that have died so since the broker started.
#[derive(Default)]
pub struct Deaths {
    pub dead_lettered: [u64; 4],
    pub dropped: [u64; 4],
}

pub struct Storage {
    pub role: Role,
    pub deaths: Deaths,
    limits: Buffers,
    pub alarms: Alarms,
    pub journal: Journal,
    pub buffer: BufferUse,
    pub cache: Cache,
    pub reads: Reads,
    pub runs: Runs,
    pub deadlines: Deadlines,
    pub rows: Rows,
    /// The lanes that have changed since the last checkpoint, and all other changes to the catalog.
    pub dirty: BTreeSet<LaneId>,
    pub changes: Changes,
    /// The lanes whose messages recovery has marked as delivered. Another crash would do the same, so only the
    /// seal has to store that.
    pub marked_by_crash: Vec<LaneId>,
    /// The queues that have accepted ids since the journal's last batch.
    pub unpacked: Vec<QueueId>,
    /// The streams in which groups have settled anything since then.
    pub advanced: BTreeSet<QueueId>,
    /// The partitions that have messages in each batch that has not committed.
    pub uncommitted_partitions: VecDeque<(Index, LaneId)>,
    pub checkpointing: Option<Checkpointing>,
    /// The last batch that the catalog includes, once this engine has written to that.
    pub checkpointed: Index,
    pub merges: Merges,
    /// The runs that merges have read since the last checkpoint, which are held until the next, and its time.
    pub superseded: Vec<RunId>,
    pub checkpoint_by: Timestamp,
    /// As in a checkpoint, for what has been replayed.
    pub deadlines_met: Timestamp,
}

impl Storage {
    pub fn new(limits: Buffers) -> Self {
        Self {
            role: Role::Single,
            deaths: Deaths::default(),
            limits,
            alarms: Alarms::default(),
            journal: Journal::new(limits.uncommitted / 2),
            buffer: BufferUse::default(),
            cache: Cache::new(limits.cache),
            reads: Reads::default(),
            runs: Runs::default(),
            deadlines: Deadlines::default(),
            rows: Rows::default(),
            dirty: BTreeSet::new(),
            changes: Changes::default(),
            marked_by_crash: Vec::new(),
            unpacked: Vec::new(),
            advanced: BTreeSet::new(),
            uncommitted_partitions: VecDeque::new(),
            checkpointing: None,
            checkpointed: Index(0),
            merges: Merges::new(limits.write_buffer / 2),
            superseded: Vec::new(),
            checkpoint_by: Timestamp::NEVER,
            deadlines_met: Timestamp::default(),
        }
    }

    #[inline]
    fn buffered_bytes(&self) -> usize {
        // Each of the two counts is an upper bound: one is blind to sharing, the other to consumption.
        let BufferUse { held, admitted, slots } = self.buffer;
        held.min(admitted)
            + slots
            + self.deadlines.buffered_bytes()
            + CHANGE_WEIGHT * self.changes.size()
            + ROW_WEIGHT * self.rows.changed_size
            + (LANE_WEIGHT * self.dirty.len()).min(self.limits.write_buffer / 3 * 2)
    }

    /// Counts the memory and the disk that a message takes in so many queues.
    #[inline]
    pub fn admit(&mut self, message: &Message, queues: usize) {
        self.buffer.admit(message, queues);
        self.alarms.spend(disk_cost(message, queues));
    }

    pub fn needs_checkpoint(&self, now: Timestamp) -> bool {
        self.checkpoint_by <= now
            || self.buffered_bytes() >= self.limits.write_buffer
            || self.journal.since_checkpoint >= self.limits.journal
            || self.is_squeezed()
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

    /// Whether a message of this size can be written once more, in another lane.
    pub fn admits_move(&mut self, body_size: u32) -> bool {
        self.alarms.admits_letter(body_size) && !self.is_full()
    }

    #[inline]
    fn is_past(&self, mark: impl Fn(usize) -> usize) -> bool {
        self.buffered_bytes() >= mark(self.limits.write_buffer)
            || self.journal.uncommitted_bytes() >= mark(self.limits.uncommitted)
            || self.journal.since_checkpoint >= mark(2 * self.limits.journal)
    }

    /// When there is work for which no input has to come.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let checkpoint = match &self.checkpointing {
            Some(under_way) => under_way.retry_at,
            None => Some(self.checkpoint_by).filter(|time| *time != Timestamp::NEVER),
        };
        let deadline = self.deadlines.wake_at(&self.reads).filter(|_| self.role != Role::Follower);
        [checkpoint, deadline, self.rows.expires_at(), self.journal.wake_at()].into_iter().flatten().min()
    }

    /// Every deadline before this has been dealt with.
    pub fn deadlines_met(&self, now: Timestamp) -> Timestamp {
        if self.role == Role::Follower { self.deadlines_met } else { self.deadlines.next_at().min(now) }
    }

    /// A run that is held has been written.
    pub fn add_run(&mut self, info: RunInfo, now: Timestamp) {
        self.runs.written(info);
        if self.role != Role::Follower {
            self.deadlines.add_run(&info, self.deadlines_met(now));
        }
        self.merges.has_news = true;
    }

    /// Lets go of a run and of some messages in it. It dies with its last holder.
    pub fn release(&mut self, run: RunId, load: Load) {
        if self.runs.release(run, load) {
            self.deadlines.remove(run);
            self.changes.delete(ItemKey::Run(run));
            self.runs.bury(run, || self.journal.sync());
        }
    }

    /// A run that no restart can need any more. A node's checkpoint is also its snapshot, and has to be whole without
    /// the journal after it.
    pub fn poll_dead_run(&mut self, now: Timestamp) -> Option<RunId> {
        if self.role == Role::Single {
            return self.runs.poll_dead(self.journal.committed());
        }
        let dead = self.runs.poll_dead(self.checkpointed);
        if dead.is_none() && self.runs.has_dead() && self.checkpointing.is_none() {
            self.checkpoint_by = self.checkpoint_by.min(now + FREE_WITHIN);
        }
        dead
    }

    /// For those that recovery has found no use for. The store deletes them.
    pub fn forget_unused_runs(&mut self) {
        self.runs.forget_unused().into_iter().for_each(|run| self.changes.delete(ItemKey::Run(run)));
    }

    /// In order.
    pub fn written_runs(&self) -> Vec<RunInfo> {
        let mut runs: Vec<_> = self.runs.iter().map(|(info, _)| info).collect();
        runs.sort_unstable_by_key(|info| info.id);
        runs
    }

    /// Begins to meet the deadlines that replay has left.
    pub fn recovered(&mut self) {
        self.written_runs().iter().for_each(|info| self.deadlines.add_run(info, self.deadlines_met));
        self.merges.has_news = true;
    }

    /// Takes in the answer to a read, and returns the lane that waits for it.
    pub fn loaded(&mut self, loaded: Loaded) -> Option<LaneId> {
        match loaded {
            Loaded::Page(page) => {
                let from = Place { lane: page.lane, sequence: page.sequences.start };
                if !self.reads.stale.contains(&from) {
                    self.cache.insert(page);
                }
                self.reads.finish(Some(from))
            }
            Loaded::Deadlines { run, deadlines, next } => {
                self.deadlines.loaded(run, deadlines, next);
                self.reads.finish(None)
            }
            Loaded::Offset(..) => self.reads.finish(None),
        }
    }
}
