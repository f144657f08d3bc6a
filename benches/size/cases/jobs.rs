//! Scheduling, retries, keys and ids by the million.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

use super::awkward::hold_all;
use super::expiry::{CLOCK_ERROR, report_lateness};
use super::{MILLION, PEAK, QUEUE, RESTART, crash, drain, fill, start, time_to_fill};
use crate::Bench;
use crate::body::random;
use crate::bystander::Bystander;
use crate::client::{Argument, Consumer, PERSISTENT, PREFETCH, Properties, Publisher};
use crate::measure::time;
use crate::report::{Bytes, MiB, Speed};

const DUE_A_MILLISECOND: u64 = 20;
const TIMED_MILLIS: u64 = 20_000;
const HOUR_MILLIS: u64 = 3_600_000;

/// They fall due at 20,000 a second from a cold cache, and the first 20 s are timed.
pub fn scheduled(bench: &Bench, body_size: usize) {
    let (count, report) = (bench.scaled(10 * MILLION), &bench.report);
    let lead = (2 * time_to_fill(bench, count, body_size) + Duration::from_secs(10)).as_millis() as u64;
    let (now, unix_now) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap());
    let offset = |number| random(number) % (count / DUE_A_MILLISECOND);
    let unix_due = |number| unix_now.as_millis() as u64 + lead + offset(number);
    let due = |number| now + (Duration::from_millis(unix_due(number)) - unix_now);

    let (mut broker, mut publisher) = start(bench, &[], body_size);
    let filling = time(|| {
        fill(&mut publisher, count, |number| PERSISTENT.with_header("x-deliver-at", unix_due(number)))
    });
    report.note("fill", Speed::of(count, filling));
    report.at_most("peak memory, filling", broker.peak(), MiB(128.0));
    broker.kill();
    broker.chill();
    broker.start_again();
    report.note("disk beside the journal", MiB::of(broker.disk_beside_journal()));

    let mut expected: HashSet<_> = (0..count).filter(|number| offset(*number) < TIMED_MILLIS).collect();
    let (mut consumer, mut lateness) = (Consumer::of(broker.connect(), QUEUE, PREFETCH), Vec::new());
    assert!(now.elapsed().as_millis() < lead.into(), "the fill took so long that messages are overdue");
    while !expected.is_empty() {
        let delivery = consumer.take();
        assert!(expected.remove(&delivery.number), "message {} is out of turn", delivery.number);
        assert!(delivery.at + CLOCK_ERROR >= due(delivery.number), "message {} is early", delivery.number);
        lateness.push(delivery.at - due(delivery.number));
    }
    consumer.ack_all();
    consumer.close();
    assert_eq!(broker.connect().purge(QUEUE), count - lateness.len() as u64, "the rest is not there");
    report_lateness(report, "20,000 a second", lateness);
    report.at_most("peak memory, restarting and delivering", broker.peak(), MiB(128.0));
}

pub fn retrying(bench: &Bench) {
    let (count, report) = (bench.scaled(MILLION) - 1, &bench.report);
    let (mut broker, mut publisher) =
        start(bench, &[Argument::RetryAfter(HOUR_MILLIS), Argument::RetryJitter(20)], 256);
    fill(&mut publisher, count, |_| PERSISTENT);
    let mut consumer = Consumer::of(broker.connect(), QUEUE, PREFETCH);
    Bystander::with_baseline(&broker, report).watch(report, "failing them all", || {
        for number in 0..count {
            let delivery = consumer.hold();
            assert_eq!(delivery.number, number, "a message came back early");
            consumer.requeue(delivery);
        }
        consumer.close();
    });
    report.at_most("peak memory", broker.peak(), MiB(128.0));
    publisher.publish("", QUEUE, PERSISTENT, count);
    publisher.wait_for_confirms();
    crash(bench, &mut broker, QUEUE, RESTART, MiB(128.0));
    assert_eq!(broker.connect().purge(QUEUE), count + 1, "a message is lost");
}

