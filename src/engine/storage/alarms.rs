//! Whether disk and memory can take more.
//!
//! The engine is told now and then what is free. In between it deducts all that it admits, so that no
//! publisher is quick enough, and no message large enough, to take the disk below `min_free_disk`.
//!
//! | | publishers wait | dead letters wait | declares are refused |
//! |---|---|---|---|
//! | free disk | at `min_free_disk` | at half of it | at half of it |
//! | memory | from 80%, until 75% | never | from 90% |
//!
//! From 60% of its memory the engine keeps less, which mostly spares it the alarm.

use bytesize::ByteSize;

use super::Storage;
use crate::engine::Quotas;
use crate::engine::quotas::MEMORY_HIGH_PERCENT;
use crate::model::{Alarm, Message, SHARED_FROM};

const MEMORY_TIGHT_PERCENT: u64 = 60;
const MEMORY_EASED_PERCENT: u64 = 75;
const MEMORY_EXHAUSTED_PERCENT: u64 = 90;

/// The disk alarm ends only with this much to spare, or it would come and go with every message.
const DISK_MARGIN: u64 = 8 << 20;

/// More than journal, run and catalog together add to a message for each of its queues.
const OVERHEAD: usize = 64;

/// While memory is tight, buffers get one part in this many of their usual size.
const SQUEEZE: usize = 8;

/// What the system says at one moment, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub free_disk: u64,
    pub used_memory: u64,
}

pub struct Alarms {
    min_free_disk: u64,
    /// What will be free once all that has been admitted is written, or less.
    free_disk: u64,
    /// Something has been deducted since the sample, so a new one may find more.
    is_estimate: bool,
    pub wants_sample: bool,
    /// The last sample had no room for a publish, or for a dead letter.
    holds_publish: bool,
    pub holds_letters: bool,
    /// The size of the write buffer that the latest checkpoint took.
    frozen_bytes: usize,
    disk_is_low: bool,
    pub memory_is_tight: bool,
    memory_is_high: bool,
    memory_is_exhausted: bool,
}

/// The most disk that a message takes on its way to this many queues: once in the journal, and in a run.
#[inline]
pub fn disk_cost(message: &Message, queues: usize) -> u64 {
    let (size, queues) = (message.as_bytes().len() as u64, queues as u64);
    let copies = queues.min(1) + if size >= SHARED_FROM as u64 { queues.min(1) } else { queues };
    copies * size + queues * OVERHEAD as u64
}

impl Default for Alarms {
    fn default() -> Self {
        Self {
            min_free_disk: 0,
            free_disk: u64::MAX,
            is_estimate: false,
            wants_sample: false,
            holds_publish: false,
            holds_letters: false,
            frozen_bytes: 0,
            disk_is_low: false,
            memory_is_tight: false,
            memory_is_high: false,
            memory_is_exhausted: false,
        }
    }
}

impl Alarms {
    /// The alarm that holds every publisher, if any.
    #[inline]
    pub fn raised(&self) -> Option<Alarm> {
        self.memory_is_high.then_some(Alarm::Memory).or(self.disk_is_low.then_some(Alarm::Disk))
    }

    pub fn memory_is_high(&self) -> bool {
        self.memory_is_high
    }

    /// Whether something waits that only a later sample can let go on.
    pub fn is_awaited(&self) -> bool {
        self.raised().is_some() || self.holds_publish || self.holds_letters
    }

    /// Whether publishes of this [`disk_cost`] may be admitted.
    #[inline]
    pub fn has_disk_for(&self, cost: u64) -> bool {
        !self.disk_is_low && cost <= self.free_disk.saturating_sub(self.min_free_disk)
    }

    /// Notes that a publish did not fit. Returns whether that is certain. If not, a sample is asked for.
    pub fn confirm_shortage(&mut self, was_certain: bool) -> bool {
        let is_certain = was_certain || self.disk_is_low || !self.is_estimate;
        self.holds_publish |= is_certain;
        self.wants_sample |= !is_certain;
        is_certain
    }

    /// How many bytes the store's own work, such as a dead letter, may still write. It gets half
    /// of what publishers leave. The other half is for acks, deletes and the catalog.
    pub fn spare_disk(&self) -> u64 {
        self.free_disk.saturating_sub(self.min_free_disk / 2)
    }

    /// A merge gives back more than it takes, so it may go on after dead letters have stopped.
    pub fn admits_merge(&self, size: u64) -> bool {
        self.free_disk >= self.min_free_disk / 4 + size
    }

