//! What a seed's streams and messages are like, in the model's terms and in the engine's.

use std::time::Duration;

use fastrand::Rng;

use super::super::mix::{limits, pick};
use super::super::plan::number;
use crate::engine::Buffers;
use crate::model::*;

/// A stream's place in [`Mix::streams`], which is also its name.
pub type Stream = usize;

/// This one is a classic queue that nobody reads, which makes it a log with one partition.
pub const QUEUE: Stream = 0;

pub const FANOUT: &str = "amq.fanout";

/// Each with the hash that Kafka gives it. They are more than a pass of a compaction has room for.
const KEYS: [(&str, i32); 5] = [
    ("21", -973_932_308),
    ("abc", 479_470_107),
    ("foobar", -790_332_482),
    ("a-little-bit-long-string", -985_981_536),
    ("", 275_646_681),
];

/// The value that filters look for.
pub const WANTED: &str = "wanted";

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub partitions: usize,
    pub max_age: Option<Duration>,
    pub max_bytes: Option<u64>,
    pub segment_size: u64,
    /// It is compacted if it has one.
    pub tombstone_ttl: Option<Duration>,
}

impl Plan {
    fn new(random: &mut Rng) -> Self {
        Self {
            partitions: pick(random, &[1, 1, 2, 3]),
            max_age: pick(random, &[None, None, None, Some(1), Some(8), Some(400)]).map(Duration::from_secs),
            max_bytes: pick(random, &[None, None, None, Some(600), Some(4000)]),
            segment_size: pick(random, &[100, 400, 1500, 100_000]),
            tombstone_ttl: random
                .bool()
                .then(|| Duration::from_millis(pick(random, &[0, 300, 3000, 600_000]))),
        }
    }

    pub fn definition(self, stream: Stream, partitions: usize) -> QueueDefinition {
        let age = self.max_age.map(|age| format!("{}s", age.as_secs()));
        let arguments = [
            Some((QUEUE_TYPE, Value::text("stream"))),
            number(PARTITIONS, Some(partitions as u64)),
            age.as_deref().map(|age| (MAX_AGE, Value::text(age))),
            number("x-max-length-bytes", self.max_bytes),
            number(SEGMENT_SIZE, Some(self.segment_size)),
            self.tombstone_ttl.map(|_| (COMPACT, Value::Bool(true))),
            number(TOMBSTONE_TTL, self.tombstone_ttl.map(|ttl| ttl.as_millis() as u64)),
        ];
        let arguments = arguments.into_iter().flatten().filter(|_| stream != QUEUE).collect();
        QueueDefinition { name: stream.to_string().into(), durable: true, auto_delete: false, arguments }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Post {
    pub number: u32,
    /// A stream, or else the fanout.
    pub to: Option<Stream>,
    persistent: bool,
    /// It has at least one of these two.
    pub key: Option<u8>,
    pub partition: Option<u8>,
    /// Whether its filter value is the wanted one.
    pub is_wanted: Option<bool>,
    body_size: usize,
}

impl Post {
    pub fn message(self) -> Message {
        let headers = [
            self.key.map(|key| (MESSAGE_KEY, Value::text(KEYS[usize::from(key)].0))),
            number(STREAM_PARTITION, self.partition),
            self.is_wanted.map(|is| (FILTER_VALUE, Value::text(if is { WANTED } else { "other" }))),
        ];
        let (headers, id): (TableBuf, _) = (headers.into_iter().flatten().collect(), self.number.to_string());
        let properties = Properties {
            delivery_mode: self.persistent.then_some(PERSISTENT),
            message_id: Some(id.as_bytes()),
            headers: Some(headers.as_table()),
            ..Properties::default()
        };
        let (exchange, key) = self.to.map_or((FANOUT, String::new()), |stream| ("", stream.to_string()));
        Message::for_test(exchange, &key, properties, &vec![self.number as u8; self.body_size])
    }

    pub fn partition_among(self, count: usize) -> usize {
        let by_key = self.key.map(|key| (KEYS[usize::from(key)].1 & i32::MAX) as usize);
        self.partition.map(usize::from).or(by_key).unwrap() % count
    }

    pub fn is_tombstone(self) -> bool {
        self.key.is_some() && self.body_size == 0
    }
}

#[derive(Debug)]
pub struct Mix {
    pub limits: Buffers,
    pub streams: Vec<Plan>,
    pub connections: usize,
    /// The most messages that a client publishes at once.
    pub burst: u32,
    keys: u8,
    /// The share of messages that have a key, have no body, and are large.
    keyed: f64,
    empty: f64,
    large: f64,
}

impl Mix {
    pub fn new(random: &mut Rng) -> Self {
        let queue = Plan { partitions: 1, ..Plan::default() };
        Self {
            limits: limits(random),
            streams: [queue].into_iter().chain((0..random.u8(1..3)).map(|_| Plan::new(random))).collect(),
            connections: random.usize(1..4),
            burst: pick(random, &[1, 3, 6, 12]),
            keys: pick(random, &[1, 2, 4, KEYS.len() as u8]),
            keyed: pick(random, &[0.3, 0.9, 1.0]),
            empty: pick(random, &[0.05, 0.3]),
            large: pick(random, &[0.0, 0.0, 0.02]),
        }
    }

    /// All that it goes to have so many `partitions`.
    pub fn post(&self, number: u32, to: Option<Stream>, partitions: usize, random: &mut Rng) -> Post {
        let key = (random.f64() < self.keyed).then(|| random.u8(..self.keys));
        Post {
            number,
            to,
            // A stream keeps the others too.
            persistent: to.is_none() || random.bool(),
            key,
            partition: (key.is_none() || random.u8(..8) == 0).then(|| random.u8(..partitions as u8)),
            is_wanted: pick(random, &[None, Some(true), Some(false)]),
            body_size: match random.f64() {
                draw if draw < self.large => SHARED_FROM,
                draw if draw < self.empty => 0,
                _ => random.usize(1..60),
            },
        }
    }
}
