//! A set of a lane's sequences that changes one sequence at a time.
//!
//! This type is stored: see `docs/storage.md` before changing it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::iter;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Sequence;

/// A bitmap without its empty words. It is several times as quick as [`Marks`](super::Marks), and takes half
/// a byte for each sequence of a long range.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<u64, u64>", into = "BTreeMap<u64, u64>")]
pub struct Bits {
    words: BTreeMap<u64, u64>,
    count: u64,
}

#[inline]
pub(super) fn locate(Sequence(at): Sequence) -> (u64, u64) {
    (at / 64, 1 << (at % 64))
}

pub(super) fn sequences(block: u64, word: u64) -> impl Iterator<Item = Sequence> {
    let rests = iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    rests
        .take_while(|rest| *rest != 0)
        .map(move |rest| Sequence(block * 64 + u64::from(rest.trailing_zeros())))
}

impl Bits {
    pub const fn new() -> Self {
        Self { words: BTreeMap::new(), count: 0 }
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn contains(&self, sequence: Sequence) -> bool {
        let (block, bit) = locate(sequence);
        self.words.get(&block).is_some_and(|word| word & bit != 0)
    }

    #[inline]
    pub fn first(&self) -> Option<Sequence> {
        let (block, word) = self.words.first_key_value()?;
        Some(Sequence(block * 64 + u64::from(word.trailing_zeros())))
    }

    pub fn iter(&self) -> impl Iterator<Item = Sequence> {
        self.words().flat_map(|(block, word)| sequences(block, word))
    }

    pub fn insert(&mut self, sequence: Sequence) {
        let (block, bit) = locate(sequence);
        let word = self.words.entry(block).or_default();
        self.count += u64::from(*word & bit == 0);
        *word |= bit;
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, sequence: Sequence) -> bool {
        let (block, bit) = locate(sequence);
        let Entry::Occupied(mut word) = self.words.entry(block) else { return false };
        let was_there = word.get() & bit != 0;
        *word.get_mut() &= !bit;
        if *word.get() == 0 {
            word.remove();
        }
        self.count -= u64::from(was_there);
        was_there
    }

    #[inline]
    pub fn remove_where(&mut self, range: Range<Sequence>, is_gone: impl Fn(Sequence) -> bool) {
        let emptied = self.words.extract_if(range.start.0 / 64..range.end.0.div_ceil(64), |block, word| {
            let before = range.start.0.saturating_sub(block * 64);
            let within = sequences(*block, *word & u64::MAX << before).take_while(|at| *at < range.end);
            for gone in within.filter(|at| is_gone(*at)) {
                *word &= !locate(gone).1;
                self.count -= 1;
            }
            *word == 0
        });
        emptied.for_each(drop);
    }

    pub fn add(&mut self, other: &Self) {
        for (block, bits) in other.words() {
            let word = self.words.entry(block).or_default();
            self.count += u64::from((bits & !*word).count_ones());
            *word |= bits;
        }
    }

    /// Each word with the number of its block of 64 sequences.
    pub(super) fn words(&self) -> impl Iterator<Item = (u64, u64)> {
        self.words.iter().map(|(block, word)| (*block, *word))
    }
}

impl From<BTreeMap<u64, u64>> for Bits {
    fn from(mut words: BTreeMap<u64, u64>) -> Self {
        words.retain(|block, word| *word != 0 && *block < u64::MAX / 64);
        Self { count: words.values().map(|word| u64::from(word.count_ones())).sum(), words }
    }
}

impl From<Bits> for BTreeMap<u64, u64> {
    fn from(bits: Bits) -> Self {
        bits.words
    }
}
