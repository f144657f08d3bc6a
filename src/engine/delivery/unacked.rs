//! A channel's unsettled deliveries, by tag.

use std::collections::VecDeque;

use super::ConsumerId;
use crate::engine::queue::Lease;
use crate::model::DeliveryTag;

#[derive(Clone, Copy, Debug)]
pub struct Unacked {
    pub tag: DeliveryTag,
    pub lease: Lease,
    /// None if it was fetched with a get.
    pub consumer: Option<ConsumerId>,
}

/// An unacked message costs this and no more.
type Slot = Result<Unacked, DeliveryTag>;
const _: () = assert!(size_of::<Slot>() == 48);

/// Less room than this is kept for reuse.
const SPARE_SLOTS: usize = 16;

fn tag_of(slot: &Slot) -> DeliveryTag {
    slot.map_or_else(|gap| gap, |unacked| unacked.tag)
}

/// In order of tags. A delivery settled out of turn leaves a gap, until gaps outnumber deliveries.
#[derive(Default)]
pub struct UnackedList {
    slots: VecDeque<Slot>,
    gaps: usize,
}

impl UnackedList {
    #[inline]
    pub fn push(&mut self, unacked: Unacked) {
        self.slots.push_back(Ok(unacked));
    }

    #[inline]
    fn position(&self, tag: DeliveryTag) -> Option<usize> {
        let at = match tag_of(self.slots.front()?) {
            first if first == tag => 0,
            _ => self.slots.binary_search_by_key(&tag, tag_of).ok()?,
        };
        self.slots[at].is_ok().then_some(at)
    }

    pub fn count(&self) -> usize {
        self.slots.len() - self.gaps
    }

    pub fn contains(&self, tag: DeliveryTag) -> bool {
        self.position(tag).is_some()
    }

    #[inline]
    pub fn remove(&mut self, tag: DeliveryTag) -> Option<Unacked> {
        let at = self.position(tag)?;
        let unacked = std::mem::replace(&mut self.slots[at], Err(tag));
        self.gaps += 1;
        while self.slots.pop_front_if(|slot| slot.is_err()).is_some() {
            self.gaps -= 1;
        }
        if self.gaps > self.slots.len() / 2 {
            self.close_gaps();
        }
        if self.slots.is_empty() && self.slots.capacity() > SPARE_SLOTS {
            self.slots = VecDeque::new();
        }
        unacked.ok()
    }

    fn close_gaps(&mut self) {
        self.slots.retain(Result::is_ok);
        self.gaps = 0;
    }

    /// Removes the oldest delivery, unless its tag is above `last`.
    #[inline]
    pub fn pop_up_to(&mut self, last: DeliveryTag) -> Option<Unacked> {
        self.remove(self.slots.front().map(tag_of).filter(|first| *first <= last)?)
    }

    /// Takes back deliveries that were removed.
    pub fn restore(&mut self, deliveries: impl Iterator<Item = Unacked>) {
        self.close_gaps();
        self.slots.extend(deliveries.map(Ok));
        self.slots.make_contiguous().sort_unstable_by_key(tag_of);
    }
}
