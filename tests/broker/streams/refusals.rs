//! What a stream refuses. Where RabbitMQ does too, the words start as there.

use lapin::types::FieldTable;
use serde_json::json;

use super::{join, set_up, with_header};
use crate::support::methods::*;
use crate::support::{Broker, Raw, encoded, table};

fn consume_with(queue: &str, arguments: FieldTable) -> basic::Consume {
    basic::Consume { arguments, ..consume(queue, "c") }
}

fn set_prefetch(raw: &mut Raw) {
    raw.call::<basic::QosOk>(basic::Qos { prefetch_count: 1, global: false });
}

#[test]
fn bad_declare_names_its_cause() {
    let broker = Broker::start();
    set_up(&broker, table! { "x-partitions": 2 });
    let mut raw = broker.raw();
    for (name, value, cause) in [
        ("x-partitions", json!(0), "expected 1 to 1024, got 0"),
        ("x-partitions", json!(1025), "expected 1 to 1024, got 1025"),
        ("x-max-age", json!("1d"), "invalid_max_age"),
        ("x-max-age", json!("0s"), "invalid_max_age"),
        ("x-max-age", json!(5), "unacceptable_type"),
        ("x-compact", json!("yes"), "unacceptable_type"),
        ("x-stream-max-segment-size-bytes", json!(4_000_000_000_u64), "expected 0 to 3000000000"),
        ("x-message-ttl", json!(1), "of queue type rabbit_stream_queue"),
        ("x-ordered-by-key", json!(true), "of queue type rabbit_stream_queue"),
    ] {
        raw.send(declare_with("other", table! { "x-queue-type": "stream", name: value }));
        raw.expect_refusal(cause);
    }
    raw.send(declare_with("other", table! { "x-partitions": 2 }));
    raw.expect_refusal("of queue type rabbit_classic_queue");
    raw.send(queue::Declare { durable: false, ..declare_with("other", table! { "x-queue-type": "stream" }) });
    raw.expect_refusal("invalid property 'non-durable'");
    raw.send(declare_with("log", table! { "x-queue-type": "stream", "x-partitions": 1 }));
    raw.expect_refusal("inequivalent arg 'x-partitions'");
    raw.send(declare_with("log", table! { "x-queue-type": "stream", "x-partitions": 3, "x-max-age": "1h" }));
    raw.expect_refusal("inequivalent arg 'x-max-age'");
    raw.publish(publish("", "log"), &encoded(&with_header("x-stream-partition", 2)), b"a");
    raw.expect_refusal(
        "invalid x-stream-partition '2' for queue 'log' in vhost '/': its partitions are 0 to 1",
    );
}

#[test]
fn bad_consume_names_its_cause() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.declare("jobs");
    let (_member, mut raw) = (join(&client, "billing"), broker.raw());
    raw.send(consume("log", "c"));
    raw.expect_refusal("consumer prefetch count is not set for stream queue 'log' in vhost '/'");
    for (queue, arguments, cause) in [
        ("log", table! { "x-stream-offset": "5" }, "invalid_stream_offset_arg"),
        ("log", table! { "x-stream-partition": 1 }, "expected 0 to 0, got '1'"),
        ("log", table! { "x-consumer-group": "" }, "expected a name"),
        ("log", table! { "x-stream-filter": [] }, "expected a string"),
        ("log", table! { "x-consumer-group": "billing", "x-stream-filter": "eu" }, "have another filter"),
        ("jobs", table! { "x-stream-offset": "first" }, "of queue type rabbit_classic_queue"),
        ("jobs", table! { "x-consumer-group": "billing" }, "of queue type rabbit_classic_queue"),
    ] {
        set_prefetch(&mut raw);
        raw.send(consume_with(queue, arguments));
        raw.expect_refusal(cause);
    }
}

#[test]
fn nothing_takes_messages_out() {
    let broker = Broker::start();
    set_up(&broker, table! {});
    let text = |start| format!("NOT_IMPLEMENTED - {start} queue 'log' in vhost '/'");
    broker.raw().assert_closes_connection(get("log"), 540, &text("basic.get not supported by stream queues"));
    broker.raw().assert_closes_connection(
        purge("log"),
        540,
        &text("queue.purge not supported by stream queues"),
    );
    let mut raw = broker.raw();
    set_prefetch(&mut raw);
    let no_ack = basic::Consume { no_ack: true, ..consume("log", "c") };
    raw.assert_closes_connection(no_ack, 540, &text("automatic acknowledgement not supported by stream"));
}
