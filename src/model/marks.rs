//! Sets of a lane's sequences, and counts for them, that stay small however consumers scatter their acks.
//!
//! These types are stored: see `docs/storage.md` before changing one.

use std::ops::Range;

use rangemap::RangeMap;
use serde::{Deserialize, Serialize};

use super::{Bits, Malformed, Sequence};

const BITS: u64 = u64::BITS as u64;
const ALL: u64 = u64::MAX;

/// Some blocks of 64 sequences in a row, and the word of bits that each of them has.
type Words = (Range<u64>, u64);

/// A bitmap in which equal words in a row are one entry, and empty words are none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Words>", into = "Vec<Words>")]
pub struct Marks(RangeMap<u64, u64>);

impl Marks {
    pub const fn new() -> Self {
        Self(RangeMap::new())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.words().map(|(blocks, word)| (blocks.end - blocks.start) * u64::from(word.count_ones())).sum()
    }

    #[inline]
    pub fn contains(&self, Sequence(at): Sequence) -> bool {
        self.0.get(&(at / BITS)).is_some_and(|word| word >> (at % BITS) & 1 == 1)
    }

    #[inline]
    pub fn first(&self) -> Option<Sequence> {
        self.0.first_range_value().map(|(blocks, word)| lowest(blocks.start, *word))
    }

    /// The first marked sequence from this one on.
    pub fn first_from(&self, from: Sequence) -> Option<Sequence> {
        self.find(from, |word| word)
    }

    /// The first sequence from this one on that is not marked.
    #[inline]
    pub fn gap_from(&self, from: Sequence) -> Sequence {
        if self.is_empty() { from } else { self.find(from, |word| !word).expect("no range has the last") }
    }

    pub fn insert(&mut self, range: &Range<Sequence>) {
        cover(range).for_each(|(blocks, mask)| self.change(blocks, |word| word | mask));
    }

    pub fn remove(&mut self, range: &Range<Sequence>) {
        cover(range).for_each(|(blocks, mask)| self.change(blocks, |word| word & !mask));
    }

    pub fn add(&mut self, other: &Self) {
        other.words().for_each(|(blocks, mask)| self.change(blocks, |word| word | mask));
    }

    pub fn add_bits(&mut self, bits: &Bits) {
        bits.words().for_each(|(block, mask)| self.change(block..block + 1, |word| word | mask));
    }

    pub fn subtract(&mut self, other: &Self) {
        other.words().for_each(|(blocks, mask)| self.change(blocks, |word| word & !mask));
    }

    /// The part that lies in `range`.
    pub fn within(&self, range: &Range<Sequence>) -> Self {
        let mut part = Self::new();
        for (blocks, mask) in cover(range) {
            for (found, word) in self.0.overlapping(&blocks) {
                part.change(found.start.max(blocks.start)..found.end.min(blocks.end), |old| {
                    old | word & mask
                });
            }
        }
        part
    }

    fn words(&self) -> impl Iterator<Item = Words> {
        self.0.iter().map(|(blocks, word)| (blocks.clone(), *word))
    }

    /// The blocks from this one on that have its word.
    fn words_from(&self, block: u64) -> Words {
        match self.0.overlapping(block..u64::MAX).next() {
            Some((blocks, word)) if blocks.start <= block => (block..blocks.end, *word),
            next => (block..next.map_or(u64::MAX, |(blocks, _)| blocks.start), 0),
        }
    }

    /// The first sequence from this one on whose bit is set, as `view` shows the words.
    fn find(&self, Sequence(from): Sequence, view: impl Fn(u64) -> u64) -> Option<Sequence> {
        let (mut block, mut mask) = (from / BITS, ALL << (from % BITS));
        while block < u64::MAX {
            let (blocks, word) = self.words_from(block);
            match view(word) {
                0 => block = blocks.end,
                word if word & mask == 0 => block += 1,
                word => return Some(lowest(block, word & mask)),
            }
            mask = ALL;
        }
        None
    }

    fn change(&mut self, mut blocks: Range<u64>, change: impl Fn(u64) -> u64) {
        while !blocks.is_empty() {
            let (alike, word) = self.words_from(blocks.start);
            let part = blocks.start..alike.end.min(blocks.end);
            blocks.start = part.end;
            match change(word) {
                same if same == word => {}
                0 => self.0.remove(part),
                new => self.0.insert(part, new),
            }
        }
    }
}

fn lowest(block: u64, word: u64) -> Sequence {
    Sequence(block * BITS + u64::from(word.trailing_zeros()))
}

/// The bits of `range`: those of its first block, of the whole blocks after that, and of its last.
fn cover(range: &Range<Sequence>) -> impl Iterator<Item = Words> + use<> {
    let (Sequence(start), Sequence(end)) = (range.start, range.end.max(range.start));
    let (first, last) = (start / BITS, end / BITS);
    let (head, tail) = (ALL << (start % BITS), !(ALL << (end % BITS)));
    let (head, tail) = if first == last { (head & tail, 0) } else { (head, tail) };
    let parts = [(first..first + 1, head), (first + 1..last, ALL), (last..last + 1, tail)];
    parts.into_iter().filter(|(blocks, mask)| !blocks.is_empty() && *mask != 0)
}

