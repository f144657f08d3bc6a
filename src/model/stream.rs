//! What clients and operators say to streams, and hear of them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{ChannelNumber, DeliveryTag, Load, Message, Name, Peer, Sequence, Timestamp};

/// Counts from 0. A message's sequence in its partition is its *offset*.
pub type PartitionNumber = u16;
pub const MAX_PARTITIONS: usize = 1024;

/// The arguments of a stream.
pub const PARTITIONS: &str = "x-partitions";
pub const MAX_AGE: &str = "x-max-age";
pub const SEGMENT_SIZE: &str = "x-stream-max-segment-size-bytes";
pub const COMPACT: &str = "x-compact";
pub const TOMBSTONE_TTL: &str = "x-tombstone-ttl";

/// These two are both arguments of a consumer and headers of a message.
pub const STREAM_OFFSET: &str = "x-stream-offset";
pub const STREAM_PARTITION: &str = "x-stream-partition";

/// The other arguments of a consumer.
pub const CONSUMER_GROUP: &str = "x-consumer-group";
pub const STREAM_FILTER: &str = "x-stream-filter";
pub const MATCH_UNFILTERED: &str = "x-stream-match-unfiltered";

/// The other headers of a message.
pub const MESSAGE_KEY: &str = "x-message-key";
pub const FILTER_VALUE: &str = "x-stream-filter-value";
/// A diverted publish with this stands for an offset that has no message.
pub const STREAM_GAP: &str = "x-hutchmq-gap";

/// Where to begin in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    First,
    Last,
    Next,
    Offset(Sequence),
    /// At the first message that arrived then or later.
    Time(Timestamp),
    Ago(Duration),
}

impl Start {
    /// Reads `first`, `last`, `next` or an [`interval`].
    pub fn from_word(word: &str) -> Option<Self> {
        match word {
            "first" => Some(Self::First),
            "last" => Some(Self::Last),
            "next" => Some(Self::Next),
            other => interval(other).map(Self::Ago),
        }
    }
}

/// Reads a whole number and one of RabbitMQ's units, such as `7D`. A month has 30 days, and a year 365.
pub fn interval(text: &str) -> Option<Duration> {
    const DAY: u64 = 86_400;
    let units = [('s', 1), ('m', 60), ('h', 3600), ('D', DAY), ('M', 30 * DAY), ('Y', 365 * DAY)];
    let (digits, seconds) =
        units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)))?;
    let count: u64 = digits.parse().ok().filter(|count| *count > 0)?;
    Some(Duration::from_secs(count.saturating_mul(seconds)))
}

/// Deliveries from one partition to one consumer, with consecutive tags. The front end adds to each message the
/// headers that say where it stands.
#[derive(Debug)]
pub struct Streamed {
    pub consumer: Name,
    pub first_tag: DeliveryTag,
    pub portion: Portion,
}

/// What a consumer takes from a partition at once.
#[derive(Debug, Default)]
pub struct Portion {
    pub partition: PartitionNumber,
    /// In order, each with its offset.
    pub messages: Vec<(Sequence, Message)>,
    /// The group may have had them before.
    pub redelivered: bool,
    /// The memory that they hold.
    pub weight: usize,
}

/// A change to a consumer group, which must have no members.
#[derive(Clone, Copy, Debug)]
pub enum GroupChange {
    /// Moves its offset in one partition or in all. A group that is not there is made, at the first offsets.
    Reset {
        to: Start,
        partition: Option<PartitionNumber>,
    },
    Delete,
}

#[derive(Debug)]
pub struct StreamStatus {
    pub name: Name,
    pub consumers: usize,
    /// In order of number.
    pub partitions: Vec<PartitionStatus>,
    /// In order of name.
    pub groups: Vec<GroupStatus>,
}

#[derive(Debug)]
pub struct PartitionStatus {
    /// No message is before the start, and the next one gets the end.
    pub offsets: Range<Sequence>,
    pub last: Option<Sequence>,
    /// The messages that are retained, with their whole sizes.
    pub load: Load,
    pub segments: usize,
    /// When the messages at the two ends of the offsets arrived.
    pub arrivals: Option<(Timestamp, Timestamp)>,
    /// The next offset to copy from another broker's stream.
    pub copied_below: Sequence,
}

#[derive(Debug)]
pub struct GroupStatus {
    pub name: Name,
    /// In order of arrival. One with no partition stands by.
    pub members: Vec<MemberStatus>,
    /// In order of number.
    pub partitions: Vec<CursorStatus>,
}

#[derive(Debug)]
pub struct MemberStatus {
    pub peer: Option<Arc<Peer>>,
    pub user: Name,
    pub channel: ChannelNumber,
    pub tag: Name,
}

/// Where a group stands in one partition.
#[derive(Debug)]
pub struct CursorStatus {
    /// Every message before this has been settled, or is no longer retained.
    pub offset: Sequence,
    /// The offsets from there to the partition's end.
    pub lag: u64,
    pub unacked: u64,
    /// The index of the member that the partition is assigned to.
    pub member: Option<usize>,
    /// That of the member that has the unacked messages, unless it has been cancelled. Another one waits for it.
    pub holder: Option<usize>,
}
