//! Names and numbers that identify things.

use std::ops::{Add, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::PartitionNumber;

/// The name of a queue, an exchange or a consumer, or a binding's key. At most 255 bytes.
pub type Name = Arc<str>;

/// The name of a queue or an exchange as a client gave it. Line breaks are dropped, as in RabbitMQ.
pub fn resource_name(text: &str) -> Name {
    text.replace(['\r', '\n'], "").into()
}

/// What the broker calls itself, and how the commands tell it from another.
pub const PRODUCT: &str = "HutchMQ";

/// The release whose behaviour the broker follows. Clients choose features by it.
pub const RABBITMQ_VERSION: &str = "4.2.0";

/// Names that start with this are a broker's to give.
pub const RESERVED: &str = "amq.";

/// The names of the queues behind direct reply-to start with this. Listings leave them out.
pub const REPLY_QUEUES: &str = "amq.rabbitmq.reply-to.";

/// With this before its name, a delayed exchange names the queue that holds its messages. No client sees that.
pub const DELAY_QUEUES: &str = "amq.hutchmq.delayed.";

/// The argument of a passive declare that sends a channel's publishes straight to that queue.
pub const DIVERT: &str = "x-hutchmq-divert";

/// What permissions and paths call the default exchange, whose real name is empty.
pub const DEFAULT_EXCHANGE: &str = "amq.default";

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl Add<u64> for $name {
            type Output = Self;

            fn add(self, steps: u64) -> Self {
                Self(self.0 + steps)
            }
        }
    )*};
}

counters! {
    /// Never reused, so a record about a deleted queue cannot touch its namesake.
    QueueId,
    /// A message's position in its lane.
    Sequence,
    /// Names the file of a run or a segment.
    RunId,
    /// The number of a batch in the journal. The first is 1, and there are no holes.
    Index,
    /// Never reused while the broker runs.
    ConnectionId,
    /// Numbers the deliveries on a channel, from 1.
    DeliveryTag,
    /// Numbers the publishes on a channel that confirms them, from 1.
    PublishTag,
}

impl RunId {
    const IS_SEGMENT: u64 = 1 << 62;

    /// The segment that has this number.
    pub fn to_segment(self) -> Self {
        Self(self.0 | Self::IS_SEGMENT)
    }

    pub fn is_segment(self) -> bool {
        self.0 & Self::IS_SEGMENT != 0
    }

    /// No two files have the same, whatever their kinds.
    pub fn number(self) -> u64 {
        self.0 & !Self::IS_SEGMENT
    }
}

impl Sequence {
    /// Far beyond any that a lane reaches, and far from overflowing.
    pub const LAST: Self = Self(1 << 62);
}

/// An index that has always committed, for what need not wait for the disk.
pub const AT_ONCE: Index = Index(0);

/// A channel's number on its connection.
pub type ChannelNumber = u16;

/// The messages of one priority in one queue, those of a [`Side`], or a stream's partition. It is one word, since
/// every unacked message has a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LaneId(u64);

/// A lane that consumers take nothing from. Its number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Its messages join the queue when they are due.
    Scheduled = 0,
    /// Its messages go back to their exchange when their `x-delay` is over.
    Delayed = 1,
    /// Each of its messages is a pack of the ids that the queue has accepted.
    Ids = 2,
}

impl LaneId {
    /// The low bits count through the priorities, the sides and the partitions.
    const BITS: u32 = 16;
    const FIRST_SIDE: u16 = 256;
    const FIRST_PARTITION: u16 = 512;

    pub fn new(queue: QueueId, priority: u8) -> Self {
        Self(queue.0 << Self::BITS | u64::from(priority))
    }

    pub fn beside(queue: QueueId, side: Side) -> Self {
        Self(queue.0 << Self::BITS | u64::from(Self::FIRST_SIDE + side as u16))
    }

    #[inline]
    pub fn of_partition(stream: QueueId, number: PartitionNumber) -> Self {
        Self(stream.0 << Self::BITS | u64::from(Self::FIRST_PARTITION + number))
    }

    /// Every lane that a queue can have.
    pub fn all_of(queue: QueueId) -> Range<Self> {
        Self::new(queue, 0)..Self::new(queue + 1, 0)
    }

    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub fn queue(self) -> QueueId {
        QueueId(self.0 >> Self::BITS)
    }

    /// Of a lane that is neither a side nor a partition.
    #[inline]
    pub fn priority(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub fn side(self) -> Option<Side> {
        (Self::FIRST_SIDE..Self::FIRST_PARTITION).contains(&(self.0 as u16)).then(|| match self.priority() {
            0 => Side::Scheduled,
            1 => Side::Delayed,
            _ => Side::Ids,
        })
    }

    #[inline]
    pub fn partition(self) -> Option<PartitionNumber> {
        (self.0 as u16).checked_sub(Self::FIRST_PARTITION)
    }

    /// Whether its messages wait for their time.
    #[inline]
    pub fn holds_until_due(self) -> bool {
        matches!(self.side(), Some(Side::Scheduled | Side::Delayed))
    }
}

/// Where one copy of a message stands. It keeps its place until it is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub lane: LaneId,
    pub sequence: Sequence,
}

impl Add<u64> for Place {
    type Output = Self;

    fn add(self, steps: u64) -> Self {
        Self { sequence: self.sequence + steps, ..self }
    }
}
