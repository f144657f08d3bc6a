//! What the engine tells a front end.

use std::ops::{AddAssign, SubAssign};

use super::{
    Browsed, ChannelNumber, DeliveryTag, Imported, Label, Listing, Message, Name, PublishTag, Refusal,
    Streamed,
};

/// A message of this size counts against its connection until it has been written to the socket.
pub const LARGE: usize = 512 << 10;

#[derive(Debug)]
pub struct Event {
    pub channel: ChannelNumber,
    pub kind: EventKind,
}

#[derive(Debug)]
pub enum EventKind {
    /// At least one, in order.
    Delivered {
        consumer: Name,
        deliveries: Vec<Delivery>,
        /// The sum of theirs.
        weight: usize,
    },
    Streamed(Box<Streamed>),
    /// The publish with this tag is safe, or else a queue turned it away. `multiple` says the same of
    /// all since the last confirm.
    Confirmed {
        tag: PublishTag,
        multiple: bool,
        accepted: bool,
    },
    /// A mandatory publish had no route.
    Returned(Message),
    /// The consumer's queue is gone.
    Cancelled {
        consumer: Name,
    },
    /// The connection's next publish waits for this alarm to end, or with none, it waits no more.
    Held(Option<Alarm>),
    /// The connection has been closed for this reason, and is served no more.
    Evicted(Box<str>),
    Replied(Label, Box<Reply>),
    /// The channel is closed: for the request with this label, or with the default label for none.
    Refused(Label, Box<Refusal>),
}

/// What the broker is short of, so that publishers wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    Disk,
    Memory,
}

impl Alarm {
    /// In RabbitMQ's words.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Disk => "low on disk",
            Self::Memory => "low on memory",
        }
    }
}

#[derive(Debug)]
pub struct Delivery {
    pub tag: DeliveryTag,
    /// The message may have been delivered before.
    pub redelivered: bool,
    /// Until it expires, or the largest number if it never does.
    pub seconds_left: u32,
    pub message: Message,
}

#[derive(Debug)]
pub enum Reply {
    Done,
    Exchange {
        created: bool,
    },
    Queue {
        name: Name,
        created: bool,
        ready: u64,
        consumers: usize,
    },
    /// How many ready messages a purge or a delete dropped.
    Dropped(u64),
    /// The consumer that was subscribed or cancelled.
    Consumer(Name),
    Got {
        delivery: Delivery,
        ready: u64,
    },
    Empty,
    Listing(Listing),
    Browsed(Browsed),
    Put {
        created: bool,
    },
    /// One for each declaration.
    Imported(Vec<Imported>),
}

/// The memory that events hold until their front end has taken them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// Deliveries to consumers, which wait while there are too many.
    pub deliveries: usize,
    /// Everything else. The connection's requests wait while there is too much.
    pub answers: usize,
}

impl Event {
    /// Whether it has a message that is [`LARGE`].
    pub fn is_large(&self) -> bool {
        self.weight().total() >= LARGE
            && match &self.kind {
                EventKind::Delivered { deliveries, .. } => deliveries.iter().any(|one| one.weight() >= LARGE),
                EventKind::Streamed(streamed) => {
                    streamed.portion.messages.iter().any(|(_, message)| message.as_bytes().len() >= LARGE)
                }
                _ => true,
            }
    }

    #[inline]
    pub fn weight(&self) -> Weight {
        let with = |message: &Message| size_of::<Self>() + message.as_bytes().len();
        let answers = match &self.kind {
            EventKind::Delivered { weight, .. } => return Weight { deliveries: *weight, answers: 0 },
            EventKind::Streamed(streamed) => {
                return Weight { deliveries: streamed.portion.weight, answers: 0 };
            }
            EventKind::Returned(message) => with(message),
            EventKind::Replied(_, reply) => match &**reply {
                Reply::Got { delivery, .. } => with(&delivery.message),
                _ => size_of::<Self>() + size_of::<Reply>(),
            },
            _ => size_of::<Self>(),
        };
        Weight { deliveries: 0, answers }
    }
}

impl Delivery {
    /// With an event of its own, which it may need.
    #[inline]
    pub fn weight(&self) -> usize {
        Self::weight_of(&self.message)
    }

    #[inline]
    pub fn weight_of(message: &Message) -> usize {
        size_of::<(Event, Self)>() + message.as_bytes().len()
    }
}

impl Weight {
    pub fn total(self) -> usize {
        self.deliveries + self.answers
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.deliveries += other.deliveries;
        self.answers += other.answers;
    }
}

impl SubAssign for Weight {
    fn sub_assign(&mut self, other: Self) {
        self.deliveries -= other.deliveries;
        self.answers -= other.answers;
    }
}
