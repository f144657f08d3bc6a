//! Which runs are still needed, and how much of each.

use std::collections::{BTreeSet, VecDeque};

use crate::engine::IdMap;
use crate::model::{Index, Load, RunId, RunInfo};

#[derive(Default)]
pub struct Runs {
    next: RunId,
    runs: IdMap<RunId, Run>,
    /// Runs that nothing holds, each with the journal index that makes this durable.
    dead: VecDeque<(Index, RunId)>,
    /// The weight of the messages that have left runs since [`Merges`](super::Merges) last looked.
    pub(super) freed: u64,
}

#[derive(Default)]
pub(super) struct Run {
    /// None while it is being written.
    pub info: Option<RunInfo>,
    /// Its extents, and the checkpoints and merges that write or read it.
    pub holders: usize,
    pub left: Load,
}

impl Run {
    /// About how much of the file some of its messages take. Bodies that are shared count in full.
    pub fn bytes_for(&self, part: Load) -> u64 {
        let Some(RunInfo { size, load, .. }) = self.info else { return 0 };
        let share = size as f64 * part.weight() as f64 / load.weight() as f64;
        (share as u64).max(part.bytes).min(size)
    }
}

impl Runs {
    pub fn next(&self) -> RunId {
        self.next
    }

    pub fn resume(&mut self, next: RunId) {
        self.next = next;
    }

    /// A name for a segment that the journal calls `theirs`. Another node may have chosen one that is used here.
    pub fn name_segment_like(&mut self, theirs: RunId) -> RunId {
        self.next = RunId(theirs.number()).max(self.next);
        self.name_segment()
    }

    /// Nothing holds it yet.
    pub fn name_segment(&mut self) -> RunId {
        let run = self.next;
        self.next = run + 1;
        run.to_segment()
    }

    /// Holds the next run for its writer.
    pub fn begin(&mut self) -> RunId {
        let run = self.next;
        self.next = run + 1;
        self.hold(run, Load::default());
        run
    }

    pub fn written(&mut self, info: RunInfo) {
        self.runs.entry(info.id).or_default().info = Some(info);
    }

    pub fn hold(&mut self, run: RunId, load: Load) {
        let run = self.runs.entry(run).or_default();
        run.holders += 1;
        run.left.add(load);
    }

    /// Some messages have left a run that is held.
    #[inline]
    pub fn lighten(&mut self, run: RunId, load: Load) {
        self.freed += self.held(run).left.subtract(load).weight();
    }

    /// Returns whether that was the last holder. Then [`bury`](Self::bury) must follow.
    pub(super) fn release(&mut self, run: RunId, load: Load) -> bool {
        self.lighten(run, load);
        self.held(run).holders -= 1;
        self.held(run).holders == 0
    }

    /// Forgets a run. Its file may be deleted once the index that `sync` gives has committed.
    pub(super) fn bury(&mut self, run: RunId, sync: impl FnOnce() -> Index) {
        let was_written = self.runs.remove(&run).is_some_and(|run| run.info.is_some());
        self.dead.extend(was_written.then(|| (sync(), run)));
    }

    #[inline]
    pub(super) fn held(&mut self, run: RunId) -> &mut Run {
        self.runs.get_mut(&run).expect("a run stays while it is held")
    }

    pub fn left_in(&mut self, run: RunId) -> Load {
        self.held(run).left
    }

    /// As [`Run::bytes_for`], for a run that is held.
    pub fn bytes_for(&self, run: RunId, part: Load) -> u64 {
        self.runs[&run].bytes_for(part)
    }

    /// How much has been written of a file that is held.
    pub fn size(&self, run: RunId) -> u64 {
        self.runs[&run].info.map_or(0, |info| info.size)
    }

    pub fn is_written(&self, run: RunId) -> bool {
        self.runs.get(&run).is_some_and(|run| run.info.is_some())
    }

    /// The runs that have been written, in no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (RunInfo, &Run)> {
        self.runs.values().filter_map(|run| Some((run.info?, run)))
    }

    pub(super) fn has_dead(&self) -> bool {
        !self.dead.is_empty()
    }

    pub(super) fn poll_dead(&mut self, committed: Index) -> Option<RunId> {
        self.dead.pop_front_if(|(index, _)| *index <= committed).map(|(_, run)| run)
    }

    /// Forgets the runs that recovery has found no use for, and returns them. The store deletes those.
    pub(super) fn forget_unused(&mut self) -> BTreeSet<RunId> {
        self.dead.clear();
        self.runs.extract_if(|_, run| run.holders == 0).map(|(id, _)| id).collect()
    }
}
