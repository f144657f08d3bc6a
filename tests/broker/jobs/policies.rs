//! Retries, order, deduplication and a rate, set by a policy.

use serde_json::{Value, json};

use super::{HOUR, change, describe, keyed, wait_for_counts, with_header, with_id};
use crate::support::{Broker, Client, Endpoints, table};

#[track_caller]
fn set_policy(broker: &Endpoints, definition: Value) {
    let reply = broker.api().put("policies/%2F/p", json!({ "pattern": "", "definition": definition }));
    assert!([201, 204].contains(&reply.status), "{reply:?}");
}

/// Checks a queue of each type that was there before the policy.
fn under_policy(definition: Value, check: impl Fn(&Endpoints, &Client, &str)) {
    let broker = Broker::start();
    let client = broker.connect();
    let kinds = ["classic", "quorum"];
    kinds.iter().for_each(|kind| client.declare_with(kind, table! { "x-queue-type": kind }));
    set_policy(&broker, definition.clone());
    for queue in kinds {
        assert_eq!(describe(&broker, queue)["effective_policy_definition"], definition);
        check(&broker, &client, queue);
    }
}

#[test]
fn policy_sets_retries() {
    let definition = json!({
        "delayed-retry-min": HOUR, "delayed-retry-max": 2 * HOUR, "delayed-retry-multiplier": 1.5,
        "delayed-retry-jitter": 10, "delayed-retry-type": "failed", "delivery-limit": 5,
    });
    under_policy(definition, |broker, client, queue| {
        client.send(queue, ["a", "b"]);
        client.fail(&client.get(queue));
        client.requeue(&client.get(queue));
        wait_for_counts(broker, queue, [1, 0, 1, 0]);
    });
}

#[test]
fn policy_orders_by_key() {
    under_policy(json!({ "ordered-by-key": true }), |_, client, queue| {
        ["a1", "a2", "b1"].iter().for_each(|body| client.send_with(queue, body, keyed(&body[..1])));
        assert_eq!(client.consume(queue).take(2), ["a1", "b1"]);
    });
}

#[test]
fn policy_deduplicates_in_both_ways() {
    under_policy(json!({ "deduplication-window": HOUR }), |_, client, queue| {
        ["a", "b"].iter().for_each(|body| client.send_with(queue, body, with_id("1")));
        assert_eq!(client.drain(queue), ["a"]);
    });
    under_policy(json!({ "x-message-deduplication": true }), |_, client, queue| {
        let answers =
            ["a", "b"].map(|body| client.offer_with(queue, body, with_header("x-deduplication-header", 1)));
        assert_eq!(answers, [true, false]);
    });
}

#[test]
fn policy_limits_the_rate() {
    under_policy(json!({ "max-delivery-rate": 0.001 }), |_, client, queue| {
        client.send(queue, ["a", "b"]);
        assert_eq!(client.drain(queue), ["a"]);
    });
}

#[test]
fn argument_holds_over_a_policy_but_the_lowest_limit_holds() {
    let broker = Broker::start();
    let client = broker.connect();
    set_policy(&broker, json!({ "delayed-retry-min": HOUR, "max-delivery-rate": 0.001, "max-length": 2 }));
    client.declare_with("jobs", table! { "x-delayed-retry-type": "disabled", "x-max-delivery-rate": 1000 });
    change(&broker, "jobs", json!({ "x-max-length": 9 }));
    client.send("jobs", 1..=3);
    client.requeue(&client.get("jobs"));
    assert_eq!(client.drain("jobs"), [""; 0]);
    wait_for_counts(&broker, "jobs", [2, 0, 0, 0]);

    assert_eq!(broker.api().delete("policies/%2F/p").status, 204);
    assert_eq!(client.consume("jobs").take(2), ["2 again", "3"]);
}
