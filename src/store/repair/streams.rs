//! Copying what is sound of each partition to new segments. Every message keeps its offset.

use std::collections::BTreeMap;

use crate::model::{
    Definition, Item, LaneId, PARTITIONS, PartitionState, Progress, QueueId, Queued, RunId, Segment,
    SegmentFile, Sequence, Value,
};
use crate::store::draft::Draft;
use crate::store::error::Result;
use crate::store::findings::Findings;
use crate::store::folder::Folder;
use crate::store::segment::{Writer, salvage};
use crate::store::survey::{Definitions, Log, Survey};

/// What has been copied of one partition.
#[derive(Default)]
pub struct Saved {
    pub count: u64,
    /// The offset after the last message.
    pub end: Sequence,
}

/// Copies the partitions of the streams that are still there.
pub fn copy(
    survey: &Survey,
    old: &Folder,
    draft: &mut Draft,
    next_run: &mut RunId,
) -> Result<BTreeMap<LaneId, Saved>> {
    let logs =
        survey.records.ledger.logs.partitions.iter().filter(|(lane, _)| survey.keeps(lane.queue()).is_some());
    let copy = |(&lane, log): (&LaneId, &Log)| {
        let saved = Saved { count: 0, end: log.trimmed_below };
        let mut copier = Copier { draft, next_run, lane, saved, open: None };
        for &(_, run, size) in &log.files {
            // The survey has reported what is wrong here.
            salvage(old, run, size, &mut Findings::default(), |offset, queued| copier.add(offset, &queued))?;
            copier.close()?;
        }
        log.recent.iter().try_for_each(|(offset, queued)| copier.add(*offset, queued))?;
        copier.close().map(|()| (lane, copier.saved))
    };
    logs.map(copy).collect()
}

/// Stores where a partition and its groups stand. No offset that is known to have been used is given out again.
pub fn finish(lane: LaneId, log: &Log, used_below: Sequence, is_sealed: bool, draft: &mut Draft) {
    let taken = log.groups.values().map(|progress| progress.next).filter(|_| !is_sealed);
    let next = taken.chain([log.state.next, used_below]).max().unwrap_or_default();
    draft.changes.put(Item::Partition(
        lane,
        PartitionState { next, copied_below: log.state.copied_below, ..Default::default() },
    ));
    for (group, progress) in &log.groups {
        let doubted_below = if is_sealed { progress.doubted_below } else { next };
        draft.changes.put(Item::Progress(
            lane,
            group.clone(),
            Progress { doubted_below, ..progress.clone() },
        ));
    }
}

/// Gives each stream at least so many partitions, since the record of its growth may be lost.
pub fn widen(definitions: &mut Definitions, widths: &BTreeMap<QueueId, i64>) {
    for definition in definitions.values_mut() {
        if let Definition::Queue(id, _, queue) = definition
            && let Some(&width) = widths.get(id)
            && queue.arguments.get(PARTITIONS).and_then(Value::as_integer).unwrap_or(1) < width
        {
            queue.arguments = queue.arguments.as_table().with(PARTITIONS, Value::I64(width));
        }
    }
}

struct Copier<'a> {
    draft: &'a mut Draft,
    next_run: &'a mut RunId,
    lane: LaneId,
    saved: Saved,
    open: Option<(Writer, Segment)>,
}

impl Copier<'_> {
    /// Passes over a message that is not beyond the last, as when a compaction has left two copies.
    fn add(&mut self, offset: Sequence, queued: &Queued) -> Result<()> {
        if offset < self.saved.end {
            return Ok(());
        }
        let (writer, segment) = match self.open.take() {
            Some(open) => self.open.insert(open),
            None => {
                let (run, lane) = (self.next_run.to_segment(), self.lane);
                *self.next_run = *self.next_run + 1;
                let segment = Segment::new(run, lane, offset, queued.arrived);
                self.open
                    .insert((Writer::open(&self.draft.runs, SegmentFile { run, size: 0 }, lane)?, segment))
            }
        };
        self.saved = Saved { count: self.saved.count + 1, end: offset + 1 };
        segment.add(offset, queued);
        writer.add(offset, queued)
    }

    fn close(&mut self) -> Result<()> {
        if let Some((writer, segment)) = self.open.take() {
            self.draft.changes.put(Item::Run(writer.finish()?));
            self.draft.changes.put(Item::Segment(segment));
        }
        Ok(())
    }
}
