//! Exchanges, queues and bindings.

use serde_json::{Value, json};

use super::{assert_bad_request, assert_fields, column};
use crate::support::{Broker, persistent, wait_for};

#[test]
fn requests_without_the_right_password_get_401_and_change_nothing() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");

    let mut api = broker.api();
    for login in [None, Some("guest:wrong"), Some("guest:"), Some("nobody:guest")] {
        api.login = login;
        for reply in [
            api.get("queues"),
            api.get("exchanges/%2F/amq.topic"),
            api.put("queues/%2F/new", json!({})),
            api.post("bindings/%2F/e/amq.fanout/q/jobs", json!({})),
            api.delete("queues/%2F/jobs"),
        ] {
            assert_eq!(reply.status, 401, "{login:?}");
            assert!(login.is_some() || reply.headers["www-authenticate"].as_bytes().starts_with(b"Basic "));
        }
    }
    assert!(client.has_queue("jobs") && !client.has_queue("new"));
}

#[test]
fn exchange_is_declared_shown_listed_and_deleted() {
    let broker = Broker::start();
    let api = broker.api();
    let orders =
        json!({ "type": "topic", "durable": true, "auto_delete": false, "internal": true, "arguments": {} });

    assert_eq!(api.put("exchanges/%2F/orders", orders.clone()).status, 201);
    assert_eq!(api.put("exchanges/%2F/orders", orders.clone()).status, 204);
    let shown = api.get("exchanges/%2F/orders");
    assert_eq!((shown.status, shown.headers["content-type"].as_bytes()), (200, &b"application/json"[..]));
    assert_fields(&shown.json, orders);
    assert_fields(&shown.json, json!({ "name": "orders", "vhost": "/" }));

    for path in ["exchanges", "exchanges/%2F"] {
        let names = column(api.get(path), "name");
        for name in ["", "amq.direct", "amq.fanout", "amq.topic", "orders"] {
            assert!(names.iter().any(|listed| listed == name), "{name} in {names:?}");
        }
    }

    assert_eq!(api.delete("exchanges/%2F/orders").status, 204);
    assert!(!broker.connect().has_exchange("orders"));
}

#[test]
fn default_exchange_goes_by_amq_default() {
    let broker = Broker::start();
    assert_fields(
        &broker.api().get("exchanges/%2F/amq.default").json,
        json!({ "name": "", "type": "direct" }),
    );
}

#[test]
fn queue_is_declared_with_working_arguments_purged_and_deleted() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    let jobs = json!({ "durable": true, "arguments": { "x-max-priority": 9 } });

    assert_eq!(api.put("queues/%2F/jobs", jobs.clone()).status, 201);
    assert_eq!(api.put("queues/%2F/jobs", jobs).status, 204);
    let shown = api.get("queues/%2F/jobs").json;
    assert_fields(
        &shown,
        json!({ "name": "jobs", "vhost": "/", "durable": true, "auto_delete": false, "exclusive": false }),
    );
    assert_eq!(shown["arguments"]["x-max-priority"], 9);

    client.send("jobs", ["plain"]);
    client.send_with("jobs", "urgent", persistent().with_priority(9));
    assert_eq!(client.get("jobs").data, b"urgent");

    assert_eq!(api.delete("queues/%2F/jobs/contents").status, 204);
    assert_eq!(client.ready("jobs"), 0);
    assert_eq!(api.delete("queues/%2F/jobs").status, 204);
    assert!(!client.has_queue("jobs"));
}

#[test]
fn queue_listing_counts_messages_and_consumers() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("jobs");
    client.send("jobs", 0..5);
    client.prefetch(2);
    let _consumer = client.consume("jobs");

    let counts = |queue: &Value| {
        ["messages", "messages_ready", "messages_unacknowledged", "consumers"]
            .map(|name| queue[name].as_u64())
    };
    let expected = [5, 3, 2, 1].map(Some);
    wait_for(expected, || counts(&api.get("queues/%2F/jobs").json));
    assert_eq!(counts(&api.get("queues/%2F").json[0]), expected);
    assert_eq!(counts(&api.get("queues").json[0]), expected);
}

#[test]
fn names_are_percent_encoded() {
    let broker = Broker::start();
    let api = broker.api();
    assert_eq!(api.put("queues/%2F/a%2fb%20%C3%A9+%25%3F%22", json!({ "durable": true })).status, 201);

    assert!(broker.connect().has_queue("a/b é+%?\""));
    assert_eq!(column(api.get("queues/%2F"), "name"), ["a/b é+%?\""]);
}

