//! Deleting messages, and moving them to another queue.

use serde_json::json;

use super::{act, bodies, each, fill_each_state, peek, wait_for_counts, with_id};
use crate::support::{Broker, Process, label, table};

#[test]
fn delete_takes_the_chosen_messages_and_makes_no_dead_letters() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! {});
    client.send("jobs", ["a", "spam 1", "b", "spam 2", "c", "d"]);
    let position = &peek(&broker, "jobs", json!({ "body_contains": "c" }))[0]["position"];
    for expected in [1, 0] {
        assert_eq!(act(&broker, "jobs", "delete", json!({ "positions": [position] })), [expected, 0]);
    }
    assert_eq!(act(&broker, "jobs", "delete", json!({ "body_contains": "spam" })), [2, 0]);
    assert_eq!(broker.api().post("queues/%2F/jobs/messages/delete", json!({ "count": 1 })).json["count"], 1);
    assert_eq!(client.drain("jobs"), ["b", "d"]);
    assert_eq!(client.ready("dead"), 0);
}

#[test]
fn delete_without_a_filter_takes_all_but_the_unacked() {
    let broker = Broker::start();
    let _client = fill_each_state(&broker);
    for nothing in [json!({ "headers": [] }), json!({ "headers": {}, "count": null, "all": false })] {
        super::assert_refused(
            broker.api().post("queues/%2F/jobs/messages/delete", nothing),
            400,
            "every message",
        );
    }
    assert_eq!(act(&broker, "jobs", "delete", json!({ "all": true })), [3, 1]);
    wait_for_counts(&broker, "jobs", [0, 1, 0, 0]);
}

#[test]
fn moved_message_arrives_anew_but_a_scheduled_one_keeps_its_time() {
    let broker = Broker::start();
    let client = fill_each_state(&broker);
    client.declare("other");
    client.send("other", ["there before"]);
    let due = &peek(&broker, "jobs", json!({ "states": ["scheduled"] }))[0]["due"];

    assert_eq!(act(&broker, "jobs", "move", json!({ "to": "other" })), [3, 1]);
    let moved = peek(&broker, "other", json!({}));
    assert_eq!(each(&moved, "payload"), json!(["there before", "retrying", "ready", "scheduled"]));
    assert_eq!(
        [each(&moved, "attempts"), each(&moved, "due")],
        [json!([0, 0, 0, 0]), json!([null, null, null, due])]
    );
    assert_eq!(bodies(&broker, "jobs", json!({})), json!(["unacked"]));
}

#[test]
fn moved_message_keeps_its_route_and_properties_and_reaches_a_waiting_consumer() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare("other");
    client.bind("amq.direct", "jobs", "k");
    let mut consumer = client.consume("other");
    let properties = with_id("1").with_headers(table! { "a": 1 }).with_expiration("3600000".into());
    client.publish_with("amq.direct", "k", "a", properties.clone());

    assert_eq!(act(&broker, "jobs", "move", json!({ "to": "other" })), [1, 0]);
    let delivery = consumer.receive();
    assert_eq!([delivery.exchange.as_str(), delivery.routing_key.as_str()], ["amq.direct", "k"]);
    assert_eq!((label(&delivery), delivery.properties), ("a".into(), properties));
}

#[test]
fn what_does_not_fit_the_target_stays() {
    for overflow in ["reject-publish", "drop-head"] {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare("jobs");
        client.declare_with("small", table! { "x-max-length": 2, "x-overflow": overflow });
        client.send("jobs", 1..=3);
        assert_eq!(act(&broker, "jobs", "move", json!({ "to": "small" })), [2, 1]);
        assert_eq!(client.drain("small"), ["1", "2"]);
        assert_eq!(client.drain("jobs"), ["3"]);
    }
}

#[test]
fn move_and_delete_that_were_answered_survive_a_kill() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare("other");
    client.send("jobs", ["moves", "goes", "stays"]);
    broker.restart();
    assert_eq!(act(&broker, "jobs", "move", json!({ "to": "other", "body_contains": "moves" })), [1, 0]);
    assert_eq!(act(&broker, "jobs", "delete", json!({ "body_contains": "goes" })), [1, 0]);
    broker.crash_and_restart();
    assert_eq!(
        ["jobs", "other"].map(|queue| bodies(&broker, queue, json!({}))),
        [json!(["stays"]), json!(["moves"])]
    );
}
