//! Ten million messages go at once, and nobody else should notice.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{MILLION, PEAK, QUEUE, fill, filled, start, time_to_fill};
use crate::Bench;
use crate::body::random;
use crate::bystander::Bystander;
use crate::client::{Argument, Client, Consumer, PERSISTENT, PREFETCH, Properties};
use crate::measure::sleep_until;
use crate::report::{MiB, Percent};

const COUNT: u64 = 10 * MILLION;
const BODY_SIZE: usize = 16;
/// Messages' own TTLs differ by up to this, so that they do not expire in the queue's order.
const SPREAD_MILLIS: u64 = 2000;

pub fn purge(bench: &Bench) {
    remove(bench, "the purge", BODY_SIZE, Client::purge);
}

pub fn delete(bench: &Bench) {
    remove(bench, "the delete", 1024, Client::delete);
}

fn remove(bench: &Bench, what: &str, body_size: usize, remove: fn(&mut Client, &str) -> u64) {
    let count = bench.scaled(COUNT);
    let broker = filled(bench, count, body_size);
    let mut client = broker.connect();
    let mut bystander = Bystander::with_baseline(&broker, &bench.report);
    bystander.watch(&bench.report, what, || {
        assert_eq!(remove(&mut client, QUEUE), count);
        broker.wait_for_deletions();
    });
    bench.report.at_most("peak memory", broker.peak(), PEAK);
    bench.report.note("disk beside the journal afterwards", MiB::of(broker.disk_beside_journal()));
}

pub fn own_ttl(bench: &Bench) {
    let ttl = outlasting_the_fill(bench);
    let properties =
        |number| Properties { ttl_millis: Some(ttl + random(number) % SPREAD_MILLIS), ..PERSISTENT };
    expire(bench, &[], properties, ttl + SPREAD_MILLIS, MiB(128.0));
}

pub fn queue_ttl(bench: &Bench) {
    let ttl = outlasting_the_fill(bench);
    expire(bench, &[Argument::MessageTtl(ttl)], |_| PERSISTENT, ttl, PEAK);
}

fn outlasting_the_fill(bench: &Bench) -> u64 {
    (2 * time_to_fill(bench, bench.scaled(COUNT), BODY_SIZE)).as_millis() as u64 + 10_000
}

/// The process is held still until every deadline has passed, so that they all fall due in one moment.
fn expire(
    bench: &Bench,
    arguments: &[Argument],
    properties: impl Fn(u64) -> Properties,
    longest_ttl: u64,
    peak: MiB,
) {
    let count = bench.scaled(COUNT);
    let (broker, mut publisher) = start(bench, arguments, BODY_SIZE);
    fill(&mut publisher, count, properties);
    let all_due = Instant::now() + Duration::from_millis(longest_ttl + 100);
    let mut bystander = Bystander::with_baseline(&broker, &bench.report);
    let (mut client, mut consumer) = (broker.connect(), Consumer::new(broker.connect(), PREFETCH));
    let waiting = Percent(100.0 * client.count(QUEUE) as f64 / count as f64);
    bench.report.at_least("messages that outlasted the fill", waiting, Percent(100.0));

    broker.signal(Signal::STOP);
    sleep_until(all_due);
    broker.signal(Signal::CONT);
    bystander.watch(&bench.report, "the expiry", || {
        // It subscribes while the broker is far behind with the deadlines, and must get nothing.
        consumer.subscribe(QUEUE, 0);
        consumer.sync();
        while client.count(QUEUE) > 0 {
            assert!(all_due.elapsed() < Duration::from_secs(300), "the messages do not expire");
            sleep(Duration::from_millis(20));
        }
        consumer.take_rest(QUEUE, |expired| panic!("message {} was delivered expired", expired.number));
    });
    bench.report.at_most("peak memory", broker.peak(), peak);
    bench.report.note("disk beside the journal afterwards", MiB::of(broker.disk_beside_journal()));
}
