//! Which messages of a backlog fall due while it is measured, and when.
//!
//! A deadline is fixed at its publish, when nobody knows how long the fill will take. So the same round of
//! expiries repeats for a good while, and the first whole round after the fill is the one that is timed.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::body::random;
use crate::client::{PERSISTENT, Properties};

const DAY_MILLIS: u64 = 86_400_000;

pub fn priority(number: u64) -> u8 {
    (random(number) % 10) as u8
}

/// The properties of a message that outlasts the case.
pub fn lasting(number: u64) -> Properties {
    let ttl = DAY_MILLIS + random(number) / 10 % DAY_MILLIS;
    Properties { priority: Some(priority(number)), ttl_millis: Some(ttl), ..PERSISTENT }
}

/// Odd messages go to the queue that dead-letters, and even ones to the queue that drops.
pub fn is_lettered(number: u64) -> bool {
    number % 2 == 1
}

/// A part of a round, whose start and length are in beats.
#[derive(Clone, Copy)]
pub struct Phase {
    lettered: bool,
    start: f64,
    length: f64,
    per_second: f64,
}

pub const DROPS: Phase = Phase { lettered: false, start: 0.0, length: 1.0, per_second: 20_000.0 };
pub const LETTERS: Phase = Phase { lettered: true, start: 1.25, length: 1.0, per_second: 2000.0 };
pub const BURST: Phase = Phase { lettered: true, start: 2.5, length: 0.02, per_second: 50_000.0 };
/// Enough to work off the burst at the promised rate.
const BEATS_IN_A_ROUND: f64 = 3.5;

pub struct Schedule {
    first_round: Instant,
    rounds: u32,
    beat: Duration,
    messages_in_a_queue: f64,
}

impl Schedule {
    pub fn new(count: u64, scale: f64, time_to_fill: Duration) -> Self {
        let beat = Duration::from_secs_f64(4.0 * scale.sqrt());
        let messages_in_a_queue = count as f64 / 2.0;
        let wanted = 2.0 * time_to_fill.div_duration_f64(beat) / BEATS_IN_A_ROUND + 4.0;
        let possible = 0.8 * messages_in_a_queue / (DROPS.per_second * beat.as_secs_f64());
        let first_round = Instant::now() + time_to_fill + Duration::from_secs(1);
        Self { first_round, rounds: wanted.min(possible) as u32, beat, messages_in_a_queue }
    }

    pub fn span(&self, round: u32, phase: Phase) -> Range<Instant> {
        let start = self.first_round + self.beat.mul_f64(f64::from(round) * BEATS_IN_A_ROUND + phase.start);
        start..start + self.beat.mul_f64(phase.length)
    }

    pub fn next_round(&self) -> u32 {
        let soon = Instant::now() + self.beat / 4;
        let round = (0..self.rounds).find(|&round| self.span(round, DROPS).start > soon);
        round.expect("the fill took so much longer than its trial that no deadlines are left")
    }

    /// The messages that have one are spread evenly through the backlog, in no order of time.
    pub fn deadline(&self, number: u64) -> Option<Instant> {
        let fraction = |seed| random(seed) as f64 / u64::MAX as f64;
        let mut lot = fraction(!number) * self.messages_in_a_queue / f64::from(self.rounds);
        for phase in [DROPS, LETTERS, BURST].into_iter().filter(|phase| phase.lettered == is_lettered(number))
        {
            let in_a_round = phase.per_second * phase.length * self.beat.as_secs_f64();
            if lot < in_a_round {
                let round = (fraction(number << 20) * f64::from(self.rounds)) as u32;
                let Range { start, end } = self.span(round, phase);
                return Some(start + (end - start).mul_f64(lot / in_a_round));
            }
            lot -= in_a_round;
        }
        None
    }
}
