//! A client that polls.

use std::time::Duration;

use crate::Bench;
use crate::measure::time;
use crate::report::Speed;
use crate::requests::BARE;
use crate::rounds::{ROUND, in_turns};
use crate::side::Side;

const REFILL: u64 = 1000;

pub fn run(bench: &Bench) {
    let [rates] = in_turns(&mut bench.sides(), |side| [round(side)]);
    bench.compare_rates("gets", Speed, &rates);
}

/// Only the gets are timed.
fn round(side: &Side) -> f64 {
    let (queue, mut client) = (side.queue(&[]), side.connect());
    let (mut count, mut took) = (0, Duration::ZERO);
    while took < ROUND {
        let numbers = count..count + REFILL;
        numbers.clone().for_each(|number| client.publish("", &queue.name, BARE, number));
        // A broker may count ahead of the publishes that it has yet to enqueue.
        let is_filled = (0..REFILL).any(|_| client.count(&queue.name) == REFILL);
        assert!(is_filled, "a message did not arrive");
        took += time(|| numbers.for_each(|number| assert_eq!(client.get(&queue.name), number)));
        count += REFILL;
    }
    client.close();
    Speed::of(count, took).0
}
