//! Publishing in batches, within a window of confirms.

use std::time::Instant;

use super::wire::Field::{Bits, Short, U16, U32, U64};
use super::wire::{self, BODY, HEADER};
use super::{ACK, Client, QOS, QOS_OK};
use crate::body;

const BATCH_BYTES: usize = 128 << 10;
const BATCHES_AHEAD: usize = 3;

#[derive(Clone, Copy)]
pub struct Properties {
    pub persistent: bool,
    pub priority: Option<u8>,
    pub ttl_millis: Option<u64>,
    pub header: Option<(&'static str, u64)>,
    pub id: Option<u64>,
}

pub const PERSISTENT: Properties =
    Properties { persistent: true, priority: None, ttl_millis: None, header: None, id: None };
pub const TRANSIENT: Properties = Properties { persistent: false, ..PERSISTENT };

impl Properties {
    pub fn with_header(self, name: &'static str, value: u64) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    fn write(self, out: &mut Vec<u8>) {
        let is_there = [
            (13, self.header.is_some()),
            (12, true),
            (11, self.priority.is_some()),
            (8, self.ttl_millis.is_some()),
            (7, self.id.is_some()),
        ];
        U16(is_there.into_iter().map(|(bit, is_there)| u16::from(is_there) << bit).sum()).write(out);
        if let Some((name, value)) = self.header {
            [U32(name.len() as u32 + 10), Short(name), Bits(b'l'), U64(value)]
                .iter()
                .for_each(|field| field.write(out));
        }
        out.push(1 + u8::from(self.persistent));
        out.extend(self.priority);
        for number in self.ttl_millis.into_iter().chain(self.id) {
            Short(itoa::Buffer::new().format(number)).write(out);
        }
    }
}

pub struct Publisher {
    client: Client,
    body_size: usize,
    published: u64,
    confirmed: u64,
    /// The messages that may be unconfirmed when a batch is begun.
    pub window: u64,
    /// Of the bodies, properties, exchange names and routing keys so far.
    pub payload_bytes: u64,
    /// When each batch was begun. The last one is still open.
    pub begun: Vec<Instant>,
    /// When the broker had taken each batch, as the answer to a request behind it shows.
    pub taken: Vec<Instant>,
}

impl Publisher {
    pub fn new(mut client: Client, body_size: usize) -> Self {
        client.wire.put_method((85, 10), &[Bits(0)]);
        client.wire.expect((85, 11));
        let (begun, taken) = (vec![Instant::now()], Vec::new());
        Self { client, body_size, published: 0, confirmed: 0, window: 50_000, payload_bytes: 0, begun, taken }
    }

    /// The batch that the next message goes into.
    pub fn batch(&self) -> usize {
        self.begun.len() - 1
    }

    pub fn publish(&mut self, exchange: &str, key: &str, properties: Properties, number: u64) {
        let (wire, size) = (&mut self.client.wire, self.body_size);
        wire.put_method((60, 40), &[U16(0), Short(exchange), Short(key), Bits(0)]);
        wire.put_frame(HEADER, 1, |out| {
            [U16(60), U16(0), U64(size as u64)].iter().for_each(|field| field.write(out));
            let start = out.len();
            properties.write(out);
            self.payload_bytes += (exchange.len() + key.len() + out.len() - start + size) as u64;
        });
        wire.put_frame(BODY, 1, |out| body::write(out, number, size));
        self.published += 1;
        if wire.output.len() >= BATCH_BYTES {
            self.send(BATCHES_AHEAD, self.window);
        }
    }

    pub fn wait_for_confirms(&mut self) {
        self.send(0, 0);
    }

    fn send(&mut self, batches_ahead: usize, unconfirmed: u64) {
        let wire = &mut self.client.wire;
        wire.put_method(QOS, &[U32(0), U16(0), Bits(0)]);
        wire.flush();
        while self.begun.len() - self.taken.len() > batches_ahead
            || self.published - self.confirmed > unconfirmed
        {
            match wire.method() {
                (QOS_OK, _) => self.taken.push(wire.read_at),
                (ACK, fields) => {
                    let (tag, multiple) = (wire::number(&fields[..8]), fields[8] == 1);
                    assert!(
                        tag == self.confirmed + 1 || (multiple && tag > self.confirmed),
                        "a confirm out of turn"
                    );
                    self.confirmed = tag;
                }
                other => wire::unexpected(other),
            }
        }
        self.begun.push(Instant::now());
    }
}
