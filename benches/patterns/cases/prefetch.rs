//! A pool of workers that take one message at a time.

use crate::client::Consumer;
use crate::crowd::Crowd;
use crate::report::Speed;
use crate::requests::BARE;
use crate::rounds::{ROUND, in_turns, rate};
use crate::side::Side;
use crate::{Bench, stream};

const WORKERS: usize = 100;

pub fn run(bench: &Bench) {
    let [rates] = in_turns(&mut bench.sides(), |side| [round(side)]);
    bench.compare_rates("deliveries", Speed, &rates);
}

fn round(side: &Side) -> f64 {
    let queue = side.queue(&[]);
    let worker = |_| {
        let mut consumer = Consumer::new(side.connect(), 1);
        consumer.client.consume(&queue.name, false);
        consumer
    };
    let (mut publisher, mut workers) = (side.connect(), Crowd::new((0..WORKERS).map(worker).collect()));
    let rate = rate(|| {
        stream::run(
            ROUND,
            &mut publisher,
            |publisher, number| publisher.publish("", &queue.name, BARE, number),
            |tally| workers.serve(|_, delivery| tally.mark(delivery.number)),
        )
    });
    publisher.close();
    workers.members.into_iter().for_each(|worker| worker.client.close());
    rate
}
