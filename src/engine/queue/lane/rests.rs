//! The messages of a lane that wait to be retried, and until when.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeBounds};

use crate::model::{Bits, Sequence, Timestamp};

#[derive(Default)]
pub struct Rests {
    ends: BTreeMap<Sequence, Timestamp>,
    transient: Bits,
    order: BTreeSet<(Timestamp, Sequence)>,
}

impl Rests {
    pub const fn new() -> Self {
        Self { ends: BTreeMap::new(), transient: Bits::new(), order: BTreeSet::new() }
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.ends.len() as u64
    }

    #[inline]
    pub fn end_of(&self, sequence: Sequence) -> Option<Timestamp> {
        self.ends.get(&sequence).copied()
    }

    /// The one that ends first.
    #[inline]
    pub fn first(&self) -> Option<(Timestamp, Sequence)> {
        self.order.first().copied()
    }

    pub fn first_from(&self, from: Sequence) -> Option<Sequence> {
        self.ends.range(from..).next().map(|(sequence, _)| *sequence)
    }

    pub fn sequences(&self) -> impl DoubleEndedIterator<Item = Sequence> {
        self.ends.keys().copied()
    }

    pub fn insert(&mut self, sequence: Sequence, until: Timestamp, durable: bool) {
        if !durable {
            self.transient.insert(sequence);
        }
        if let Some(earlier) = self.ends.insert(sequence, until) {
            self.order.remove(&(earlier, sequence));
        }
        self.order.insert((until, sequence));
    }

    pub fn remove(&mut self, sequence: Sequence) {
        if let Some(until) = self.ends.remove(&sequence) {
            self.transient.remove(sequence);
            self.order.remove(&(until, sequence));
        }
    }

    pub fn remove_where(&mut self, range: impl RangeBounds<Sequence>, is_gone: impl Fn(Sequence) -> bool) {
        for (sequence, until) in self.ends.extract_if(range, |sequence, _| is_gone(*sequence)) {
            self.transient.remove(sequence);
            self.order.remove(&(until, sequence));
        }
    }

    /// Those of the durable messages, with neighbours that end together as one.
    pub fn to_stored(&self) -> Vec<(Range<Sequence>, Timestamp)> {
        let mut stored = Vec::<(Range<Sequence>, Timestamp)>::new();
        for (&sequence, &until) in
            self.ends.iter().filter(|(sequence, _)| !self.transient.contains(**sequence))
        {
            match stored.last_mut() {
                Some((range, same)) if range.end == sequence && *same == until => range.end = sequence + 1,
                _ => stored.push((sequence..sequence + 1, until)),
            }
        }
        stored
    }
}
