//! A closed loop: messages are published in batches, as fast as earlier ones arrive.

use std::mem;
use std::time::{Duration, Instant};

use crate::client::{Client, Consumer, Delivery};

const BATCH: u64 = 500;
/// The most messages under way.
pub const WINDOW: u16 = 4000;

/// Which messages have been published, and which of those have arrived.
#[derive(Default)]
pub struct Tally {
    has_arrived: Vec<bool>,
    pub arrived: u64,
}

impl Tally {
    /// The number for a new message.
    pub fn issue(&mut self) -> u64 {
        self.has_arrived.push(false);
        self.has_arrived.len() as u64 - 1
    }

    pub fn mark(&mut self, number: u64) {
        assert!(!mem::replace(&mut self.has_arrived[number as usize], true), "message {number} came twice");
        self.arrived += 1;
    }

    pub fn under_way(&self) -> u64 {
        self.has_arrived.len() as u64 - self.arrived
    }
}

/// Publishes for `length`, waits for the rest, and returns the number of messages. `receive` marks at least one.
pub fn run(
    length: Duration,
    publisher: &mut Client,
    mut publish: impl FnMut(&mut Client, u64),
    mut receive: impl FnMut(&mut Tally),
) -> u64 {
    let (start, mut tally) = (Instant::now(), Tally::default());
    loop {
        while tally.under_way() + BATCH <= WINDOW.into() && start.elapsed() < length {
            (0..BATCH).for_each(|_| publish(publisher, tally.issue()));
            publisher.wire.flush();
        }
        if tally.under_way() == 0 {
            return tally.arrived;
        }
        receive(&mut tally);
    }
}

/// Takes a batch from one consumer, and acks it at once.
pub fn receive_batch(
    consumer: &mut Consumer,
    tally: &mut Tally,
    mut hold: impl FnMut(&mut Consumer) -> Delivery,
) {
    (0..BATCH).for_each(|_| tally.mark(hold(consumer).number));
    consumer.ack_all();
    consumer.client.wire.flush();
}
