//! The engine's time: it advances with the monotonic clock and is steered towards the wall clock, so it
//! never stops or goes back, and still means the same after a restart.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::model::Timestamp;

/// The clock runs fast or slow by at most one part in this many while it catches up.
const STEERING: u64 = 100;

/// From this many microseconds behind it jumps instead. The machine has slept, or has just learnt the time.
const JUMP_FROM: u64 = 10_000_000;

pub struct Clock {
    read_at: Instant,
    time: Timestamp,
}

fn wall_time() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Clock {
    /// `stored` is the latest time in the store.
    pub fn new(stored: Timestamp) -> Self {
        Self::starting(Instant::now(), wall_time(), stored)
    }

    pub(super) fn starting(instant: Instant, wall: Timestamp, stored: Timestamp) -> Self {
        Self { read_at: instant, time: wall.max(stored) }
    }

    pub fn now(&mut self) -> Timestamp {
        self.advance(Instant::now(), wall_time())
    }

    pub(super) fn advance(&mut self, instant: Instant, wall: Timestamp) -> Timestamp {
        // Whole microseconds only. The rest counts next time.
        let elapsed = instant.duration_since(self.read_at).as_micros() as u64;
        self.read_at += Duration::from_micros(elapsed);
        let (unsteered, leeway) = (self.time.0 + elapsed, elapsed / STEERING);
        let steered = Timestamp(wall.0.clamp(unsteered - leeway, unsteered + leeway));
        self.time = if wall.0 >= unsteered + JUMP_FROM { wall } else { steered };
        self.time
    }

    /// Goes on from `time`, if that is later.
    pub fn reach(&mut self, time: Timestamp) {
        self.time = self.time.max(time);
    }

    /// About when it will be `time`.
    pub fn instant(&self, time: Timestamp) -> Instant {
        // Early by what steering could gain, so that a long wait never ends late.
        let wait = time.since(self.time);
        self.read_at + (wait - wait / STEERING as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000;

    /// The clock's readings over 300 seconds, after the wall clock has jumped by `jump` microseconds.
    fn readings(jump: i64) -> Vec<u64> {
        let (start, epoch) = (Instant::now(), 1000 * SECOND);
        let mut clock = Clock { read_at: start, time: Timestamp(epoch) };
        let wall = |second: u64| Timestamp((epoch + second * SECOND).saturating_add_signed(jump));
        (0..=300)
            .map(|second| clock.advance(start + Duration::from_secs(second), wall(second)).0 - epoch)
            .collect()
    }

    #[test]
    fn catches_up_at_once_after_the_machine_has_slept() {
        assert_eq!(readings(3_600_000_000)[1], 3601 * SECOND);
    }

    #[test]
    fn follows_a_small_jump_of_the_wall_clock_without_jumping_or_stopping() {
        for jump in [0, 2_000_000, -2_000_000] {
            let readings = readings(jump);
            assert!(readings.windows(2).all(|pair| (990_000..=1_010_000).contains(&(pair[1] - pair[0]))));
            assert_eq!(readings[300], (300 * SECOND).saturating_add_signed(jump));
        }
    }
}
