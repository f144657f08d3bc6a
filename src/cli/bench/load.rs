//! The flags that describe a load, and their limits.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};

use super::body::STAMP_BYTES;
use crate::cli::error::{Context, Result, error};
use crate::cli::fields::{self, DELIVER_AFTER, DELIVER_AT, Field};
use crate::cli::values;
use crate::model::{MAX_BODY, TableBuf};

const MAX_BODY_BYTES: u64 = MAX_BODY as u64;
/// Each stream takes 8 bytes to follow.
const MAX_STREAMS: u64 = 10_000_000;
const DURATIONS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExchangeType {
    Direct,
    Fanout,
    Topic,
}

#[derive(Args)]
pub struct Load {
    /// Connections that publish, up to 10,000
    #[arg(long, value_name = "N", default_value = "1", value_parser = up_to::<usize>(10_000))]
    pub publishers: usize,
    /// Connections that consume, up to 10,000. They divide the queues among them, or share them
    #[arg(long, value_name = "N", default_value = "1", value_parser = up_to::<usize>(10_000))]
    pub consumers: usize,
    /// Queues, up to 100,000. Each publisher sends to all of them in turn
    #[arg(long, value_name = "N", default_value = "1", value_parser = up_to::<usize>(100_000))]
    pub queues: usize,
    /// The size of a body, from 16 bytes to 128MiB
    #[arg(long, default_value = "16", value_parser = size)]
    pub size: usize,
    /// Messages a second, from all publishers together [default: as many as the broker takes]
    #[arg(long, value_name = "N", value_parser = up_to::<u64>(100_000_000))]
    pub rate: Option<u64>,
    /// How long to publish, from 100ms to 7d
    #[arg(long, default_value = "10s", value_parser = duration)]
    duration: Duration,
    /// Publish N messages in all, however long that takes
    #[arg(long, value_name = "N", conflicts_with = "duration", value_parser = up_to::<u64>(1_000_000_000_000))]
    pub count: Option<u64>,
    /// Publish persistent messages
    #[arg(long)]
    pub persistent: bool,
    /// Use confirms, with up to N outstanding for each publisher [default: no confirms]
    #[arg(long, value_name = "N", value_parser = up_to::<usize>(1_000_000))]
    pub confirm: Option<usize>,
    /// Ack each message, with up to N unacked for each consumer and queue [default: no acks]
    #[arg(long, value_name = "N", value_parser = up_to::<u16>(65_535))]
    pub prefetch: Option<u16>,
    /// Nack and requeue this share of the messages, from 1 to 100, when they first come
    #[arg(long, value_name = "PERCENT", requires = "prefetch", value_parser = up_to::<u8>(100))]
    pub nack: Option<u8>,
    /// Publishers wait while N deliveries are outstanding, delayed ones too [default: 65,536, or 32MiB of them]
    #[arg(long, value_name = "N", value_parser = up_to::<usize>(100_000_000))]
    pub backlog: Option<usize>,
    /// With fanout, every queue gets every message
    #[arg(long, value_name = "TYPE", default_value = "direct")]
    pub exchange_type: ExchangeType,
    /// Add N bindings that match nothing, up to 1,000,000
    #[arg(long, value_name = "N", default_value = "0", value_parser = RangedU64ValueParser::<usize>::new().range(0..=1_000_000))]
    pub bindings: usize,
    /// Declare priority queues, and give messages the priorities 0 to N in turn
    #[arg(long, value_name = "N", value_parser = up_to::<u8>(255))]
    pub max_priority: Option<u8>,
    /// Give messages N values of the header x-message-key in turn, up to 10,000,000
    #[arg(long, value_name = "N", value_parser = up_to::<usize>(MAX_STREAMS))]
    pub keys: Option<usize>,
    /// Give each message a message-id of its own
    #[arg(long)]
    pub ids: bool,
    /// A header for every message, such as x-deliver-after=100ms; repeatable
    #[arg(long = "header", value_name = "K=V", value_parser = fields::header)]
    pub headers: Vec<Field>,
    /// An argument for every queue, such as x-queue-type=quorum; repeatable
    #[arg(long = "arg", value_name = "K=V", value_parser = fields::argument)]
    arguments: Vec<Field>,
    /// Give up when deliveries or confirms are due, and none comes for this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub timeout: Duration,
}

impl Load {
    /// Refuses flags that do not go together.
    pub fn check(&self) -> Result<()> {
        if self.exchange_type == ExchangeType::Fanout && self.bindings > 0 {
            return Err(error!(
                "every binding of a fanout exchange matches (use --bindings with direct or topic)"
            ));
        }
        match self.streams() {
            ..=MAX_STREAMS => Ok(()),
            streams => Err(error!(
                "publishers times queues times priorities times keys is {streams}, and the limit is {MAX_STREAMS}"
            )),
        }
    }

    pub fn streams(&self) -> u64 {
        [self.publishers, self.queues, self.priorities(), self.keys.unwrap_or(1)]
            .into_iter()
            .map(|count| count as u64)
            .product()
    }

    pub fn priorities(&self) -> usize {
        usize::from(self.max_priority.unwrap_or(0)) + 1
    }

    pub fn time_limit(&self) -> Option<Duration> {
        self.count.is_none().then_some(self.duration)
    }

    /// The most messages that the run may publish.
    pub fn message_limit(&self) -> u64 {
        let scheduled = |rate| (u128::from(rate) * self.duration.as_nanos()).div_ceil(1_000_000_000) as u64;
        self.count.or(self.rate.map(scheduled)).unwrap_or(u64::MAX)
    }

    /// Whether each stream must arrive in order. Competing consumers read their sockets in any order, and others
    /// pass a message that is nacked, unless the queue holds back a key's next message until the last is acked.
    /// Scheduled messages that are due together have no order.
    pub fn shows_order(&self) -> bool {
        let is_scheduled =
            self.headers.iter().any(|(key, _)| [DELIVER_AFTER, DELIVER_AT].contains(&key.as_str()));
        let is_ordered =
            self.arguments.iter().any(|(key, value)| key == "x-ordered-by-key" && *value == true);
        let waits_for_acks = is_ordered && self.keys.is_some() && self.prefetch.is_some();
        !is_scheduled && (waits_for_acks || self.consumers <= self.queues && self.nack.is_none())
    }

    pub fn queue_arguments(&self) -> Result<TableBuf> {
        let priority = self.max_priority.map(|most| ("x-max-priority".to_owned(), most.into()));
        fields::to_table(&fields::to_map(self.arguments.iter().cloned().chain(priority))?)
            .context("bad --arg")
    }
}

fn up_to<T: TryFrom<u64>>(most: u64) -> RangedU64ValueParser<T> {
    RangedU64ValueParser::new().range(1..=most)
}

fn size(text: &str) -> Result<usize> {
    match text.parse() {
        Ok(ByteSize(bytes)) if (STAMP_BYTES as u64..=MAX_BODY_BYTES).contains(&bytes) => Ok(bytes as usize),
        _ => Err(error!("a size is from 16 bytes to 128MiB, such as 256 or 64KiB")),
    }
}

fn duration(text: &str) -> Result<Duration> {
    let duration = values::duration(text)?;
    DURATIONS.contains(&duration).then_some(duration).ok_or_else(|| error!("it must be from 100ms to 7d"))
}
