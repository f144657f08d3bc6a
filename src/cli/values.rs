//! Parsers for the values of flags. What passes them fits the wire.

use std::time::{Duration, UNIX_EPOCH};

use super::error::{Result, error};
use crate::model::{DEFAULT_EXCHANGE, MAX_SHORT, check_ttl};

/// Text that travels as a short string.
pub fn short(text: &str) -> Result<String> {
    if text.len() > MAX_SHORT {
        return Err(error!("it has {} bytes, and the limit is {MAX_SHORT}", text.len()));
    }
    Ok(text.to_owned())
}

pub fn name(text: &str) -> Result<String> {
    if text.is_empty() {
        return Err(error!("a name cannot be empty"));
    }
    // The broker drops them, and would act on another name than the one that the command reports.
    if text.contains(['\r', '\n']) {
        return Err(error!(
            "a name cannot hold a line break (remove it; a script may have CRLF line endings)"
        ));
    }
    short(text)
}

/// An exchange to send messages to, by its name in AMQP.
pub fn target_exchange(text: &str) -> Result<String> {
    if matches!(text, "" | DEFAULT_EXCHANGE) { Ok(String::new()) } else { name(text) }
}

pub fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text)
        .map_err(|_| error!("a duration is a number and a unit, such as 500ms, 30s, 5m, 1h30m or 7d"))
}

pub fn number(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| error!("it must be a number, such as 2 or 1.5"))
}

/// A date and a time, in Unix milliseconds.
pub fn moment(text: &str) -> Result<u64> {
    let since = humantime::parse_rfc3339(text).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since
        .map(|since| since.as_millis() as u64)
        .ok_or_else(|| error!("a time is in Unix milliseconds, or in UTC as 2031-05-17T09:30:00Z"))
}

/// A time to live or a delay, in the milliseconds that the broker counts.
pub fn ttl(text: &str) -> Result<i64> {
    let duration = duration(text)?;
    if duration.subsec_nanos() % 1_000_000 != 0 {
        return Err(error!("the broker counts whole milliseconds"));
    }
    let milliseconds = duration.as_millis().try_into().unwrap_or(i64::MAX);
    check_ttl(milliseconds).map(|_| milliseconds).map_err(|_| error!("the limit is 3650 days"))
}
