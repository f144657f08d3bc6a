//! Compaction: when a partition is due for it, and the steps of a pass.
//!
//! A pass learns the latest offset of each key among the new messages, and then rewrites the segments from the oldest
//! on. So a tombstone goes only after all that it deletes, wherever a crash cuts the pass short. Nothing of it is
//! journalled: the old segments stay until a checkpoint has named the new.

use std::ops::Range;
use std::time::Duration;

use super::Stream;
use super::partition::{Partition, file_of};
use crate::engine::settings::StreamSettings;
use crate::engine::storage::Storage;
use crate::model::{
    Compacted, Compaction, CompactionStep, Item, LaneId, Latest, Load, RunId, Segment, Sequence, Timestamp,
    Tombstones,
};

/// How long new messages wait for their segment to fill, once there are enough of them for a pass.
const PATIENCE: Duration = Duration::from_secs(30);
/// The least time between two passes over a partition. It is also no less than the last one took.
const REST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Cleaning {
    /// As in [`PartitionState`](crate::model::PartitionState).
    pub compacted_below: Sequence,
    pub tombstones: Option<Tombstones>,
    /// The size of the segments that end at `compacted_below` or before.
    clean_bytes: u64,
    /// Where the pass ends that is waiting or under way. The segments before that are closed.
    goal: Option<Sequence>,
    rests_until: Timestamp,
}

impl Cleaning {
    pub fn forget(&mut self, segment: &Segment) {
        if segment.offsets.end <= self.compacted_below {
            self.clean_bytes = self.clean_bytes.saturating_sub(segment.load.bytes);
        }
    }
}

pub struct Pass {
    pub lane: LaneId,
    began: Timestamp,
    /// Where the new messages end, or those of them whose keys have had room.
    goal: Sequence,
    /// None while a step has it.
    latest: Option<Latest>,
    /// The segments before this have been rewritten.
    rewritten_below: Sequence,
    /// The tombstones that it drops, and whether it has kept any.
    expired: Option<Tombstones>,
    has_tombstones: bool,
    /// The segments that the step under way reads, and all that it holds.
    inputs: Vec<Segment>,
    holds: Vec<RunId>,
}

impl Pass {
    /// Ends a step. Retention may have dropped what it has held.
    pub fn release(&mut self, storage: &mut Storage) {
        self.holds.drain(..).for_each(|run| storage.release(run, Load::default()));
    }

    pub fn is_busy(&self) -> bool {
        self.latest.is_none()
    }
}

impl Partition {
    pub(super) fn count_clean_bytes(&mut self) {
        let clean = self.segments.range(..self.segment_at(self.cleaning.compacted_below));
        self.cleaning.clean_bytes = clean.map(|segment| segment.load.bytes).sum();
    }

    /// Asks for a pass if one is due, or else returns when one will be. Until a tombstone's time is up, it waits for
    /// the partition to double, so that all passes together cost in proportion to what is published.
    pub(super) fn ask_for_pass_if_due(
        &mut self,
        settings: &StreamSettings,
        now: Timestamp,
        storage: &mut Storage,
        compact: &mut impl FnMut(LaneId),
    ) -> Timestamp {
        let (Some(ttl), Some(last), None) =
            (settings.tombstone_ttl, self.segments.back(), self.cleaning.goal)
        else {
            return Timestamp::NEVER;
        };
        let Cleaning { compacted_below, tombstones, clean_bytes, rests_until, .. } = self.cleaning;
        let oldest_new = self.segments.get(self.segment_at(compacted_below)).map(|segment| segment.oldest);
        let new_bytes = self.load.bytes - clean_bytes;
        let wait = if new_bytes >= clean_bytes { ttl.min(PATIENCE) } else { ttl };
        let for_all = oldest_new
            .map(|oldest| oldest + wait)
            .into_iter()
            .chain(tombstones.map(|next| next.since + ttl))
            .min();
        let for_closed = (new_bytes.saturating_sub(last.load.bytes) > clean_bytes).then_some(now);
        let due = for_all.into_iter().chain(for_closed).min().unwrap_or(Timestamp::NEVER).max(rests_until);
        if due > now {
            return due;
        }
        let takes_last = for_all.is_some_and(|due| due <= now);
        let goal =
            if takes_last { last.offsets.end } else { self.segments[self.segments.len() - 2].offsets.end };
        (self.cleaning.goal, self.is_closed) = (Some(goal), self.is_closed || takes_last);
        if goal > self.buffer_start {
            storage.checkpoint_by = storage.checkpoint_by.min(now + REST);
        }
        compact(self.lane);
        Timestamp::NEVER
    }

    /// The indexes of the segments that have offsets in a range.
    fn segments_in(&self, offsets: Range<Sequence>) -> Range<usize> {
        let end = if offsets.is_empty() {
            0
        } else {
            self.segments.partition_point(|segment| segment.offsets.start < offsets.end)
        };
        self.segment_at(offsets.start).min(end)..end
    }

    /// As many of these segments, from the first, as make one.
    fn neighbours(&self, among: Range<usize>, settings: &StreamSettings) -> Vec<Segment> {
        let (mut bytes, mut oldest) = (0, None);
        let fits = |segment: &&Segment| {
            bytes += segment.load.bytes;
            let fits = oldest.is_none_or(|oldest| {
                bytes <= self.segment_size(settings) && segment.newest.since(oldest) < settings.segment_span()
            });
            oldest.get_or_insert(segment.oldest);
            fits
        };
        self.segments.range(among).take_while(fits).cloned().collect()
    }

