//! Declaring, binding and deleting exchanges.

use lapin::options::ExchangeDeclareOptions;

use crate::support::Broker;
use crate::support::methods::*;

const DEFAULT_EXCHANGE: &str = "ACCESS_REFUSED - operation not permitted on the default exchange";

#[test]
fn redeclare_keeps_the_bindings() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare_exchange("orders", "fanout");
    client.bind("orders", "jobs", "");

    client.declare_exchange("orders", "fanout");
    client.publish("orders", "", "a");
    assert_eq!(client.drain("jobs"), ["a"]);
}

#[test]
fn redeclare_must_be_equivalent() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    let orders = || declare_exchange("orders", "topic");
    raw.call::<exchange::DeclareOk>(orders());

    for (method, argument, received, current) in [
        (declare_exchange("orders", "direct"), "type", "direct", "topic"),
        (exchange::Declare { durable: false, ..orders() }, "durable", "false", "true"),
        (exchange::Declare { auto_delete: true, ..orders() }, "auto_delete", "true", "false"),
        (exchange::Declare { internal: true, ..orders() }, "internal", "true", "false"),
    ] {
        let text = format!(
            "PRECONDITION_FAILED - inequivalent arg '{argument}' for exchange 'orders' in vhost '/': \
             received '{received}' but current is '{current}'"
        );
        raw.assert_closes_channel(method, 406, &text);
    }
}

#[test]
fn passive_declare_checks_only_the_name() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    let passive =
        |name| exchange::Declare { passive: true, durable: false, ..declare_exchange(name, "direct") };
    raw.call::<exchange::DeclareOk>(passive("amq.topic"));
    raw.assert_closes_channel(passive("missing"), 404, "NOT_FOUND - no exchange 'missing' in vhost '/'");
}

#[test]
fn unknown_type_is_refused() {
    let broker = Broker::start();
    let text = "PRECONDITION_FAILED - unknown exchange type 'sideways'";
    broker.raw().assert_closes_channel(declare_exchange("orders", "sideways"), 406, text);
}

#[test]
fn amq_names_are_reserved() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<exchange::DeclareOk>(declare_exchange("amq.topic", "topic"));

    let text = "ACCESS_REFUSED - exchange name 'amq.mine' contains reserved prefix 'amq.*'";
    raw.assert_closes_channel(declare_exchange("amq.mine", "topic"), 403, text);
    let text = "ACCESS_REFUSED - deletion of system exchange 'amq.topic' in vhost '/' not allowed";
    raw.assert_closes_channel(delete_exchange("amq.topic"), 403, text);
}

#[test]
fn default_exchange_cannot_be_changed() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));

    raw.assert_closes_channel(declare_exchange("", "direct"), 403, DEFAULT_EXCHANGE);
    raw.assert_closes_channel(delete_exchange(""), 403, DEFAULT_EXCHANGE);
    raw.assert_closes_channel(bind("", "jobs", "key"), 403, DEFAULT_EXCHANGE);
    raw.assert_closes_channel(unbind("", "jobs", "jobs"), 403, DEFAULT_EXCHANGE);
}

#[test]
fn bind_needs_both_ends() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));

    raw.assert_closes_channel(
        bind("missing", "jobs", ""),
        404,
        "NOT_FOUND - no exchange 'missing' in vhost '/'",
    );
    raw.assert_closes_channel(
        bind("amq.topic", "missing", ""),
        404,
        "NOT_FOUND - no queue 'missing' in vhost '/'",
    );
}

#[test]
fn removing_what_is_not_there_succeeds() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<exchange::DeleteOk>(delete_exchange("missing"));
    raw.call::<queue::UnbindOk>(unbind("missing", "missing", ""));
    assert_eq!(raw.call::<queue::DeleteOk>(delete("missing")).message_count, 0);
}

#[test]
fn delete_takes_the_bindings_and_leaves_the_messages() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare_exchange("orders", "fanout");
    client.bind("orders", "jobs", "");
    client.publish("orders", "", "before");

    client.delete_exchange("orders");
    assert!(!client.has_exchange("orders"));
    client.declare_exchange("orders", "fanout");
    client.publish("orders", "", "after");
    assert_eq!(client.drain("jobs"), ["before"]);
}

#[test]
fn delete_if_unused_spares_an_exchange_with_bindings() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw.call::<exchange::DeclareOk>(declare_exchange("orders", "fanout"));
    raw.call::<queue::BindOk>(bind("orders", "jobs", ""));
    let if_unused = || exchange::Delete { if_unused: true, ..delete_exchange("orders") };

    raw.assert_closes_channel(
        if_unused(),
        406,
        "PRECONDITION_FAILED - exchange 'orders' in vhost '/' in use",
    );
    raw.call::<queue::UnbindOk>(unbind("orders", "jobs", ""));
    raw.call::<exchange::DeleteOk>(if_unused());
}

#[test]
fn auto_delete_exchange_goes_with_its_last_binding() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_exchange_as(
        "orders",
        "direct",
        ExchangeDeclareOptions { auto_delete: true, ..Default::default() },
    );
    for queue in ["first", "second"] {
        client.declare(queue);
        client.bind("orders", queue, "key");
    }

    client.unbind("orders", "first", "key");
    assert!(client.has_exchange("orders"));
    client.delete("second");
    assert!(!client.has_exchange("orders"));
}