impl From<Range<Sequence>> for Marks {
    fn from(range: Range<Sequence>) -> Self {
        Self(cover(&range).collect())
    }
}

impl TryFrom<Vec<Words>> for Marks {
    type Error = Malformed;

    fn try_from(words: Vec<Words>) -> Result<Self, Malformed> {
        let is_sound =
            |(blocks, word): &Words| !blocks.is_empty() && blocks.end <= u64::MAX / BITS && *word != 0;
        words
            .iter()
            .all(is_sound)
            .then(|| Self(words.into_iter().collect()))
            .ok_or(Malformed("marks are invalid"))
    }
}

impl From<Marks> for Vec<Words> {
    fn from(marks: Marks) -> Self {
        marks.0.into_iter().collect()
    }
}

/// A number for each sequence, usually zero. The nth marks hold the nth bit of every number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts(Vec<Marks>);

impl Counts {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, sequence: Sequence) -> u32 {
        self.0.iter().rev().fold(0, |count, marks| count << 1 | u32::from(marks.contains(sequence)))
    }

    pub fn set(&mut self, range: &Range<Sequence>, mut count: u32) {
        self.0.resize(self.0.len().max((u32::BITS - count.leading_zeros()) as usize), Marks::new());
        for marks in &mut self.0 {
            if count & 1 == 1 {
                marks.insert(range)
            } else {
                marks.remove(range)
            }
            count >>= 1;
        }
        self.trim();
    }

    /// Sets the counts of some sequences to zero.
    pub fn clear(&mut self, sequences: &Marks) {
        self.0.iter_mut().for_each(|marks| marks.subtract(sequences));
        self.trim();
    }

    fn trim(&mut self) {
        while self.0.pop_if(|marks| marks.is_empty()).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::{Cursor, put_encoded, take_encoded};

    const END: u64 = 400;

    fn any_range(random: &mut fastrand::Rng) -> Range<Sequence> {
        let (start, longest) = (random.u64(..END), random.choice([1, 3, END]).unwrap());
        Sequence(start)..Sequence(END.min(start + random.u64(..=longest)))
    }

    fn each(range: &Range<Sequence>) -> impl Iterator<Item = Sequence> + use<> {
        (range.start.0..range.end.0).map(Sequence)
    }

    fn stored(marks: &Marks) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_encoded(&mut bytes, marks);
        bytes
    }

    #[test]
    fn marks_behave_as_a_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let [(mut marks, mut set), (mut other, mut other_set)] =
            [(); 2].map(|()| (Marks::new(), BTreeSet::new()));
        for _ in 0..1000 {
            let range = any_range(&mut random);
            match random.u8(..12) {
                0..4 => (marks.insert(&range), set.extend(each(&range))),
                4..8 => (marks.remove(&range), set.retain(|sequence| !range.contains(sequence))),
                8 => (marks.add(&other), set.extend(&other_set)),
                9 => (marks.subtract(&other), set.retain(|sequence| !other_set.contains(sequence))),
                10 => (other = marks.within(&range), other_set = set.range(range).copied().collect()),
                _ => (other = range.clone().into(), other_set = each(&range).collect()),
            };
            assert_eq!((marks.count(), marks.first()), (set.len() as u64, set.first().copied()));
            assert_eq!(marks.is_empty(), set.is_empty());
            assert_eq!(take_encoded(&mut Cursor(&stored(&marks))), Ok(marks.clone()));
            for from in each(&any_range(&mut random)).take(70) {
                assert_eq!(marks.contains(from), set.contains(&from));
                assert_eq!(marks.first_from(from), set.range(from..).next().copied());
                assert_eq!(Some(marks.gap_from(from)), (from.0..).map(Sequence).find(|at| !set.contains(at)));
            }
        }
    }

    #[test]
    fn counts_behave_as_a_list() {
        let (mut random, mut counts, mut list) =
            (fastrand::Rng::with_seed(1), Counts::new(), [0; END as usize]);
        for _ in 0..300 {
            let (range, count) = (any_range(&mut random), random.choice([0, 1, 2, 77, u32::MAX]).unwrap());
            list[range.start.0 as usize..range.end.0 as usize].fill(count);
            if count == 0 {
                counts.clear(&range.into())
            } else {
                counts.set(&range, count)
            }
            assert!((0..END).map(|at| counts.get(Sequence(at))).eq(list));
        }
        counts.set(&(Sequence(0)..Sequence(END)), 0);
        assert!(counts.is_empty());
    }

    #[test]
    fn neither_long_ranges_nor_scattered_sequences_take_much_room() {
        assert!(stored(&(Sequence(5)..Sequence(1 << 40)).into()).len() < 50);
        let (mut random, mut marks) = (fastrand::Rng::with_seed(1), Marks::new());
        (0..64_000).filter(|_| random.bool()).for_each(|at| marks.insert(&(Sequence(at)..Sequence(at + 1))));
        assert!(stored(&marks).len() < 64_000 / 4);
    }
}
