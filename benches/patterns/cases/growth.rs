//! The cost of a message among ever more queues, bindings or consumers. Each message reaches one consumer.

use std::time::Duration;

use crate::Bench;
use crate::body::random;
use crate::broker::Broker;
use crate::client::wire::Field::{Long, U16};
use crate::client::{Client, Consumer};
use crate::cpu::Meter;
use crate::report::{Micros, Times};
use crate::requests::{BARE, encode, flag, table};
use crate::rounds::in_turns;
use crate::stream::{self, WINDOW};

const SIZES: [u64; 4] = [10, 100, 1000, 10_000];
const ROUND: Duration = Duration::from_millis(300);
/// The bindings share this many queues.
const BOUND_QUEUES: u64 = 10;

pub fn queues(bench: &Bench) {
    run(bench, "queues", "", |consumer, index| {
        let queue = consumed_queue(consumer, index);
        Route { key: queue, properties: BARE.into(), consumer: Some(index) }
    });
}

pub fn consumers(bench: &Bench) {
    run(bench, "consumers", "", |consumer, index| {
        consumer.client.declare(&name(0), &[]);
        consumer.subscribe(&name(0), index);
        Route { key: name(0), properties: BARE.into(), consumer: None }
    });
}

pub fn direct(bench: &Bench) {
    bindings(bench, "amq.direct", |client, exchange, queue, index| {
        let key = format!("customer-{index:05}");
        client.bind(exchange, queue, &key);
        (key, BARE.into())
    });
}

pub fn topic(bench: &Bench) {
    bindings(bench, "amq.topic", |client, exchange, queue, index| {
        let (before, after) =
            [("order", "*.paid"), ("order", "#"), ("*", "eu.*"), ("#", "eu.paid")][index % 4];
        client.bind(exchange, queue, &format!("{before}.{index:05}.{after}"));
        (format!("order.{index:05}.eu.paid"), BARE.into())
    });
}

/// Every binding asks for one header that all share, and one of its own.
pub fn headers(bench: &Bench) {
    bindings(bench, "amq.headers", |client, exchange, queue, index| {
        let customer = format!("{index:05}");
        let headers = [("action", "order"), ("customer", &customer)];
        client.bind_with(exchange, queue, "", &table(headers.into_iter().chain([("x-match", "all")])));
        (String::new(), encode([U16(flag::HEADERS), Long(&table(headers))]))
    });
}

/// `bind` makes a binding, and returns the key and the properties of a message that matches no other.
fn bindings(
    bench: &Bench,
    exchange: &str,
    bind: impl Fn(&mut Client, &str, &str, usize) -> (String, Vec<u8>),
) {
    run(bench, "bindings", exchange, |consumer, index| {
        let queue =
            if index < BOUND_QUEUES { consumed_queue(consumer, index) } else { name(index % BOUND_QUEUES) };
        let (key, properties) = bind(&mut consumer.client, exchange, &queue, index as usize);
        Route { key, properties, consumer: Some(index % BOUND_QUEUES) }
    });
}

fn name(queue: u64) -> String {
    format!("queue-{queue:05}")
}

fn consumed_queue(consumer: &mut Consumer, index: u64) -> String {
    let queue = name(index);
    consumer.client.declare(&queue, &[]);
    consumer.subscribe(&queue, index);
    queue
}

/// `add` adds one of the things that grow.
fn run(bench: &Bench, things: &str, exchange: &str, add: impl Fn(&mut Consumer, u64) -> Route) {
    let mut loads = SIZES.map(|size| {
        let broker = Broker::start(&bench.options.binary);
        let mut consumer = Consumer::new(broker.connect(), WINDOW);
        let routes = (0..size).map(|index| add(&mut consumer, index)).collect();
        consumer.sync();
        Load { publisher: broker.connect(), consumer, routes, broker }
    });
    let [costs] = in_turns(&mut loads, |load| [load.round(exchange)]);
    for (size, &cost) in SIZES.iter().zip(&costs) {
        bench.report.note(&format!("processor time for a message, {size} {things}"), Micros(cost));
    }
    for (sizes, costs) in SIZES.windows(2).zip(costs.windows(2)) {
        let what = format!("{} {things} against {}", sizes[1], sizes[0]);
        bench.report.at_most(&what, Times(costs[1] / costs[0]), Times(2.0));
    }
}

/// How to publish a message, and who must get it, if that is certain.
struct Route {
    key: String,
    properties: Vec<u8>,
    consumer: Option<u64>,
}

struct Load {
    publisher: Client,
    consumer: Consumer,
    routes: Vec<Route>,
    broker: Broker,
}

impl Load {
    /// The messages take the routes at random.
    fn round(&mut self, exchange: &str) -> f64 {
        let route = |number| &self.routes[random(number) as usize % self.routes.len()];
        let publish = |publisher: &mut Client, number| {
            let Route { key, properties, .. } = route(number);
            publisher.publish(exchange, key, properties, number);
        };
        let hold = |consumer: &mut Consumer| {
            let delivery = consumer.hold();
            let expected = route(delivery.number).consumer;
            assert!(expected.is_none_or(|expected| expected == delivery.consumer), "a message went astray");
            delivery
        };
        let meter = Meter::start(self.broker.pid());
        let receive = |tally: &mut _| stream::receive_batch(&mut self.consumer, tally, hold);
        let messages = stream::run(ROUND, &mut self.publisher, publish, receive);
        self.consumer.sync();
        meter.micros_for_each(messages)
    }
}
