//! Collects records into batches, and knows which of them have committed.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use bytes::Buf;

use crate::model::{AT_ONCE, Batch, Index, MAX_ENTRY, Place, Queued, Record, Rope, Timestamp};

/// What a record without a message counts for beside its few bytes, since it takes as long to replay as one
/// with a message.
const REPLAY_COST: usize = 112;

/// Only a later entry can tell damage to a synced one from a torn write, so one follows a commit this soon.
const WITNESS_WITHIN: Duration = Duration::from_millis(100);

/// How soon a sync follows what is to be durable, but that nobody waits for.
const SYNC_WITHIN: Duration = Duration::from_millis(100);
/// With this much to write, a sync is no waste.
const WORTH_A_SYNC: usize = 64 << 10;

pub struct Journal {
    /// The open batch, and its index.
    records: Rope,
    /// The bytes that the batch before it copied, as a guess at the room that it needs.
    last_size: usize,
    open: Index,
    awaited: bool,
    urgent: bool,
    /// The open batch's last record, held back because the next ack or requeue usually extends it.
    last: Option<Record<'static>>,

    sealed: VecDeque<Batch>,
    /// The index and the size of each sealed batch that has not committed, and whether it is awaited.
    uncommitted: VecDeque<(Index, usize, bool)>,
    /// Those that have messages, the open one too, each with the earliest arrival among them.
    arrivals: VecDeque<(Index, Timestamp)>,
    sealed_bytes: usize,
    /// Past this many uncommitted bytes a batch is synced even if nobody waits for it.
    sync_from: usize,
    committed: Index,
    witness_at: Option<Timestamp>,
    sync_at: Option<Timestamp>,

    /// Once this commits, so has every definition.
    pub defined_at: Index,
    /// And once this does, every move of a message from one lane to another.
    pub moved_at: Index,
    /// What a restart would have to replay, in bytes.
    pub since_checkpoint: usize,
}

impl Journal {
    pub fn new(sync_from: usize) -> Self {
        Self {
            records: Rope::default(),
            last_size: 0,
            open: Index(1),
            awaited: false,
            urgent: false,
            last: None,
            sealed: VecDeque::new(),
            uncommitted: VecDeque::new(),
            arrivals: VecDeque::new(),
            sealed_bytes: 0,
            sync_from,
            committed: Index(0),
            witness_at: None,
            sync_at: None,
            defined_at: Index(0),
            moved_at: Index(0),
            since_checkpoint: 0,
        }
    }

    /// Goes on after the last entry that was recovered. Whatever replay has written is in the journal already.
    pub fn resume(&mut self, last: Index) {
        *self = Self { committed: last, open: last + 1, ..Self::new(self.sync_from) };
    }

    pub fn committed(&self) -> Index {
        self.committed
    }

    #[inline]
    pub fn uncommitted_bytes(&self) -> usize {
        self.sealed_bytes + self.records.remaining()
    }

    /// Asks for a sync. Once the returned index commits, so has every record up to now.
    #[inline]
    pub fn sync(&mut self) -> Index {
        (self.awaited, self.urgent) = (true, true);
        self.open
    }

    pub fn sync_soon(&mut self, now: Timestamp) {
        self.sync_at.get_or_insert(now + SYNC_WITHIN);
    }

    /// The index that stands for the open batch.
    #[inline]
    pub fn open(&self) -> Index {
        self.open
    }

    /// The open batch changes a definition. Returns the index that makes that safe.
    pub fn note_definition(&mut self) -> Index {
        self.defined_at = self.sync();
        self.defined_at
    }

    /// A durable message has left its lane for another, in the open batch.
    pub fn note_move(&mut self) {
        self.moved_at = self.sync();
    }

    #[inline]
    pub fn write(&mut self, record: &Record<'_>) {
        self.write_last();
        self.since_checkpoint += REPLAY_COST;
        record.write(&mut self.records);
    }

    /// It will be synced, but in no hurry unless [`sync`](Self::sync) is called too.
    #[inline(always)]
    pub fn enqueue(&mut self, places: &[Place], queued: &Queued) -> Index {
        if self.records.tail().capacity() == 0 {
            self.records.tail().reserve(mem::take(&mut self.last_size));
        }
        self.write_last();
        Record::write_enqueue(places, queued, &mut self.records);
        match self.arrivals.back_mut() {
            Some((index, earliest)) if *index == self.open => *earliest = queued.arrived.min(*earliest),
            _ => self.arrivals.push_back((self.open, queued.arrived)),
        }
        self.awaited = true;
        self.open
    }

    /// Once the returned index has committed, so has each message that arrived at this time.
    pub fn safe_at(&self, arrived: Timestamp) -> Index {
        self.arrivals.iter().rfind(|(_, earliest)| *earliest <= arrived).map_or(AT_ONCE, |(index, _)| *index)
    }

    /// Writes a record as part of the one before, if that can be.
    #[inline]
    pub fn extend(&mut self, record: Record<'static>) {
        if !self.last.as_mut().is_some_and(|last| last.absorb(&record)) {
            self.write_last();
            self.last = Some(record);
        }
    }

    #[inline]
    fn write_last(&mut self) {
        if let Some(last) = &self.last {
            self.since_checkpoint += REPLAY_COST;
            last.write(&mut self.records);
            self.last = None;
        }
    }

    /// Closes the open batch, unless there is no call for it, and returns the last index in use.
    pub fn seal(&mut self) -> Index {
        self.write_last();
        let size = self.records.remaining();
        if size > 0 || self.awaited {
            self.sealed_bytes += size;
            if self.awaited {
                self.last_size = self.records.tail().len().min(MAX_ENTRY);
            }
            self.since_checkpoint += size + Batch::OVERHEAD;
            let awaited = mem::take(&mut self.awaited) || self.sealed_bytes >= self.sync_from;
            let urgent = mem::take(&mut self.urgent) || self.sealed_bytes >= WORTH_A_SYNC;
            let batch = Batch { index: self.open, records: mem::take(&mut self.records), awaited, urgent };
            self.uncommitted.push_back((self.open, size, awaited));
            self.open = self.open + 1;
            self.sealed.push_back(batch);
        }
        Index(self.open.0 - 1)
    }

    pub fn poll_batch(&mut self) -> Option<Batch> {
        self.seal();
        self.sealed.pop_front()
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.witness_at.into_iter().chain(self.sync_at).min()
    }

    pub fn handle_time(&mut self, now: Timestamp) {
        self.awaited |= self.sync_at.take_if(|time| *time <= now).is_some();
        if self.witness_at.take_if(|time| *time <= now).is_some() {
            self.write(&Record::Time(now));
        }
    }

    pub fn commit(&mut self, index: Index, now: Timestamp) {
        self.committed = index;
        while self.arrivals.pop_front_if(|(batch, _)| *batch <= index).is_some() {}
        while let Some((_, size, was_awaited)) = self.uncommitted.pop_front_if(|(batch, ..)| *batch <= index)
        {
            self.sealed_bytes -= size;
            // A cluster commits every batch, and a witness needs none of its own.
            self.witness_at = self.witness_at.or(was_awaited.then(|| now + WITNESS_WITHIN));
        }
    }
}
