//! How long a requeued message rests before it is tried again.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::quality::FixedState;

use crate::engine::arguments::{Arguments, integer, milliseconds, one_of};
use crate::model::{MAX_TTL_MILLISECONDS, Place, Refusal, Timestamp, Value, Verdict};

#[derive(Clone, Debug)]
pub struct Retry {
    min: Duration,
    max: Duration,
    /// Without one, the wait grows by `min` each time.
    multiplier: Option<f64>,
    /// The most that chance takes off a wait, as a fraction.
    jitter: f64,
    verdicts: &'static [Verdict],
}

impl Retry {
    pub fn parse(arguments: &Arguments<'_>) -> Result<Option<Self>, Refusal> {
        let min = arguments.get("x-delayed-retry-min", milliseconds)?;
        let max = arguments.get("x-delayed-retry-max", milliseconds)?;
        let multiplier = arguments.get("x-delayed-retry-multiplier", multiplier)?;
        let jitter = arguments.get("x-delayed-retry-jitter", jitter)?.unwrap_or(0.0);
        let verdicts = arguments.get("x-delayed-retry-type", verdicts)?.unwrap_or(ALL);
        let max = max.unwrap_or(Duration::from_millis(MAX_TTL_MILLISECONDS));
        Ok(min.map(|min| Self { min, max, multiplier, jitter, verdicts }))
    }

    /// When the message at `place` is ready again, after it has been delivered so many times.
    pub fn due(&self, verdict: Verdict, place: Place, attempts: u32, now: Timestamp) -> Option<Timestamp> {
        let attempts = f64::from(attempts);
        let factor = self.multiplier.map_or(attempts, |multiplier| multiplier.powf(attempts - 1.0));
        let microseconds =
            (self.min.as_micros() as f64 * factor.min(f64::MAX)).min(self.max.as_micros() as f64);
        // The engine has no source of chance, so that a simulation repeats.
        let chance = FixedState::default().hash_one((place, now.0)) as f64 / u64::MAX as f64;
        let wait = Duration::from_micros((microseconds * (1.0 - self.jitter * chance)).ceil() as u64);
        (self.verdicts.contains(&verdict) && !wait.is_zero()).then(|| now + wait)
    }
}

const ALL: &[Verdict] = &[Verdict::Fail, Verdict::Requeue];

pub fn verdicts(value: Value<'_>) -> Result<&'static [Verdict], String> {
    let types =
        [("all", ALL), ("failed", &[Verdict::Fail]), ("returned", &[Verdict::Requeue]), ("disabled", &[])];
    one_of(value, types, "\"expected all, failed, returned or disabled\"")
}

pub fn multiplier(value: Value<'_>) -> Result<f64, String> {
    value.as_number().filter(|number| *number >= 1.0).ok_or_else(|| "\"expected a number from 1 up\"".into())
}

pub fn jitter(value: Value<'_>) -> Result<f64, String> {
    let percent = integer(value).ok().filter(|percent| (0..=100).contains(percent));
    percent
        .map(|percent| percent as f64 / 100.0)
        .ok_or_else(|| "\"expected a whole percent from 0 to 100\"".into())
}
