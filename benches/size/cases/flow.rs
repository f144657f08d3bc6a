//! Messages that stay unacked while many others pass.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::{PEAK, QUEUE, start};
use crate::Bench;
use crate::client::{Consumer, PERSISTENT, PREFETCH};
use crate::measure::{highest_during, time};
use crate::report::{MiB, Speed};

const BODY_SIZE: usize = 1024;
/// The publisher and the consumer keep in step by this many messages.
const STEP: u64 = 4096;
/// The consumer stays 96 MiB behind, so that every message goes through a run.
const STEPS_BEHIND: u64 = 24;

/// Leaves the first message unacked, and from there one in every `period`.
pub fn run(bench: &Bench, period: u64) {
    let steps = bench.scaled((20 << 30) / BODY_SIZE as u64) / STEP;
    let stuck = (0..steps * STEP).step_by(period as usize);
    let (broker, mut publisher) = start(bench, &[], BODY_SIZE);
    let prefetch = u16::try_from(stuck.clone().count()).unwrap() + PREFETCH;
    let mut consumer = Consumer::of(broker.connect(), QUEUE, prefetch);

    let (allow, allowed) = mpsc::sync_channel(1);
    let publish = move || {
        for step in 0..steps {
            (step * STEP..(step + 1) * STEP)
                .for_each(|number| publisher.publish("", QUEUE, PERSISTENT, number));
            if step >= STEPS_BEHIND {
                allow.send(()).unwrap();
            }
        }
        publisher.wait_for_confirms();
    };
    let consume = move || {
        for number in 0..steps * STEP {
            if number % STEP == 0 {
                // This fails, and so waits no more, once the publisher is done.
                let _ = allowed.recv();
            }
            let delivery = consumer.hold();
            assert_eq!(delivery.number, number, "a message out of turn");
            if number % period != 0 {
                consumer.ack(delivery);
            }
        }
        consumer.close();
    };
    let flow = || {
        thread::scope(|scope| {
            scope.spawn(publish);
            consume();
        });
    };
    let flow = || bench.report.note("flow", Speed::of(steps * STEP, time(flow)));
    let disk = highest_during(Duration::from_millis(20), || broker.disk(), flow);
    bench.report.at_most("peak of the data folder", MiB::of(disk), MiB(512.0));
    bench.report.at_most("peak memory", broker.peak(), PEAK);
    Consumer::of(broker.connect(), QUEUE, PREFETCH).take_exactly(QUEUE, stuck);
}
