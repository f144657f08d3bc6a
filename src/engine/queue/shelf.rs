//! Where a lane's unsettled messages lie: the older ones in runs, the newest in the write buffer.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::engine::storage::Storage;
use crate::model::{Extent, Item, ItemKey, LaneId, Page, Place, Queued, RunId, Sequence};

type Slot = Option<Queued>;

/// Which messages survive a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeps {
    Nothing,
    Persistent,
    All,
}

pub struct Shelf {
    pub lane: LaneId,
    keeps: Keeps,
    /// Oldest first. None is empty.
    spilled: VecDeque<Spilled>,
    /// A slot for every sequence from `buffer_start` on. The first is never empty.
    buffer: VecDeque<Slot>,
    buffer_start: Sequence,
}

struct Spilled {
    extent: Extent,
    /// Those that the catalog must not hear of, because the journal will not tell of their settling.
    transient: RoaringBitmap,
    dirty: bool,
}

impl Spilled {
    /// The position of `sequence` in the bitmaps. One outside them maps to their nearer end.
    #[inline]
    fn offset(&self, sequence: Sequence) -> u32 {
        u32::try_from(sequence.0.saturating_sub(self.extent.first.0)).unwrap_or(u32::MAX)
    }

    #[inline]
    fn first_from(&self, sequence: Sequence) -> Option<Sequence> {
        let offset = self.offset(sequence);
        let alive = &self.extent.alive;
        let found = if alive.contains(offset) { offset } else { alive.range(offset..).next()? };
        Some(self.extent.first + found.into())
    }
}

impl Shelf {
    pub fn new(lane: LaneId, keeps: Keeps) -> Self {
        Self { lane, keeps, spilled: VecDeque::new(), buffer: VecDeque::new(), buffer_start: Sequence(0) }
    }

    #[inline]
    pub fn keeps(&self, persistent: bool) -> bool {
        self.keeps == Keeps::All || self.keeps == Keeps::Persistent && persistent
    }

    #[inline]
    pub fn next(&self) -> Sequence {
        self.buffer_start + self.buffer.len() as u64
    }

    /// The slot for `sequence`, or the nearer end of the buffer.
    #[inline]
    fn slot(&self, sequence: Sequence) -> usize {
        (sequence.0.saturating_sub(self.buffer_start.0) as usize).min(self.buffer.len())
    }

    /// The index of the first extent that may hold `sequence` or anything after it.
    #[inline]
    fn spilled_at(&self, sequence: Sequence) -> usize {
        if sequence >= self.buffer_start {
            return self.spilled.len();
        }
        self.spilled.partition_point(|spilled| spilled.extent.first <= sequence).saturating_sub(1)
    }

    #[inline]
    fn first_spilled_from(&self, sequence: Sequence) -> Option<(RunId, Sequence)> {
        let mut later = self.spilled.range(self.spilled_at(sequence)..);
        later.find_map(|spilled| Some((spilled.extent.run, spilled.first_from(sequence)?)))
    }

    /// The first message at or after `sequence`.
    #[inline]
    pub fn first_from(&self, sequence: Sequence) -> Option<Sequence> {
        if let Some((_, found)) = self.first_spilled_from(sequence) {
            return Some(found);
        }
        let slot = self.slot(sequence);
        let gap = self.buffer.range(slot..).position(Option::is_some)?;
        Some(self.buffer_start + (slot + gap) as u64)
    }

    pub fn contains(&self, sequence: Sequence) -> bool {
        match self.spilled.get(self.spilled_at(sequence)) {
            Some(spilled) => {
                sequence >= spilled.extent.first && spilled.extent.alive.contains(spilled.offset(sequence))
            }
            None => {
                sequence >= self.buffer_start
                    && self.buffer.get(self.slot(sequence)).is_some_and(Option::is_some)
            }
        }
    }

    /// The message at `sequence`, which is here. If it is not in memory, this asks for it.
    #[inline]
    pub fn fetch(&self, sequence: Sequence, storage: &mut Storage) -> Option<Queued> {
        if sequence >= self.buffer_start {
            return Some(
                self.buffer[self.slot(sequence)].clone().expect("only unsettled messages are fetched"),
            );
        }
        let hit = storage.cache.get(Place { lane: self.lane, sequence });
        let (queued, wanted) =
            hit.map_or((None, Some(sequence)), |hit| (Some(hit.queued.clone()), hit.read_ahead));
        if let Some((run, sequence)) = wanted.and_then(|wanted| self.first_spilled_from(wanted)) {
            let place = Place { lane: self.lane, sequence };
            if queued.is_none() || !storage.cache.contains(place) {
                storage.reads.want_page(run, place);
            }
        }
        queued
    }

