//! Values that make no sense, in headers, arguments, policies and requests.

use serde_json::json;

use super::{assert_refused, wait_for_counts, with_header};
use crate::support::methods::*;
use crate::support::{Broker, encoded, table};

#[test]
fn publish_with_a_time_that_cannot_be_read_closes_its_channel() {
    let broker = Broker::start();
    broker.connect().declare("jobs");
    let mut raw = broker.raw();
    for (name, value) in [
        ("x-deliver-after", json!("soon")),
        ("x-deliver-after", json!(true)),
        ("x-deliver-after", json!(315_360_000_001_u64)),
        ("x-deliver-at", json!("2030-01-01")),
        ("x-deliver-at", json!([1])),
    ] {
        raw.publish(publish("", "jobs"), &encoded(&with_header(name, value)), b"a");
        raw.expect_refusal(name);
    }
    wait_for_counts(&broker, "jobs", [0; 4]);
}

#[test]
fn bad_setting_is_refused_as_an_argument_and_in_a_policy() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for (key, value) in [
        ("delayed-retry-min", json!(-1)),
        ("delayed-retry-max", json!("1s")),
        ("delayed-retry-multiplier", json!(0.5)),
        ("delayed-retry-jitter", json!(101)),
        ("delayed-retry-jitter", json!(0.5)),
        ("delayed-retry-type", json!("sometimes")),
        ("ordered-by-key", json!("yes")),
        ("deduplication-window", json!(-1)),
        ("max-delivery-rate", json!(0)),
        ("max-delivery-rate", json!("fast")),
        ("x-message-deduplication", json!([])),
        ("paused", json!(1)),
    ] {
        let argument = format!("x-{}", key.trim_start_matches("x-"));
        raw.send(declare_with("jobs", table! { &argument: value }));
        raw.expect_refusal(&format!("invalid arg '{argument}' for queue 'jobs'"));
        let policy = json!({ "pattern": "", "definition": { key: value } });
        assert_refused(broker.api().put("policies/%2F/p", policy), 400, &format!("'{key}'"));
    }
}

#[test]
fn redeclare_must_repeat_the_arguments_for_jobs() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    for (name, value) in [
        ("x-delayed-retry-min", json!(1)),
        ("x-ordered-by-key", json!(true)),
        ("x-deduplication-window", json!(1)),
        ("x-max-delivery-rate", json!(1)),
    ] {
        raw.send(declare_with("jobs", table! { name: value }));
        raw.expect_refusal(&format!("inequivalent arg '{name}'"));
    }
}

#[test]
fn delayed_exchange_must_name_a_kind_that_routes() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for arguments in [
        table! {},
        table! { "x-delayed-type": 1 },
        table! { "x-delayed-type": "sideways" },
        table! { "x-delayed-type": "x-delayed-message" },
    ] {
        raw.send(exchange::Declare { arguments, ..declare_exchange("later", "x-delayed-message") });
        raw.expect_refusal("x-delayed-type");
    }
    raw.send(declare_exchange("unique", "x-message-deduplication"));
    raw.expect_refusal("unknown exchange type");
}

#[test]
fn request_that_is_not_understood_touches_no_message() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("jobs");
    client.send("jobs", ["a"]);
    for (action, body, cause) in [
        ("delete", json!({ "mesage_id": "1" }), "mesage_id"),
        ("delete", json!({ "message_id": 1 }), "message_id"),
        ("delete", json!({ "message_id": null, "states": ["ready"] }), "'message_id' is null"),
        ("delete", json!({}), "every message"),
        ("delete", json!({ "all": false, "headers": {} }), "every message"),
        ("delete", json!({ "body_contains": "" }), "'body_contains' is empty"),
        ("redrive?message_id=1", json!({}), "query string"),
        ("delete", json!({ "states": ["asleep"] }), "asleep"),
        ("delete", json!({ "headers": ["a"] }), "headers"),
        ("delete", json!({ "positions": ["first"] }), "position"),
        ("delete", json!({ "all": true, "cursor": "onwards" }), "cursor"),
        ("delete", json!({ "count": -1 }), "count"),
        ("delete", json!({ "to": "other" }), "'to'"),
        ("peek", json!({ "positions": vec!["0.0"; 10_001] }), "10000 positions"),
        ("move", json!({}), "'to'"),
        ("move", json!({ "to": "jobs" }), "to itself"),
    ] {
        assert_refused(api.post(&format!("queues/%2F/jobs/messages/{action}"), body), 400, cause);
    }
    assert_eq!(api.post("queues/%2F/jobs/messages/move", json!({ "to": "missing" })).status, 404);
    assert_eq!(api.post("queues/%2F/missing/messages/peek", json!({})).status, 404);
    assert_eq!(api.post("exchanges/%2F/missing/messages/peek", json!({})).status, 404);
    assert_refused(api.post("exchanges/%2F/amq.topic/messages/peek", json!({})), 400, "holds no messages");
    assert_eq!(client.drain("jobs"), ["a"]);
}
