//! The headers with which a publisher holds a message back.

use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;

use super::{MAX_TTL_MILLISECONDS, Refusal, Table, Timestamp, Value};

pub const DELIVER_AT: &str = "x-deliver-at";
pub const DELIVER_AFTER: &str = "x-deliver-after";

/// What a delayed exchange reads.
pub const DELAY: &str = "x-delay";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    After(Duration),
    At(Timestamp),
}

impl Schedule {
    /// A message that joins its queue later than this, as after a restart, has aged by the rest.
    pub const GRACE: Duration = Duration::from_millis(100);
    /// The end of the year 9999. A later time is most likely in microseconds.
    pub const LAST_MILLISECOND: u64 = 253_402_300_799_999;

    /// A search for what both names start with is far quicker than a walk.
    #[inline]
    pub fn may_be_in(headers: Table<'_>) -> bool {
        static STEM: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("x-deliver-a"));
        STEM.find(headers.as_bytes()).is_some()
    }

    pub fn of(headers: Table<'_>) -> Result<Option<Self>, Refusal> {
        let read = |header, value: Value<'_>, most: u64, expected| {
            // The cast makes zero of what is negative.
            let milliseconds = value.as_number().map(|number| number.ceil() as u64);
            let invalid = || Refusal::InvalidHeader { header, value: value.to_string(), expected };
            milliseconds.filter(|milliseconds| *milliseconds <= most).ok_or_else(invalid)
        };
        if let Some(value) = headers.get(DELIVER_AT) {
            let value = match value {
                Value::Timestamp(seconds) => Value::F64(seconds as f64 * 1000.0),
                other => other,
            };
            let at = read(DELIVER_AT, value, Self::LAST_MILLISECOND, "milliseconds since 1970")?;
            return Ok(Some(Self::At(Timestamp::from_unix_milliseconds(at))));
        }
        let Some(value) = headers.get(DELIVER_AFTER) else { return Ok(None) };
        let after = read(DELIVER_AFTER, value, MAX_TTL_MILLISECONDS, "milliseconds, up to ten years")?;
        Ok(Some(Self::After(Duration::from_millis(after))))
    }

    #[inline]
    pub fn due(self, arrived: Timestamp) -> Timestamp {
        match self {
            Self::After(wait) => arrived + wait,
            Self::At(time) => time,
        }
    }
}

/// How long a delayed exchange holds a message with these headers. As in RabbitMQ's plugin, a delay that
/// is out of range or no number is none.
pub fn delay(headers: Table<'_>) -> Option<Duration> {
    let milliseconds = headers.get(DELAY)?.as_number()? as u64;
    (1..=u32::MAX.into()).contains(&milliseconds).then(|| Duration::from_millis(milliseconds))
}
