//! Where a consumer starts, what it gets, and how much at a time.

use std::collections::BTreeMap;

use lapin::types::{AMQPValue, FieldTable};
use serde_json::json;

use super::{from_first, position, reader, set_up, with_header};
use crate::support::{Broker, headers, label, persistent, table};

#[test]
fn each_consumer_reads_everything_and_takes_nothing_away() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.bind("amq.topic", "log", "#");
    ["a", "b"].iter().for_each(|body| client.publish("amq.topic", "k", body));
    for _ in 0..2 {
        let mut consumer = from_first(&client);
        let (a, b) = (consumer.receive(), consumer.receive());
        assert_eq!(
            [(label(&a), position(&a)), (label(&b), position(&b))],
            [("a".into(), (0, 0)), ("b".into(), (0, 1))]
        );
        assert_eq!((a.exchange.as_str(), a.routing_key.as_str()), ("amq.topic", "k"));
        client.ack_up_to(&b);
    }
    assert_eq!(client.ready("log"), 2);
}

#[test]
fn consumer_starts_where_it_asks() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.send("log", 0..3);
    let at = |value| FieldTable::from(BTreeMap::from([("x-stream-offset".into(), value)]));
    let starts = [
        (table! {}, "3"),
        (table! { "x-stream-offset": "next" }, "3"),
        (table! { "x-stream-offset": "last" }, "2"),
        (table! { "x-stream-offset": 1 }, "1"),
        (table! { "x-stream-offset": -1 }, "0"),
        (table! { "x-stream-offset": 4 }, "4"),
        (table! { "x-stream-offset": "1h" }, "0"),
        (at(AMQPValue::Timestamp(1)), "0"),
        (at(AMQPValue::Timestamp(u64::MAX)), "3"),
    ];
    let consumers =
        starts.map(|(arguments, first)| (client.consume_with("log", arguments.clone()), arguments, first));
    client.send("log", 3..5);
    for (mut consumer, arguments, first) in consumers {
        assert_eq!(consumer.take(1), [first], "{arguments:?}");
    }
}

#[test]
fn properties_come_back_whole_and_the_position_replaces_a_forwarded_one() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    let properties = persistent()
        .with_content_type("text/plain".into())
        .with_content_encoding("utf-8".into())
        .with_expiration("0".into())
        .with_app_id("shop".into());
    client.send_with("log", "bare", properties.clone());
    client.send_with("log", "", properties.clone().with_headers(table! { "x-stream-offset": 77, "z": [1] }));
    let mut consumer = from_first(&client);
    for expected in [
        json!({ "x-stream-partition": 0, "x-stream-offset": 0 }),
        json!({ "x-stream-partition": 0, "x-stream-offset": 1, "z": [1] }),
    ] {
        let delivery = consumer.receive();
        assert_eq!(headers(&delivery), expected);
        assert_eq!(delivery.properties.with_headers(table! {}), properties.clone().with_headers(table! {}));
    }
}

#[test]
fn prefetch_is_credit_which_any_settlement_gives_back() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.send("log", 0..4);
    client.prefetch(1);
    let mut consumer = from_first(&client);
    client.ack(&consumer.receive());
    client.requeue(&consumer.receive());
    client.reject(&consumer.receive());
    assert_eq!(consumer.take(1), ["3"]);
}

#[test]
fn filters_are_exact() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.send("log", ["none"]);
    ["eu", "us", "e", "asia", "eu"]
        .iter()
        .for_each(|value| client.send_with("log", value, with_header("x-stream-filter-value", *value)));
    for (filter, unfiltered, expected) in [
        (json!("eu"), false, &["eu", "eu"][..]),
        (json!(["asia", "eu"]), false, &["eu", "asia", "eu"]),
        (json!("eu"), true, &["none", "eu", "eu"]),
    ] {
        let arguments = table! { "x-stream-offset": "first", "x-stream-filter": filter, "x-stream-match-unfiltered": unfiltered };
        assert_eq!(reader(&broker).consume_with("log", arguments).take(expected.len()), expected);
    }
}

#[test]
fn dead_letters_and_scheduled_messages_join_a_stream_and_duplicates_do_not() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-deduplication-window": 3_600_000 });
    let mut consumer = from_first(&client);
    ["once", "twice"]
        .iter()
        .for_each(|body| client.send_with("log", body, persistent().with_message_id("id".into())));
    client.declare_with("jobs", table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "log" });
    client.send_with("jobs", "dead", with_header("x-stream-partition", 9));
    client.reject(&client.get("jobs"));
    assert_eq!(consumer.take(2), ["once", "dead"]);

    client.send_with("log", "never", with_header("x-deliver-after", 3_600_000));
    client.send_with("log", "soon", with_header("x-deliver-after", 20));
    assert_eq!(consumer.take(1), ["soon"]);
}
