//! A stream on its way to the catalog and back. What a replay writes to the journal is dropped.

use std::mem;
use std::sync::Arc;

use super::Stream;
use super::cursor::Cursor;
use super::group::GroupId;
use super::partition::{Partition, Slot, file_of};
use crate::engine::storage::{Role, Storage};
use crate::model::{
    Append, Item, ItemKey, LaneId, Load, Malformed, Marks, Name, Page, PartitionNumber, PartitionState,
    Place, Progress, Queued, RunId, Segment, Sequence,
};

const CONTRADICTION: Malformed = Malformed("what is said of a stream's messages does not add up");

fn require(holds: bool) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(CONTRADICTION) }
}

impl Stream {
    /// Notes what the catalog must now say of a partition, and returns what to add to its segments. Those are held.
    pub fn checkpoint(&mut self, number: PartitionNumber, storage: &mut Storage) -> Vec<Append> {
        let partition = &mut self.partitions[usize::from(number)];
        for (_, id) in self.uncatalogued.extract_if((number, GroupId(0))..(number + 1, GroupId(0)), |_| true)
        {
            let Some((name, group)) =
                self.groups.get(&id).and_then(|group| Some((group.name.clone()?, group)))
            else {
                continue;
            };
            storage.changes.put(Item::Progress(
                partition.lane,
                name,
                group.cursors[usize::from(number)].progress.clone(),
            ));
        }
        partition.checkpoint(storage)
    }

    /// Lets go of everything.
    pub fn delete(mut self, storage: &mut Storage) {
        for partition in &mut self.partitions {
            self.names
                .keys()
                .for_each(|name| storage.changes.delete(ItemKey::Progress(partition.lane, name.clone())));
            partition.trim(Sequence::LAST, storage);
            partition.drain(storage);
            storage.dirty.remove(&partition.lane);
            storage.changes.delete(ItemKey::Partition(partition.lane));
        }
    }

    /// The number of a partition that a record or an item names.
    fn number_of(&self, lane: LaneId) -> Result<PartitionNumber, Malformed> {
        lane.partition().filter(|number| usize::from(*number) < self.partitions.len()).ok_or(CONTRADICTION)
    }

    pub fn restore_progress(
        &mut self,
        lane: LaneId,
        name: &Name,
        progress: Progress,
    ) -> Result<(), Malformed> {
        let (number, id) = (self.number_of(lane)?, self.named(name));
        require(progress.next <= Sequence::LAST && progress.unsettled.first_from(progress.next).is_none())?;
        self.group(id).cursors[usize::from(number)] = Cursor::at(progress);
        Ok(())
    }

    pub fn replay_reset(&mut self, name: &Name, to: Place, storage: &mut Storage) -> Result<(), Malformed> {
        self.number_of(to.lane).map(|number| self.reset(name, number, to.sequence, storage))
    }

    pub fn replay_advance(
        &mut self,
        name: &Name,
        next: Place,
        settled: &Marks,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        let (number, id) = (self.number_of(next.lane)?, *self.names.get(name).ok_or(CONTRADICTION)?);
        require(next.sequence <= Sequence::LAST)?;
        self.group(id).cursors[usize::from(number)].progress.advance(next.sequence, settled);
        self.note_progress(id, number, storage);
        Ok(())
    }

    /// Ends recovery. Unless the store was `sealed`, any message may have been delivered.
    pub fn recovered(&mut self, sealed: bool, storage: &mut Storage) {
        for partition in &mut self.partitions {
            (partition.committed, partition.rolled) = (partition.next, None);
        }
        for id in self.names.values().copied().collect::<Vec<_>>() {
            for number in self.numbers() {
                let end = self.partitions[usize::from(number)].next;
                let Cursor { progress, returned, .. } = &mut self.group(id).cursors[usize::from(number)];
                *returned = progress.unsettled.clone();
                if !sealed && progress.next.max(progress.doubted_below) < end {
                    progress.doubted_below = end;
                    self.note_progress(id, number, storage);
                }
            }
        }
        self.tend_all();
    }
}

impl Partition {
    fn drain(&mut self, storage: &mut Storage) -> Page {
        storage.buffer.slots -= self.buffer.capacity() * size_of::<Slot>();
        let messages = Vec::from(mem::take(&mut self.buffer));
        storage.buffer.held -= messages.iter().map(|(_, queued)| queued.message.footprint()).sum::<usize>();
        Page {
            lane: self.lane,
            sequences: mem::replace(&mut self.buffer_start, self.next)..self.next,
            messages,
        }
    }

    fn checkpoint(&mut self, storage: &mut Storage) -> Vec<Append> {
        let (next, copied_below) = (self.next, self.copied_below);
        let (compacted_below, tombstones) = (self.cleaning.compacted_below, self.cleaning.tombstones);
        storage.changes.put(Item::Partition(
            self.lane,
            PartitionState { next, copied_below, compacted_below, tombstones },
        ));
        let page = Arc::new(self.drain(storage));
        let append = |segment: &Segment| {
            storage.runs.hold(segment.run, Load::default());
            storage.changes.put(Item::Segment(segment.clone()));
            Append { file: file_of(segment, storage), page: page.clone(), offsets: segment.offsets.clone() }
        };
        let appends: Vec<_> =
            self.segments.range(self.segment_at(page.sequences.start)..).map(append).collect();
        (self.frozen, self.dirty) = ((!appends.is_empty()).then_some(page), false);
        appends
    }

    /// The checkpoint has been written.
    pub fn thaw(&mut self) {
        self.frozen = None;
    }

    pub fn restore_segment(&mut self, segment: Segment, storage: &mut Storage) -> Result<(), Malformed> {
        let at = self.segment_at(segment.offsets.start);
        let is_apart = self.segments.get(at).is_none_or(|later| segment.offsets.end <= later.offsets.start);
        require(
            is_apart
                && !segment.offsets.is_empty()
                && segment.run.is_segment()
                && storage.runs.is_written(segment.run),
        )?;
        storage.runs.hold(segment.run, Load::default());
        self.load.add(segment.load);
        self.segments.insert(at, segment);
        Ok(())
    }

    /// Follows the partition's segments.
    pub fn restore(&mut self, state: PartitionState) -> Result<(), Malformed> {
        let end = self.segments.back().map_or(Sequence(0), |last| last.offsets.end);
        require([end.max(state.compacted_below), state.next, Sequence::LAST].is_sorted())?;
        (self.buffer_start, self.next, self.copied_below) = (state.next, state.next, state.copied_below);
        self.committed = state.next;
        (self.cleaning.compacted_below, self.cleaning.tombstones) = (state.compacted_below, state.tombstones);
        // What has been compacted is counted as such, and so must not grow.
        self.is_closed = end <= state.compacted_below;
        self.count_clean_bytes();
        Ok(())
    }

    pub fn replay_roll(&mut self, run: RunId, storage: &mut Storage) -> Result<(), Malformed> {
        require(run.is_segment()).map(|()| self.rolled = Some(storage.runs.name_segment_like(run)))
    }

    pub fn replay_enqueue(
        &mut self,
        offset: Sequence,
        queued: Queued,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        require((self.next..Sequence::LAST).contains(&offset))?;
        // Each node compacts in its own time, so the leader's last segment may be closed or gone here.
        if self.rolled.is_none() && (self.is_closed || self.segments.is_empty()) {
            self.rolled = Some(storage.runs.name_segment());
        }
        self.insert(offset, queued, storage);
        if storage.role == Role::Follower {
            self.await_commit(storage);
        }
        Ok(())
    }
}
