//! Taking deliveries, each checked to be whole, and settling them.

use std::time::Instant;

use super::wire::Field::{Bits, Long, Short, U16, U64};
use super::wire::{self, BODY, HEADER, Id};
use super::{ACK, Argument, Client, DECLARE_OK, read_count};
use crate::body;

pub const PREFETCH: u16 = 4000;
const ACK_EVERY: u64 = 500;
const DELIVER: Id = (60, 60);

#[derive(Clone, Copy)]
pub struct Delivery {
    pub consumer: u64,
    pub tag: u64,
    pub redelivered: bool,
    pub number: u64,
    pub at: Instant,
}

pub struct Consumer {
    pub client: Client,
    delivered: u64,
    acked: u64,
}

impl Consumer {
    /// A prefetch of 0 is no limit.
    pub fn new(mut client: Client, prefetch: u16) -> Self {
        client.set_prefetch(prefetch);
        Self { client, delivered: 0, acked: 0 }
    }

    pub fn of(client: Client, queue: &str, prefetch: u16) -> Self {
        let mut consumer = Self::new(client, prefetch);
        consumer.subscribe(queue, 0);
        consumer.client.wire.flush();
        consumer
    }

    pub fn subscribe(&mut self, queue: &str, consumer: u64) {
        self.subscribe_with(queue, consumer, &[]);
    }

    pub fn subscribe_with(&mut self, queue: &str, consumer: u64, arguments: &[Argument]) {
        let mut table = Vec::new();
        arguments.iter().for_each(|argument| argument.write(&mut table));
        let fields = [U16(0), Short(queue), Short(&consumer.to_string()), Bits(0b1000), Long(&table)];
        self.client.wire.put_method((60, 20), &fields);
    }

    pub fn cancel(&mut self, consumer: u64) {
        self.client.wire.put_method((60, 30), &[Short(&consumer.to_string()), Bits(1)]);
    }

    /// The next delivery, which is the caller's to settle.
    pub fn hold(&mut self) -> Delivery {
        self.hold_with(|_| ())
    }

    /// Shows its encoded properties to `inspect`.
    pub fn hold_with(&mut self, inspect: impl FnOnce(&[u8])) -> Delivery {
        self.delivery_or_count(inspect).expect("a count that nobody asked for")
    }

    /// The next delivery. It is acked together with its neighbours.
    pub fn take(&mut self) -> Delivery {
        if self.delivered - self.acked >= ACK_EVERY || !self.client.wire.has_input() {
            self.ack_all();
            self.client.wire.flush();
        }
        self.hold()
    }

    /// Takes deliveries until the queue is empty.
    pub fn take_rest(&mut self, queue: &str, mut each: impl FnMut(Delivery)) {
        loop {
            self.ack_all();
            self.client.ask_count(queue);
            let ready = loop {
                match self.delivery_or_count(|_| ()) {
                    Ok(delivery) => each(delivery),
                    Err(ready) => break ready,
                }
            };
            if ready == 0 {
                return self.ack_all();
            }
        }
    }

    /// The queue must hold exactly these messages, in this order.
    pub fn take_exactly(&mut self, queue: &str, numbers: impl Iterator<Item = u64>) {
        numbers.for_each(|number| assert_eq!(self.take().number, number, "a message out of turn"));
        self.take_rest(queue, |extra| panic!("message {} is one too many", extra.number));
    }

    fn delivery_or_count(&mut self, inspect: impl FnOnce(&[u8])) -> Result<Delivery, u64> {
        let wire = &mut self.client.wire;
        let fields = match wire.method() {
            (DELIVER, fields) => fields,
            (DECLARE_OK, fields) => return Err(read_count(fields)),
            other => wire::unexpected(other),
        };
        let (digits, fields) = fields[1..].split_at(fields[0].into());
        let consumer = digits.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0'));
        let (tag, redelivered) = (wire::number(&fields[..8]), fields[8] == 1);
        inspect(&wire.frame(HEADER)[12..]);
        let number = body::number(wire.frame(BODY));
        self.delivered = tag;
        Ok(Delivery { consumer, tag, redelivered, number, at: wire.read_at })
    }

    pub fn ack(&mut self, delivery: Delivery) {
        self.client.wire.put_method(ACK, &[U64(delivery.tag), Bits(0)]);
    }

    pub fn ack_all(&mut self) {
        if self.acked < self.delivered {
            self.client.wire.put_method(ACK, &[U64(self.delivered), Bits(1)]);
            self.acked = self.delivered;
        }
    }

    pub fn requeue(&mut self, delivery: Delivery) {
        self.client.wire.put_method((60, 90), &[U64(delivery.tag), Bits(1)]);
    }

    /// Waits until the broker has dealt with all that went before. No delivery may be on its way.
    pub fn sync(&mut self) {
        self.client.sync();
    }

    /// Once this returns, the acks are safe and the rest has gone back.
    pub fn close(mut self) {
        let wire = &mut self.client.wire;
        let goodbye = [U16(200), Short(""), U16(0), U16(0)];
        wire.put_method((20, 40), &goodbye);
        loop {
            match wire.method() {
                (DELIVER, _) => [HEADER, BODY].into_iter().for_each(|kind| _ = wire.frame(kind)),
                ((20, 41), _) => break,
                other => wire::unexpected(other),
            }
        }
    }
}