    /// Whether a dead letter of this size may move. If not, it waits for a later sample.
    pub fn admits_letter(&mut self, body_size: u32) -> bool {
        let fits = 2 * u64::from(body_size) < self.spare_disk();
        self.holds_letters |= !fits;
        fits
    }

    /// What there is too little of even for a new definition.
    pub fn exhausted(&self, durable: bool) -> Option<Alarm> {
        let disk = (durable && self.spare_disk() == 0).then_some(Alarm::Disk);
        self.memory_is_exhausted.then_some(Alarm::Memory).or(disk)
    }

    /// Deducts bytes that are going to be written.
    #[inline]
    pub fn spend(&mut self, bytes: u64) {
        self.free_disk = self.free_disk.saturating_sub(bytes);
        self.is_estimate = true;
    }

    /// What is `in_flight` may have been taken from `free` already. So it is never spent again, but it
    /// starts no alarm either.
    fn judge_disk(&mut self, free: u64, unwritten: u64, in_flight: u64, least: u64) {
        let at_best = free.saturating_sub(unwritten);
        (self.free_disk, self.min_free_disk) = (at_best.saturating_sub(in_flight), least);
        let margin = DISK_MARGIN.min(least / 16);
        let is_low =
            if self.disk_is_low { self.free_disk <= least + margin } else { at_best <= least + margin / 8 };
        let (free, unwritten, least) = (ByteSize(free), ByteSize(unwritten), ByteSize(least));
        match (self.disk_is_low, is_low) {
            (false, true) => tracing::warn!(
                "low on disk, so publishers wait: {free} is free, {unwritten} is still to be written, and \
                 min_free_disk is {least} (consume or purge messages, or free some space)"
            ),
            (true, false) => tracing::warn!("no longer low on disk: {free} is free"),
            _ => {}
        }
        self.disk_is_low = is_low;
    }

    fn judge_memory(&mut self, used: u64, limit: u64) {
        let is_past = |percent| used >= limit / 100 * percent;
        let is_high = is_past(if self.memory_is_high { MEMORY_EASED_PERCENT } else { MEMORY_HIGH_PERCENT });
        self.memory_is_tight = is_past(MEMORY_TIGHT_PERCENT);
        self.memory_is_exhausted = is_past(MEMORY_EXHAUSTED_PERCENT);
        let (used, limit) = (ByteSize(used), ByteSize(limit));
        match (self.memory_is_high, is_high) {
            (false, true) => tracing::warn!(
                "low on memory, so publishers wait: {used} of {limit} is in use (give the broker more, or \
                 look for many queues, connections or unacked messages)"
            ),
            (true, false) => tracing::warn!("no longer low on memory: {used} of {limit} is in use"),
            _ => {}
        }
        self.memory_is_high = is_high;
    }
}

impl Storage {
    pub fn sampled(&mut self, sample: Sample, quotas: &Quotas) {
        let frozen = if self.checkpointing.is_some() { self.alarms.frozen_bytes } else { 0 };
        let (unwritten, in_flight) = (self.buffered_bytes(), self.journal.uncommitted_bytes() + frozen);

        let alarms = &mut self.alarms;
        alarms.judge_disk(sample.free_disk, unwritten as u64, in_flight as u64, quotas.min_free_disk as u64);
        alarms.judge_memory(sample.used_memory, quotas.memory as u64);
        (alarms.is_estimate, alarms.wants_sample) = (false, false);
        (alarms.holds_publish, alarms.holds_letters) = (false, false);
        self.cache.limit = self.limits.cache / if alarms.memory_is_tight { SQUEEZE } else { 1 };
    }

    /// Whether declares and deletes must wait for the disk. They do not wait for one that is full, which it may
    /// take a delete to change.
    pub fn is_catching_up(&self) -> bool {
        self.is_full() && self.alarms.spare_disk() > 0
    }

    /// A checkpoint takes the write buffer, which until it is written is neither there nor on the disk.
    pub fn note_frozen(&mut self) {
        self.alarms.frozen_bytes = self.buffered_bytes();
    }

    /// Whether an early checkpoint would help: it empties the write buffer, and lets the journal reuse its
    /// files instead of making more.
    pub(super) fn is_squeezed(&self) -> bool {
        self.alarms.memory_is_tight && self.buffered_bytes() >= self.limits.write_buffer / SQUEEZE
            || self.alarms.disk_is_low && self.journal.since_checkpoint >= self.limits.journal / SQUEEZE
    }
}
