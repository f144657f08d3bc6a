//! Exchanges that pass messages to exchanges, by a binding or as an alternate.

use lapin::options::ExchangeDeclareOptions;

use crate::support::methods::*;
use crate::support::{Broker, Client, NO_PROPERTIES, Process, table};

/// Declares a queue with the name of the exchange, and binds it there.
fn tap(client: &Client, exchange: &str, key: &str) {
    client.declare(exchange);
    client.bind(exchange, exchange, key);
}

#[test]
fn each_exchange_matches_by_its_own_kind_and_the_delivery_names_the_first() {
    let broker = Broker::start();
    let client = broker.connect();
    let internal = ExchangeDeclareOptions { internal: true, ..Default::default() };
    client.declare_exchange_as("inner", "direct", internal);
    client.bind_exchange("amq.topic", "inner", "order.*");
    tap(&client, "inner", "order.paid");
    client.bind("inner", "inner", "refund.paid");

    for key in ["order.sent", "refund.paid", "order.paid"] {
        client.publish("amq.topic", key, key);
    }
    let delivery = client.get("inner");
    assert_eq!((delivery.exchange.as_str(), delivery.routing_key.as_str()), ("amq.topic", "order.paid"));

    client.unbind_exchange("amq.topic", "inner", "order.*");
    client.publish("amq.topic", "order.paid", "late");
    assert_eq!(client.ready("inner"), 0);
}

#[test]
fn cycle_of_bindings_gives_each_queue_one_copy() {
    let broker = Broker::start();
    let client = broker.connect();
    let exchanges = ["a", "b", "c"];
    for exchange in exchanges {
        client.declare_exchange(exchange, "fanout");
        tap(&client, exchange, "");
    }
    for (source, destination) in [("a", "a"), ("a", "b"), ("b", "c"), ("c", "b"), ("c", "a")] {
        client.bind_exchange(source, destination, "");
    }

    exchanges.iter().for_each(|exchange| client.publish(exchange, "", exchange));
    for queue in exchanges {
        assert_eq!(client.drain(queue), exchanges, "{queue}");
    }
}

#[test]
fn alternates_get_only_what_matched_nothing_before_them() {
    let broker = Broker::start();
    let client = broker.connect();
    for (exchange, alternate) in [("a", "b"), ("b", "c"), ("c", "a")] {
        client.declare_exchange_with(exchange, "direct", table! { "alternate-exchange": alternate });
        tap(&client, exchange, exchange);
    }
    client.bind("c", "c", "b");

    ["a", "b", "c", "nowhere"].iter().for_each(|key| client.publish("a", key, key));
    for queue in ["a", "b", "c"] {
        assert_eq!(client.drain(queue), [queue]);
    }
}

#[test]
fn mandatory_message_returns_unless_the_alternate_finds_a_queue() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_exchange_with("orders", "direct", table! { "alternate-exchange": "spare" });
    let mut raw = broker.raw();
    raw.call::<confirm::SelectOk>(confirm::Select::default());

    raw.publish(mandatory("orders", "key"), NO_PROPERTIES, b"early");
    assert_eq!(raw.expect::<basic::Return>().exchange.as_str(), "orders");
    raw.content();
    raw.expect::<basic::Ack>();

    client.declare_exchange("spare", "fanout");
    tap(&client, "spare", "");
    raw.publish(mandatory("orders", "key"), NO_PROPERTIES, b"late");
    raw.expect::<basic::Ack>();
    assert_eq!(client.drain("spare"), ["late"]);
}

#[test]
fn empty_alternate_is_none_and_not_the_default_exchange() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare_exchange_with("orders", "direct", table! { "alternate-exchange": "" });

    client.publish("orders", "jobs", "stray");
    assert_eq!(client.ready("jobs"), 0);
}

#[test]
fn chain_of_auto_delete_exchanges_goes_with_the_queue_at_its_end() {
    let broker = Broker::start();
    let client = broker.connect();
    for exchange in ["outer", "inner", "never bound"] {
        let options = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
        client.declare_exchange_as(exchange, "fanout", options);
    }
    client.bind_exchange("outer", "inner", "");
    client.bind_exchange("inner", "never bound", "");
    tap(&client, "inner", "");

    client.unbind_exchange("inner", "never bound", "");
    assert!(client.has_exchange("inner"));
    client.delete("inner");
    assert_eq!(["outer", "inner", "never bound"].map(|name| client.has_exchange(name)), [false, false, true]);
}

#[test]
fn chains_survive_a_kill() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare_exchange_with("inner", "direct", table! { "alternate-exchange": "spare" });
    client.declare_exchange("spare", "fanout");
    client.bind_exchange("amq.fanout", "inner", "");
    tap(&client, "spare", "");

    broker.crash_and_restart();
    let client = broker.connect();
    client.publish("amq.fanout", "key", "a");
    assert_eq!(client.drain("spare"), ["a"]);
}
