//! A lane's part of the write buffer: its messages since the last checkpoint.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use crate::engine::storage::BufferUse;
use crate::model::{Marks, Queued, Sequence};

type Slot = (Sequence, Option<Queued>);

#[derive(Default)]
pub struct Buffer {
    /// In order. The first is never empty.
    slots: VecDeque<Slot>,
    /// The sequences before this are in runs or gone.
    pub start: Sequence,
    pub next: Sequence,
}

impl Buffer {
    /// The first slot for `sequence` or a later one.
    fn slot(&self, sequence: Sequence) -> usize {
        let Some((first, _)) = self.slots.front() else { return 0 };
        // Only replay leaves gaps, where transient messages were.
        let guess = (sequence.0.saturating_sub(first.0) as usize).min(self.slots.len());
        if guess == 0 || self.slots[guess - 1].0 < sequence {
            return guess;
        }
        self.slots.partition_point(|(other, _)| *other < sequence)
    }

    /// The first message at or after `sequence`.
    #[inline(always)]
    pub fn first_from(&self, sequence: Sequence) -> Option<Sequence> {
        if self.at(sequence).is_some() {
            return Some(sequence);
        }
        self.slots.range(self.slot(sequence)..).find(|(_, slot)| slot.is_some()).map(|(found, _)| *found)
    }

    /// The message, if no gap lies before it.
    #[inline(always)]
    fn at(&self, sequence: Sequence) -> Option<&Queued> {
        let at = sequence.0.checked_sub(self.slots.front()?.0.0)?;
        self.slots.get(at as usize).filter(|(found, _)| *found == sequence)?.1.as_ref()
    }

    #[inline(always)]
    pub fn get(&self, sequence: Sequence) -> Option<&Queued> {
        self.at(sequence).or_else(|| {
            self.slots.get(self.slot(sequence)).filter(|(found, _)| *found == sequence)?.1.as_ref()
        })
    }

    /// `sequence` is no lower than [`next`](Self::next).
    #[inline]
    pub fn push(&mut self, sequence: Sequence, queued: Queued, used: &mut BufferUse) {
        let capacity = self.slots.capacity();
        if capacity == 0 {
            // With very many queues, most get one message between two checkpoints.
            self.slots.reserve_exact(1);
        }
        used.held += queued.message.footprint();
        self.slots.push_back((sequence, Some(queued)));
        used.slots += (self.slots.capacity() - capacity) * size_of::<Slot>();
        self.next = sequence + 1;
    }

    #[inline]
    pub fn remove(&mut self, range: &Range<Sequence>, used: &mut BufferUse) {
        let mut free =
            |queued: Option<Queued>| used.held -= queued.map_or(0, |queued| queued.message.footprint());
        if self.slots.front().is_some_and(|(first, _)| *first < range.start) {
            let slots = self.slots.range_mut(self.slot(range.start)..);
            return slots.take_while(|(at, _)| *at < range.end).for_each(|(_, slot)| free(slot.take()));
        }
        while let Some((_, slot)) = self.slots.pop_front_if(|(at, slot)| *at < range.end || slot.is_none()) {
            free(slot);
        }
    }

    pub fn remove_all(&mut self, sequences: &Marks, used: &mut BufferUse) {
        let mut from = self.start;
        while let Some(start) = self.first_from(from).and_then(|first| sequences.first_from(first)) {
            from = sequences.gap_from(start);
            self.remove(&(start..from), used);
        }
    }

    /// Takes all the messages out, and gives back the memory of the slots.
    pub fn drain(&mut self, used: &mut BufferUse) -> Vec<(Sequence, Queued)> {
        self.start = self.next;
        used.slots -= self.slots.capacity() * size_of::<Slot>();
        let slots = Vec::from(mem::take(&mut self.slots)).into_iter();
        let messages: Vec<_> = slots.filter_map(|(sequence, slot)| Some((sequence, slot?))).collect();
        used.held -= messages.iter().map(|(_, queued)| queued.message.footprint()).sum::<usize>();
        messages
    }
}
