//! The messages that have died in a queue and not yet reached the next, in order of death.

use std::collections::VecDeque;
use std::time::Duration;

use super::Lease;
use crate::engine::SLICE;
use crate::model::{Death, Timestamp};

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
    /// How many of the held are still to be tried in this round. Those that fail again go to the back.
    untried: usize,
    /// The sum of the body sizes of the due and the held.
    bytes: u64,
}

impl DeadLetters {
    pub fn push(&mut self, lease: Lease, death: Death) {
        self.bytes += u64::from(lease.body_size);
        self.due.push_back((lease, death));
    }

    #[inline]
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// How many more may die before these have moved, so that they do not grow with the queue's backlog.
    #[inline]
    pub fn room(&self) -> usize {
        SLICE.saturating_sub(self.due.len())
    }

    /// Their number, and the sum of their body sizes.
    pub fn tally(&self) -> (u64, u64) {
        ((self.due.len() + self.held.len()) as u64, self.bytes)
    }

    /// Picks the letter to try next. New ones wait behind any that are held, which keeps their order.
    #[inline]
    pub fn pick(&mut self, now: Timestamp) -> Option<(Lease, Death)> {
        if self.untried == 0 && !self.held.is_empty() {
            self.held.append(&mut self.due);
            self.untried = if self.retry_at <= now { self.held.len() } else { 0 };
        }
        if self.untried > 0 { self.held.front() } else { self.due.front() }.copied()
    }

    /// The letter that was picked is gone.
    pub fn moved(&mut self) {
        let from = if self.untried > 0 { &mut self.held } else { &mut self.due };
        self.bytes -= from.pop_front().map_or(0, |(lease, _)| lease.body_size.into());
        self.untried = self.untried.saturating_sub(1);
    }

    /// The letter that was picked stays. If a full queue `refused` it, none may overtake it. One that only
    /// lacks a route does not stop the rest.
    pub fn hold(&mut self, refused: bool, now: Timestamp) {
        if self.untried == 0 {
            self.held.extend(self.due.pop_front());
        } else {
            let passed = if refused { self.untried } else { 1 };
            self.held.rotate_left(passed);
            self.untried -= passed;
        }
        self.retry_at = now + (RETRY_PAUSE + PAUSE_PER_LETTER * self.held.len() as u32);
    }

    pub fn retry_at(&self) -> Timestamp {
        if self.held.is_empty() { Timestamp::NEVER } else { self.retry_at }
    }
}
