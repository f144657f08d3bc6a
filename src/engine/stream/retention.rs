//! Retention: the oldest segments go, whole, once they are too old or too much.

use super::Stream;
use super::partition::Partition;
use crate::engine::SLICE;
use crate::engine::settings::StreamSettings;
use crate::engine::storage::{Role, Storage};
use crate::model::{ItemKey, LaneId, Load, PartitionNumber, Record, Segment, Sequence, Timestamp};

impl Stream {
    /// Sees to a partition by `time`, unless that is to happen sooner.
    pub(super) fn tend_by(&mut self, number: PartitionNumber, time: Timestamp) {
        let timer = &mut self.partitions[usize::from(number)].timer;
        if time < *timer && !self.settings.keeps_everything() {
            self.timers.remove(&(*timer, number));
            self.timers.insert((time, number));
            *timer = time;
        }
    }

    pub fn tend_all(&mut self) {
        self.numbers().for_each(|number| self.tend_by(number, Timestamp::default()));
    }

    /// Trims the partitions that are due, and tells `compact` of those that are to be compacted. Returns when there
    /// is more to do.
    pub fn tend(
        &mut self,
        now: Timestamp,
        storage: &mut Storage,
        mut compact: impl FnMut(LaneId),
    ) -> Timestamp {
        let mut budget = SLICE;
        while let Some(&(_, number)) = self.timers.first().filter(|(time, _)| *time <= now && budget > 0) {
            self.timers.pop_first();
            let partition = &mut self.partitions[usize::from(number)];
            partition.timer = Timestamp::NEVER;
            while budget > 0 && partition.trim_due_at(&self.settings, storage) <= now {
                let end = partition.segments[0].offsets.end;
                storage.journal.write(&Record::Trim(partition.place(end)));
                partition.trim(end, storage);
                budget -= 1;
            }
            let next = partition.ask_for_pass_if_due(&self.settings, now, storage, &mut compact);
            let next = next.min(partition.trim_due_at(&self.settings, storage));
            self.tend_by(number, next);
        }
        self.timers.first().map_or(Timestamp::NEVER, |(time, _)| *time)
    }
}

impl Partition {
    /// When the oldest segment is to go. One that has not committed is looked at again when it has.
    fn trim_due_at(&self, settings: &StreamSettings, storage: &Storage) -> Timestamp {
        match self.segments.front().filter(|oldest| oldest.offsets.end <= self.committed) {
            None => Timestamp::NEVER,
            Some(_) if storage.role == Role::Follower => Timestamp::NEVER,
            Some(_)
                if self.segments.len() > 1
                    && settings.max_bytes.is_some_and(|most| self.load.bytes > most) =>
            {
                Timestamp::default()
            }
            Some(oldest) => settings.max_age.map_or(Timestamp::NEVER, |age| oldest.newest + age),
        }
    }

    /// Drops the segments that end at `end` or before.
    pub fn trim(&mut self, end: Sequence, storage: &mut Storage) {
        self.touch(storage);
        while let Some(segment) = self.segments.pop_front_if(|oldest| oldest.offsets.end <= end) {
            self.let_go(&segment, storage);
        }
        let first = self.first();
        while let Some((_, queued)) = self.buffer.pop_front_if(|(offset, _)| *offset < first) {
            storage.buffer.held -= queued.message.footprint();
        }
    }

    /// For a segment that has been taken out.
    pub(super) fn let_go(&mut self, segment: &Segment, storage: &mut Storage) {
        self.load.subtract(segment.load);
        self.cleaning.forget(segment);
        // An old page could show a value whose tombstone has been compacted away.
        let places = self.place(segment.offsets.start)..self.place(segment.offsets.end);
        storage.reads.spoil(places.clone());
        storage.cache.forget(places);
        storage.changes.delete(ItemKey::Segment(segment.run));
        storage.release(segment.run, Load::default());
    }
}
