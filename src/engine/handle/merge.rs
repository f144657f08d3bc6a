//! Merges: what is left in sparse runs, and what lies in fragments, moves to new ones in the background.

use std::time::Duration;

use crate::engine::storage::Storage;
use crate::engine::{Engine, Phase, SLICE};
use crate::model::{Item, Load, Merge, RunInfo};

/// How soon a checkpoint follows a merge, for the runs that it has emptied to go.
const CHECKPOINT_WITHIN: Duration = Duration::from_secs(1);

impl Engine {
    /// A merge to carry out. Answer it with [`handle_merged`](Self::handle_merged).
    pub fn poll_merge(&mut self) -> Option<Merge> {
        self.storage.merges.poll()
    }

    /// The new run is on disk, or with none, the disk had no room for it.
    pub fn handle_merged(&mut self, written: Option<RunInfo>) {
        let storage = &mut self.storage;
        let (run, plan) = storage.merges.finish();
        if self.phase != Phase::Running {
            return;
        }
        if let Some(info) = written {
            storage.add_run(info, self.now);
            storage.changes.put(Item::Run(info));
            for (lane, sequences) in plan.spans {
                if let Some(queue) = self.queues.get_mut(&lane.queue()) {
                    queue.lane(lane).merged(sequences, run, storage);
                }
            }
            // A restart needs the old runs for as long as the catalog names them.
            storage.superseded.extend(plan.inputs.into_keys());
            storage.checkpoint_by = storage.checkpoint_by.min(self.now + CHECKPOINT_WITHIN);
        } else {
            storage.merges.queues.clear();
            plan.inputs.into_keys().for_each(|input| storage.release(input, Load::default()));
        }
        storage.release(run, Load::default());
    }

    /// Does a slice of a sweep, and returns whether there is more to do at once.
    pub(in crate::engine) fn plan_merge(&mut self) -> bool {
        let storage = &mut self.storage;
        let Storage { merges, alarms, .. } = &*storage;
        if merges.is_under_way() || !merges.is_being_planned() && !alarms.admits_merge(merges.budget) {
            return false;
        }
        if storage.merges.queues.is_empty() {
            if !storage.merges.review(&mut storage.runs) {
                return false;
            }
            storage.merges.queues.extend(self.queues.keys());
            storage.merges.queues.sort_unstable_by(|a, b| b.cmp(a));
        }
        for _ in 0..SLICE {
            let next = storage.merges.queues.last().and_then(|id| self.queues.get_mut(id));
            let has_room =
                next.is_none_or(|queue| queue.all_lanes().all(|lane| lane.offer_to_merge(storage)));
            storage.merges.queues.pop_if(|_| has_room);
            if !has_room || storage.merges.queues.is_empty() {
                storage.merges.start(&mut storage.runs);
                return false;
            }
        }
        true
    }
}
