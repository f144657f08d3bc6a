//! A channel's unsettled deliveries, by tag.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::chunk::Chunk;
use super::{ConsumerId, Lease};
use crate::model::{DeliveryTag, Load, Place, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Unacked {
    pub tag: DeliveryTag,
    pub lease: Lease,
    /// None if it was fetched with a get.
    pub consumer: Option<ConsumerId>,
    pub(super) unix_seconds: u32,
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

const CHUNK: usize = if cfg!(test) { 4 } else { 128 };

/// With more chunks than the highest prefetch fills, each is packed as soon as another is in use.
const MAX_OPEN: usize = if cfg!(test) { 1 } else { 513 };

/// In order of tags, in chunks, so that memory follows their number and no step moves many of them.
#[derive(Default)]
pub struct UnackedList {
    chunks: VecDeque<Chunk>,
    /// The tag that was last looked for.
    visited: DeliveryTag,
    count: usize,
}

impl UnackedList {
    #[inline(always)]
    pub fn push(&mut self, unacked: Unacked) {
        let last = match self.chunks.back_mut().map(Chunk::open) {
            Some(last) if last.len() < CHUNK => last,
            _ => self.add_chunk(),
        };
        last.push_back(unacked);
        self.count += 1;
    }

    fn add_chunk(&mut self) -> &mut VecDeque<Unacked> {
        if self.chunks.len() > MAX_OPEN {
            self.chunks.back_mut().into_iter().for_each(Chunk::pack);
        }
        self.chunks.push_back(Chunk::Open(VecDeque::with_capacity(self.count.clamp(1, CHUNK))));
        self.chunks.back_mut().expect("it was just added").open()
    }

    /// The chunk that would have a delivery.
    fn chunk_for(&self, tag: DeliveryTag) -> Option<usize> {
        self.chunks.partition_point(|chunk| chunk.first_tag() <= tag).checked_sub(1)
    }

    /// The chunk that has a delivery, and where in it.
    fn position(&mut self, tag: DeliveryTag) -> Option<(usize, usize)> {
        let (chunk, before) = (self.chunk_for(tag)?, mem::replace(&mut self.visited, tag));
        if self.chunks.len() > MAX_OPEN
            && let Some(left) = self.chunk_for(before).filter(|left| *left != chunk)
        {
            self.chunks[left].pack();
        }
        Some((chunk, self.chunks[chunk].open().binary_search_by_key(&tag, |unacked| unacked.tag).ok()?))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = Unacked> {
        self.chunks.iter().flat_map(Chunk::to_deliveries)
    }

    /// Those of some messages, which are in order.
    pub fn find(&self, places: &[Place]) -> impl Iterator<Item = Unacked> {
        self.chunks.iter().flat_map(|chunk| chunk.find(places))
    }

    pub fn contains(&mut self, tag: DeliveryTag) -> bool {
        self.position(tag).is_some()
    }

    #[inline]
    pub fn remove(&mut self, tag: DeliveryTag) -> Option<Unacked> {
        if self.oldest()? == tag {
            return self.pop_up_to(tag);
        }
        let (number, at) = self.position(tag)?;
        let chunk = self.chunks[number].open();
        let unacked = chunk.remove(at);
        if chunk.len() < chunk.capacity() / 2 {
            chunk.shrink_to_fit();
        }
        // The tag that has gone may have been the first, by which the chunk is found.
        self.visited = chunk.front().map_or(tag, |first| first.tag);
        self.removed_from(number, 1);
        unacked
    }

    /// Removes the oldest delivery, unless its tag is above `last`.
    #[inline]
    pub fn pop_up_to(&mut self, last: DeliveryTag) -> Option<Unacked> {
        let unacked = self.chunks.front_mut()?.open().pop_front_if(|first| first.tag <= last)?;
        self.removed_from(0, 1);
        Some(unacked)
    }

    #[inline]
    pub fn oldest(&self) -> Option<DeliveryTag> {
        self.chunks.front().map(Chunk::first_tag)
    }

    /// If the oldest delivery has the first of `tags`, removes it and a *streak* after it: those with the next
    /// tags that went to the same consumer, from the next places in its lane. Returns it, and their sum.
    #[inline]
    pub fn pop_streak(&mut self, tags: &Range<DeliveryTag>) -> Option<(Unacked, Load)> {
        let chunk = self.chunks.front_mut().filter(|chunk| chunk.first_tag() == tags.start)?.open();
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
        } else if self.chunks[chunk].open().is_empty() {
            self.chunks.remove(chunk);
        }
    }

    /// Takes back deliveries that were removed.
    pub fn restore(&mut self, deliveries: impl Iterator<Item = Unacked>) {
        let mut all: Vec<_> = mem::take(self).iter().chain(deliveries).collect();
        all.sort_by_key(|unacked| unacked.tag);
        all.into_iter().for_each(|unacked| self.push(unacked));
    }
}
