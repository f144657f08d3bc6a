//! Changing a queue's arguments in place.

use serde_json::json;

use super::{HOUR, assert_refused, change, describe, keyed, try_change, wait_for_counts, with_id};
use crate::support::methods::*;
use crate::support::{Broker, Process, assert_fields, deaths, table};

#[test]
fn new_limits_hold_for_the_messages_that_wait() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare("dead");
    client.send("jobs", 1..=3);
    let mut dead = client.consume("dead");

    change(
        &broker,
        "jobs",
        json!({ "x-max-length": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }),
    );
    assert_eq!(dead.take(2), ["1", "2"]);
    change(&broker, "jobs", json!({ "x-message-ttl": 1 }));
    assert_eq!(deaths(&dead.receive()), json!([["jobs", "expired", 1]]));
    change(&broker, "jobs", json!({ "x-message-ttl": null, "x-max-length": null }));
    client.send("jobs", 4..=5);
    assert_eq!(client.drain("jobs"), ["4", "5"]);
}

#[test]
fn retry_and_deduplication_come_and_go() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    change(&broker, "jobs", json!({ "x-delayed-retry-min": HOUR, "x-deduplication-window": HOUR }));
    (0..2).for_each(|_| client.send_with("jobs", "a", with_id("1")));
    client.requeue(&client.get("jobs"));
    wait_for_counts(&broker, "jobs", [0, 0, 1, 0]);

    change(&broker, "jobs", json!({ "x-delayed-retry-min": null, "x-deduplication-window": null }));
    client.purge("jobs");
    client.send_with("jobs", "b", with_id("1"));
    client.requeue(&client.get("jobs"));
    assert_eq!(client.drain("jobs"), ["b again"]);
}

#[test]
fn order_by_key_comes_and_goes_with_messages_waiting() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    ["a1", "a2", "a3", "b1"].iter().for_each(|body| client.send_with("jobs", body, keyed(&body[..1])));
    change(&broker, "jobs", json!({ "x-ordered-by-key": true }));
    let mut consumer = client.consume("jobs");
    assert_eq!(consumer.take(2), ["a1", "b1"]);
    change(&broker, "jobs", json!({ "x-ordered-by-key": false }));
    assert_eq!(consumer.take(2), ["a2", "a3"]);
}

#[test]
fn old_and_new_declares_both_work_and_undo_nothing_even_after_a_kill() {
    let mut broker = Process::start();
    let old = table! { "x-max-length": 1, "x-message-ttl": HOUR, "x-max-priority": 3 };
    broker.connect().declare_with("jobs", old.clone());
    change(&broker, "jobs", json!({ "x-max-length": 2 }));
    change(&broker, "jobs", json!({ "x-message-ttl": null }));
    broker.crash_and_restart();

    let client = broker.connect();
    client.declare_with("jobs", old);
    client.declare_with("jobs", table! { "x-max-length": 2, "x-max-priority": 3 });
    let expected = json!({
        "x-max-length": 2, "x-message-ttl": null, "x-max-priority": 3, "x-changed": ["x-max-length", "x-message-ttl"],
    });
    assert_fields(&describe(&broker, "jobs")["arguments"], expected);
    client.send("jobs", 1..=3);
    assert_eq!(client.drain("jobs"), ["2", "3"]);

    broker.raw().assert_closes_channel(
        declare_with("jobs", table! { "x-max-priority": 4 }),
        406,
        "PRECONDITION_FAILED - inequivalent arg 'x-max-priority' for queue 'jobs' in vhost '/': received '4' but current is '3'",
    );
}

#[test]
fn refused_change_names_its_cause_and_changes_nothing() {
    let broker = Broker::start();
    broker.connect().declare("jobs");
    let before = describe(&broker, "jobs")["arguments"].clone();
    for (name, value) in [
        ("x-max-priority", json!(3)),
        ("x-queue-type", json!("quorum")),
        ("x-single-active-consumer", json!(true)),
        ("x-changed", json!(["x-max-priority"])),
        ("x-mesage-ttl", json!(1)),
        ("x-message-ttl", json!(-1)),
        ("x-dead-letter-routing-key", json!("needs an exchange")),
        ("x-dead-letter-strategy", json!("at-least-once")),
    ] {
        assert_refused(try_change(&broker, "jobs", json!({ "x-max-length": 1, name: value })), 400, name);
    }
    assert_eq!(describe(&broker, "jobs")["arguments"], before);
    assert_eq!(try_change(&broker, "missing", json!({ "x-max-length": 1 })).status, 404);
}
