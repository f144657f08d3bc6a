//! The messages of a lane that wait to be retried, and until when.
//!
//! This type is stored: see `docs/storage.md` before changing it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::bits::{locate, sequences};
use super::{Sequence, Timestamp};

/// In blocks of 64 sequences, so that neighbours take little more than their times.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rests {
    blocks: BTreeMap<u64, Block>,
    /// The earliest end in each block.
    order: BTreeSet<(Timestamp, u64)>,
    count: u64,
}

/// It is never empty.
#[derive(Clone, Debug, Default, PartialEq)]
struct Block {
    word: u64,
    transient: u64,
    /// One for each bit of the word.
    ends: Vec<Timestamp>,
}

impl Block {
    fn index(&self, bit: u64) -> usize {
        (self.word & (bit - 1)).count_ones() as usize
    }

    fn earliest(&self) -> Option<Timestamp> {
        self.ends.iter().copied().min()
    }

    fn remove(&mut self, bit: u64) {
        if self.word & bit != 0 {
            self.ends.remove(self.index(bit));
            (self.word, self.transient) = (self.word & !bit, self.transient & !bit);
        }
    }
}

impl Rests {
    pub const fn new() -> Self {
        Self { blocks: BTreeMap::new(), order: BTreeSet::new(), count: 0 }
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    #[inline]
    pub fn end_of(&self, sequence: Sequence) -> Option<Timestamp> {
        let (number, bit) = locate(sequence);
        let block = self.blocks.get(&number).filter(|block| block.word & bit != 0)?;
        Some(block.ends[block.index(bit)])
    }

    /// The one that ends first.
    pub fn first(&self) -> Option<(Timestamp, Sequence)> {
        let (earliest, number) = *self.order.first()?;
        let Block { word, ends, .. } = &self.blocks[&number];
        ends.iter().copied().zip(sequences(number, *word)).find(|(until, _)| *until == earliest)
    }

    pub fn sequences_from(&self, from: Sequence) -> impl Iterator<Item = Sequence> {
        let blocks = self.blocks.range(locate(from).0..);
        blocks.flat_map(|(number, block)| sequences(*number, block.word)).skip_while(move |at| *at < from)
    }

    /// None is at this sequence or beyond.
    pub fn end(&self) -> Sequence {
        Sequence(self.blocks.last_key_value().map_or(0, |(number, _)| (number + 1) * 64))
    }

    pub fn insert(&mut self, sequence: Sequence, until: Timestamp, durable: bool) {
        let (number, bit) = locate(sequence);
        self.edit(number, |block| {
            block.remove(bit);
            block.ends.insert(block.index(bit), until);
            block.word |= bit;
            block.transient |= if durable { 0 } else { bit };
        });
    }

    pub fn remove(&mut self, sequence: Sequence) {
        if self.end_of(sequence).is_some() {
            let (number, bit) = locate(sequence);
            self.edit(number, |block| block.remove(bit));
        }
    }

    pub fn remove_where(&mut self, range: Range<Sequence>, is_gone: impl Fn(Sequence) -> bool) {
        let within = self.sequences_from(range.start).take_while(|at| *at < range.end);
        Vec::from_iter(within.filter(|at| is_gone(*at))).into_iter().for_each(|gone| self.remove(gone));
    }

    /// Those that outlast a restart.
    pub fn durable(&self) -> Self {
        let mut durable = self.clone();
        for (number, block) in &self.blocks {
            sequences(*number, block.transient).for_each(|transient| durable.remove(transient));
        }
        durable
    }

    fn edit(&mut self, number: u64, edit: impl FnOnce(&mut Block)) {
        let block = self.blocks.entry(number).or_default();
        let (count, earliest) = (block.ends.len() as u64, block.earliest());
        edit(block);
        self.count = self.count - count + block.ends.len() as u64;
        let now_earliest = block.earliest();
        if now_earliest != earliest {
            earliest.into_iter().for_each(|until| _ = self.order.remove(&(until, number)));
            self.order.extend(now_earliest.map(|until| (until, number)));
        }
        if now_earliest.is_none() {
            self.blocks.remove(&number);
        }
    }
}

/// A block's number, its word, and each end as a difference from the one before.
type Stored = (u64, u64, Vec<i64>);

impl Serialize for Rests {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut last = 0;
        serializer.collect_seq(self.blocks.iter().map(|(number, Block { word, ends, .. })| -> Stored {
            let step =
                |until: &Timestamp| until.0.wrapping_sub(mem::replace(&mut last, until.0)).cast_signed();
            (*number, *word, ends.iter().map(step).collect())
        }))
    }
}

impl<'de> Deserialize<'de> for Rests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut rests, mut last) = (Self::new(), 0_u64);
        for (number, word, steps) in Vec::<Stored>::deserialize(deserializer)? {
            if steps.len() != word.count_ones() as usize || number >= u64::MAX / 64 {
                return Err(serde::de::Error::custom("a block of rests does not add up"));
            }
            let end = |step| {
                last = last.wrapping_add_signed(step);
                Timestamp(last)
            };
            let ends = steps.into_iter().map(end).collect();
            rests.edit(number, |block| *block = Block { word, transient: 0, ends });
        }
        Ok(rests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cursor, put_encoded, take_encoded};

    #[test]
    fn rests_follow_a_naive_map_and_read_back_without_the_transient() {
        let (mut random, mut rests, mut naive) = (fastrand::Rng::with_seed(1), Rests::new(), BTreeMap::new());
        let is_durable = |sequence: Sequence| !sequence.0.is_multiple_of(7);
        for _ in 0..3000 {
            let (sequence, until) = (Sequence(random.u64(..400)), Timestamp(random.u64(..100)));
            if random.u8(..10) > 0 {
                rests.insert(sequence, until, is_durable(sequence));
                naive.insert(sequence, until);
            } else {
                let range = sequence..sequence + random.u64(..30);
                naive.retain(|at, _| !range.contains(at));
                rests.remove_where(range, |_| true);
            }
            assert_eq!(rests.first(), naive.iter().map(|(at, until)| (*until, *at)).min());
            assert_eq!(rests.count(), naive.len() as u64);
        }
        let mut bytes = Vec::new();
        put_encoded(&mut bytes, &rests.durable());
        let stored: Rests = take_encoded(&mut Cursor(&bytes)).unwrap();
        naive.retain(|at, _| is_durable(*at));
        let read = stored.sequences_from(Sequence(0)).map(|at| (at, stored.end_of(at).unwrap()));
        assert_eq!(BTreeMap::from_iter(read), naive);
    }
}
