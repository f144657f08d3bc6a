//! The flags that describe a load, and their limits.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, ValueEnum};

use super::body::STAMP_BYTES;
use super::name::RunName;
use crate::cli::error::{Context, Result, error};
use crate::cli::fields::{self, Field};
use crate::cli::values;
use crate::model::{DELIVER_AFTER, DELIVER_AT, MAX_BODY, MAX_PARTITIONS, PARTITIONS, QUEUE_TYPE, TableBuf};

const MAX_BODY_BYTES: u64 = MAX_BODY as u64;
/// Each strand takes 8 bytes to follow.
const MAX_STRANDS: u64 = 10_000_000;
/// Enough for the partitions to get about the same number of messages.
const KEYS_PER_PARTITION: usize = 100;
/// A stream delivers only against credit.
const STREAM_PREFETCH: u16 = 10_000;
const DURATIONS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExchangeType {
    Direct,
    Fanout,
    Topic,
}

#[derive(Args)]
#[command(group(ArgGroup::new("streams").conflicts_with_all(["nack", "max_priority"])))]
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
    /// Ack each message, with up to N unacked for each consumer and queue [default: no acks; for streams 10,000]
    #[arg(long, value_name = "N", value_parser = up_to::<u16>(65_535))]
    prefetch: Option<u16>,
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
    #[arg(long, value_name = "N", value_parser = up_to::<usize>(MAX_STRANDS))]
    message_keys: Option<usize>,
    /// Give each message a message-id of its own
    #[arg(long)]
    pub ids: bool,
    /// A header for every message, such as x-deliver-after=100ms; repeatable
    #[arg(long = "header", value_name = "K=V", value_parser = fields::header)]
    pub headers: Vec<Field>,
    /// An argument for every queue, such as x-queue-type=quorum; repeatable
    #[arg(long = "arg", value_name = "K=V", value_parser = fields::argument)]
    arguments: Vec<Field>,
    /// Declare streams in place of queues, and read them as they grow
    #[arg(long, group = "streams")]
    stream: bool,
    /// Declare streams, publish to them with no consumers, and leave them for --replay
    #[arg(long, group = "streams", requires_all = ["count", "confirm"])]
    #[arg(conflicts_with_all = ["consumers", "prefetch", "backlog", "duration"])]
    pub fill: bool,
    /// Read what --fill left from its first offset, and then delete it. --fill prints the flags to give
    #[arg(long, value_name = "NAME", group = "streams", requires = "count", value_parser = RunName::parse)]
    #[arg(conflicts_with_all = ["rate", "duration", "persistent", "confirm", "backlog", "bindings", "ids"])]
    #[arg(conflicts_with_all = ["headers", "arguments", "partitions"])]
    pub replay: Option<RunName>,
    /// Leave the streams for another --replay
    #[arg(long, requires = "replay", conflicts_with_all = ["stream", "fill"])]
    pub keep: bool,
    /// Give each stream N partitions, up to 1,024. Without --message-keys, messages get 100 keys for each
    #[arg(long, value_name = "N", requires = "streams", value_parser = up_to::<usize>(MAX_PARTITIONS as u64))]
    partitions: Option<usize>,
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
        if self
            .arguments
            .iter()
            .any(|(key, value)| key == PARTITIONS || key == QUEUE_TYPE && *value == "stream")
        {
            return Err(error!(
                "streams are read in their own way (use --stream or --fill, and --partitions)"
            ));
        }
        if self.fill && self.is_scheduled() {
            return Err(error!("--replay checks the order, and scheduled messages keep none (use --stream)"));
        }
        match self.strands() {
            ..=MAX_STRANDS => Ok(()),
            strands => Err(error!(
                "publishers times queues times priorities times keys is {strands}, and the limit is {MAX_STRANDS}"
            )),
        }
    }

    pub fn strands(&self) -> u64 {
        [self.publishers, self.queues, self.priorities(), self.keys().unwrap_or(1)]
            .into_iter()
            .map(|count| count as u64)
            .product()
    }

    pub fn has_streams(&self) -> bool {
        self.stream || self.fill || self.replay.is_some()
    }

    /// Only a key keeps messages in order across partitions.
    pub fn keys(&self) -> Option<usize> {
        self.message_keys
            .or(self.partitions.filter(|count| *count > 1).map(|count| count * KEYS_PER_PARTITION))
    }

    pub fn prefetch(&self) -> Option<u16> {
        self.prefetch.or(self.has_streams().then_some(STREAM_PREFETCH))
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

    /// The most that one publisher may send.
    pub fn share(&self, publisher: usize) -> u64 {
        self.message_limit().saturating_sub(publisher as u64).div_ceil(self.publishers as u64)
    }

    /// The flags with which a later run knows what this one has filled its streams with.
    pub fn replay_flags(&self, name: &str) -> String {
        let mut flags = format!("--replay {name} --count {} --size {}", self.message_limit(), self.size);
        let counts = [
            ("publishers", self.publishers),
            ("queues", self.queues),
            ("message-keys", self.keys().unwrap_or(1)),
        ];
        flags.extend(
            counts.iter().filter(|(_, count)| *count > 1).map(|(flag, count)| format!(" --{flag} {count}")),
        );
        if self.exchange_type == ExchangeType::Fanout {
            flags += " --exchange-type fanout";
        }
        flags
    }

    fn is_scheduled(&self) -> bool {
        self.headers.iter().any(|(key, _)| [DELIVER_AFTER, DELIVER_AT].contains(&key.as_str()))
    }

    /// Whether each strand must arrive in order. Competing consumers read their sockets in any order, and others
    /// pass a message that is nacked, unless the queue holds back a key's next message until the last is acked.
    /// A partition has one consumer at a time. Scheduled messages that are due together have no order.
    pub fn shows_order(&self) -> bool {
        let is_ordered =
            self.arguments.iter().any(|(key, value)| key == "x-ordered-by-key" && *value == true);
        let waits_for_acks = is_ordered && self.message_keys.is_some() && self.prefetch.is_some();
        !self.is_scheduled()
            && (self.has_streams() || waits_for_acks || self.consumers <= self.queues && self.nack.is_none())
    }

    pub fn queue_arguments(&self) -> Result<TableBuf> {
        let priority = self.max_priority.map(|most| ("x-max-priority".to_owned(), most.into()));
        let kind = self.has_streams().then(|| (QUEUE_TYPE.to_owned(), "stream".into()));
        let partitions = self.partitions.map(|count| (PARTITIONS.to_owned(), count.into()));
        let from_flags = [priority, kind, partitions].into_iter().flatten();
        fields::to_table(&fields::to_map(self.arguments.iter().cloned().chain(from_flags))?)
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
