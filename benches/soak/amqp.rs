//! Applications.

use std::ops::Range;

use serde_json::json;

use crate::Bench;
use crate::api::Api;
use crate::client::wire::Field::{Short, U16};
use crate::client::{Argument, Consumer, PERSISTENT, PREFETCH, Properties, Publisher, TRANSIENT};
use crate::requests::{BARE, encode, flag, short};

/// The queues that stay throughout.
pub fn declare(api: &Api) {
    let queues = json!({
        "steady": {}, "backlog": {}, "scheduled": {}, "delayed": {}, "dead": {}, "in": {}, "out": {}, "server": {},
        "ranked": {"x-max-priority": 9},
        "quorum": {"x-queue-type": "quorum", "x-single-active-consumer": true},
        "retried": {"x-delayed-retry-min": 5},
        "keyed": {"x-ordered-by-key": true},
        "unique": {"x-deduplication-window": 30_000},
        "expiring": {"x-max-length": 100, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
        "log": {"x-queue-type": "stream", "x-partitions": 4, "x-max-age": "1m"},
        "compacted": {"x-queue-type": "stream", "x-compact": true},
    });
    for (name, arguments) in queues.as_object().unwrap() {
        api.call("PUT", &format!("queues/%2F/{name}"), json!({"durable": true, "arguments": arguments}));
    }
    let later =
        json!({"type": "x-delayed-message", "durable": true, "arguments": {"x-delayed-type": "direct"}});
    api.call("PUT", "exchanges/%2F/later", later);
    api.call("POST", "bindings/%2F/e/later/q/delayed", json!({"routing_key": "delayed"}));
}

fn send(
    bench: &Bench,
    (exchange, key): (&str, &str),
    numbers: Range<u64>,
    properties: impl Fn(u64) -> Properties,
) {
    let mut publisher = Publisher::new(bench.broker.connect(), 256);
    numbers.for_each(|number| publisher.publish(exchange, key, properties(number), number));
    publisher.wait_for_confirms();
}

/// Each must come once, in any order. One in `failing` is given back first.
fn receive(mut consumer: Consumer, numbers: Range<u64>, failing: Option<u64>) {
    let mut done = Vec::new();
    while done.len() < numbers.clone().count() {
        let delivery = consumer.hold();
        if failing.is_some_and(|failing| delivery.number.is_multiple_of(failing)) && !delivery.redelivered {
            consumer.requeue(delivery);
        } else {
            consumer.ack(delivery);
            done.push(delivery.number);
        }
    }
    consumer.close();
    done.sort_unstable();
    assert!(done.into_iter().eq(numbers), "a message is lost or repeated");
}

fn consumer(bench: &Bench, queue: &str) -> Consumer {
    Consumer::of(bench.broker.connect(), queue, PREFETCH)
}

/// Each kind of queue in turn.
pub fn work_off(bench: &Bench, visit: u64) {
    type Kind = (&'static str, &'static str, fn(u64) -> Properties);
    const KINDS: [Kind; 7] = [
        ("", "ranked", |number| Properties {
            priority: Some(number as u8 % 10),
            ttl_millis: Some(600_000),
            ..PERSISTENT
        }),
        ("", "quorum", |_| TRANSIENT),
        ("", "retried", |_| PERSISTENT),
        ("", "keyed", |number| PERSISTENT.with_header("x-message-key", number / 5)),
        ("", "unique", |number| Properties { id: Some(number), ..PERSISTENT }),
        ("", "scheduled", |number| PERSISTENT.with_header("x-deliver-after", 1 + number % 50)),
        ("later", "delayed", |number| PERSISTENT.with_header("x-delay", 1 + number % 50)),
    ];
    let ((exchange, queue, properties), numbers) =
        (KINDS[visit as usize % KINDS.len()], visit * 300..(visit + 1) * 300);
    let copies = if queue == "unique" { 2 } else { 1 };
    (0..copies).for_each(|_| send(bench, (exchange, queue), numbers.clone(), properties));
    receive(consumer(bench, queue), numbers, Some(10));
}

/// Half are pushed out, and half expire.
pub fn expire(bench: &Bench, _: u64) {
    send(bench, ("", "expiring"), 0..200, |number| Properties {
        ttl_millis: Some(20 + number % 50),
        ..PERSISTENT
    });
    receive(consumer(bench, "dead"), 0..200, None);
}

/// More than the write buffer holds.
pub fn pile_up(bench: &Bench, _: u64) {
    send(bench, ("", "backlog"), 0..100_000, |number| if number % 4 == 0 { TRANSIENT } else { PERSISTENT });
    receive(consumer(bench, "backlog"), 0..100_000, None);
}

/// Queues that go with their messages, and a client that goes without a word while it holds some.
pub fn come_and_go(bench: &Bench, visit: u64) {
    let (mut owner, name) = (bench.broker.connect(), format!("brief-{visit}"));
    let (exclusive, pattern) = (owner.declare_exclusive(), format!("{name}.#"));
    let kinds: [&[Argument]; 3] = [&[], &[Argument::Quorum], &[Argument::Stream]];
    owner.declare(&name, kinds[visit as usize % 3]);
    [&name, &exclusive].into_iter().for_each(|queue| owner.bind("amq.topic", queue, &pattern));
    owner.sync();
    send(bench, ("amq.topic", &name), 0..20, |_| PERSISTENT);
    let mut holder = Consumer::new(bench.broker.connect(), 5);
    holder.subscribe_with(&name, 0, if visit % 3 == 2 { &[Argument::Offset(0)] } else { &[] });
    assert_eq!(holder.hold().number, 0);
    drop(holder);
    assert_eq!(owner.count(&exclusive), 20);
    owner.delete(&name);
}

pub fn transact(bench: &Bench, _: u64) {
    send(bench, ("", "in"), 0..20, |_| PERSISTENT);
    let mut worker = bench.broker.connect();
    let step = |worker: &mut crate::client::Client, method| {
        worker.wire.put_method((90, method), &[]);
        worker.wire.expect((90, method + 1));
    };
    step(&mut worker, 10);
    worker.publish("", "out", BARE, 20);
    step(&mut worker, 30);
    for _ in 0..20 {
        let number = worker.get("in");
        worker.publish("", "out", BARE, number);
    }
    step(&mut worker, 20);
    worker.close();
    receive(consumer(bench, "out"), 0..20, None);
}

/// By direct reply-to.
pub fn call(bench: &Bench, visit: u64) {
    const REPLIES: &str = "amq.rabbitmq.reply-to";
    let [mut caller, mut server] = [(); 2].map(|()| Consumer::new(bench.broker.connect(), 1));
    caller.client.consume(REPLIES, true);
    server.client.consume("server", true);
    caller.client.publish("", "server", &encode([U16(flag::REPLY_TO), Short(REPLIES)]), visit);
    caller.client.wire.flush();
    let mut address = String::new();
    let request = server.hold_with(|properties| address += short(&properties[2..]).0);
    server.client.publish("", &address, BARE, request.number);
    server.client.close();
    assert_eq!(caller.hold().number, visit);
}

/// A group goes on from where its last member left.
pub fn read_streams(bench: &Bench, visit: u64) {
    let numbers = visit * 200..(visit + 1) * 200;
    for stream in ["log", "compacted"] {
        send(bench, ("", stream), numbers.clone(), |number| {
            PERSISTENT.with_header("x-message-key", number % 1000)
        });
        let mut member = Consumer::new(bench.broker.connect(), PREFETCH);
        member.subscribe_with(stream, 0, &[Argument::Group("readers"), Argument::Offset(0)]);
        receive(member, numbers.clone(), None);
    }
}
