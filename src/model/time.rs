//! Points in time as the engine and the store see them.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use std::time::UNIX_EPOCH;

/// Microseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub const NEVER: Self = Self(u64::MAX);

    pub fn unix_seconds(self) -> u64 {
        self.0 / 1_000_000
    }

    pub fn from_unix_milliseconds(milliseconds: u64) -> Self {
        Self(milliseconds.saturating_mul(1000))
    }

    pub fn unix_milliseconds(self) -> u64 {
        self.0 / 1000
    }

    /// So long before this, or the epoch.
    pub fn before(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    /// The time from `earlier` to this, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    /// The seconds that are left until this, rounded up.
    #[inline]
    pub fn seconds_from(self, now: Self) -> u32 {
        self.0.saturating_sub(now.0).div_ceil(1_000_000).try_into().unwrap_or(u32::MAX)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

/// Ten years, as in RabbitMQ.
pub const MAX_TTL_MILLISECONDS: u64 = 315_360_000_000;

/// A time to live from a client's milliseconds, or RabbitMQ's words for what is wrong with them.
pub fn check_ttl(milliseconds: i64) -> Result<Duration, String> {
    match u64::try_from(milliseconds) {
        Ok(valid @ ..=MAX_TTL_MILLISECONDS) => Ok(Duration::from_millis(valid)),
        Ok(_) => Err(format!("{{value_too_large,{milliseconds}}}")),
        Err(_) => Err(format!("{{value_negative,{milliseconds}}}")),
    }
}

/// A duration as people type it. `humantime` reads `5M` as months, where minutes are as likely meant.
pub fn parse_duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|_| !text.contains('M'))
}

/// Reads RFC 3339, of which `humantime` knows only UTC.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let utc = |text: &str| humantime::parse_rfc3339(text).ok()?.duration_since(UNIX_EPOCH).ok();
    let zoned = || {
        let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
        let (sign, shift) = zone.split_at_checked(1)?;
        let (local, shift) = (utc(&format!("{local}Z"))?, utc(&format!("1970-01-01T{shift}:00Z"))?);
        match sign {
            "+" => Some(local.saturating_sub(shift)),
            "-" => Some(local + shift),
            _ => None,
        }
    };
    Some(Timestamp::default() + utc(text).or_else(zoned)?)
}
