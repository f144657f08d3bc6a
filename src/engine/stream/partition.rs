//! One ordered log: its segments, and those of its messages that are not in their files yet.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::compaction::Cleaning;
use crate::engine::settings::StreamSettings;
use crate::engine::storage::Storage;
use crate::model::{
    Index, LaneId, Load, Message, Page, Place, Queued, Record, RunId, SHARED_FROM, Segment, SegmentFile,
    Sequence, Timestamp,
};

/// Whatever the settings say, a segment may take one part in so many of its partition. Each costs memory.
const FINEST_SHARE: u64 = 8192;

pub(super) type Slot = (Sequence, Queued);

pub struct Partition {
    pub(super) lane: LaneId,
    /// Oldest first. They cover the messages in memory too.
    pub(super) segments: VecDeque<Segment>,
    pub(super) load: Load,
    /// The last segment takes no more.
    pub(super) is_closed: bool,
    /// The segment that the next message begins.
    pub(super) rolled: Option<RunId>,
    /// The messages that a checkpoint is writing, and those since.
    pub(super) frozen: Option<Arc<Page>>,
    pub(super) buffer: VecDeque<Slot>,
    pub(super) buffer_start: Sequence,
    pub(super) next: Sequence,
    /// Nothing is delivered from here on, or a crash could give its offset to another message.
    pub(super) committed: Sequence,
    /// Where that moves to with each batch of the journal that has not committed.
    uncommitted: VecDeque<(Index, Sequence)>,
    pub(super) copied_below: Sequence,
    pub(super) cleaning: Cleaning,
    pub(super) timer: Timestamp,
    /// Its lane is in the storage's set of changed ones.
    pub(super) dirty: bool,
}

impl Partition {
    pub(super) fn new(lane: LaneId) -> Self {
        Self {
            lane,
            segments: VecDeque::new(),
            load: Load::default(),
            is_closed: false,
            rolled: None,
            frozen: None,
            buffer: VecDeque::new(),
            buffer_start: Sequence(0),
            next: Sequence(0),
            committed: Sequence(0),
            uncommitted: VecDeque::new(),
            copied_below: Sequence(0),
            cleaning: Cleaning::default(),
            timer: Timestamp::NEVER,
            dirty: false,
        }
    }

    pub(super) fn place(&self, sequence: Sequence) -> Place {
        Place { lane: self.lane, sequence }
    }

    /// The place of the next message.
    pub fn back(&self) -> Place {
        self.place(self.next)
    }

    /// No message is before this.
    pub(super) fn first(&self) -> Sequence {
        self.segments.front().map_or(self.next, |segment| segment.offsets.start)
    }

    /// The offset of the newest message.
    pub(super) fn last(&self) -> Option<Sequence> {
        self.segments.back().map(|segment| Sequence(segment.offsets.end.0 - 1))
    }

    /// The messages before this are in files, and the others in memory.
    pub(super) fn stored_below(&self) -> Sequence {
        self.frozen.as_ref().map_or(self.buffer_start, |page| page.sequences.start)
    }

    /// The index of the first segment that ends after `offset`.
    pub(super) fn segment_at(&self, offset: Sequence) -> usize {
        self.segments.partition_point(|segment| segment.offsets.end <= offset)
    }

    #[inline]
    pub(super) fn touch(&mut self, storage: &mut Storage) {
        if !mem::replace(&mut self.dirty, true) {
            storage.dirty.insert(self.lane);
        }
    }

    /// Makes `message` the first of a new segment, unless the last one has room for it.
    #[inline]
    pub(super) fn roll_if_due(
        &mut self,
        message: &Message,
        now: Timestamp,
        settings: &StreamSettings,
        storage: &mut Storage,
    ) {
        let has_room = |last: &Segment| {
            last.load.bytes + message.as_bytes().len() as u64 <= self.segment_size(settings)
                && now.since(last.oldest) < settings.segment_span()
        };
        if self.is_closed || !self.segments.back().is_some_and(has_room) {
            let run = *self.rolled.insert(storage.runs.name_segment());
            storage.journal.write(&Record::Roll(self.lane, run));
        }
    }

    #[inline]
    pub(super) fn segment_size(&self, settings: &StreamSettings) -> u64 {
        settings.segment_size.max(self.load.bytes / FINEST_SHARE)
    }

    /// Adds a message that is in the journal's open batch.
    #[inline]
    pub fn push(&mut self, queued: Queued, storage: &mut Storage) {
        // Unlike queues, streams share no large body on disk.
        if let size @ SHARED_FROM.. = queued.message.as_bytes().len() {
            storage.buffer.admitted += size;
            storage.alarms.spend(size as u64);
        }
        self.insert(self.next, queued, storage);
        self.await_commit(storage);
    }

    /// Its end has moved in the journal's open batch.
    #[inline]
    pub(super) fn await_commit(&mut self, storage: &mut Storage) {
        let batch = storage.journal.open();
        match self.uncommitted.back_mut() {
            Some((index, end)) if *index == batch => *end = self.next,
            _ => {
                self.uncommitted.push_back((batch, self.next));
                storage.uncommitted_partitions.push_back((batch, self.lane));
            }
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, offset: Sequence, queued: Queued, storage: &mut Storage) {
        self.touch(storage);
        if let Some(run) = self.rolled.take() {
            storage.runs.hold(run, Load::default());
            self.segments.push_back(Segment::new(run, self.lane, offset, queued.arrived));
            self.is_closed = false;
        }
        self.next = offset + 1;
        self.segments.back_mut().expect("a roll comes before the first message").add(offset, &queued);
        self.load.add(Segment::load_of(&queued));
        let capacity = self.buffer.capacity();
        storage.buffer.held += queued.message.footprint();
        self.buffer.push_back((offset, queued));
        storage.buffer.slots += (self.buffer.capacity() - capacity) * size_of::<Slot>();
    }

    /// Its oldest batch has committed.
    pub(super) fn commit(&mut self) {
        self.uncommitted.pop_front().into_iter().for_each(|(_, end)| self.committed = end);
    }

    /// Notes that `offset` has been copied from another broker's stream, where it may be a gap. Returns whether a message
    /// is to be pushed for it, which then keeps that offset if it can.
    pub fn admit_copy(&mut self, offset: Sequence, is_gap: bool, storage: &mut Storage) -> bool {
        if offset < self.copied_below {
            return false;
        }
        let (below, next) = (self.place(offset + 1), offset + u64::from(is_gap));
        storage.journal.write(&Record::Copied { below, next });
        self.note_copied(below.sequence, next, storage);
        self.await_commit(storage);
        !is_gap
    }

    pub fn note_copied(&mut self, below: Sequence, next: Sequence, storage: &mut Storage) {
        self.touch(storage);
        (self.copied_below, self.next) = (below, self.next.max(next).min(Sequence::LAST));
    }
}

pub(super) fn file_of(segment: &Segment, storage: &Storage) -> SegmentFile {
    SegmentFile { run: segment.run, size: storage.runs.size(segment.run) }
}