#[test]
fn binding_routes_until_it_is_deleted_at_its_location() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("jobs");

    let created = api.post("bindings/%2F/e/amq.topic/q/jobs", json!({ "routing_key": "order.#" }));
    assert_eq!((created.status, created.headers["location"].to_str().unwrap()), (201, "jobs/order.%2523"));
    client.publish("amq.topic", "order.paid", "bound");

    let location = "bindings/%2F/e/amq.topic/q/jobs/order.%2523";
    let expected = json!({
        "source": "amq.topic",
        "vhost": "/",
        "destination": "jobs",
        "destination_type": "queue",
        "routing_key": "order.#",
        "arguments": {},
        "properties_key": "order.%23",
    });
    assert_eq!(api.get(location).json, expected);

    assert_eq!(api.delete(location).status, 204);
    assert_eq!(api.delete(location).status, 404);
    client.publish("amq.topic", "order.paid", "unbound");
    assert_eq!(client.drain("jobs"), ["bound"]);
}

#[test]
fn bindings_are_listed_from_either_end() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("one");
    client.declare("two");
    client.bind("amq.direct", "one", "a");
    client.bind("amq.direct", "two", "b");
    client.bind("amq.fanout", "one", "");
    let keys = |path| column(api.get(path), "properties_key");

    // Each queue is also bound to the default exchange by its name, and `~` stands for an empty key.
    assert_eq!(keys("bindings/%2F"), ["a", "b", "one", "two", "~"]);
    assert_eq!(keys("queues/%2F/one/bindings"), ["a", "one", "~"]);
    assert_eq!(keys("exchanges/%2F/amq.direct/bindings/source"), ["a", "b"]);
    assert_eq!(keys("bindings/%2F/e/amq.direct/q/one"), ["a"]);
    assert_eq!(keys("bindings"), keys("bindings/%2F"));
}

#[test]
fn what_does_not_exist_is_404() {
    let broker = Broker::start();
    let api = broker.api();
    for reply in [
        api.get("exchanges/%2F/missing"),
        api.delete("exchanges/%2F/missing"),
        api.get("queues/%2F/missing"),
        api.delete("queues/%2F/missing"),
        api.delete("queues/%2F/missing/contents"),
        api.get("queues/elsewhere"),
    ] {
        assert_eq!(
            (reply.status, reply.json),
            (404, json!({ "error": "Object Not Found", "reason": "Not Found" }))
        );
    }
    assert_eq!(api.put("queues/elsewhere/jobs", json!({})).status, 404);

    let reply = api.post("bindings/%2F/e/amq.topic/q/missing", json!({}));
    let expected = json!({ "error": "not_found", "reason": "no queue 'missing' in vhost '/'" });
    assert_eq!((reply.status, reply.json), (404, expected));
}

#[test]
fn refused_declares_are_400_with_the_reason() {
    let broker = Broker::start();
    let api = broker.api();
    broker.connect().declare("jobs");

    assert_bad_request(
        api.put("queues/%2F/jobs", json!({ "durable": false })),
        "inequivalent arg 'durable' for queue 'jobs' in vhost '/': received 'false' but current is 'true'",
    );
    assert_bad_request(
        api.put("queues/%2F/new", json!({ "arguments": { "x-message-ttl": -1 } })),
        "invalid arg 'x-message-ttl' for queue 'new' in vhost '/': {value_negative,-1}",
    );
    assert_bad_request(
        api.put("exchanges/%2F/new", json!({ "type": "sideways" })),
        "unknown exchange type 'sideways'",
    );

    let reply = api.request("PUT", "queues/%2F/new", "{");
    assert_eq!((reply.status, &reply.json["error"]), (400, &json!("bad_request")));
}

#[test]
fn conditional_deletes_spare_what_is_in_use() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare_exchange("orders", "fanout");
    client.declare("jobs");
    client.bind("orders", "jobs", "");
    client.send("jobs", ["a"]);

    assert_bad_request(
        api.delete("exchanges/%2F/orders?if-unused=true"),
        "exchange 'orders' in vhost '/' in use",
    );
    assert_bad_request(api.delete("queues/%2F/jobs?if-empty=true"), "queue 'jobs' in vhost '/' not empty");
    let _consumer = client.consume("jobs");
    assert_bad_request(api.delete("queues/%2F/jobs?if-unused=true"), "queue 'jobs' in vhost '/' in use");
}

#[test]
fn amq_names_are_reserved() {
    let broker = Broker::start();
    let api = broker.api();
    assert_eq!(api.put("exchanges/%2F/amq.mine", json!({ "type": "topic" })).status, 401);
    assert_eq!(api.delete("exchanges/%2F/amq.topic").status, 401);
}
