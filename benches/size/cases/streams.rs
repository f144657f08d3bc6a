//! Long streams.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::{MILLION, QUEUE, RESTART, fill, start, timed_fill, weigh};
use crate::broker::Broker;
use crate::client::{Argument, Consumer, PERSISTENT, PREFETCH, Properties, Publisher};
use crate::measure::{sleep_until, tail, time};
use crate::report::{Bytes, MiB, Percent, Speed};
use crate::{Bench, body};

const BODY_SIZE: usize = 256;
const PEAK: MiB = MiB(128.0);

fn read(broker: &Broker, arguments: &[Argument], prefetch: u16) -> Consumer {
    let mut consumer = Consumer::new(broker.connect(), prefetch);
    consumer.subscribe_with(QUEUE, 0, arguments);
    consumer.client.wire.flush();
    consumer
}

fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn long(bench: &Bench, full_count: u64, partitions: u64) {
    let (count, began) = (bench.scaled(full_count), unix_seconds());
    let (mut broker, mut publisher) =
        start(bench, &[Argument::Stream, Argument::Partitions(partitions)], BODY_SIZE);
    timed_fill(bench, &mut publisher, count, |to, number| to.publish("", QUEUE, PERSISTENT, number));
    let middle = began.midpoint(unix_seconds());
    bench.report.at_most("peak memory, filling", broker.peak(), PEAK);

    broker.kill();
    broker.start_again();
    let first = read(&broker, &[Argument::Offset(0)], 1).hold();
    bench.report.at_most("first delivery after kill -9", first.at - broker.started, RESTART);
    weigh(bench, &mut broker, count, publisher.payload_bytes, Bytes(24.0));

    let seek = |start| time(|| _ = read(&broker, &[start], 1).hold());
    let offsets = (0..20).map(|seed| Argument::Offset(body::random(seed) % (count / partitions)));
    bench.report.note("longest of 20 cold seeks by offset", offsets.map(seek).max().unwrap());
    bench.report.note("a cold seek by time", seek(Argument::Since(middle)));

    // Messages without a key go to the partitions in turns.
    let (mut group, mut next) = (
        read(&broker, &[Argument::Offset(0), Argument::Group("all")], PREFETCH),
        Vec::from_iter(0..partitions),
    );
    let take = |_| {
        let number = group.take().number;
        let expected = &mut next[(number % partitions) as usize];
        assert_eq!(number, *expected, "a message out of turn");
        *expected += partitions;
    };
    bench.report.note("replay by a group", Speed::of(count, time(|| (0..count).for_each(take))));
    bench.report.at_most("peak memory, replaying", broker.peak(), PEAK);
}

/// The reader behind takes a fixed share of the processors, as it would if it had a machine of its own.
pub fn behind(bench: &Bench) {
    const READ_EACH_MILLISECOND: u64 = 300;
    let count = bench.scaled(20 * MILLION);
    let (broker, mut publisher) = start(bench, &[Argument::Stream], BODY_SIZE);
    fill(&mut publisher, count, |_| PERSISTENT);
    broker.chill();
    let mut measure = |beside: &str| {
        bench.report.note(&format!("p99 from publish to delivery, {beside}"), tail_latency(&broker));
        let speed = Speed::of(count / 5, time(|| fill(&mut publisher, count / 5, |_| PERSISTENT)));
        bench.report.note(&format!("publishing, {beside}"), Speed(speed.0));
        speed.0
    };
    let (alone, is_over) = (measure("alone"), AtomicBool::new(false));
    let beside = thread::scope(|scope| {
        scope.spawn(|| {
            let (mut reader, began) = (read(&broker, &[Argument::Offset(0)], PREFETCH), Instant::now());
            for millisecond in
                (0..count / READ_EACH_MILLISECOND).take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                sleep_until(began + Duration::from_millis(millisecond));
                (0..READ_EACH_MILLISECOND).for_each(|_| _ = reader.take());
            }
        });
        let beside = measure("beside the reader");
        is_over.store(true, Ordering::Relaxed);
        beside
    });
    bench.report.note("publishing, against alone", Percent(100.0 * beside / alone));
}

fn tail_latency(broker: &Broker) -> Duration {
    let (mut publisher, mut reader) =
        (Publisher::new(broker.connect(), BODY_SIZE), read(broker, &[], PREFETCH));
    reader.sync();
    let round = |number| {
        let began = Instant::now();
        publisher.publish("", QUEUE, PERSISTENT, number);
        publisher.wait_for_confirms();
        reader.take().at - began
    };
    tail((0..5000).map(round).collect()).0
}

pub fn compacted(bench: &Bench) {
    let (count, keys) = (bench.scaled(20 * MILLION), bench.scaled(2 * MILLION));
    let (broker, mut publisher) = start(bench, &[Argument::Stream, Argument::Compact], BODY_SIZE);
    let keyed = |number| Properties { header: Some(("x-message-key", number % keys)), ..PERSISTENT };
    bench.report.note("fill", Speed::of(count, time(|| fill(&mut publisher, count, keyed))));
    let (mut client, filled) = (broker.connect(), Instant::now());
    while client.count(QUEUE) > 2 * keys {
        assert!(filled.elapsed() < Duration::from_secs(600), "replaced messages stay");
        thread::sleep(Duration::from_millis(100));
    }
    bench.report.note("until at most two messages are left for a key", filled.elapsed());
    let mut reader = read(&broker, &[Argument::Offset(count - keys)], PREFETCH);
    (count - keys..count)
        .for_each(|number| assert_eq!(reader.take().number, number, "a key's latest is missing"));
    bench.report.at_most("peak memory", broker.peak(), PEAK);
}