    #[inline]
    pub fn insert(&mut self, sequence: Sequence, queued: Queued, storage: &mut Storage) {
        let capacity = self.buffer.capacity();
        if sequence != self.next() {
            self.skip_to(sequence);
        }
        storage.buffer.held += queued.message.as_bytes().len();
        self.buffer.push_back(Some(queued));
        storage.buffer.slots += (self.buffer.capacity() - capacity) * size_of::<Slot>();
    }

    /// Leaves the sequences before `next` unused.
    pub fn skip_to(&mut self, next: Sequence) {
        assert!(next >= self.next(), "a lane's sequences only grow");
        if self.buffer.is_empty() {
            self.buffer_start = next;
        }
        self.buffer.resize((next.0 - self.buffer_start.0) as usize, None);
    }

    /// Removes whatever lies in `range`, and returns how many messages that was.
    #[inline]
    pub fn remove(&mut self, range: Range<Sequence>, storage: &mut Storage) -> u64 {
        let mut removed =
            if range.start < self.buffer_start { self.remove_spilled(&range, storage) } else { 0 };
        for slot in self.slot(range.start)..self.slot(range.end) {
            if let Some(queued) = self.buffer[slot].take() {
                storage.buffer.held -= queued.message.as_bytes().len();
                removed += 1;
            }
        }
        while self.buffer.pop_front_if(|slot| slot.is_none()).is_some() {
            self.buffer_start = self.buffer_start + 1;
        }
        removed
    }

    fn remove_spilled(&mut self, range: &Range<Sequence>, storage: &mut Storage) -> u64 {
        let (mut at, mut removed) = (self.spilled_at(range.start), 0);
        while let Some(spilled) = self.spilled.get_mut(at).filter(|spilled| spilled.extent.first < range.end)
        {
            let offsets = spilled.offset(range.start)..spilled.offset(range.end);
            removed += match offsets.len() {
                1 => spilled.extent.alive.remove(offsets.start).into(),
                _ => spilled.extent.alive.remove_range(offsets),
            };
            spilled.dirty = true;
            if spilled.extent.alive.is_empty() {
                let run = spilled.extent.run;
                self.spilled.remove(at);
                if self.keeps(true) {
                    storage.changes.insert(ItemKey::Extent(self.lane, run), None);
                }
                storage.runs.release(run, || storage.journal.sync());
            } else {
                at += 1;
            }
        }
        removed
    }

    pub fn delete(&mut self, storage: &mut Storage) {
        self.remove(Sequence(0)..self.next(), storage);
        storage.buffer.slots -= mem::take(&mut self.buffer).capacity() * size_of::<Slot>();
    }

    pub fn restore(&mut self, extent: Extent, storage: &mut Storage) {
        storage.runs.hold(extent.run);
        let at = self.spilled.partition_point(|spilled| spilled.extent.first < extent.first);
        self.spilled.insert(at, Spilled { extent, transient: RoaringBitmap::new(), dirty: false });
    }

    /// Moves the write buffer to `run`, and notes the extents that have changed.
    pub fn checkpoint(&mut self, run: RunId, storage: &mut Storage) -> Option<Arc<Page>> {
        let page = self.spill(run, storage);
        for spilled in self.spilled.iter_mut().filter(|spilled| self.keeps != Keeps::Nothing && spilled.dirty)
        {
            spilled.dirty = false;
            let mut extent = Extent { alive: &spilled.extent.alive - &spilled.transient, ..spilled.extent };
            extent.alive.optimize();
            let key = ItemKey::Extent(self.lane, extent.run);
            storage
                .changes
                .insert(key, (!extent.alive.is_empty()).then_some(Item::Extent(self.lane, extent)));
        }
        page
    }

    fn spill(&mut self, run: RunId, storage: &mut Storage) -> Option<Arc<Page>> {
        let (first, next) = (self.buffer_start, self.next());
        let slots = mem::take(&mut self.buffer).into_iter().zip(first.0..);
        let messages: Vec<_> =
            slots.filter_map(|(slot, sequence)| Some((Sequence(sequence), slot?))).collect();
        self.buffer_start = next;
        if messages.is_empty() {
            return None;
        }

        let offsets = |wanted: &dyn Fn(&Queued) -> bool| {
            let offsets =
                messages.iter().filter(|(_, queued)| wanted(queued)).map(|(at, _)| (at.0 - first.0) as u32);
            let mut bitmap = RoaringBitmap::from_sorted_iter(offsets).expect("slots are in order");
            bitmap.optimize();
            bitmap
        };
        let alive = offsets(&|_| true);
        let transient = offsets(&|queued| !self.keeps(queued.message.is_persistent()));
        self.spilled.reserve_exact(1);
        self.spilled.push_back(Spilled { extent: Extent { run, first, alive }, transient, dirty: true });
        storage.runs.hold(run);

        let page = Arc::new(Page { lane: self.lane, messages });
        storage.cache.freeze(page.clone());
        Some(page)
    }
}
