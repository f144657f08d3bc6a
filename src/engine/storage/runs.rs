//! Which runs are still needed.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{Index, RunId};

#[derive(Default)]
pub struct Runs {
    pub next: RunId,
    /// The extents in each run, plus one for the checkpoint that is writing it.
    holders: BTreeMap<RunId, usize>,
    /// Runs that nothing holds, each with the journal index that makes this durable.
    dead: VecDeque<(Index, RunId)>,
}

impl Runs {
    pub fn hold(&mut self, run: RunId) {
        *self.holders.entry(run).or_default() += 1;
    }

    /// If that was the last holder, the run may be deleted once the index that `sync` gives has committed.
    pub fn release(&mut self, run: RunId, sync: impl FnOnce() -> Index) {
        let holders = self.holders.get_mut(&run).expect("a run is held before it is released");
        *holders -= 1;
        if *holders == 0 {
            self.holders.remove(&run);
            self.dead.push_back((sync(), run));
        }
    }

    pub fn is_alive(&self, run: RunId) -> bool {
        self.holders.contains_key(&run)
    }

    pub fn alive(&self) -> impl Iterator<Item = RunId> {
        self.holders.keys().copied()
    }

    pub fn poll_dead(&mut self, committed: Index) -> Option<RunId> {
        self.dead.pop_front_if(|(index, _)| *index <= committed).map(|(_, run)| run)
    }

    /// Recovery deletes every run that is not alive, so those that died in replay need nothing more.
    pub fn forget_dead(&mut self) {
        self.dead.clear();
    }
}
