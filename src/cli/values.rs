//! Parsers for the values of flags. What passes them fits the wire.

use std::time::{Duration, UNIX_EPOCH};

use bytesize::ByteSize;

use super::error::{Result, error};
use crate::model::{
    self, DEFAULT_EXCHANGE, MAX_PARTITIONS, MAX_SHORT, PartitionNumber, Sequence, Start, Timestamp, check_ttl,
};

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
    model::parse_duration(text).ok_or_else(|| {
        error!("a duration is a number and a unit in lower case, such as 500ms, 30s, 5m, 1h30m or 7d")
    })
}

pub fn number(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| error!("it must be a number, such as 2 or 1.5"))
}

/// A date and a time, in Unix milliseconds.
pub fn moment(text: &str) -> Result<u64> {
    model::parse_time(text)
        .map(Timestamp::unix_milliseconds)
        .ok_or_else(|| error!("a time is in Unix milliseconds, or has a zone, as 2031-05-17T09:30:00Z"))
}

pub fn size(text: &str) -> Result<i64> {
    let bytes = text.parse().ok().and_then(|ByteSize(bytes)| i64::try_from(bytes).ok());
    bytes
        .filter(|bytes| (1..i64::MAX).contains(bytes))
        .ok_or_else(|| error!("a size is 1 or more bytes, such as 65536, 500MB or 10GiB"))
}

pub fn partition(text: &str) -> Result<PartitionNumber> {
    let number = text.parse().ok().filter(|number| usize::from(*number) < MAX_PARTITIONS);
    number.ok_or_else(|| error!("a partition is a number from 0 to {}", MAX_PARTITIONS - 1))
}

/// A duration in the form that streams take. One that has it already stays as it is, to match a client's.
pub fn interval(text: &str) -> Result<String> {
    if model::interval(text).is_some() { Ok(text.to_owned()) } else { seconds(text).map(spell_interval) }
}

fn seconds(text: &str) -> Result<Duration> {
    let duration =
        Some(duration(text)?).filter(|duration| !duration.is_zero() && duration.subsec_nanos() == 0);
    duration.ok_or_else(|| error!("a stream counts whole seconds, 1 or more"))
}

fn spell_interval(interval: Duration) -> String {
    let seconds = interval.as_secs();
    let units = [(86_400, 'D'), (3600, 'h'), (60, 'm')];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds.is_multiple_of(*length)).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

/// Where to begin in a stream.
pub fn start(text: &str) -> Result<Start> {
    let offset = || Some(Start::Offset(Sequence(text.parse::<i64>().ok()?.try_into().ok()?)));
    let time = || moment(text).ok().map(|time| Start::Time(Timestamp::from_unix_milliseconds(time)));
    match Start::from_word(text).or_else(offset).or_else(time) {
        Some(start) => Ok(start),
        None if duration(text).is_ok() => seconds(text).map(Start::Ago),
        None => Err(error!(
            "it must be first, last, next, an offset, how long ago such as 90s or 7d, or a time with its zone such as \
             2031-05-17T09:30:00Z"
        )),
    }
}

/// As the broker reads it.
pub fn spell_start(start: Start) -> String {
    match start {
        Start::First => "first".into(),
        Start::Last => "last".into(),
        Start::Next => "next".into(),
        Start::Offset(offset) => offset.0.to_string(),
        Start::Ago(interval) => spell_interval(interval),
        Start::Time(time) => {
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(time.unix_milliseconds()))
                .to_string()
        }
    }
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