/// They come back from disk in no order, over 20 s.
pub fn retried(bench: &Bench) {
    let (count, report) = (bench.scaled(MILLION) / 2, &bench.report);
    let (broker, mut publisher) =
        start(bench, &[Argument::RetryAfter(2 * TIMED_MILLIS), Argument::RetryJitter(50)], 1024);
    fill(&mut publisher, count, |_| PERSISTENT);
    let mut consumer = Consumer::of(broker.connect(), QUEUE, PREFETCH);
    for _ in 0..count {
        let delivery = consumer.hold();
        consumer.requeue(delivery);
    }
    consumer.close();
    let last_due = Instant::now() + Duration::from_millis(2 * TIMED_MILLIS);
    let mut consumer = Consumer::of(broker.connect(), QUEUE, PREFETCH);
    let numbers: HashSet<_> = (0..count).map(|_| consumer.take().number).collect();
    assert_eq!(numbers.len() as u64, count, "a message came twice");
    report.note("the last is late by", last_due.elapsed());
    report.at_most("peak memory", broker.peak(), MiB(128.0));
}

/// Every second message has the key that is stuck, and the others have a key each.
pub fn stuck_key(bench: &Bench) {
    let (count, report) = (bench.scaled(MILLION) * 2, &bench.report);
    let (broker, mut publisher) = start(bench, &[Argument::OrderedByKey], 1024);
    fill(&mut publisher, count, |number| PERSISTENT.with_header("x-message-key", number * (number % 2)));
    let mut stuck = Consumer::of(broker.connect(), QUEUE, 1);
    assert_eq!(stuck.hold().number, 0);
    let mut others = Consumer::of(broker.connect(), QUEUE, PREFETCH);
    let passing = time(|| (1..count).step_by(2).for_each(|number| assert_eq!(others.take().number, number)));
    others.ack_all();
    others.close();
    report.note("the other keys", Speed::of(count / 2, passing));
    stuck.close();
    drain(bench, &broker, (0..count).step_by(2));
    report.at_most("peak memory", broker.peak(), PEAK);
}

pub fn many_keys(bench: &Bench) {
    let (keys, report) = (bench.scaled(MILLION), &bench.report);
    let (broker, mut publisher) = start(bench, &[Argument::OrderedByKey], 16);
    fill(&mut publisher, 2 * keys, |number| PERSISTENT.with_header("x-message-key", number % keys));
    let mut consumer = hold_all(&broker, keys, |_, _| ());
    Bystander::with_baseline(&broker, report).watch(report, "one ack for all", || {
        consumer.ack_all();
        (keys..2 * keys).for_each(|number| assert_eq!(consumer.hold().number, number));
    });
    report.note("peak memory", broker.peak());
}

pub fn ids(bench: &Bench) {
    let (count, report) = (bench.scaled(10 * MILLION), &bench.report);
    let (mut broker, mut publisher) = start(bench, &[Argument::DeduplicationWindow(HOUR_MILLIS)], 16);
    let with_id = |number| Properties { id: Some(number), ..PERSISTENT };
    report.note("fill", Speed::of(count, time(|| fill(&mut publisher, count, with_id))));
    report.note("peak memory, filling", broker.peak());
    assert_eq!(broker.connect().purge(QUEUE), count);

    broker.kill();
    broker.start_again();
    let mut publisher = Publisher::new(broker.connect(), 16);
    fill(&mut publisher, 1, with_id);
    report.note("first confirm after kill -9", broker.started.elapsed());
    report.note(
        "memory for an id, with the broker's own",
        Bytes(broker.peak().0 * f64::from(1 << 20) / count as f64),
    );
    report.note("duplicates", Speed::of(count, time(|| fill(&mut publisher, count, with_id))));
    assert_eq!(broker.connect().count(QUEUE), 0, "a duplicate was taken");
}
