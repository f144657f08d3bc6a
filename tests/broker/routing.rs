//! Which queues a message reaches.

use crate::support::{Broker, Client};

/// Declares each queue and binds it with its key.
fn bind_all(client: &Client, exchange: &str, bindings: &[(&str, &str)]) {
    for (queue, key) in bindings {
        client.declare(queue);
        client.bind(exchange, queue, key);
    }
}

/// Publishes one message per key, with the key as its body.
fn publish_keys(client: &Client, exchange: &str, keys: &[&str]) {
    keys.iter().for_each(|key| client.publish(exchange, key, key));
}

#[test]
fn default_exchange_routes_by_queue_name() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare("Jobs é");

    publish_keys(&client, "", &["jobs", "Jobs é", "other"]);
    assert_eq!(client.drain("jobs"), ["jobs"]);
    assert_eq!(client.drain("Jobs é"), ["Jobs é"]);
}

#[test]
fn direct_exchange_matches_the_whole_key() {
    let broker = Broker::start();
    let client = broker.connect();
    bind_all(&client, "amq.direct", &[("one", "red"), ("two", "red"), ("two", ""), ("literal", "#")]);

    publish_keys(&client, "amq.direct", &["red", "Red", "red.dark", "", "#"]);
    assert_eq!(client.drain("one"), ["red"]);
    assert_eq!(client.drain("two"), ["red", ""]);
    assert_eq!(client.drain("literal"), ["#"]);
}

#[test]
fn fanout_exchange_ignores_the_key() {
    let broker = Broker::start();
    let client = broker.connect();
    bind_all(&client, "amq.fanout", &[("one", "red"), ("two", "")]);

    publish_keys(&client, "amq.fanout", &["red", "green"]);
    assert_eq!(client.drain("one"), ["red", "green"]);
    assert_eq!(client.drain("two"), ["red", "green"]);
}

#[test]
fn topic_exchange_matches_words_and_wildcards() {
    let broker = Broker::start();
    let client = broker.connect();
    let keys = ["", "a", "b", "ab", "a.b", "a.c", "a.", "a..c", "a.b.c", "a.b.b.c"];
    let cases: &[(&str, &[&str])] = &[
        ("#", &keys),
        ("#.#", &keys),
        ("", &[""]),
        ("*", &["a", "b", "ab"]),
        ("a*", &[]),
        ("a.b", &["a.b"]),
        ("a.*", &["a.b", "a.c", "a."]),
        ("a.#", &["a", "a.b", "a.c", "a.", "a..c", "a.b.c", "a.b.b.c"]),
        ("a.*.c", &["a..c", "a.b.c"]),
        ("a.#.c", &["a.c", "a..c", "a.b.c", "a.b.b.c"]),
        ("#.b.#", &["b", "a.b", "a.b.c", "a.b.b.c"]),
        ("*.#.*.*", &["a..c", "a.b.c", "a.b.b.c"]),
    ];
    for (pattern, _) in cases {
        bind_all(&client, "amq.topic", &[(&format!("<{pattern}>"), pattern)]);
    }

    publish_keys(&client, "amq.topic", &keys);
    for (pattern, matches) in cases {
        assert_eq!(client.drain(&format!("<{pattern}>")), *matches, "{pattern}");
    }
}

#[test]
fn queue_gets_one_copy_however_many_bindings_match() {
    let broker = Broker::start();
    let client = broker.connect();
    for exchange in ["amq.direct", "amq.fanout", "amq.topic"] {
        bind_all(&client, exchange, &[("jobs", "a.b"), ("jobs", "a.b"), ("jobs", "a.*"), ("jobs", "#")]);
        client.publish(exchange, "a.b", "once");
        assert_eq!(client.drain("jobs"), ["once"], "{exchange}");
    }
}

#[test]
fn unbind_removes_only_its_own_binding() {
    let broker = Broker::start();
    let client = broker.connect();
    for exchange in ["amq.direct", "amq.topic"] {
        bind_all(&client, exchange, &[("one", "a"), ("one", "a"), ("one", "a.b"), ("two", "a")]);
        client.unbind(exchange, "one", "a");

        publish_keys(&client, exchange, &["a", "a.b"]);
        assert_eq!(client.drain("one"), ["a.b"], "{exchange}");
        assert_eq!(client.drain("two"), ["a"], "{exchange}");
    }
}

#[test]
fn copies_are_settled_separately_and_name_their_route() {
    let broker = Broker::start();
    let client = broker.connect();
    bind_all(&client, "amq.topic", &[("one", "#"), ("two", "#")]);
    client.publish("amq.topic", "order.paid", "a");

    client.ack(&client.get("one"));
    let copy = client.get("two");
    assert_eq!((copy.exchange.as_str(), copy.routing_key.as_str()), ("amq.topic", "order.paid"));
    client.requeue(&copy);
    assert_eq!(client.drain("two"), ["a again"]);
    assert_eq!(client.ready("one"), 0);
}
