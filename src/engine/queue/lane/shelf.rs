//! Where a lane's unsettled messages lie: the older ones in runs, the newest in the write buffer.
//!
//! The buffer is exact. An extent may also name sequences that have no message, or one that the lane's
//! horizon hides. That shows when they are read, so behind the lane's cursor extents are exact too.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Tally;
use super::buffer::Buffer;
use super::spilled::{Spilled, Stored};
use crate::engine::storage::Storage;
use crate::model::{Item, LaneId, Load, Marks, Page, Place, Queued, Read, Record, RunId, Sequence};

/// Which messages survive a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeps {
    Nothing,
    Persistent,
    All,
}

impl Keeps {
    #[inline]
    pub fn message(self, persistent: bool) -> bool {
        self == Self::All || self == Self::Persistent && persistent
    }
}

pub struct Shelf {
    pub lane: LaneId,
    pub keeps: Keeps,
    /// Its lane is in the storage's set of changed ones.
    pub dirty: bool,
    /// Oldest first. None is empty.
    pub spilled: VecDeque<Spilled>,
    pub buffer: Buffer,
}

pub enum Fetched {
    Here(Queued),
    /// It is being read from disk. The queue is woken when it arrives.
    Loading,
    /// There is no message before this sequence.
    NoneBefore(Sequence),
}

/// Whether the messages that follow a fetched one will be wanted too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    InOrder,
    Random,
}

impl Shelf {
    pub fn new(lane: LaneId, keeps: Keeps) -> Self {
        Self { lane, keeps, dirty: false, spilled: VecDeque::new(), buffer: Buffer::default() }
    }

    #[inline]
    pub fn keeps(&self, persistent: bool) -> bool {
        self.keeps.message(persistent)
    }

    /// The index of the first extent that ends after `sequence`.
    #[inline]
    pub fn spilled_at(&self, sequence: Sequence) -> usize {
        match self.spilled.front() {
            _ if sequence >= self.buffer.start => self.spilled.len(),
            Some(first) if sequence < first.sequences.end => 0,
            _ => self.spilled.partition_point(|spilled| spilled.sequences.end <= sequence),
        }
    }

    #[inline]
    fn first_spilled_from(&self, sequence: Sequence) -> Option<(&Spilled, Sequence)> {
        let mut later = self.spilled.range(self.spilled_at(sequence)..);
        later.find_map(|spilled| Some((spilled, spilled.first_from(sequence)?)))
    }

    /// The first sequence from this one on that may have a message.
    #[inline(always)]
    pub fn first_from(&self, sequence: Sequence) -> Option<Sequence> {
        match self.first_spilled_from(sequence) {
            Some((_, found)) => Some(found),
            None => self.buffer.first_from(sequence),
        }
    }

    pub fn contains(&self, sequence: Sequence) -> bool {
        match self.spilled.get(self.spilled_at(sequence)) {
            Some(spilled) => spilled.first_from(sequence) == Some(sequence),
            None => self.buffer.get(sequence).is_some(),
        }
    }

    /// The message at a sequence that the shelf contains. If it is not in memory, this asks for it.
    #[inline(always)]
    pub fn fetch(&self, sequence: Sequence, access: Access, storage: &mut Storage) -> Fetched {
        if sequence >= self.buffer.start {
            return self
                .buffer
                .get(sequence)
                .cloned()
                .map_or(Fetched::NoneBefore(sequence + 1), Fetched::Here);
        }
        self.fetch_spilled(sequence, access, storage)
    }

    fn fetch_spilled(&self, sequence: Sequence, access: Access, storage: &mut Storage) -> Fetched {
        let Some(hit) = storage.cache.get(Place { lane: self.lane, sequence }) else {
            self.read(sequence, access, storage);
            return Fetched::Loading;
        };
        let fetched = hit.found.cloned().map_or_else(Fetched::NoneBefore, Fetched::Here);
        if let Some(next) = hit.read_ahead.filter(|_| access == Access::InOrder) {
            self.read(next, access, storage);
        }
        fetched
    }

    /// Asks for a message, unless it is in memory.
    pub fn read(&self, from: Sequence, access: Access, storage: &mut Storage) {
        let Some((spilled, sequence)) = self.first_spilled_from(from) else { return };
        let from = Place { lane: self.lane, sequence };
        if !storage.cache.contains(from) {
            // The extent's messages are taken to be of one size, and spread evenly.
            let (left, width) = (spilled.left.all, spilled.sequences.end.0 - spilled.sequences.start.0);
            let each = left.share(1).weight().max(1);
            let count = if access == Access::InOrder { storage.cache.page_size() / each } else { 0 };
            let reach = count
                .saturating_mul(width / left.count.max(1))
                .clamp(1, spilled.sequences.end.0 - sequence.0);
            let end = sequence + reach;
            storage.reads.want_page(Read::Page { run: spilled.run, from, end }, end, each * count.max(1));
        }
    }

    /// Removes `range`, which has a message at each sequence.
    #[inline]
    pub fn settle(&mut self, range: Range<Sequence>, messages: Tally, storage: &mut Storage) {
        self.change(&range, storage, |spilled| messages.share(spilled.remove(&range)));
    }

