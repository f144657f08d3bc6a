//! A consumer that catches up on a quorum queue, while a publisher goes on as fast as it is confirmed.

use std::thread;
use std::time::{Duration, Instant};

use crate::Bench;
use crate::client::{Argument, Consumer, PERSISTENT, Publisher};
use crate::report::Speed;
use crate::rounds::{in_turns, rate};
use crate::side::{Queue, Side};

const BODY_SIZE: usize = 1024;
/// The least that waits when a round begins.
const BACKLOG: u64 = 130_000;
/// A round ends after this many messages, well before the newest 32 MiB, which may still be in memory.
const MOST_DRAINED: u64 = 90_000;
const LONGEST_ROUND: Duration = Duration::from_millis(1500);
/// Of confirms, and of deliveries.
const WINDOW: u16 = 2000;
const BATCH: u64 = 500;

pub fn run(bench: &Bench) {
    let sides = bench.sides();
    let mut loads = Vec::from_iter(sides.iter().map(Load::new));
    let [drain, publish] = in_turns(&mut loads, Load::round);
    bench.compare_rates("drain", Speed, &drain);
    bench.compare_rates("publish", Speed, &publish);
    loads.into_iter().for_each(Load::finish);
}

struct Load<'a> {
    source: Source<'a>,
    sink: Sink,
}

impl<'a> Load<'a> {
    fn new(side: &'a Side) -> Self {
        let mut publisher = Publisher::new(side.connect(), BODY_SIZE);
        publisher.window = WINDOW.into();
        let mut source = Source { queue: side.queue(&[Argument::Quorum]), publisher, published: 0 };
        source.publish_while(|published| published < WINDOW.into());
        let mut sink = Sink { consumer: Consumer::of(side.connect(), &source.queue.name, WINDOW), taken: 0 };
        sink.hold(WINDOW.into());
        Self { source, sink }
    }

    fn round(&mut self) -> [f64; 2] {
        let Self { source, sink } = self;
        source.publish_while(|published| published < sink.taken + BACKLOG);
        // The peer's files are not known, so it keeps the advantage of the system's cache.
        source.queue.side.broker.iter().for_each(|broker| broker.chill());
        thread::scope(|scope| {
            let drain = scope.spawn(|| rate(|| sink.drain()));
            let publish = rate(|| source.publish_while(|_| !drain.is_finished()));
            [drain.join().unwrap(), publish]
        })
    }

    fn finish(self) {
        let Self { source, sink: Sink { mut consumer, taken } } = self;
        consumer.take_exactly(&source.queue.name, taken..source.published);
        consumer.close();
    }
}

struct Source<'a> {
    queue: Queue<'a>,
    publisher: Publisher,
    published: u64,
}

impl Source<'_> {
    /// Returns the number of messages, once they are confirmed.
    fn publish_while(&mut self, goes_on: impl Fn(u64) -> bool) -> u64 {
        let before = self.published;
        while goes_on(self.published) {
            self.publisher.publish("", &self.queue.name, PERSISTENT, self.published);
            self.published += 1;
        }
        self.publisher.wait_for_confirms();
        self.published - before
    }
}

/// Between rounds it holds a full window unacked, so that the broker cannot send ahead.
struct Sink {
    consumer: Consumer,
    taken: u64,
}

impl Sink {
    fn drain(&mut self) -> u64 {
        let (start, before) = (Instant::now(), self.taken);
        self.ack();
        while self.taken - before < MOST_DRAINED && start.elapsed() < LONGEST_ROUND {
            self.hold(BATCH);
            self.ack();
        }
        self.hold(WINDOW.into());
        self.taken - before
    }

    fn hold(&mut self, count: u64) {
        for number in self.taken..self.taken + count {
            assert_eq!(self.consumer.hold().number, number, "a message out of turn");
        }
        self.taken += count;
    }

    fn ack(&mut self) {
        self.consumer.ack_all();
        self.consumer.client.wire.flush();
    }
}
