//! Checkpoints: the write buffer goes to a run and the state to the catalog. The last one seals the store.

use std::mem;
use std::time::Duration;

use crate::engine::storage::{Checkpointing, Role};
use crate::engine::stream::Partition;
use crate::engine::{Engine, Phase};
use crate::model::{Checkpoint, Head, Index, Load, RunInfo, Timestamp};

/// How long a checkpoint that found the disk full waits for its next try.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Engine {
    /// A checkpoint to write. Answer it with [`handle_checkpointed`](Self::handle_checkpointed) or
    /// [`handle_postponed`](Self::handle_postponed).
    pub fn poll_checkpoint(&mut self) -> Option<Checkpoint> {
        let Checkpointing { index, frozen, retry_at, .. } = self.storage.checkpointing.as_mut()?;
        retry_at.take_if(|time| *time <= self.now || self.phase != Phase::Running);
        frozen.take_if(|_| *index <= self.storage.journal.committed() && retry_at.is_none())
    }

    /// With the files that it has written to. Returns the last batch that it includes.
    pub fn handle_checkpointed(&mut self, written: Vec<RunInfo>) -> Index {
        let storage = &mut self.storage;
        let Checkpointing { index, holds, partitions, .. } =
            storage.checkpointing.take().expect("only a checkpoint that was polled is answered");
        storage.checkpointed = index;
        if self.phase == Phase::Sealing {
            self.phase = Phase::Stopped;
            return index;
        }
        written.into_iter().for_each(|info| storage.add_run(info, self.now));
        storage.cache.thaw();
        storage.deadlines.thaw();
        for lane in partitions {
            self.streams
                .get_mut(&lane.queue())
                .and_then(|stream| stream.partition(lane))
                .into_iter()
                .for_each(Partition::thaw);
        }
        holds.into_iter().for_each(|run| storage.release(run, Load::default()));
        index
    }

    /// The disk had no room for the checkpoint. Returns whether it will be tried again, as it is until a stop.
    pub fn handle_postponed(&mut self, checkpoint: Checkpoint) -> bool {
        let checkpointing =
            self.storage.checkpointing.as_mut().expect("only a checkpoint that was polled is answered");
        (checkpointing.frozen, checkpointing.retry_at) = (Some(checkpoint), Some(self.now + RETRY_PAUSE));
        self.phase == Phase::Running
    }

    /// Starts a checkpoint as soon as it can. One that includes the returned entry has all that was done so far.
    pub fn handle_checkpoint_wanted(&mut self) -> Index {
        self.storage.checkpoint_by = self.now;
        self.storage.journal.sync()
    }

    /// Begins a clean stop. No request may follow.
    pub fn handle_stop(&mut self) {
        match self.storage.role {
            Role::Single => self.phase = Phase::Stopping,
            Role::Follower | Role::Leader => self.resign(),
        }
    }

    pub fn is_stopped(&self) -> bool {
        match self.phase {
            Phase::Resigning(last) => last <= self.storage.journal.committed(),
            phase => phase == Phase::Stopped,
        }
    }

    pub(in crate::engine) fn checkpoint_if_due(&mut self) {
        if self.storage.checkpointing.is_some() {
            return;
        }
        match self.phase {
            Phase::Stopping => {
                self.phase = Phase::Sealing;
                let marked = mem::take(&mut self.storage.marked_by_crash).into_iter();
                self.storage.dirty.extend(marked.filter(|lane| self.queues.contains_key(&lane.queue())));
                let lanes = self.queues.values().flat_map(|queue| queue.message_lanes());
                self.storage.dirty.extend(lanes.filter(|lane| lane.has_unseen()).map(|lane| lane.id()));
                self.freeze();
            }
            Phase::Running if self.storage.needs_checkpoint(self.now) => self.freeze(),
            _ => {}
        }
    }

    /// Writes the records that are gathered until a batch of the journal ends.
    pub(in crate::engine) fn complete_batch(&mut self) {
        self.pack_ids();
        self.journal_progress();
    }

    /// Captures the state after the journal's last entry.
    pub(super) fn freeze(&mut self) {
        self.complete_batch();
        let deadlines_met = self.storage.deadlines_met(self.now);
        if self.storage.role == Role::Leader {
            self.journal_frontier(deadlines_met);
        }
        let (storage, sealed) = (&mut self.storage, self.phase == Phase::Sealing);
        storage.note_frozen();
        storage.journal.sync();
        let index = storage.journal.seal();
        storage.journal.since_checkpoint = 0;
        let was_called_for = mem::replace(&mut storage.checkpoint_by, Timestamp::NEVER) <= self.now;

        let run = storage.runs.begin();
        let (mut pages, mut appends) = (Vec::new(), Vec::new());
        for id in mem::take(&mut storage.dirty) {
            if let Some((number, stream)) = id.partition().zip(self.streams.get_mut(&id.queue())) {
                appends.extend(stream.checkpoint(number, storage));
                continue;
            }
            let queue = self.queues.get_mut(&id.queue()).expect("a deleted queue leaves no changed lanes");
            pages.extend(queue.lane(id).checkpoint(run, sealed, storage));
        }
        // Or merges and checkpoints would call for each other for as long as any queue trickles.
        storage.merges.is_fragmented &= !was_called_for || storage.superseded.is_empty();
        storage.buffer.admitted = 0;
        storage.deadlines.freeze(&pages);

        let head = Head {
            index,
            term: 0,
            time: self.now,
            deadlines_met,
            next_queue: self.next_queue,
            next_run: storage.runs.next(),
            sealed,
        };
        storage.rows.checkpoint(|queue| self.queues[&queue].definition.durable, &mut storage.changes);
        let (load, changes) = (storage.runs.left_in(run), mem::take(&mut storage.changes));
        storage.checkpointing = Some(Checkpointing {
            index,
            holds: storage
                .superseded
                .drain(..)
                .chain([run])
                .chain(appends.iter().map(|append| append.file.run))
                .collect(),
            partitions: appends.iter().map(|append| append.page.lane).collect(),
            frozen: Some(Checkpoint { head, run, pages, load, appends, changes }),
            retry_at: None,
        });
    }
}
