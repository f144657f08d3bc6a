//! Connections and exclusive queues that last for one message.

use std::thread;

use crate::Bench;
use crate::client::Consumer;
use crate::report::Hertz;
use crate::requests::BARE;
use crate::rounds::{in_turns, rate, repeat};
use crate::side::Side;

const CLIENTS: usize = 4;

pub fn run(bench: &Bench) {
    let [connections, queues, both] =
        in_turns(&mut bench.sides(), |side| [connections, queues, both].map(|client| together(side, client)));
    bench.compare_rates("connections", Hertz, &connections);
    bench.compare_rates("exclusive queues", Hertz, &queues);
    bench.compare_rates("connections with an exclusive queue", Hertz, &both);
}

/// The sum of the clients' rates.
fn together(side: &Side, client: fn(&Side) -> f64) -> f64 {
    thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(|| client(side)));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    })
}

fn connections(side: &Side) -> f64 {
    let queue = side.queue(&[]);
    let visit = |number| {
        let mut client = side.connect();
        client.publish("", &queue.name, BARE, number);
        assert_eq!(client.get(&queue.name), number);
        client.close();
    };
    rate(|| repeat(visit))
}

fn queues(side: &Side) -> f64 {
    let mut consumer = Consumer::new(side.connect(), 0);
    let visit = |number| {
        let queue = echo(&mut consumer, number);
        consumer.cancel(0);
        assert_eq!(consumer.client.delete(&queue), 0);
    };
    let rate = rate(|| repeat(visit));
    consumer.client.close();
    rate
}

/// The queue goes with its connection.
fn both(side: &Side) -> f64 {
    let visit = |number| {
        let mut consumer = Consumer::new(side.connect(), 0);
        echo(&mut consumer, number);
        consumer.client.close();
    };
    rate(|| repeat(visit))
}

/// Passes a message through a new exclusive queue that is bound to an exchange, and returns its name.
fn echo(consumer: &mut Consumer, number: u64) -> String {
    let client = &mut consumer.client;
    let queue = client.declare_exclusive();
    client.bind("amq.direct", &queue, &queue);
    client.consume(&queue, true);
    client.publish("amq.direct", &queue, BARE, number);
    assert_eq!(consumer.hold().number, number);
    queue
}
