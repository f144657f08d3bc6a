//! A channel's unsettled deliveries, by tag.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::ConsumerId;
use crate::engine::queue::Lease;
use crate::model::{DeliveryTag, Load, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Unacked {
    pub tag: DeliveryTag,
    pub lease: Lease,
    /// None if it was fetched with a get.
    pub consumer: Option<ConsumerId>,
    unix_seconds: u32,
}

impl Unacked {
    #[inline(always)]
    pub fn new(tag: DeliveryTag, lease: Lease, consumer: Option<ConsumerId>, now: Timestamp) -> Self {
        Self { tag, lease, consumer, unix_seconds: now.unix_seconds() as u32 }
    }

    pub fn since(&self) -> Timestamp {
        Timestamp::from_unix_milliseconds(1000 * u64::from(self.unix_seconds))
    }
}

/// An unacked message costs this and little more.
const _: () = assert!(size_of::<Unacked>() == 48);

const CHUNK: usize = 128;

/// In order of tags, in chunks, so that memory follows their number and no step moves many of them.
#[derive(Default)]
pub struct UnackedList {
    /// None is empty.
    chunks: VecDeque<VecDeque<Unacked>>,
    count: usize,
}

impl UnackedList {
    #[inline(always)]
    pub fn push(&mut self, unacked: Unacked) {
        if self.chunks.back().is_none_or(|last| last.len() == CHUNK) {
            self.chunks.push_back(VecDeque::with_capacity(self.count.min(CHUNK)));
        }
        self.chunks.back_mut().expect("one was just added").push_back(unacked);
        self.count += 1;
    }

    /// The chunk that has a delivery, and where in it.
    fn position(&self, tag: DeliveryTag) -> Option<(usize, usize)> {
        let chunk = self.chunks.partition_point(|chunk| chunk[0].tag <= tag).checked_sub(1)?;
        Some((chunk, self.chunks[chunk].binary_search_by_key(&tag, |unacked| unacked.tag).ok()?))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = &Unacked> {
        self.chunks.iter().flatten()
    }

    pub fn contains(&self, tag: DeliveryTag) -> bool {
        self.position(tag).is_some()
    }

    #[inline]
    pub fn remove(&mut self, tag: DeliveryTag) -> Option<Unacked> {
        if self.chunks.front()?[0].tag == tag {
            return self.pop_up_to(tag);
        }
        let (number, at) = self.position(tag)?;
        let chunk = &mut self.chunks[number];
        let unacked = chunk.remove(at);
        if chunk.len() <= chunk.capacity() * 7 / 8 {
            // An allocator may keep the whole block for one that shrinks by less than half.
            *chunk = chunk.iter().copied().collect();
        }
        self.removed_from(number, 1);
        unacked
    }

    /// Removes the oldest delivery, unless its tag is above `last`.
    #[inline]
    pub fn pop_up_to(&mut self, last: DeliveryTag) -> Option<Unacked> {
        let unacked = self.chunks.front_mut()?.pop_front_if(|first| first.tag <= last)?;
        self.removed_from(0, 1);
        Some(unacked)
    }

    #[inline]
    pub fn oldest(&self) -> Option<DeliveryTag> {
        self.chunks.front().map(|chunk| chunk[0].tag)
    }

    /// If the oldest delivery has the first of `tags`, removes it and a *streak* after it: those with the next
    /// tags that went to the same consumer, from the next places in its lane. Returns it, and their sum.
    #[inline]
    pub fn pop_streak(&mut self, tags: &Range<DeliveryTag>) -> Option<(Unacked, Load)> {
        let chunk = self.chunks.front_mut().filter(|chunk| chunk[0].tag == tags.start)?;
        let (first, mut load) = (chunk[0], Load::default());
        for Unacked { tag, lease, consumer, .. } in chunk.iter() {
            let follows = *tag == first.tag + load.count && lease.place == first.lease.place + load.count;
            if !follows
                || *tag >= tags.end
                || *consumer != first.consumer
                || lease.durable != first.lease.durable
            {
                break;
            }
            load = Load { count: load.count + 1, bytes: load.bytes + u64::from(lease.body_size) };
        }
        chunk.drain(..load.count as usize);
        self.removed_from(0, load.count as usize);
        Some((first, load))
    }

    #[inline]
    fn removed_from(&mut self, chunk: usize, count: usize) {
        self.count -= count;
        if self.count == 0 {
            *self = Self::default();
        } else if self.chunks[chunk].is_empty() {
            self.chunks.remove(chunk);
        }
    }

    /// Takes back deliveries that were removed.
    pub fn restore(&mut self, deliveries: impl Iterator<Item = Unacked>) {
        let mut all: Vec<_> = mem::take(self).chunks.into_iter().flatten().chain(deliveries).collect();
        all.sort_by_key(|unacked| unacked.tag);
        all.into_iter().for_each(|unacked| self.push(unacked));
    }
}
