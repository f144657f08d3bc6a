//! A priority queue of deadlines that costs next to nothing while they come in order, as they do when every
//! message has the same delay or time to live.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::model::Deadline;

#[derive(Default)]
pub struct Upcoming {
    in_order: VecDeque<Deadline>,
    /// Each came after a later one, so the last of `in_order` outlasts them.
    others: BinaryHeap<Reverse<Deadline>>,
}

impl Upcoming {
    #[inline]
    pub fn push(&mut self, deadline: Deadline) {
        match self.in_order.back() {
            Some(last) if deadline < *last => self.others.push(Reverse(deadline)),
            _ => self.in_order.push_back(deadline),
        }
    }

    #[inline]
    pub fn first(&self) -> Option<&Deadline> {
        let first = self.in_order.front()?;
        Some(self.others.peek().map_or(first, |Reverse(other)| first.min(other)))
    }

    /// Removes the first, if that is `deadline`.
    #[inline]
    pub fn pop(&mut self, deadline: &Deadline) -> bool {
        let is_first = self.first() == Some(deadline);
        if is_first && self.in_order.pop_front_if(|first| first == deadline).is_none() {
            self.others.pop();
        }
        is_first
    }

    /// Keeps the allocations.
    pub fn clear(&mut self) {
        self.in_order.clear();
        self.others.clear();
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        (self.in_order.capacity() + self.others.capacity()) * size_of::<Deadline>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{LaneId, Place, QueueId, Sequence, Timestamp};

    #[test]
    fn deadlines_leave_as_from_a_heap() {
        let mut random = fastrand::Rng::with_seed(1);
        let place = Place { lane: LaneId::new(QueueId(1), 0), sequence: Sequence(0) };
        for spread in [1, 3, 1000] {
            let (mut upcoming, mut heap) = (Upcoming::default(), BinaryHeap::new());
            for now in 0..2000 {
                if random.bool() {
                    let at = Timestamp(now / 2 + random.u64(..spread));
                    let deadline = Deadline { at, place, body_size: 0, persistent: false };
                    upcoming.push(deadline);
                    heap.push(Reverse(deadline));
                    assert!(heap.peek() == Some(&Reverse(deadline)) || !upcoming.pop(&deadline));
                } else if let Some(Reverse(first)) = heap.pop() {
                    assert!(upcoming.pop(&first));
                }
                assert_eq!(upcoming.first(), heap.peek().map(|Reverse(first)| first));
            }
        }
    }
}
