//! Very many queues.

use std::ops::Range;
use std::time::Duration;

use super::crash;
use crate::Bench;
use crate::broker::Broker;
use crate::client::{Consumer, PERSISTENT, PREFETCH, Publisher};
use crate::measure::time;
use crate::report::{Count, MiB, Speed};

const EXCHANGE: &str = "amq.direct";
const PEAK: MiB = MiB(160.0);
const HANDFUL: Count = Count(16.0);
const DRAINED_TOGETHER: u64 = 1000;

fn name(queue: u64) -> String {
    format!("queue-{queue}")
}

/// Each round gives every queue one message, so that a queue's messages lie far apart.
pub fn run(bench: &Bench, rounds: u64) {
    let (queues, report) = (bench.scaled(100_000), &bench.report);
    let names = Vec::from_iter((0..queues).map(name));
    let mut broker = Broker::start(&bench.binary);
    let mut client = broker.connect();
    let declaring = time(|| {
        for name in &names {
            client.declare(name, &[]);
            client.bind(EXCHANGE, name, name);
        }
        client.sync();
    });
    report.note("declaring and binding took", declaring);

    let (mut publisher, count) = (Publisher::new(client, 256), rounds * queues);
    let filling = time(|| {
        for (number, name) in (0..count).zip(names.iter().cycle()) {
            publisher.publish(EXCHANGE, name, PERSISTENT, number);
        }
        publisher.wait_for_confirms();
    });
    report.note("fill", Speed::of(count, filling));
    report.at_most("peak memory, filling", broker.peak(), PEAK);
    report.at_most("open files, filled", broker.open_files(), HANDFUL);

    crash(bench, &mut broker, &names[0], Duration::from_secs(2), PEAK);
    let mut consumer = Consumer::new(broker.connect(), PREFETCH);
    let mut files = 0.0_f64;
    let draining = time(|| {
        for first in (0..queues).step_by(DRAINED_TOGETHER as usize) {
            drain(&mut consumer, first..queues.min(first + DRAINED_TOGETHER), rounds, queues);
            files = files.max(broker.open_files().0);
        }
    });
    report.note("drain", Speed::of(count, draining));
    report.at_most("peak memory, restarting and draining", broker.peak(), PEAK);
    report.at_most("open files, draining", Count(files), HANDFUL);
}

fn drain(consumer: &mut Consumer, group: Range<u64>, rounds: u64, queues: u64) {
    group.clone().for_each(|queue| consumer.subscribe(&name(queue), queue));
    let mut next = Vec::from_iter(group.clone());
    for _ in 0..rounds * (group.end - group.start) {
        let delivery = consumer.take();
        let next = &mut next[(delivery.consumer - group.start) as usize];
        assert_eq!(delivery.number, *next, "a message out of turn");
        *next += queues;
    }
    consumer.ack_all();
    group.for_each(|queue| consumer.cancel(queue));
    consumer.sync();
}
