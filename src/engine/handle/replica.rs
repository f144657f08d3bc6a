//! An engine in a cluster. It starts from its checkpoint as a follower, which replays what has committed and keeps its
//! own runs, and may then be promoted. One that has led is ahead of the journal, so it never follows again.

use std::borrow::Cow;

use bytes::Bytes;

use crate::engine::storage::Role;
use crate::engine::{Engine, Phase};
use crate::model::{Frontier, Index, LaneId, Malformed, Record, Recover, Timestamp};

impl Engine {
    /// Follows the catalog's last item.
    pub fn handle_restored(&mut self) {
        self.storage.role = Role::Follower;
        self.storage.forget_unused_runs();
        self.storage.merges.has_news = true;
        let mut streams: Vec<_> = self.streams.keys().copied().collect();
        streams.sort_unstable();
        for id in streams {
            self.streams.get_mut(&id).into_iter().for_each(|stream| stream.tend_all());
            self.wake(id);
        }
    }

    /// Whether a follower has room for more.
    pub fn wants_batches(&self) -> bool {
        !self.storage.is_congested()
    }

    /// Replays a batch that has committed. The batch that is polled next stands for it.
    pub fn handle_batch(&mut self, records: &Bytes) -> Result<(), Malformed> {
        self.storage.journal.since_checkpoint += records.len();
        self.storage.journal.sync();
        self.apply_all(records)
    }

    /// Promotes a follower that has all of the journal, and whose batches have all committed.
    pub fn handle_elected(&mut self) {
        self.storage.role = Role::Leader;
        self.open_for_clients(false);
    }

    /// The batch after which the checkpoint that is under way was frozen.
    pub fn frozen_at(&self) -> Option<Index> {
        self.storage.checkpointing.as_ref().map(|checkpointing| checkpointing.index)
    }

    /// A follower decides nothing about messages. It only compacts its own copies of streams.
    pub(in crate::engine) fn follow(&mut self) -> bool {
        self.run_errands();
        for _ in 0..self.agenda.now.len() {
            let Some(queue) = self.agenda.now.pop_front().and_then(|id| self.queues.get_mut(&id)) else {
                continue;
            };
            queue.awake = false;
            let id = queue.id;
            self.advance_stream(id);
        }
        self.tend_storage() || self.agenda.has_work()
    }

    /// The other nodes have what a stop would seal, so it is enough that all has committed.
    pub(super) fn resign(&mut self) {
        self.phase = Phase::Resigning(self.storage.journal.sync());
    }

    pub(super) fn journal_frontier(&mut self, deadlines_met: Timestamp) {
        let lanes = self.storage.dirty.iter().filter(|lane| lane.partition().is_none());
        let back = |id: &LaneId| self.queues.get_mut(&id.queue())?.lane(*id).mixed_back();
        let backs = lanes.filter_map(back).collect();
        let frontier = Frontier { time: self.now, deadlines_met, next_queue: self.next_queue, backs };
        self.storage.journal.write(&Record::Frontier(Cow::Owned(frontier)));
    }
}
