//! What a stream's arguments and policies say of its partitions.

use std::time::Duration;

use crate::engine::arguments::{Arguments, boolean, milliseconds, name, natural};
use crate::model::{
    COMPACT, MAX_AGE, MAX_PARTITIONS, PARTITIONS, Refusal, SEGMENT_SIZE, TOMBSTONE_TTL, Value, interval,
};

const DEFAULT_SEGMENT: u64 = 128 << 20;
const SMALLEST_SEGMENT: u64 = if cfg!(any(test, fuzzing)) { 32 } else { 4 << 10 };
/// As in RabbitMQ.
pub const LARGEST_SEGMENT: u64 = 3_000_000_000;
/// A segment has at most one part in so many of the size or the age that is retained, since it goes whole.
const RETENTION_STEPS: u32 = 8;
const DEFAULT_TOMBSTONE_TTL: Duration = Duration::from_secs(24 * 3600);

/// The sizes are for each partition.
#[derive(Clone, Copy, Debug)]
pub struct StreamSettings {
    pub partitions: usize,
    pub max_age: Option<Duration>,
    pub max_bytes: Option<u64>,
    pub segment_size: u64,
    /// If it is compacted, how long a message with an empty body stays.
    pub tombstone_ttl: Option<Duration>,
}

impl StreamSettings {
    pub fn parse(arguments: &Arguments<'_>) -> Result<Self, Refusal> {
        let max_bytes = arguments.get("x-max-length-bytes", natural)?;
        let tombstone_ttl = arguments.get(TOMBSTONE_TTL, milliseconds)?.unwrap_or(DEFAULT_TOMBSTONE_TTL);
        let is_compacted = arguments.get(COMPACT, boolean)?.unwrap_or(false);
        let segment_size = arguments.get(SEGMENT_SIZE, |value| within(value, 0, LARGEST_SEGMENT))?;
        // One step of a compaction rewrites a segment, and a stop waits for that.
        let caps = [
            max_bytes.map(|bytes| bytes / u64::from(RETENTION_STEPS)),
            is_compacted.then_some(DEFAULT_SEGMENT),
        ];
        Ok(Self {
            partitions: arguments
                .get(PARTITIONS, |value| within(value, 1, MAX_PARTITIONS as u64))?
                .unwrap_or(1) as usize,
            max_age: arguments.get(MAX_AGE, max_age)?,
            max_bytes,
            segment_size: caps
                .into_iter()
                .flatten()
                .fold(segment_size.unwrap_or(DEFAULT_SEGMENT), u64::min)
                .max(SMALLEST_SEGMENT),
            tombstone_ttl: is_compacted.then_some(tombstone_ttl),
        })
    }

    /// The most time between a segment's first message and its last.
    #[inline]
    pub fn segment_span(&self) -> Duration {
        self.max_age.map_or(Duration::MAX, |age| age / RETENTION_STEPS)
    }

    pub fn keeps_everything(&self) -> bool {
        self.max_age.is_none() && self.max_bytes.is_none() && self.tombstone_ttl.is_none()
    }
}

pub fn max_age(value: Value<'_>) -> Result<Duration, String> {
    interval(&name(value)?)
        .ok_or_else(|| "invalid_max_age (expected a number and Y, M, D, h, m or s, such as 7D)".into())
}

fn within(value: Value<'_>, least: u64, most: u64) -> Result<u64, String> {
    let number = natural(value)?;
    (least..=most)
        .contains(&number)
        .then_some(number)
        .ok_or_else(|| format!("\"expected {least} to {most}, got {number}\""))
}
