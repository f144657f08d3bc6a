//! Looking at a queue's messages without taking them.

use serde_json::json;

use super::{HOUR, after, bodies, each, fill_each_state, peek, wait_for_counts, with_id};
use crate::support::{Broker, Process, assert_fields, numbered, persistent, table};

#[test]
fn every_state_shows_and_nothing_changes() {
    let broker = Broker::start();
    let client = fill_each_state(&broker);
    let messages = peek(&broker, "jobs", json!({}));
    let states = json!(["unacked", "retrying", "ready", "scheduled"]);
    assert_eq!([&each(&messages, "state"), &each(&messages, "payload")], [&states; 2]);
    assert_eq!(each(&messages, "attempts"), json!([0, 1, 0, 0]));
    for message in &messages {
        let waits = message["state"] == "retrying" || message["state"] == "scheduled";
        let wait = message["due"].as_u64().map(|due| due - message["arrived"].as_u64().unwrap());
        assert_eq!(wait.map(|wait| wait >= HOUR), waits.then_some(true), "{message}");
        assert_eq!(
            bodies(&broker, "jobs", json!({ "states": [message["state"]] })),
            json!([message["state"]])
        );
    }
    wait_for_counts(&broker, "jobs", [1; 4]);
    assert_eq!(client.drain("jobs"), ["ready"]);
}

#[test]
fn message_shows_its_route_properties_and_as_much_body_as_is_asked_for() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.bind("amq.topic", "jobs", "#");
    client.publish_with("amq.topic", "a.b", "héllo", with_id("1").with_headers(table! { "n": [1, true] }));
    let expected = json!({
        "exchange": "amq.topic", "routing_key": "a.b", "persistent": true, "dead_letter": false,
        "properties": { "delivery_mode": 2, "message_id": "1", "headers": { "n": [1, true] } },
        "payload": "héllo", "payload_encoding": "string", "payload_bytes": 6,
    });
    assert_fields(&peek(&broker, "jobs", json!({}))[0], expected);
    let cut = json!({ "payload": "hé", "payload_bytes": 6 });
    assert_fields(&peek(&broker, "jobs", json!({ "truncate": 3, "body_contains": "llo" }))[0], cut);
}

#[test]
fn unacked_message_names_who_has_it() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["got", "consumed"]);
    client.get("jobs");
    let worker = client.new_channel();
    let mut jobs = worker.consume("jobs");
    jobs.receive();
    let api = broker.api();
    let (connection, consumer) = (&api.get("connections").json[0], &api.get("consumers").json[0]);

    let holders = each(&peek(&broker, "jobs", json!({})), "consumer");
    for (index, tag) in [json!(null), consumer["consumer_tag"].clone()].into_iter().enumerate() {
        let expected = json!({
            "consumer_tag": tag, "connection_name": connection["name"], "channel": index + 1, "user": "guest",
        });
        assert_fields(&holders[index], expected);
        assert!(holders[index]["since"].is_u64(), "{holders}");
    }
}

#[test]
fn filters_must_all_match() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.bind("amq.fanout", "jobs", "");
    for (body, key, headers) in [
        ("red apple", "fruit", table! { "shop": "north", "size": 1 }),
        ("red rose", "flower", table! { "shop": "north", "size": 2 }),
        ("green apple", "fruit", table! { "shop": "south", "ripe": true }),
    ] {
        client.publish_with("amq.fanout", key, body, with_id(body).with_headers(headers));
    }
    let position = &peek(&broker, "jobs", json!({}))[1]["position"];
    for (filter, expected) in [
        (json!({ "message_id": "red rose" }), json!(["red rose"])),
        (json!({ "message_id": "red" }), json!([])),
        (json!({ "routing_key": "fruit" }), json!(["red apple", "green apple"])),
        (json!({ "body_contains": "d " }), json!(["red apple", "red rose"])),
        (json!({ "headers": { "shop": "north", "size": "2" } }), json!(["red rose"])),
        (json!({ "headers": { "ripe": "true" } }), json!(["green apple"])),
        (json!({ "routing_key": "fruit", "body_contains": "red" }), json!(["red apple"])),
        (json!({ "positions": [position] }), json!(["red rose"])),
        (json!({ "positions": [position], "routing_key": "fruit" }), json!([])),
        (json!({ "positions": [] }), json!([])),
    ] {
        assert_eq!(bodies(&broker, "jobs", filter.clone()), expected, "{filter}");
    }
}

#[test]
fn walk_goes_by_priority_then_age_and_ends_with_the_scheduled() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 9 });
    client.send_with("jobs", "5", after(2 * HOUR));
    client.send_with("jobs", "6", after(HOUR).with_priority(9));
    for (body, priority) in [("3", 0), ("1", 7), ("4", 0), ("2", 7)] {
        client.send_with("jobs", body, persistent().with_priority(priority));
    }
    assert_eq!(bodies(&broker, "jobs", json!({ "count": 1 })), json!(numbered(1..7)));
}

#[test]
fn pages_cover_what_was_there_at_the_start_and_is_still_there() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", 0..150);
    let page = broker.api().post("queues/%2F/jobs/messages/peek", json!({})).json;
    assert_fields(&page, json!({ "count": 100, "scanned": 100, "skipped": 0 }));
    assert_eq!(each(page["messages"].as_array().unwrap(), "payload"), json!(numbered(0..100)));

    client.send("jobs", ["newer"]);
    (0..110).for_each(|_| client.ack(&client.get("jobs")));
    wait_for_counts(&broker, "jobs", [41, 0, 0, 0]);
    let rest = json!({ "cursor": page["cursor"], "count": 7 });
    assert_eq!(bodies(&broker, "jobs", rest), json!(numbered(110..150)));
}

#[test]
fn backlog_on_disk_is_searched_to_its_end() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", (0..500).map(|number| format!("{number:01000}")));
    client.send("jobs", ["needle"]);
    broker.restart();
    assert_eq!(bodies(&broker, "jobs", json!({ "body_contains": "needle" })), json!(["needle"]));
    assert_eq!(peek(&broker, "jobs", json!({ "truncate": 0 })).len(), 501);
    assert!(!broker.connect().get("jobs").redelivered);
}
