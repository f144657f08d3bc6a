//! Consumers that do not simply ack what they get.

use super::{MILLION, PEAK, QUEUE, RESTART, crash, drain, filled, start};
use crate::Bench;
use crate::broker::Broker;
use crate::bystander::Bystander;
use crate::client::{Consumer, Delivery, PERSISTENT, PREFETCH, Publisher};
use crate::measure::time;
use crate::report::{MiB, Speed};

/// A consumer without a prefetch limit, once it has had the whole queue.
pub fn hold_all(broker: &Broker, count: u64, mut each: impl FnMut(&mut Consumer, Delivery)) -> Consumer {
    let mut consumer = Consumer::of(broker.connect(), QUEUE, 0);
    for number in 0..count {
        let delivery = consumer.hold();
        assert_eq!(delivery.number, number, "a message out of turn");
        each(&mut consumer, delivery);
    }
    consumer.sync();
    consumer
}

pub fn alternate(bench: &Bench) {
    let (count, report) = (bench.scaled(2 * MILLION), &bench.report);
    let mut broker = filled(bench, count, 256);
    let consumer = hold_all(&broker, count, |consumer, delivery| {
        if delivery.number % 2 == 1 {
            consumer.ack(delivery);
        }
    });
    report.at_most("peak memory, holding", broker.peak(), PEAK);
    Bystander::with_baseline(&broker, report).watch(report, "closing the channel", || consumer.close());
    report.at_most("peak memory, holding and closing", broker.peak(), PEAK);
    crash(bench, &mut broker, QUEUE, RESTART, PEAK);
    drain(bench, &broker, (0..count).step_by(2));
    report.at_most("peak memory, restarting and draining", broker.peak(), PEAK);
}

/// First the front of the queue goes round and round, and then all of it goes back one by one.
pub fn requeue(bench: &Bench) {
    let (count, report) = (bench.scaled(MILLION), &bench.report);
    let mut broker = filled(bench, count, 256);
    let mut consumer = Consumer::of(broker.connect(), QUEUE, PREFETCH);
    let circling = time(|| {
        for _ in 0..2 * count {
            let delivery = consumer.hold();
            assert!(delivery.number < PREFETCH.into(), "a requeued message lost its place");
            consumer.requeue(delivery);
        }
    });
    consumer.close();
    report.note("requeues at the front", Speed::of(2 * count, circling));
    report.at_most("peak memory, requeuing the front", broker.peak(), PEAK);

    let mut bystander = Bystander::with_baseline(&broker, report);
    for round in 1..=2 {
        let mut held = Vec::new();
        let mut consumer = hold_all(&broker, count, |_, delivery| held.push(delivery));
        assert!(round == 1 || held.iter().all(|delivery| delivery.redelivered), "a requeue left no mark");
        consumer.cancel(0);
        held.into_iter().for_each(|delivery| consumer.requeue(delivery));
        bystander.watch(report, &format!("requeuing all, round {round}"), || consumer.close());
    }
    report.at_most("peak memory, requeuing all", broker.peak(), PEAK);
    crash(bench, &mut broker, QUEUE, RESTART, PEAK);
    drain(bench, &broker, 0..count);
    report.at_most("peak memory, restarting and draining", broker.peak(), PEAK);
}

pub fn unacked(bench: &Bench) {
    let (count, report) = (bench.scaled(MILLION), &bench.report);
    let broker = filled(bench, count, 1024);
    let mut consumer = hold_all(&broker, count, |_, _| ());
    report.at_most("peak memory, holding", broker.peak(), PEAK);
    Bystander::with_baseline(&broker, report).watch(report, "one ack for all", || {
        consumer.ack_all();
        consumer.close();
        broker.wait_for_deletions();
    });
    report.at_most("peak memory, holding and acking", broker.peak(), PEAK);
    assert_eq!(broker.connect().count(QUEUE), 0, "acked messages came back");
}

/// [`QUEUE`] has a consumer that never acks, and the other queues' consumers keep up.
pub fn fanout(bench: &Bench) {
    const EXCHANGE: &str = "amq.fanout";
    const OTHERS: u64 = 999;
    const STEP: u64 = 100;
    let (count, report) = (bench.scaled(20_000 / STEP) * STEP, &bench.report);
    let (broker, _) = start(bench, &[], 16);
    let (mut client, mut others) = (broker.connect(), Consumer::new(broker.connect(), PREFETCH));
    client.bind(EXCHANGE, QUEUE, "");
    for other in 0..OTHERS {
        let name = format!("other-{other}");
        client.declare(&name, &[]);
        client.bind(EXCHANGE, &name, "");
        others.subscribe(&name, other);
    }
    let mut publisher = Publisher::new(client, 256);
    let stalled = Consumer::of(broker.connect(), QUEUE, 10);
    others.sync();

    let mut next = [0; OTHERS as usize];
    let flowing = time(|| {
        for first in (0..count).step_by(STEP as usize) {
            (first..first + STEP).for_each(|number| publisher.publish(EXCHANGE, "", PERSISTENT, number));
            publisher.wait_for_confirms();
            for _ in 0..STEP * OTHERS {
                let Delivery { consumer, number, .. } = others.take();
                assert_eq!(number, next[consumer as usize], "a message out of turn");
                next[consumer as usize] += 1;
            }
        }
    });
    others.ack_all();
    others.close();
    report.note("deliveries", Speed::of(count * OTHERS, flowing));
    report.at_most("the data folder", MiB::of(broker.disk()), MiB(512.0));
    stalled.close();
    drain(bench, &broker, 0..count);
    report.at_most("peak memory", broker.peak(), PEAK);
}