    /// Removes `range`, which has no message that counts.
    pub fn skip(&mut self, range: Range<Sequence>, storage: &mut Storage) {
        self.settle(range, Tally::default(), storage);
    }

    /// Removes a message that the horizon hides, so that it leaves no hole.
    pub fn lapse(&mut self, sequence: Sequence, message: Tally, storage: &mut Storage) {
        self.change(&(sequence..sequence + 1), storage, |spilled| {
            spilled.stored = spilled.stored.max(Stored::Thinned);
            message
        });
    }

    /// Removes `sequences`, whatever they hold.
    pub fn purge(&mut self, sequences: &Marks, storage: &mut Storage) {
        self.buffer.remove_all(sequences, &mut storage.buffer);
        self.change_spilled(&(Sequence(0)..self.buffer.start), storage, |spilled| {
            spilled.remove_all(sequences);
            let mut gone = spilled.left;
            gone.subtract(spilled.left.share(spilled.remaining()));
            gone
        });
    }

    #[inline]
    fn change(
        &mut self,
        range: &Range<Sequence>,
        storage: &mut Storage,
        gone: impl Fn(&mut Spilled) -> Tally,
    ) {
        if range.start < self.buffer.start {
            self.change_spilled(range, storage, gone);
        }
        self.buffer.remove(range, &mut storage.buffer);
    }

    /// Lets `gone` change each extent that overlaps `range`, and say which messages that has cost it.
    fn change_spilled(
        &mut self,
        range: &Range<Sequence>,
        storage: &mut Storage,
        gone: impl Fn(&mut Spilled) -> Tally,
    ) {
        let mut at = self.spilled_at(range.start);
        while let Some(spilled) =
            self.spilled.get_mut(at).filter(|spilled| spilled.sequences.start < range.end)
        {
            let gone = gone(spilled);
            storage.runs.lighten(spilled.run, spilled.left.subtract(gone).all);
            match spilled.is_empty() {
                true => self.drop_spilled(at, storage),
                false => at += 1,
            }
        }
    }

    /// Drops an extent that has no message left. Its run may go, so a replay must drop it too, although
    /// that may count more in it.
    pub fn drop_spilled(&mut self, at: usize, storage: &mut Storage) {
        let start = at.checked_sub(1).map_or(Sequence(0), |before| self.spilled[before].sequences.end);
        let end = self.take_spilled(at, storage).sequences.end;
        let place = |sequence| Place { lane: self.lane, sequence };
        storage.cache.forget(place(start)..place(end));
        if self.keeps != Keeps::Nothing {
            let sequences = Cow::Owned((start..end).into());
            storage.journal.write(&Record::Purge { lane: self.lane, sequences, load: Load::default() });
        }
    }

    /// Takes an extent away from its run and from the catalog.
    pub fn take_spilled(&mut self, at: usize, storage: &mut Storage) -> Spilled {
        let spilled = self.spilled.remove(at).expect("the extent was just looked at");
        if self.spilled.is_empty() {
            self.spilled = VecDeque::new();
        }
        if self.keeps != Keeps::Nothing {
            storage.changes.delete(spilled.key(self.lane));
        }
        storage.release(spilled.run, spilled.left.all);
        spilled
    }

    pub fn put_spilled(&mut self, spilled: Spilled, storage: &mut Storage) {
        storage.runs.hold(spilled.run, spilled.left.all);
        let at = self.spilled.partition_point(|other| other.sequences.end < spilled.sequences.end);
        if self.spilled.len() == self.spilled.capacity() {
            // Most lanes have one extent or a few, and there may be very many lanes.
            self.spilled.reserve_exact(1 + self.spilled.len() / 4);
        }
        self.spilled.insert(at, spilled);
    }

    /// Moves the write buffer to `run`. Only the gaps before `cursor` become holes.
    pub fn spill(&mut self, run: RunId, cursor: Sequence, storage: &mut Storage) -> Option<Arc<Page>> {
        let messages = self.buffer.drain(&mut storage.buffer);
        let sequences = messages.first()?.0..messages.last()?.0 + 1;
        let mut spilled = Spilled::new(run, sequences.clone(), Tally::default());
        let mut next = sequences.start;
        for (sequence, Queued { message, .. }) in &messages {
            spilled.remove(&(next..cursor.min(*sequence)));
            spilled.left.add(Tally::of(Load::of(message.body_size()), self.keeps(message.is_persistent())));
            next = *sequence + 1;
        }
        self.put_spilled(spilled, storage);
        let page = Arc::new(Page { lane: self.lane, sequences, messages });
        storage.cache.freeze(page.clone());
        Some(page)
    }

    /// Notes the extents that have changed, and returns the loads of those that have only been thinned.
    pub fn checkpoint(&mut self, storage: &mut Storage) -> Vec<(Sequence, Load)> {
        let mut thinned = Vec::new();
        for spilled in &mut self.spilled {
            let load = spilled.left.durable;
            match spilled.stored {
                Stored::Same => continue,
                Stored::Thinned if load.count > 0 => {
                    thinned.push((spilled.sequences.end, load));
                    continue;
                }
                _ if load.count > 0 => storage.changes.put(Item::Extent(self.lane, spilled.to_extent(load))),
                _ => storage.changes.delete(spilled.key(self.lane)),
            }
            spilled.stored = Stored::Same;
        }
        thinned
    }
}
