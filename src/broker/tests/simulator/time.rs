//! A machine's two clocks, read through the broker's own steering.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::mix::pick;
use crate::broker::clock::Clock;
use crate::model::Timestamp;

/// Longer than the engine puts off any work of its own.
pub const LATER: Duration = Duration::from_secs(2);

pub struct Time {
    /// Only its differences count, so where it starts has no bearing on a run.
    monotonic: Instant,
    wall: Timestamp,
    clock: Clock,
}

impl Time {
    pub fn new() -> Self {
        let (monotonic, wall) = (Instant::now(), Timestamp(1_000_000_000_000));
        Self { monotonic, wall, clock: Clock::starting(monotonic, wall, wall) }
    }

    /// A broker starts, and finds this time in its store.
    pub fn start(&mut self, stored: Timestamp) {
        self.clock = Clock::starting(self.monotonic, self.wall, stored);
    }

    pub fn reach(&mut self, time: Timestamp) {
        self.clock.reach(time);
    }

    pub fn now(&mut self) -> Timestamp {
        self.clock.advance(self.monotonic, self.wall)
    }

    pub fn pass(&mut self, duration: Duration) {
        self.monotonic += duration;
        self.wall = self.wall + duration;
    }

    /// Sets the wall clock forward or back, by up to a minute.
    pub fn jump(&mut self, random: &mut Rng) {
        let most = pick(random, &[50_000, 1_000_000, 60_000_000]);
        self.wall.0 = self.wall.0.saturating_add_signed(random.i64(-most..most));
    }
}
