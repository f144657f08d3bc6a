//! When runs are merged, and which.
//!
//! A *sweep* starts when sparse runs waste much disk, when small runs are many, or when a lane lies in
//! fragments. It goes through all queues in order, and gathers their extents into merges of bounded size,
//! one at a time. The runs that it empties then die like any other.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use super::Runs;
use crate::model::{LaneId, Load, Merge, MergePart, QueueId, RunId, Sequence};

/// Bounds the engine's work as a merge ends.
const MAX_PARTS: usize = if cfg!(any(test, fuzzing)) { 16 } else { 16 << 10 };

/// So many small runs are merged.
const SMALL_RUNS: usize = if cfg!(any(test, fuzzing)) { 4 } else { 16 };

pub struct Merges {
    /// The memory that one merge may take.
    pub budget: u64,
    pub is_fragmented: bool,
    /// A run has been added since the runs were last looked at.
    pub has_news: bool,
    /// The runs that this sweep empties, and the queues that it has yet to visit, last first.
    emptying: BTreeSet<RunId>,
    pub queues: Vec<QueueId>,
    plan: Plan,
    ready: Option<Merge>,
    under_way: Option<(RunId, Plan)>,
}

#[derive(Default)]
pub struct Plan {
    parts: Vec<MergePart>,
    /// Each becomes one extent of the new run.
    pub spans: Vec<(LaneId, Range<Sequence>)>,
    /// What is taken from each run. The plan holds them all.
    pub inputs: BTreeMap<RunId, Load>,
    memory: u64,
}

impl Merges {
    pub fn new(budget: usize) -> Self {
        Self {
            budget: budget as u64,
            is_fragmented: false,
            has_news: false,
            emptying: BTreeSet::new(),
            queues: Vec::new(),
            plan: Plan::default(),
            ready: None,
            under_way: None,
        }
    }

    /// An extent that weighs less is a fragment.
    pub fn fragment_size(&self) -> u64 {
        if cfg!(any(test, fuzzing)) { self.budget / 2 } else { self.budget / 64 }
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }

    pub fn is_being_planned(&self) -> bool {
        !self.plan.parts.is_empty()
    }

    pub fn empties(&self, run: RunId) -> bool {
        self.emptying.contains(&run)
    }

    /// Looks at the runs if they have changed enough, and returns whether a sweep is called for.
    pub fn review(&mut self, runs: &mut Runs) -> bool {
        if !mem::take(&mut self.has_news) && runs.freed < self.budget {
            return false;
        }
        runs.freed = 0;
        let (mut sparse, mut waste, mut small) = (Vec::new(), 0, Vec::new());
        for (info, run) in runs.iter().filter(|(_, run)| run.left.count > 0) {
            let used = run.bytes_for(run.left);
            if used <= info.size / 2 {
                sparse.push(info.id);
                waste += info.size - used;
            }
            // Four of these fit in a merge, so that a sweep always leaves fewer of them. Shared bodies count
            // for each queue, since they stay shared only among the queues of one merge.
            if memory(used.max(run.left.bytes), run.left) < self.budget / 4 && run.holders < MAX_PARTS / 4 {
                small.push(info.id);
            }
        }
        // A run that is being read in order is half empty for a while too, and is best left to die.
        self.emptying = sparse.into_iter().filter(|_| waste >= 8 * self.budget).collect();
        self.emptying.extend(small.iter().filter(|_| small.len() >= SMALL_RUNS));
        mem::take(&mut self.is_fragmented) || !self.emptying.is_empty()
    }

    /// Adds an extent to the plan, unless that is full. It `follows` the last if none lies between them.
    pub fn add(&mut self, part: MergePart, follows: bool, runs: &mut Runs) -> bool {
        let Plan { parts, spans, inputs, memory: planned } = &mut self.plan;
        let (run, sequences) = (part.extent.run, part.extent.sequences.clone());
        let before = inputs.get(&run).copied();
        let mut load = before.unwrap_or_default();
        load.add(part.extent.load);
        let mut memory_for = |load| memory(runs.held(run).bytes_for(load), load);
        let more = memory_for(load) - before.map_or(0, memory_for);
        // Two always go together, or fragments that are larger than they seem might never be joined.
        if parts.len() >= MAX_PARTS || *planned + more > self.budget && parts.len() > usize::from(follows) {
            return false;
        }
        if inputs.insert(run, load).is_none() {
            runs.hold(run, Load::default());
        }
        match spans.last_mut() {
            Some((_, span)) if follows => span.end = sequences.end,
            _ => spans.push((part.lane, sequences)),
        }
        *planned += more;
        parts.push(part);
        true
    }

    /// Makes a merge of the plan, if there is anything in it.
    pub fn start(&mut self, runs: &mut Runs) {
        let mut plan = mem::take(&mut self.plan);
        if !plan.parts.is_empty() {
            let (run, mut load) = (runs.begin(), Load::default());
            plan.inputs.values().for_each(|input| load.add(*input));
            self.ready = Some(Merge { run, load, parts: mem::take(&mut plan.parts) });
            self.under_way = Some((run, plan));
        }
    }

    pub fn poll(&mut self) -> Option<Merge> {
        self.ready.take()
    }

    pub fn finish(&mut self) -> (RunId, Plan) {
        self.under_way.take().expect("only a merge that was polled is answered")
    }
}

/// What messages that take `bytes` in a run take once they have been read.
fn memory(bytes: u64, load: Load) -> u64 {
    bytes.saturating_add(Load { bytes: 0, ..load }.weight())
}
