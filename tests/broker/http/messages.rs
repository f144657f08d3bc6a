//! Publish, get and route.

use serde_json::{Value, json};

use super::{assert_bad_request, assert_fields};
use crate::support::{Api, Broker, Reply, numbered, table};

fn publish(api: &Api, key: &str, properties: Value) -> Reply {
    let body = json!({ "routing_key": key, "properties": properties, "payload": "héllo", "payload_encoding": "string" });
    api.post("exchanges/%2F/amq.default/publish", body)
}

fn get(api: &Api, count: usize, ackmode: &str) -> Vec<Value> {
    let reply =
        api.post("queues/%2F/jobs/get", json!({ "count": count, "ackmode": ackmode, "encoding": "auto" }));
    reply.json.as_array().unwrap().clone()
}

#[test]
fn published_message_comes_back_with_every_property() {
    let broker = Broker::start();
    let api = broker.api();
    broker.connect().declare("jobs");
    let properties = json!({
        "content_type": "text/plain", "content_encoding": "utf-8", "headers": { "a": [1, { "b": true }] },
        "delivery_mode": 2, "priority": 3, "correlation_id": "c", "reply_to": "r", "expiration": "600000",
        "message_id": "m", "timestamp": 1_800_000_000, "type": "t", "user_id": "guest", "app_id": "a",
        "cluster_id": "k",
    });
    assert_eq!(publish(&api, "jobs", properties.clone()).json, json!({ "routed": true }));
    assert_eq!(publish(&api, "nowhere", json!({})).json, json!({ "routed": false }));
    let expected = json!({
        "exchange": "", "routing_key": "jobs", "redelivered": false, "message_count": 0,
        "properties": properties, "payload": "héllo", "payload_bytes": 6, "payload_encoding": "string",
    });
    assert_eq!(get(&api, 5, "ack_requeue_false"), [expected]);
}

#[test]
fn body_that_is_not_text_is_base64_and_text_is_cut_between_letters() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("jobs");
    let binary = json!({ "routing_key": "jobs", "payload": "/wA=", "payload_encoding": "base64" });
    api.post("exchanges/%2F/amq.default/publish", binary);
    publish(&api, "jobs", json!({}));

    let cut = json!({ "count": "2", "ackmode": "ack_requeue_true", "encoding": "auto", "truncate": 2 });
    let got = api.post("queues/%2F/jobs/get", cut).json;
    assert_fields(&got[0], json!({ "payload": "/wA=", "payload_encoding": "base64" }));
    assert_fields(&got[1], json!({ "payload": "h", "payload_encoding": "string", "payload_bytes": 6 }));
    assert_eq!(client.get("jobs").data, [255, 0]);
}

#[test]
fn ackmode_keeps_drops_or_dead_letters() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("dead");
    client.declare_with("jobs", table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });
    client.send("jobs", ["a", "b", "c"]);
    let bodies =
        |count, ackmode| Value::from_iter(get(&api, count, ackmode).iter().map(|got| got["payload"].clone()));

    assert_eq!(bodies(2, "ack_requeue_true"), json!(["a", "b"]));
    assert_eq!(bodies(9, "reject_requeue_true"), json!(["a", "b", "c"]));
    assert_eq!(bodies(1, "ack_requeue_false"), json!(["a"]));
    assert_eq!(bodies(1, "reject_requeue_false"), json!(["b"]));
    client.wait_for_ready("dead", 1);
    assert_eq!([client.drain("jobs"), client.drain("dead")], [["c again"], ["b"]]);
}

#[test]
fn refused_publish_says_why_and_leaves_nothing() {
    let broker = Broker::with_limits(&[("max_frame_size", "8 KiB")]);
    let (api, client) = (broker.api(), broker.connect());
    client.declare_with("jobs", table! { "x-max-length": 0, "x-overflow": "reject-publish" });
    for (properties, reason) in [
        (json!({}), "Unable to publish message. Check queue limits."),
        (json!({ "user_id": "ada" }), "user_id property set to 'ada' but authenticated user was 'guest'"),
        (json!({ "expiration": "soon" }), "invalid expiration 'soon': no_integer"),
        (json!({ "priority": 256 }), "'priority' is out of range"),
        (json!({ "type": 1 }), "'type' must be a string of at most 255 bytes"),
        (
            json!({ "headers": { "a": "a".repeat(8192) } }),
            "the properties do not fit in a frame of 8192 bytes",
        ),
    ] {
        assert_bad_request(publish(&api, "jobs", properties), reason);
    }
    assert_eq!(client.ready("jobs"), 0);
    assert_eq!(api.post("exchanges/%2F/missing/publish", json!({})).json["reason"], "exchange_not_found");
}

#[test]
fn route_shows_the_way_through_exchanges_and_publishes_nothing() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("jobs");
    client.declare_exchange_with("in", "direct", table! { "alternate-exchange": "amq.headers" });
    client.bind_with("amq.headers", "jobs", "", table! { "kind": "a" });

    let route = api
        .post(
            "exchanges/%2F/in/route",
            json!({ "routing_key": "k", "properties": { "headers": { "kind": "a" } } }),
        )
        .json;
    assert_eq!(route["queues"], json!(["jobs"]));
    assert_eq!(
        route["steps"][0],
        json!({ "exchange": "in", "type": "direct", "bindings": [], "alternate": "amq.headers" })
    );
    assert_fields(
        &route["steps"][1]["bindings"][0],
        json!({ "destination": "jobs", "arguments": { "kind": "a" } }),
    );
    assert_eq!(api.post("exchanges/%2F/in/route", json!({})).json["queues"], json!([]));
    assert_eq!(api.post("exchanges/%2F/in/route", json!({ "headers": { "kind": "a" } })).status, 400);
    assert_eq!(client.ready("jobs"), 0);
}

#[test]
fn route_through_too_many_bindings_is_refused() {
    let broker = Broker::start();
    let bind = |key| json!({ "source": "amq.fanout", "destination": "q", "destination_type": "queue", "routing_key": key });
    let bindings = Vec::from_iter(numbered(0..10_001).into_iter().map(bind));
    let definitions = json!({ "queues": [{ "name": "q" }], "bindings": bindings });
    assert_eq!(broker.api().post("definitions/%2F", definitions).status, 204);
    let refusal = broker.api().post("exchanges/%2F/amq.fanout/route", json!({}));
    assert!(refusal.json["reason"].as_str().unwrap().contains("more than 10000 bindings"), "{refusal:?}");
}
