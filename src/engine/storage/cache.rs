//! The pages of runs that are in memory: those read back, and those of a run still being written.

use std::collections::{BTreeMap, VecDeque, btree_map};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::model::{LARGE, LaneId, Page, Place, Queued, Sequence};

const SMALLEST_PAGE: usize = if cfg!(test) { 512 } else { 2 << 10 };
const LARGEST_PAGE: usize = 256 << 10;
/// A stream's reader has one read under way at a time, and smaller ones would leave it waiting for each.
const LARGEST_PAGE_OF_STREAM: usize = 1 << 20;

struct Entry {
    page: Arc<Page>,
    wants_read_ahead: bool,
}

pub struct Cache {
    /// By the last place of each page.
    entries: BTreeMap<Place, Entry>,
    /// The pages that may be evicted, oldest first, with their sizes. The rest are `frozen`.
    order: VecDeque<(Place, usize)>,
    frozen: Vec<Place>,
    /// How many of them each lane has.
    lanes: BTreeMap<LaneId, usize>,
    bytes: usize,
    pub(super) limit: usize,
}

pub struct Hit<'a> {
    /// The message, or if there is none, the first sequence that may have one.
    pub found: Result<&'a Queued, Sequence>,
    /// Given once for each page: where the one after it would start.
    pub read_ahead: Option<Sequence>,
}

fn last_place(page: &Page) -> Place {
    Place { lane: page.lane, sequence: Sequence(page.sequences.end.0 - 1) }
}

fn covers(page: &Page, place: Place) -> bool {
    page.lane == place.lane && page.sequences.start <= place.sequence
}

impl Cache {
    pub fn new(limit: usize) -> Self {
        Self {
            entries: BTreeMap::new(),
            order: VecDeque::new(),
            frozen: Vec::new(),
            lanes: BTreeMap::new(),
            bytes: 0,
            limit,
        }
    }

    #[inline]
    pub fn get(&mut self, place: Place) -> Option<Hit<'_>> {
        let (_, entry) =
            self.entries.range_mut(place..).next().filter(|(_, entry)| covers(&entry.page, place))?;
        let Page { sequences, messages, .. } = &*entry.page;
        // Most pages have no gaps.
        let found = match messages.get((place.sequence.0 - sequences.start.0) as usize) {
            Some((sequence, queued)) if *sequence == place.sequence => Ok(queued),
            _ => match messages.binary_search_by_key(&place.sequence, |(sequence, _)| *sequence) {
                Ok(at) => Ok(&messages[at].1),
                Err(at) => Err(messages.get(at).map_or(sequences.end, |(next, _)| *next)),
            },
        };
        Some(Hit { found, read_ahead: mem::take(&mut entry.wants_read_ahead).then_some(sequences.end) })
    }

    /// The page that covers a place. It says once for each page that the next is worth reading too.
    pub fn page(&mut self, place: Place) -> Option<(Arc<Page>, bool)> {
        let (_, entry) =
            self.entries.range_mut(place..).next().filter(|(_, entry)| covers(&entry.page, place))?;
        Some((entry.page.clone(), mem::take(&mut entry.wants_read_ahead)))
    }

    /// The weight of the messages to read at once. With many readers it is small, or each would evict
    /// another's page before that has been used.
    pub fn page_size(&self) -> u64 {
        self.page_size_among(1).min(LARGEST_PAGE as u64)
    }

    /// The same for a stream with so many readers.
    pub fn page_size_among(&self, readers: usize) -> u64 {
        (self.limit / (4 * self.lanes.len().max(readers).max(1))).clamp(SMALLEST_PAGE, LARGEST_PAGE_OF_STREAM)
            as u64
    }

    pub fn contains(&self, place: Place) -> bool {
        self.entries.range(place..).next().is_some_and(|(_, entry)| covers(&entry.page, place))
    }

    pub fn insert(&mut self, page: Page) {
        let (first, last) = (Place { lane: page.lane, sequence: page.sequences.start }, last_place(&page));
        // A page that ends inside this one would hide the start of it.
        self.entries.extract_if(first..=last, |_, _| true).for_each(drop);
        let slots = page.messages.capacity() * size_of::<(Sequence, Queued)>();
        let contents: usize = page.messages.iter().map(|(_, queued)| queued.message.footprint()).sum();
        let bytes = 2 * size_of::<(Place, Entry, Page)>() + slots + contents;
        // A page ends with a huge message, and its neighbour is not worth holding beside that.
        let wants_read_ahead = page.messages.last().is_none_or(|(_, last)| last.message.footprint() < LARGE);
        self.entries.insert(last, Entry { page: Arc::new(page), wants_read_ahead });
        *self.lanes.entry(last.lane).or_default() += 1;
        self.order.push_back((last, bytes));
        self.bytes += bytes;
    }

    /// Holds a page that cannot be read back yet, until [`thaw`](Self::thaw).
    pub fn freeze(&mut self, page: Arc<Page>) {
        self.frozen.push(last_place(&page));
        self.entries.insert(last_place(&page), Entry { page, wants_read_ahead: false });
    }

    pub fn thaw(&mut self) {
        mem::take(&mut self.frozen).iter().for_each(|last| _ = self.entries.remove(last));
    }

    /// Frees the pages that end at these places. They still count until their turn to be evicted.
    pub fn forget(&mut self, places: Range<Place>) {
        self.entries.extract_if(places, |_, _| true).for_each(drop);
    }

    pub fn trim(&mut self) {
        while let Some((oldest, bytes)) = self.order.pop_front_if(|_| self.bytes > self.limit) {
            self.entries.remove(&oldest);
            self.bytes -= bytes;
            if let btree_map::Entry::Occupied(mut pages) = self.lanes.entry(oldest.lane) {
                *pages.get_mut() -= 1;
                if *pages.get() == 0 {
                    pages.remove();
                }
            }
        }
    }
}
