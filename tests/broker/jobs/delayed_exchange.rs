//! The exchange type `x-delayed-message`.

use std::time::Instant;

use lapin::BasicProperties;
use serde_json::{Value, json};

use super::{HOUR, MOMENT, assert_waited, declare_later, each, walk, with_header};
use crate::support::methods::*;
use crate::support::{Broker, Client, Endpoints, NO_PROPERTIES, Process, encoded, headers, table, wait_for};

fn delay(milliseconds: u64) -> BasicProperties {
    with_header("x-delay", milliseconds)
}

fn set_up(broker: &Endpoints) -> Client {
    let client = broker.connect();
    client.declare("jobs");
    declare_later(&client);
    client
}

fn delayed(broker: &Endpoints) -> Value {
    broker.api().get("exchanges/%2F/later").json["messages_delayed"].clone()
}

fn held(broker: &Endpoints, field: &str) -> Value {
    each(&walk(&broker.api(), "exchanges/%2F/later/messages/peek", json!({})).messages, field)
}

#[test]
fn message_waits_in_the_exchange_and_comes_with_its_delay_negated() {
    let broker = Broker::start();
    let client = set_up(&broker);
    client.publish_with("later", "k", "much later", delay(HOUR));
    let start = Instant::now();
    client.publish_with("later", "k", "soon", delay(MOMENT));

    let delivery = client.consume("jobs").receive();
    assert_waited(start, MOMENT);
    assert_eq!(delivery.data, b"soon");
    assert_eq!([delivery.exchange.as_str(), delivery.routing_key.as_str()], ["later", "k"]);
    assert_eq!(headers(&delivery), json!({ "x-delay": -(MOMENT as i64) }));
    assert_eq!(delayed(&broker), 1);
}

#[test]
fn message_without_a_delay_in_range_is_routed_at_once() {
    let broker = Broker::start();
    let client = set_up(&broker);
    client.publish("later", "k", "none");
    for value in [0, -5, 1_i64 << 32] {
        client.publish_with("later", "k", &value.to_string(), with_header("x-delay", value));
    }
    assert_eq!(client.drain("jobs"), ["none", "0", "-5", "4294967296"]);
}

#[test]
fn exchange_routes_as_the_kind_that_it_names() {
    let broker = Broker::start();
    let client = broker.connect();
    for (kind, expected) in [("direct", 1), ("topic", 2), ("fanout", 3)] {
        client.declare(kind);
        client.declare_exchange_with(kind, "x-delayed-message", table! { "x-delayed-type": kind });
        client.bind(kind, kind, "a.*");
        for key in ["b", "a.b", "a.*"] {
            client.publish_with(kind, key, key, delay(1));
        }
        wait_for(json!(0), || {
            broker.api().get(&format!("exchanges/%2F/{kind}")).json["messages_delayed"].clone()
        });
        assert_eq!(client.ready(kind), expected, "{kind}");
    }
}

#[test]
fn mandatory_message_is_returned_only_if_it_is_not_delayed() {
    let broker = Broker::start();
    set_up(&broker);
    let mut raw = broker.raw();
    raw.publish(mandatory("later", "nowhere"), &encoded(&delay(HOUR)), b"delayed");
    raw.publish(mandatory("later", "nowhere"), NO_PROPERTIES, b"at once");
    raw.expect::<basic::Return>();
    assert_eq!(raw.content().body, b"at once");
    assert_eq!(delayed(&broker), 1);
}

#[test]
fn due_message_joins_even_a_full_queue() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-length": 1, "x-overflow": "reject-publish" });
    declare_later(&client);
    client.send("jobs", ["first"]);
    client.publish_with("later", "k", "second", delay(1));
    client.wait_for_ready("jobs", 2);
}

#[test]
fn messages_are_listed_cancelled_by_id_and_dropped_with_the_exchange() {
    let broker = Broker::start();
    let client = set_up(&broker);
    for id in ["a", "b", "c"] {
        client.publish_with("later", "k", id, delay(HOUR).with_message_id(id.into()));
    }
    assert_eq!(
        walk(&broker.api(), "exchanges/%2F/later/messages/delete", json!({ "message_id": "b" })).count,
        1
    );
    assert_eq!([held(&broker, "payload"), delayed(&broker)], [json!(["a", "c"]), json!(2)]);
    assert_eq!(held(&broker, "state"), json!(["scheduled", "scheduled"]));
    assert_eq!(each(broker.api().get("queues").json.as_array().unwrap(), "name"), json!(["jobs"]));

    client.delete_exchange("later");
    declare_later(&client);
    assert_eq!([held(&broker, "payload"), delayed(&broker)], [json!([]), json!(0)]);
}

#[test]
fn durable_exchange_keeps_even_transient_messages_through_a_kill_and_a_stop() {
    let mut broker = Process::start();
    let client = set_up(&broker);
    client.publish_with("later", "k", "much later", delay(HOUR).with_delivery_mode(1));
    let due = held(&broker, "due");
    client.publish_with("later", "k", "soon", delay(MOMENT));

    for restart in [Process::crash_and_restart, Process::restart] {
        restart(&mut broker);
        broker.connect().wait_for_ready("jobs", 1);
        assert_eq!([&held(&broker, "payload"), &held(&broker, "due")], [&json!(["much later"]), &due]);
    }
}
