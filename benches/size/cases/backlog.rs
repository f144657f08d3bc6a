//! One deep queue.

use super::{PEAK, QUEUE, RESTART, crash, drain, start, timed_fill, weigh};
use crate::Bench;
use crate::client::{PERSISTENT, TRANSIENT};
use crate::report::Bytes;

pub fn persistent(bench: &Bench, full_count: u64, body_size: usize) {
    let count = bench.scaled(full_count);
    let (mut broker, mut publisher) = start(bench, &[], body_size);
    timed_fill(bench, &mut publisher, count, |to, number| to.publish("", QUEUE, PERSISTENT, number));
    bench.report.at_most("peak memory, filling", broker.peak(), PEAK);
    crash(bench, &mut broker, QUEUE, RESTART, PEAK);
    weigh(bench, &mut broker, count, publisher.payload_bytes, Bytes(24.0));
    drain(bench, &broker, 0..count);
    bench.report.at_most("peak memory, draining", broker.peak(), PEAK);
}

pub fn transient(bench: &Bench, full_count: u64, body_size: usize) {
    let count = bench.scaled(full_count);
    let (broker, mut publisher) = start(bench, &[], body_size);
    timed_fill(bench, &mut publisher, count, |to, number| to.publish("", QUEUE, TRANSIENT, number));
    bench.report.at_most("peak memory, filling", broker.peak(), PEAK);
    drain(bench, &broker, 0..count);
    bench.report.at_most("peak memory, filling and draining", broker.peak(), PEAK);
}
