//! Which partition a message goes to, and growing their number.

use std::collections::BTreeMap;

use serde_json::json;

use super::{from_first, join, keyed, position, send_to, set_up, with_header};
use crate::support::{Broker, Consumer, label, table};

/// The partition of each body.
fn partitions(consumer: &mut Consumer, count: usize) -> BTreeMap<String, u64> {
    (0..count).map(|_| consumer.receive()).map(|delivery| (label(&delivery), position(&delivery).0)).collect()
}

#[test]
fn key_picks_the_partition_that_kafka_would() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-partitions": 1000 });
    ["abc", "foobar", ""].iter().for_each(|key| client.send_with("log", key, keyed(key)));
    client.send_with("log", "number", with_header("x-message-key", 21));
    let expected = [("abc", 107), ("foobar", 166), ("", 681), ("number", 340)];
    assert_eq!(
        partitions(&mut from_first(&client), 4),
        expected.map(|(key, number)| (key.into(), number)).into()
    );
}

#[test]
fn messages_without_a_key_spread_evenly_and_each_partition_counts_for_itself() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-partitions": 3 });
    client.send("log", 0..6);
    let mut consumer = from_first(&client);
    let mut positions: Vec<_> = (0..6).map(|_| position(&consumer.receive())).collect();
    positions.sort_by_key(|(partition, _)| *partition);
    assert_eq!(positions, [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)]);
}

#[test]
fn consumer_with_a_small_prefetch_takes_turns_at_its_partitions() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-partitions": 2 });
    client.send("log", 0..4);
    client.prefetch(1);
    let mut consumer = from_first(&client);
    for partition in [0, 1, 0, 1] {
        let delivery = consumer.receive();
        assert_eq!(position(&delivery).0, partition);
        client.ack(&delivery);
    }
}

#[test]
fn publisher_and_consumer_may_name_a_partition() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-partitions": 3 });
    let mut consumer = client.consume_with("log", table! { "x-stream-partition": 2 });
    send_to(&client, 1, "elsewhere");
    let both = table! { "x-stream-partition": 2, "x-message-key": "abc" };
    client.send_with("log", "named", keyed("").with_headers(both));
    assert_eq!(consumer.take(1), ["named"]);
}

#[test]
fn running_consumers_read_new_partitions_from_their_start() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    let consumers = [client.consume("log"), join(&client, "billing")];
    set_up(&broker, table! { "x-partitions": 2 });
    send_to(&client, 1, "a");
    let grow = |count: u32| {
        let body = json!({ "arguments": { "x-partitions": count } });
        broker.api().request("PATCH", "queues/%2F/log", &body.to_string())
    };
    assert_eq!(grow(3).status, 204);
    send_to(&client, 2, "b");
    for mut consumer in consumers {
        assert_eq!(partitions(&mut consumer, 2), [("a".into(), 1), ("b".into(), 2)].into());
    }
    assert!(
        grow(2).json["reason"].as_str().unwrap().contains("has 3 partitions, and their number can only grow")
    );
    // An application that still declares the old number goes on working.
    send_to(&set_up(&broker, table! { "x-partitions": 2 }), 2, "c");
}
