//! A queue's length, and its limits.

use super::Queue;
use crate::engine::settings::{Overflow, Settings};
use crate::model::QueueKind;

impl Queue {
    /// What clients are told is ready.
    pub fn ready(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.ready().count - lane.resting()).sum()
    }

    /// What a length limit counts.
    fn length(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.ready().count).sum()
    }

    /// The messages that a purge would drop.
    pub fn waiting(&self) -> u64 {
        self.length() + self.scheduled().count
    }

    pub(super) fn ready_bytes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.ready().bytes).sum()
    }

    /// Whether this many more messages, with bodies of this many bytes, would pass a length limit.
    #[inline]
    fn would_exceed(&self, count: u64, bytes: u64) -> bool {
        let Settings { max_length, max_bytes, .. } = *self.settings;
        max_length != u64::MAX && self.length() + count > max_length
            || max_bytes != u64::MAX && self.ready_bytes() + bytes > max_bytes
    }

    /// Whether it would turn these messages away. Scheduled messages and held dead letters count, so that they
    /// too are bounded.
    #[inline]
    pub fn refuses(&self, count: u64, bytes: u64) -> bool {
        self.settings.overflow != Overflow::DropHead && {
            let held = if self.settings.holds_dead_letters() { self.dead_letters.tally() } else { (0, 0) };
            // As in RabbitMQ, a quorum queue takes the publish that carries it past its limit.
            let (count, bytes) =
                if self.settings.kind == QueueKind::Quorum { (0, 0) } else { (count, bytes) };
            let scheduled = self.scheduled();
            self.would_exceed(count + held.0 + scheduled.count, bytes + held.1 + scheduled.bytes)
        }
    }

    /// Whether it takes these messages, and drops none for them.
    pub fn has_room_for(&self, count: u64, bytes: u64) -> bool {
        match self.settings.overflow {
            Overflow::DropHead => !self.would_exceed(count, bytes),
            Overflow::Refuse | Overflow::RefuseAndDeadLetter => !self.refuses(count, bytes),
        }
    }

    /// Whether it takes any publish of this size, without a closer look.
    #[inline]
    pub fn takes_unseen(&self, body_size: u32) -> bool {
        !self.settings.deduplicates() && !self.refuses(1, body_size.into())
    }

    #[inline]
    pub fn must_drop_head(&self) -> bool {
        self.settings.overflow == Overflow::DropHead && self.would_exceed(0, 0)
    }
}
