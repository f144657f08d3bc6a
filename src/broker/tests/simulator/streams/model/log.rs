//! A partition as it would be if nothing ever left it, and the rules for what may.

use std::ops::Range;
use std::time::Duration;

use super::super::super::timeline::Moment;
use super::super::act::Filter;
use super::super::plan::{Plan, Post};
use crate::model::{Message, Start, Timestamp};

/// A segment has at most one part in so many of the size or the age that is retained.
pub const RETENTION_STEPS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub post: Post,
    pub moment: Moment,
    pub arrived: Timestamp,
    pub size: u64,
    /// The size of all that came before it.
    behind: u64,
    /// The greatest age that it has reached in earlier lives. A crash can set the clock back.
    age: Duration,
    /// A later message has its key.
    pub is_replaced: bool,
}

impl Entry {
    pub fn outlasts_compaction(&self) -> bool {
        !self.is_replaced && !self.post.is_tombstone()
    }

    fn age(&self, now: Timestamp) -> Duration {
        self.age.max(now.since(self.arrived))
    }
}

/// An entry's index is its offset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log(pub Vec<Entry>);

impl Log {
    pub fn end(&self) -> usize {
        self.0.len()
    }

    fn bytes(&self) -> u64 {
        self.0.last().map_or(0, |last| last.behind + last.size)
    }

    pub fn append(&mut self, post: Post, moment: Moment, arrived: Timestamp) {
        let replaced = self.0.iter_mut().rfind(|entry| post.key.is_some() && entry.post.key == post.key);
        replaced.into_iter().for_each(|entry| entry.is_replaced = true);
        let (size, behind) = (post.message().as_bytes().len() as u64, self.bytes());
        self.0.push(Entry { post, moment, arrived, size, behind, age: Duration::ZERO, is_replaced: false });
    }

    /// A life has ended `now`, and the next has found all of this.
    pub fn carry_over(&mut self, now: Timestamp) {
        self.0.iter_mut().for_each(|entry| (entry.moment, entry.age) = (0, entry.age(now)));
    }

    pub fn has(&self, offset: usize, message: &Message) -> bool {
        self.0.get(offset).is_some_and(|entry| entry.post.message().as_bytes() == message.as_bytes())
    }

    pub fn offset_for(&self, start: Start) -> usize {
        match start {
            Start::First => 0,
            Start::Last => self.end().saturating_sub(1),
            Start::Next => self.end(),
            Start::Offset(offset) => offset.0 as usize,
            Start::Time(time) => self.0.partition_point(|entry| entry.arrived < time),
            Start::Ago(_) => unreachable!("no client asks for it"),
        }
    }

    /// Whether retention may have taken a message. It goes with the segment that makes the partition too large.
    pub fn may_be_trimmed(&self, offset: usize, plan: &Plan, now: Timestamp) -> bool {
        let entry = &self.0[offset];
        let is_excess = |most: u64| {
            let segment = plan.segment_size.min(most / u64::from(RETENTION_STEPS)).max(entry.size);
            offset + 1 < self.end() && self.bytes() - entry.behind - entry.size + segment > most
        };
        plan.max_age.is_some_and(|most| entry.age(now) >= most) || plan.max_bytes.is_some_and(is_excess)
    }

    pub fn may_be_compacted(&self, offset: usize, plan: &Plan, now: Timestamp) -> bool {
        let entry = &self.0[offset];
        plan.tombstone_ttl
            .is_some_and(|ttl| entry.is_replaced || entry.post.is_tombstone() && entry.age(now) >= ttl)
    }

    /// Those of some offsets that a reader with this filter may not pass over.
    pub fn owed(
        &self,
        offsets: Range<usize>,
        filter: Filter,
        plan: &Plan,
        now: Timestamp,
    ) -> impl Iterator<Item = usize> {
        (offsets.start..offsets.end.min(self.end())).filter(move |offset| {
            filter.passes(&self.0[*offset].post)
                && !self.may_be_trimmed(*offset, plan, now)
                && !self.may_be_compacted(*offset, plan, now)
        })
    }
}
