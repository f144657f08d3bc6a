//! The messages that have died in a queue and not yet reached the next, in order of death.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::Lease;
use crate::model::{Death, Message, Timestamp};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Each held letter lengthens the pause by this, so that retries take a bounded share of the engine.
const PAUSE_PER_LETTER: Duration = Duration::from_micros(100);

#[derive(Default)]
pub struct DeadLetters {
    /// These move as soon as their bodies are in memory and storage has room.
    due: VecDeque<(Lease, Death)>,
    /// These found no taker, or came after one that did not, and wait for `retry_at`.
    held: VecDeque<(Lease, Death)>,
    retry_at: Timestamp,
    /// The held letters are being tried again. One that fails for want of a route does not stop the rest.
    retrying: bool,
    /// Publishes that the queue refused, and never held.
    pub refused: VecDeque<Message>,
    /// The sum of the body sizes of the due and the held.
    bytes: u64,
}

impl DeadLetters {
    pub fn push(&mut self, lease: Lease, death: Death) {
        self.bytes += u64::from(lease.body_size);
        self.due.push_back((lease, death));
    }

    #[inline]
    pub fn due(&self) -> usize {
        self.due.len() + self.refused.len()
    }

    /// The number of those that still lie in the queue's lanes, and the sum of their body sizes.
    pub fn tally(&self) -> (u64, u64) {
        ((self.due.len() + self.held.len()) as u64, self.bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.due() == 0 && self.held.is_empty()
    }

    /// The next letter to try.
    #[inline]
    pub fn next(&mut self, now: Timestamp) -> Option<(Lease, Death)> {
        self.retrying &= !self.due.is_empty();
        if !self.held.is_empty() && !self.retrying {
            self.held.append(&mut self.due);
            if self.retry_at <= now {
                self.due = mem::take(&mut self.held);
                self.retrying = true;
            }
        }
        self.due.front().copied()
    }

    /// The letter that [`next`](Self::next) gave is gone.
    pub fn moved(&mut self) {
        self.bytes -= self.due.pop_front().map_or(0, |(lease, _)| lease.body_size.into());
    }

    /// The letter that [`next`](Self::next) gave stays. If a full queue `refused` it, none may overtake it.
    pub fn hold(&mut self, refused: bool, now: Timestamp) {
        self.held.extend(self.due.pop_front());
        self.retrying &= !refused;
        self.retry_at = now + (RETRY_PAUSE + PAUSE_PER_LETTER * self.held.len() as u32);
    }

    pub fn retry_at(&self) -> Timestamp {
        if self.held.is_empty() { Timestamp::NEVER } else { self.retry_at }
    }
}
