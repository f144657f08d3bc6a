//! What applications ask of a broker, beyond what filling and draining take.

use crate::body;
use crate::client::wire::Field::{Bits, Long, Short, U16, U64};
use crate::client::wire::{self, BODY, HEADER};
use crate::client::{ACK, Client, DECLARE, DECLARE_OK};

/// Small, so that the cost of a pattern does not hide behind that of copying.
const BODY_SIZE: usize = 16;
/// No properties at all, which makes a message transient.
pub const BARE: &[u8] = &[0, 0];

impl Client {
    /// Returns the name that the broker chose.
    pub fn declare_exclusive(&mut self) -> String {
        self.wire.put_method(DECLARE, &[U16(0), Short(""), Bits(0b100), Long(&[])]);
        short(self.wire.expect(DECLARE_OK)).0.into()
    }

    /// Waits until the consumer is in place. Its number is 0.
    pub fn consume(&mut self, queue: &str, no_ack: bool) {
        let fields = [U16(0), Short(queue), Short("0"), Bits(u8::from(no_ack) << 1), Long(&[])];
        self.wire.put_method((60, 20), &fields);
        self.wire.expect((60, 21));
    }

    /// The message goes out with the next flush, or the next wait for input.
    pub fn publish(&mut self, exchange: &str, key: &str, properties: &[u8], number: u64) {
        self.wire.put_method((60, 40), &[U16(0), Short(exchange), Short(key), Bits(0)]);
        self.wire.put_frame(HEADER, 1, |out| {
            [U16(60), U16(0), U64(BODY_SIZE as u64)].iter().for_each(|field| field.write(out));
            out.extend_from_slice(properties);
        });
        self.wire.put_frame(BODY, 1, |out| body::write(out, number, BODY_SIZE));
    }

    /// The number of the first message, which must be there. Its ack goes out with the next request.
    pub fn get(&mut self, queue: &str) -> u64 {
        self.wire.put_method((60, 70), &[U16(0), Short(queue), Bits(0)]);
        let tag = wire::number(&self.wire.expect((60, 71))[..8]);
        self.wire.frame(HEADER);
        let number = body::number(self.wire.frame(BODY));
        self.wire.put_method(ACK, &[U64(tag), Bits(0)]);
        number
    }

    /// No delivery may be on its way.
    pub fn close(mut self) {
        self.wire.put_method((10, 50), &[U16(200), Short(""), U16(0), U16(0)]);
        self.wire.expect((10, 51));
    }
}

/// A short string, and what follows it.
pub fn short(fields: &[u8]) -> (&str, &[u8]) {
    let (text, rest) = fields[1..].split_at(fields[0].into());
    (str::from_utf8(text).unwrap(), rest)
}

/// An encoded table of strings.
pub fn table<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<u8> {
    encode(entries.into_iter().flat_map(|(key, value)| [Short(key), Bits(b'S'), Long(value.as_bytes())]))
}

pub fn encode<'a>(fields: impl IntoIterator<Item = wire::Field<'a>>) -> Vec<u8> {
    let mut out = Vec::new();
    fields.into_iter().for_each(|field| field.write(&mut out));
    out
}

/// The flags that say which properties follow, in this order.
pub mod flag {
    pub const CONTENT_TYPE: u16 = 1 << 15;
    pub const HEADERS: u16 = 1 << 13;
    pub const CORRELATION_ID: u16 = 1 << 10;
    pub const REPLY_TO: u16 = 1 << 9;
    pub const MESSAGE_ID: u16 = 1 << 7;
    pub const TIMESTAMP: u16 = 1 << 6;
}
