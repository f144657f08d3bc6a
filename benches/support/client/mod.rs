//! An AMQP client of one channel, lean enough to leave the processor to the broker.

mod consumer;
mod publisher;
pub mod wire;

use std::net::SocketAddr;

pub use consumer::{Consumer, Delivery, PREFETCH};
pub use publisher::{PERSISTENT, Properties, Publisher, TRANSIENT};
use wire::Field::{Bits, Long, Short, U16, U32, U64};
use wire::{Id, Wire};

const QOS: Id = (60, 10);
const QOS_OK: Id = (60, 11);
pub const DECLARE: Id = (50, 10);
pub const DECLARE_OK: Id = (50, 11);
pub const ACK: Id = (60, 80);

/// An argument of a queue or a consumer.
pub enum Argument {
    MaxPriority(u64),
    MessageTtl(u64),
    DeadLetterExchange(&'static str),
    Quorum,
    OrderedByKey,
    DeduplicationWindow(u64),
    RetryAfter(u64),
    RetryJitter(u64),
    Stream,
    Partitions(u64),
    Compact,
    Offset(u64),
    /// In seconds since 1970.
    Since(u64),
    Group(&'static str),
}

impl Argument {
    fn write(&self, table: &mut Vec<u8>) {
        let (key, tag, value) = match *self {
            Self::MaxPriority(highest) => ("x-max-priority", b'l', U64(highest)),
            Self::MessageTtl(millis) => ("x-message-ttl", b'l', U64(millis)),
            Self::DeadLetterExchange(name) => ("x-dead-letter-exchange", b'S', Long(name.as_bytes())),
            Self::Quorum => ("x-queue-type", b'S', Long(b"quorum")),
            Self::Stream => ("x-queue-type", b'S', Long(b"stream")),
            Self::Partitions(count) => ("x-partitions", b'l', U64(count)),
            Self::Compact => ("x-compact", b't', Bits(1)),
            Self::Offset(offset) => ("x-stream-offset", b'l', U64(offset)),
            Self::Since(seconds) => ("x-stream-offset", b'T', U64(seconds)),
            Self::Group(name) => ("x-consumer-group", b'S', Long(name.as_bytes())),
            Self::OrderedByKey => ("x-ordered-by-key", b't', Bits(1)),
            Self::DeduplicationWindow(millis) => ("x-deduplication-window", b'l', U64(millis)),
            Self::RetryJitter(percent) => ("x-delayed-retry-jitter", b'l', U64(percent)),
            Self::RetryAfter(millis) => ("x-delayed-retry-min", b'l', U64(millis)),
        };
        [Short(key), Bits(tag), value].iter().for_each(|field| field.write(table));
    }
}

pub struct Client {
    pub wire: Wire,
}

impl Client {
    pub fn connect(address: SocketAddr, heartbeat_seconds: u16) -> Self {
        let mut wire = Wire::dial(address);
        wire.output.extend_from_slice(b"AMQP\0\0\x09\x01");
        wire.expect((10, 10));
        wire.put_method((10, 11), &[Long(&[]), Short("PLAIN"), Long(b"\0guest\0guest"), Short("en_US")]);
        wire.expect((10, 30));
        wire.put_method((10, 31), &[U16(1), U32(128 << 10), U16(heartbeat_seconds)]);
        wire.put_method((10, 40), &[Short("/"), Short(""), Bits(0)]);
        wire.expect((10, 41));
        wire.put_method((20, 10), &[Short("")]);
        wire.expect((20, 11));
        Self { wire }
    }

    /// Declares a durable queue without waiting.
    pub fn declare(&mut self, queue: &str, arguments: &[Argument]) {
        let mut table = Vec::new();
        arguments.iter().for_each(|argument| argument.write(&mut table));
        self.wire.put_method(DECLARE, &[U16(0), Short(queue), Bits(0b1_0010), Long(&table)]);
    }

    /// Binds without waiting.
    pub fn bind(&mut self, exchange: &str, queue: &str, key: &str) {
        self.bind_with(exchange, queue, key, &[]);
    }

    pub fn bind_with(&mut self, exchange: &str, queue: &str, key: &str, table: &[u8]) {
        let fields = [U16(0), Short(queue), Short(exchange), Short(key), Bits(1), Long(table)];
        self.wire.put_method((50, 20), &fields);
    }

    /// Waits until the broker has dealt with all that went before.
    pub fn sync(&mut self) {
        self.set_prefetch(0);
    }

    fn set_prefetch(&mut self, prefetch: u16) {
        self.wire.put_method(QOS, &[U32(0), U16(prefetch), Bits(0)]);
        self.wire.expect(QOS_OK);
    }

    /// The messages that are ready.
    pub fn count(&mut self, queue: &str) -> u64 {
        self.ask_count(queue);
        read_count(self.wire.expect(DECLARE_OK))
    }

    fn ask_count(&mut self, queue: &str) {
        self.wire.put_method(DECLARE, &[U16(0), Short(queue), Bits(1), Long(&[])]);
    }

    pub fn purge(&mut self, queue: &str) -> u64 {
        self.wire.put_method((50, 30), &[U16(0), Short(queue), Bits(0)]);
        wire::number(self.wire.expect((50, 31)))
    }

    pub fn delete(&mut self, queue: &str) -> u64 {
        self.wire.put_method((50, 40), &[U16(0), Short(queue), Bits(0)]);
        wire::number(self.wire.expect((50, 41)))
    }
}

fn read_count(declare_ok: &[u8]) -> u64 {
    wire::number(&declare_ok[1 + usize::from(declare_ok[0])..][..4])
}
