//! The pages of runs that are in memory: those read back, and those of a run still being written.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use crate::model::{Page, Place, Queued, Sequence};

/// A larger page is one huge message, and its neighbour is not worth holding beside it.
const READ_AHEAD_BELOW: usize = 1 << 20;

struct Entry {
    page: Arc<Page>,
    bytes: usize,
    wants_read_ahead: bool,
}

pub struct Cache {
    /// By the place of each page's last message.
    entries: BTreeMap<Place, Entry>,
    /// The pages that may be evicted, oldest first. The rest are `frozen`.
    order: VecDeque<Place>,
    frozen: Vec<Place>,
    bytes: usize,
    limit: usize,
}

pub struct Hit<'a> {
    pub queued: &'a Queued,
    /// Given once for each page: where the one after it would start.
    pub read_ahead: Option<Sequence>,
}

fn last_place(page: &Page) -> Place {
    let (sequence, _) = page.messages.last().expect("a page is never empty");
    Place { lane: page.lane, sequence: *sequence }
}

impl Cache {
    pub fn new(limit: usize) -> Self {
        Self { entries: BTreeMap::new(), order: VecDeque::new(), frozen: Vec::new(), bytes: 0, limit }
    }

    #[inline]
    pub fn get(&mut self, place: Place) -> Option<Hit<'_>> {
        let (last, entry) =
            self.entries.range_mut(place..).next().filter(|(last, _)| last.lane == place.lane)?;
        let messages = &entry.page.messages;
        // Most pages have no gaps.
        let guess = (messages.len() - 1).wrapping_sub((last.sequence.0 - place.sequence.0) as usize);
        let found = match messages.get(guess) {
            Some((sequence, _)) if *sequence == place.sequence => guess,
            _ => messages.binary_search_by_key(&place.sequence, |(sequence, _)| *sequence).ok()?,
        };
        let read_ahead = mem::take(&mut entry.wants_read_ahead).then_some(last.sequence + 1);
        Some(Hit { queued: &messages[found].1, read_ahead })
    }

    pub fn contains(&self, place: Place) -> bool {
        let entry = self.entries.range(place..).next().filter(|(last, _)| last.lane == place.lane);
        entry.is_some_and(|(_, entry)| entry.page.messages[0].0 <= place.sequence)
    }

    pub fn insert(&mut self, page: Page) {
        let (first, last) = (Place { lane: page.lane, sequence: page.messages[0].0 }, last_place(&page));
        // A page that ends inside this one would hide the start of it.
        while let Some((&hidden, _)) = self.entries.range(first..=last).next() {
            self.remove(hidden);
        }
        let sizes = page.messages.iter().map(|item| size_of_val(item) + item.1.message.as_bytes().len());
        let bytes = sizes.sum();
        self.entries
            .insert(last, Entry { page: Arc::new(page), bytes, wants_read_ahead: bytes < READ_AHEAD_BELOW });
        self.order.push_back(last);
        self.bytes += bytes;
    }

    /// Holds a page that cannot be read back yet, until [`thaw`](Self::thaw).
    pub fn freeze(&mut self, page: Arc<Page>) {
        self.frozen.push(last_place(&page));
        self.entries.insert(last_place(&page), Entry { page, bytes: 0, wants_read_ahead: false });
    }

    pub fn thaw(&mut self) {
        mem::take(&mut self.frozen).into_iter().for_each(|place| self.remove(place));
    }

    pub fn trim(&mut self) {
        while self.bytes > self.limit
            && let Some(oldest) = self.order.pop_front()
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, last: Place) {
        self.bytes -= self.entries.remove(&last).map_or(0, |entry| entry.bytes);
    }
}
