//! Parsers for the values of flags. What passes them fits the wire.

use std::time::Duration;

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

/// A time to live, in the milliseconds that the broker counts.
pub fn ttl(text: &str) -> Result<i64> {
    let duration = duration(text)?;
    if duration.subsec_nanos() % 1_000_000 != 0 {
        return Err(error!("the broker counts whole milliseconds"));
    }
    let milliseconds = duration.as_millis().try_into().unwrap_or(i64::MAX);
    check_ttl(milliseconds).map(|_| milliseconds).map_err(|_| error!("the limit is 3650 days"))
}
