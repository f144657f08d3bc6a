//! The streams' part of a survey: what each partition should have, and which files hold it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Item, LaneId, Load, Message, Name, PartitionState, Progress, QueueId, Queued, Record, RunId, Segment,
    Sequence,
};
use crate::store::error::Result;
use crate::store::findings::{Finding, Findings};
use crate::store::folder::Folder;
use crate::store::{run, segment};

#[derive(Default)]
pub struct Logs {
    pub partitions: BTreeMap<LaneId, Log>,
    /// By the catalog.
    sizes: BTreeMap<RunId, u64>,
}

/// All that is known of one partition.
#[derive(Default)]
pub struct Log {
    pub state: PartitionState,
    /// The catalog's, but for those that the journal has trimmed.
    segments: Vec<Segment>,
    pub trimmed_below: Sequence,
    /// The messages of the journal.
    pub recent: BTreeMap<Sequence, Queued>,
    /// The offsets that may have gone by during gaps in the journal.
    pub unseen: u64,
    pub groups: BTreeMap<Name, Progress>,
    /// The files that have sound messages, by the first of them. Each has a size if only so much counts.
    pub files: BTreeSet<(Sequence, RunId, Option<u64>)>,
}

impl Log {
    /// How many messages it should have.
    pub fn count(&self) -> u64 {
        self.segments.iter().map(|segment| segment.load.count).sum::<u64>() + self.recent.len() as u64
    }
}

impl Logs {
    fn log(&mut self, lane: LaneId) -> &mut Log {
        self.partitions.entry(lane).or_default()
    }

    fn of_stream(&mut self, id: QueueId) -> impl Iterator<Item = &mut Log> {
        self.partitions.range_mut(LaneId::all_of(id)).map(|(_, log)| log)
    }

    pub fn restore(&mut self, item: &Item) {
        match item {
            Item::Run(info) if info.id.is_segment() => _ = self.sizes.insert(info.id, info.size),
            Item::Segment(segment) => self.log(segment.lane).segments.push(segment.clone()),
            Item::Partition(lane, state) => self.log(*lane).state = *state,
            Item::Progress(lane, group, progress) => {
                _ = self.log(*lane).groups.insert(group.clone(), progress.clone())
            }
            _ => {}
        }
    }

    /// `has_gaps` says that the journal has had any so far.
    pub fn apply(&mut self, record: &Record<'_>, message: Option<&Message>, has_gaps: bool) {
        match (record, message) {
            (Record::Enqueue { places, arrived, .. }, Some(message)) => {
                for place in places.iter().filter(|place| place.lane.partition().is_some()) {
                    let log = self.log(place.lane);
                    log.unseen +=
                        if has_gaps { place.sequence.0.saturating_sub(log.state.next.0) } else { 0 };
                    log.state.next = log.state.next.max(place.sequence + 1);
                    log.recent.insert(place.sequence, Queued { message: message.clone(), arrived: *arrived });
                }
            }
            (Record::Trim(end), _) => {
                let log = self.log(end.lane);
                (log.trimmed_below, log.state.next) = (end.sequence, log.state.next.max(end.sequence));
                log.segments.retain(|segment| segment.offsets.end > end.sequence);
                log.recent = log.recent.split_off(&end.sequence);
            }
            (Record::Copied { below, next }, _) => {
                let state = &mut self.log(below.lane).state;
                (state.copied_below, state.next) = (below.sequence, state.next.max(*next));
            }
            (Record::Reset(group, to), _) => {
                _ = self.log(to.lane).groups.insert(group.clone(), Progress::at(to.sequence))
            }
            (Record::Advance { group, next, settled }, _) => {
                self.log(next.lane).groups.entry(group.clone()).or_default().advance(next.sequence, settled);
            }
            (Record::Disband(id, group), _) => {
                self.of_stream(*id).for_each(|log| _ = log.groups.remove(group))
            }
            _ => {}
        }
    }

    /// Verifies the segments that the catalog names.
    pub fn read_named(&mut self, folder: &Folder, findings: &mut Findings) -> Result<()> {
        for Log { segments, files, .. } in self.partitions.values_mut() {
            for &Segment { run, load, .. } in &*segments {
                let (size, faults, mut found) =
                    (self.sizes.get(&run).copied(), findings.faults.len(), Load::default());
                let count = |_, queued| {
                    found.add(Segment::load_of(&queued));
                    Ok(())
                };
                files.extend(
                    segment::salvage(folder, run, size, findings, count)?
                        .map(|first| (first.sequence, run, size)),
                );
                if found != load && findings.faults.len() == faults {
                    let what =
                        format_args!("it should have {} messages, and has {}", load.count, found.count);
                    findings.faults.push(Finding::new(&folder.path.join(run::name(run)), what));
                }
            }
        }
        Ok(())
    }

    /// Takes whatever segments there are, for when the records that would name them may be lost.
    pub fn read_all(
        &mut self,
        folder: &Folder,
        runs: impl Iterator<Item = RunId>,
        findings: &mut Findings,
    ) -> Result<()> {
        for run in runs {
            let first = segment::salvage(folder, run, None, findings, |_, _| Ok(()))?;
            let first = first.filter(|first| first.lane.partition().is_some());
            first
                .into_iter()
                .for_each(|first| _ = self.log(first.lane).files.insert((first.sequence, run, None)));
        }
        Ok(())
    }
}
