//! Checkpoints: the write buffer goes to a run and the state to the catalog. The last one seals the store.

use std::mem;

use crate::engine::storage::{BufferUse, Checkpointing};
use crate::engine::{Engine, Phase};
use crate::model::{Checkpoint, Head};

impl Engine {
    /// A checkpoint to write. Answer it with [`handle_checkpointed`](Self::handle_checkpointed).
    pub fn poll_checkpoint(&mut self) -> Option<Checkpoint> {
        let storage = &mut self.storage;
        let Checkpointing::Frozen(checkpoint) = &storage.checkpointing else { return None };
        if checkpoint.head.index > storage.journal.committed() {
            return None;
        }
        let writing = Checkpointing::Writing((!checkpoint.pages.is_empty()).then_some(checkpoint.run));
        let Checkpointing::Frozen(checkpoint) = mem::replace(&mut storage.checkpointing, writing) else {
            return None;
        };
        Some(checkpoint)
    }

    pub fn handle_checkpointed(&mut self) {
        let storage = &mut self.storage;
        let Checkpointing::Writing(run) = mem::replace(&mut storage.checkpointing, Checkpointing::Idle)
        else {
            unreachable!("only a checkpoint that was polled is answered");
        };
        storage.cache.thaw();
        storage.deadlines.thaw(run);
        if self.phase == Phase::Sealing {
            self.phase = Phase::Stopped;
        } else if let Some(run) = run {
            storage.runs.release(run, || storage.journal.sync());
        }
    }

    /// Begins a clean stop. No request may follow.
    pub fn handle_stop(&mut self) {
        self.phase = Phase::Stopping;
    }

    pub fn is_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    pub(in crate::engine) fn checkpoint_if_due(&mut self) {
        if !matches!(self.storage.checkpointing, Checkpointing::Idle) {
            return;
        }
        match self.phase {
            Phase::Stopping => {
                self.phase = Phase::Sealing;
                self.freeze();
            }
            Phase::Running if self.storage.needs_checkpoint() => self.freeze(),
            _ => {}
        }
    }

    /// Captures the state after the journal's last entry.
    pub(super) fn freeze(&mut self) {
        let storage = &mut self.storage;
        storage.journal.sync();
        let index = storage.journal.seal();
        storage.journal.since_checkpoint = 0;

        let run = storage.runs.next;
        let mut pages = Vec::new();
        for id in mem::take(&mut storage.dirty) {
            let queue = self.queues.get_mut(&id.queue).expect("a deleted queue leaves no changed lanes");
            pages.extend(queue.lane(id.priority).checkpoint(run, storage));
        }
        if !pages.is_empty() {
            storage.runs.next = run + 1;
            storage.runs.hold(run);
        }
        storage.buffer = BufferUse::default();
        storage.deadlines.freeze();

        let head = Head {
            index,
            time: self.now,
            next_queue: self.next_queue,
            next_run: storage.runs.next,
            sealed: self.phase == Phase::Sealing,
        };
        let changes = mem::take(&mut storage.changes);
        storage.checkpointing = Checkpointing::Frozen(Checkpoint { head, run, pages, changes });
    }
}