    /// Puts `output` in place of the pass's inputs, which are at this index.
    fn replace(&mut self, at: usize, pass: &Pass, output: Segment, storage: &mut Storage) {
        for input in self.segments.drain(at..at + pass.inputs.len()).collect::<Vec<_>>() {
            self.let_go(&input, storage);
            // A restart needs it for as long as the catalog names it.
            storage.runs.hold(input.run, Load::default());
            storage.superseded.push(input.run);
        }
        if output.load.count > 0 {
            storage.runs.hold(output.run, Load::default());
            storage.changes.put(Item::Segment(output.clone()));
            self.load.add(output.load);
            self.segments.insert(at, output);
        }
    }
}

impl Stream {
    /// None until all that the pass is for has been written.
    pub fn begin_pass(&mut self, lane: LaneId, now: Timestamp) -> Option<Pass> {
        let (ttl, partition) = (self.settings.tombstone_ttl, self.partition(lane)?);
        let goal = partition.cleaning.goal.filter(|goal| *goal <= partition.stored_below())?;
        Some(Pass {
            lane,
            began: now,
            goal,
            latest: Some(Latest::starting_at(partition.cleaning.compacted_below)),
            rewritten_below: Sequence(0),
            expired: partition
                .cleaning
                .tombstones
                .filter(|next| ttl.is_some_and(|ttl| next.since + ttl <= now)),
            has_tombstones: false,
            inputs: Vec::new(),
            holds: Vec::new(),
        })
    }

    /// The next step of a pass that is not busy. With none, the pass is over.
    pub fn next_step(
        &mut self,
        pass: &mut Pass,
        now: Timestamp,
        storage: &mut Storage,
    ) -> Option<Compaction> {
        let (settings, lane) = (self.settings, pass.lane);
        let (partition, latest) = (self.partition(lane)?, pass.latest.take()?);
        if settings.tombstone_ttl.is_none() {
            self.end_pass(pass, now);
            return None;
        }

        let unlearned = partition.segments_in(latest.offsets.end..pass.goal);
        let step = if let Some(segment) = partition.segments.range(unlearned).next() {
            pass.inputs = vec![segment.clone()];
            CompactionStep::Learn(file_of(segment, storage))
        } else {
            pass.inputs =
                partition.neighbours(partition.segments_in(pass.rewritten_below..pass.goal), &settings);
            if pass.inputs.is_empty() {
                partition.touch(storage);
                partition.cleaning.compacted_below = partition.cleaning.compacted_below.max(pass.goal);
                // Those that it has seen first wait for the next batch, so that there is one pass for each.
                let waiting = partition.cleaning.tombstones.filter(|_| pass.expired.is_none());
                let kept = Tombstones { below: pass.goal, since: now };
                partition.cleaning.tombstones = pass.has_tombstones.then(|| waiting.unwrap_or(kept));
                self.end_pass(pass, now + now.since(pass.began).max(REST));
                return None;
            } else if !storage.alarms.admits_merge(pass.inputs.iter().map(|input| input.load.bytes).sum()) {
                self.end_pass(pass, now + PATIENCE);
                return None;
            }
            let (inputs, output) = (
                pass.inputs.iter().map(|input| file_of(input, storage)).collect(),
                storage.runs.name_segment(),
            );
            pass.holds.push(output);
            CompactionStep::Rewrite {
                inputs,
                output,
                expired_below: pass.expired.map_or(Sequence(0), |expired| expired.below),
            }
        };
        pass.holds.extend(pass.inputs.iter().map(|input| input.run));
        pass.holds.iter().for_each(|run| storage.runs.hold(*run, Load::default()));
        Some(Compaction { lane, latest, step })
    }

    /// Takes in what a step has done, and returns whether the pass goes on.
    pub fn finish_step(
        &mut self,
        pass: &mut Pass,
        mut latest: Latest,
        outcome: Compacted,
        now: Timestamp,
        storage: &mut Storage,
    ) -> bool {
        let (Some(partition), Some(first), Some(last)) =
            (self.partition(pass.lane), pass.inputs.first().cloned(), pass.inputs.last().cloned())
        else {
            return false;
        };
        let at = partition.segment_at(first.offsets.start);
        let kept = match outcome {
            Compacted::NoRoom => {
                self.end_pass(pass, now + PATIENCE);
                return false;
            }
            Compacted::Learned if latest.is_full => {
                pass.goal = latest.offsets.end;
                None
            }
            Compacted::Learned => {
                latest.offsets.end = last.offsets.end;
                None
            }
            // Retention has taken some of the inputs meanwhile, so the step is done again with the rest.
            _ if partition.segments.get(at).is_none_or(|segment| segment.run != first.run) => None,
            Compacted::Unchanged(kept) => Some(kept),
            Compacted::Rewritten(run, kept) => {
                let offsets = first.offsets.start..kept.end;
                let output = Segment { run: run.id, offsets, newest: kept.newest, load: kept.load, ..first };
                storage.changes.put(Item::Run(run));
                partition.replace(at, pass, output, storage);
                storage.checkpoint_by = storage.checkpoint_by.min(now + REST);
                Some(kept)
            }
        };
        if let Some(kept) = kept {
            pass.rewritten_below = last.offsets.end;
            pass.has_tombstones |= kept.has_tombstones;
        }
        pass.latest = Some(latest);
        true
    }

    fn end_pass(&mut self, pass: &Pass, rests_until: Timestamp) {
        let number = pass.lane.partition().expect("a pass is over a partition");
        let partition = &mut self.partitions[usize::from(number)];
        (partition.cleaning.goal, partition.cleaning.rests_until) = (None, rests_until);
        partition.count_clean_bytes();
        self.tend_by(number, rests_until);
    }
}
