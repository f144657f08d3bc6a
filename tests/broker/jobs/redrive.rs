//! Sending dead letters back to the queues where they died.

use serde_json::json;

use super::{act, bodies, each, peek, with_header, with_id};
use crate::support::methods::*;
use crate::support::{Broker, deaths, encoded, headers, label, table};

#[test]
fn letter_goes_back_as_it_was_published_with_its_attempts_reset() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("dead");
    let arguments =
        table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead", "x-delivery-limit": 1 };
    client.declare_with("jobs", arguments);
    client.declare("bystander");
    ["jobs", "bystander"].iter().for_each(|queue| client.bind("amq.topic", queue, "#"));
    let properties = with_id("1").with_headers(table! { "a": 1 }).with_expiration("3600000".into());
    client.publish_with("amq.topic", "a.b", "poison", properties.clone());
    (0..2).for_each(|_| client.requeue(&client.get("jobs")));
    client.wait_for_ready("dead", 1);
    assert_eq!(each(&peek(&broker, "dead", json!({})), "dead_letter"), json!([true]));

    assert_eq!(act(&broker, "dead", "redrive", json!({})), [1, 0]);
    assert_eq!(["dead", "bystander"].map(|queue| client.ready(queue)), [0, 1]);
    let delivery = client.get("jobs");
    assert_eq!([delivery.exchange.as_str(), delivery.routing_key.as_str()], ["amq.topic", "a.b"]);
    assert_eq!((label(&delivery), &delivery.properties), ("poison".into(), &properties));

    client.requeue(&delivery);
    let delivery = client.get("jobs");
    assert_eq!(headers(&delivery)["x-delivery-count"], 1);
    client.requeue(&delivery);
    assert_eq!(deaths(&client.consume("dead").receive()), json!([["jobs", "delivery_limit", 1]]));
}

#[test]
fn each_letter_goes_to_its_own_queue_and_those_with_no_way_back_stay() {
    let broker = Broker::start();
    let client = broker.connect();
    for queue in ["one", "two", "gone", "full"] {
        client.declare_with_dead_letters(queue, table! { "x-max-length": 1, "x-overflow": "reject-publish" });
        client.send(queue, [queue]);
        client.reject(&client.get(queue));
    }
    client.wait_for_ready("dead", 4);
    client.delete("gone");
    client.send("full", ["in the way"]);
    client.send("dead", ["never died"]);

    assert_eq!(act(&broker, "dead", "redrive", json!({ "body_contains": "two" })), [1, 0]);
    assert_eq!(act(&broker, "dead", "redrive", json!({})), [1, 3]);
    assert_eq!([client.drain("one"), client.drain("two")], [["one"], ["two"]]);
    assert_eq!(bodies(&broker, "dead", json!({})), json!(["gone", "full", "never died"]));
}

#[test]
fn letter_that_died_twice_goes_to_the_latest_queue() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with(
        "first",
        table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "second" },
    );
    client.declare_with_dead_letters("second", table! {});
    client.send("first", ["a"]);
    for (queue, next) in [("first", "second"), ("second", "dead")] {
        client.reject(&client.get(queue));
        client.wait_for_ready(next, 1);
    }
    assert_eq!(act(&broker, "dead", "redrive", json!({})), [1, 0]);
    assert_eq!(["first", "second"].map(|queue| client.ready(queue)), [0, 1]);
}

#[test]
fn redrive_ends_although_its_letters_die_again_at_once() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-message-ttl": 0 });
    client.send("jobs", 0..3000);
    client.wait_for_ready("dead", 3000);
    assert_eq!(act(&broker, "dead", "redrive", json!({})), [3000, 0]);
    client.wait_for_ready("dead", 3000);
}

#[test]
fn history_counts_if_it_was_migrated_and_not_if_a_publisher_made_it_up() {
    let broker = Broker::start();
    let client = broker.connect();
    ["jobs", "dead"].iter().for_each(|queue| client.declare(queue));
    let letter = with_header("x-death", json!([{ "queue": "jobs", "reason": "rejected", "count": 1 }]));
    client.send_with("dead", "made up", letter.clone());
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(queue::Declare {
        arguments: table! { "x-hutchmq-divert": true },
        ..look_up("dead")
    });
    raw.publish(publish("", "dead"), &encoded(&letter), b"migrated");
    client.wait_for_ready("dead", 2);
    assert_eq!(act(&broker, "dead", "redrive", json!({})), [1, 1]);
    assert_eq!(client.drain("jobs"), ["migrated"]);
}
