//! A deep backlog with 10 priorities and a TTL on each message.
//!
//! Half of it is in a queue that drops what expires, and half in one that dead-letters.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use super::expiry::{self, CLOCK_ERROR, Deadline, Pending};
use super::schedule::{self, DROPS, Schedule, is_lettered};
use super::{RESTART, crash, time_to_fill, timed_fill, weigh};
use crate::Bench;
use crate::broker::Broker;
use crate::client::Argument::{DeadLetterExchange, MaxPriority};
use crate::client::{Consumer, Delivery, PREFETCH, Properties, Publisher};
use crate::measure::{tail, time};
use crate::report::{Bytes, MiB, Speed};

const DROPPING: &str = "dropping";
const LETTERING: &str = "lettering";
const LETTERS: &str = "letters";
const PEAK: MiB = MiB(128.0);

fn queue_of(number: u64) -> &'static str {
    if is_lettered(number) { LETTERING } else { DROPPING }
}

pub fn run(bench: &Bench, full_count: u64, body_size: usize) {
    let (count, report) = (bench.scaled(full_count / 2) * 2, &bench.report);
    let schedule = Schedule::new(count, bench.scale, time_to_fill(bench, count, body_size));
    let mut broker = Broker::start(&bench.binary);
    let mut client = broker.connect();
    client.declare(DROPPING, &[MaxPriority(9)]);
    client.declare(LETTERING, &[MaxPriority(9), DeadLetterExchange("amq.fanout")]);
    client.declare(LETTERS, &[]);
    client.bind("amq.fanout", LETTERS, "");

    let mut publisher = Publisher::new(client, body_size);
    let mut pending = fill(bench, &mut publisher, count, &schedule);
    let lasting =
        |queue| count / 2 - pending.keys().filter(|&&number| queue_of(number) == queue).count() as u64;
    let queues = [DROPPING, LETTERING].map(|queue| (queue, lasting(queue)));
    report.at_most("peak memory, filling", broker.peak(), PEAK);
    crash(bench, &mut broker, DROPPING, RESTART, PEAK);
    weigh(bench, &mut broker, count, publisher.payload_bytes, Bytes(40.0));

    let mut letters = Consumer::of(broker.connect(), LETTERS, PREFETCH);
    let drops = expiry::Drops::new(&pending);
    let round = schedule.next_round();
    let taken = thread::scope(|scope| {
        let taken = scope.spawn(|| expiry::take_letters(&mut letters, &pending, &schedule, round));
        drops.time(report, broker.connect(), DROPPING, count / 2, schedule.span(round, DROPS));
        taken.join().unwrap()
    });
    expiry::judge_letters(report, taken, &mut pending, &schedule, round);
    letters.ack_all();
    letters.close();
    report.at_most("peak memory, expiring", broker.peak(), PEAK);

    // Later rounds fall due during the drain.
    let mut drained = 0;
    let draining = time(|| {
        drained = queues.map(|(queue, lasting)| drain(&broker, queue, lasting, &mut pending)).iter().sum()
    });
    report.note("drain", Speed::of(drained, draining));
    let mut letters = Consumer::of(broker.connect(), LETTERS, PREFETCH);
    while !pending.is_empty() {
        expiry::receive_letter(&mut pending, letters.take());
    }
    letters.take_exactly(LETTERS, 0..0);
    report.at_most("peak memory, expiring and draining", broker.peak(), PEAK);
}

fn fill(bench: &Bench, publisher: &mut Publisher, count: u64, schedule: &Schedule) -> Pending {
    let mut near = Vec::new();
    timed_fill(bench, publisher, count, |publisher, number| {
        let (batch, mut properties) = (publisher.batch(), schedule::lasting(number));
        if let Some(planned) = schedule.deadline(number)
            && let Some(ttl) = planned.checked_duration_since(publisher.begun[batch])
        {
            let millis = ttl.as_millis() as u64;
            properties = Properties { ttl_millis: Some(millis), ..properties };
            near.push((number, planned, batch, Duration::from_millis(millis)));
        }
        publisher.publish("", queue_of(number), properties, number);
    });
    let Publisher { begun, taken, .. } = publisher;
    let doubts = near.iter().map(|&(_, _, batch, _)| taken[batch] - begun[batch]);
    bench.report.note("doubt about when a TTL began, p99", tail(doubts.collect()).0);
    let deadline = |planned, batch: usize, ttl| Deadline {
        planned,
        earliest: begun[batch] + ttl,
        latest: taken[batch] + ttl,
    };
    near.into_iter().map(|(number, planned, batch, ttl)| (number, deadline(planned, batch, ttl))).collect()
}

/// Every lasting message must come, and no expired one, by priority and then in order. Returns how many came.
fn drain(broker: &Broker, queue: &str, lasting: u64, pending: &mut Pending) -> u64 {
    let order = |number| (Reverse(schedule::priority(number)), number);
    let mut near = Vec::from_iter(pending.keys().copied().filter(|&number| queue_of(number) == queue));
    near.sort_unstable_by_key(|&number| order(number));
    let mut near = near.into_iter().peekable();
    // The broker cannot have sent a message before we had the one that made room for it.
    let mut rooms = VecDeque::from(vec![Instant::now(); PREFETCH.into()]);
    let mut consumer = Consumer::of(broker.connect(), queue, PREFETCH);
    let (mut last, mut came) = (None, 0);

    let mut is_lasting = |Delivery { number, at, .. }| {
        assert!(queue_of(number) == queue && last < Some(order(number)), "message {number} is out of turn");
        (last, came) = (Some(order(number)), came + 1);
        rooms.push_back(at);
        let sent_after = rooms.pop_front().unwrap();
        while let Some(missing) = near.next_if(|&near| order(near) < order(number)) {
            excuse(pending, missing, at);
        }
        let Some(deadline) = near.next_if_eq(&number).and_then(|number| pending.remove(&number)) else {
            return true;
        };
        assert!(sent_after <= deadline.latest + CLOCK_ERROR, "message {number} was delivered expired");
        false
    };
    for _ in 0..lasting {
        while !is_lasting(consumer.take()) {}
    }
    consumer
        .take_rest(queue, |extra| assert!(!is_lasting(extra), "an expired or unknown message was delivered"));
    consumer.close();
    near.for_each(|missing| excuse(pending, missing, Instant::now()));
    came
}

/// A message that did not come in its turn must have been due. Its dead letter is still to come.
fn excuse(pending: &mut Pending, number: u64, turn: Instant) {
    assert!(pending[&number].earliest <= turn + CLOCK_ERROR, "message {number} is lost");
    if !is_lettered(number) {
        pending.remove(&number);
    }
}
