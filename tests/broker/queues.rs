//! The kinds of queue, and declaring, purging and deleting them.

use lapin::options::QueueDeclareOptions;
use lapin::types::AMQPValue;

use crate::support::methods::*;
use crate::support::{Broker, table, wait_for};

const LOCKED: &str = "RESOURCE_LOCKED - cannot obtain exclusive access to locked queue 'mine' in vhost '/'. \
                      It could be originally declared on another connection or the exclusive property value \
                      does not match that of the original declaration.";

#[test]
fn declare_counts_ready_messages_and_consumers() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["a", "b", "c"]);
    client.prefetch(1);
    let mut consumer = client.consume("jobs");
    consumer.receive();

    let expected = queue::DeclareOk { queue: "jobs".into(), message_count: 2, consumer_count: 1 };
    let mut raw = broker.raw();
    assert_eq!(raw.call::<queue::DeclareOk>(declare("jobs")), expected);
    let passive = queue::Declare { durable: false, auto_delete: true, ..look_up("jobs") };
    assert_eq!(raw.call::<queue::DeclareOk>(passive), expected);
}

#[test]
fn missing_queue_closes_the_channel() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    let text = "NOT_FOUND - no queue 'missing' in vhost '/'";
    raw.assert_closes_channel(look_up("missing"), 404, text);
    raw.assert_closes_channel(purge("missing"), 404, text);
    raw.assert_closes_channel(get("missing"), 404, text);
    raw.assert_closes_channel(consume("missing", ""), 404, text);
}

#[test]
fn reply_text_is_cut_to_fit_a_long_name() {
    let broker = Broker::start();
    let name = "q".repeat(255);
    let text = format!("NOT_FOUND - no queue '{}...", &name[..230]);
    broker.raw().assert_closes_channel(look_up(&name), 404, &text);
}

#[test]
fn server_named_queues_are_distinct() {
    let broker = Broker::start();
    let client = broker.connect();
    let [first, second] = [(); 2].map(|()| client.declare_as("", QueueDeclareOptions::exclusive()));

    assert!(first.starts_with("amq.gen-"), "{first}");
    client.send(&first, ["a"]);
    assert_eq!((client.ready(&first), client.ready(&second)), (1, 0));
}

#[test]
fn empty_name_means_the_queue_last_declared_on_the_channel() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.assert_closes_channel(get(""), 404, "NOT_FOUND - no previously declared queue");

    raw.call::<queue::DeclareOk>(declare("jobs"));
    // With an empty key too, the key is the queue's name.
    raw.call::<queue::BindOk>(bind("amq.direct", "", ""));
    broker.connect().publish("amq.direct", "jobs", "a");
    assert_eq!(raw.call::<queue::PurgeOk>(purge("")).message_count, 1);
}

#[test]
fn amq_names_are_reserved() {
    let broker = Broker::start();
    let text = "ACCESS_REFUSED - queue name 'amq.mine' contains reserved prefix 'amq.*'";
    broker.raw().assert_closes_channel(declare("amq.mine"), 403, text);
}

#[test]
fn redeclare_must_be_equivalent() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    let jobs = || declare_with("jobs", table! { "x-message-ttl": 1000 });
    raw.call::<queue::DeclareOk>(jobs());

    for (method, argument, difference) in [
        (queue::Declare { durable: false, ..jobs() }, "durable", "'false' but current is 'true'"),
        (queue::Declare { auto_delete: true, ..jobs() }, "auto_delete", "'true' but current is 'false'"),
        (declare_with("jobs", table! { "x-message-ttl": 5 }), "x-message-ttl", "'5' but current is '1000'"),
        (declare("jobs"), "x-message-ttl", "none but current is the value '1000' of type 'long'"),
        (
            declare_with("jobs", table! { "x-message-ttl": 1000, "x-max-priority": 9 }),
            "x-max-priority",
            "the value '9' of type 'long' but current is none",
        ),
        (
            declare_with("jobs", table! { "x-message-ttl": 1000, "x-dead-letter-exchange": "dead" }),
            "x-dead-letter-exchange",
            "the value 'dead' of type 'longstr' but current is none",
        ),
    ] {
        let text = format!(
            "PRECONDITION_FAILED - inequivalent arg '{argument}' for queue 'jobs' in vhost '/': \
             received {difference}"
        );
        raw.assert_closes_channel(method, 406, &text);
    }
}

#[test]
fn integer_width_and_foreign_arguments_do_not_break_equivalence() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 9 });
    client.send("jobs", ["a"]);

    let mut arguments = table! { "owner": "billing" };
    arguments.insert("x-max-priority".into(), AMQPValue::ShortShortInt(9));
    client.declare_with("jobs", arguments);
    assert_eq!(client.ready("jobs"), 1);
}

#[test]
fn invalid_arguments_are_refused() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for (arguments, reason) in [
        (table! { "x-message-ttl": -1 }, "{value_negative,-1}"),
        (table! { "x-message-ttl": "soon" }, "\"expected integer, got longstr\""),
        (table! { "x-max-priority": 256 }, "{max_value_exceeded,256}"),
        (table! { "x-dead-letter-routing-key": "key" }, "routing_key_but_no_dlx_defined"),
    ] {
        let name = arguments.inner().keys().next().unwrap();
        let text =
            format!("PRECONDITION_FAILED - invalid arg '{name}' for queue 'jobs' in vhost '/': {reason}");
        raw.assert_closes_channel(declare_with("jobs", arguments), 406, &text);
    }
    let text = "PRECONDITION_FAILED - invalid type 'long' for arg 'x-dead-letter-exchange' in queue 'jobs' in vhost '/'";
    raw.assert_closes_channel(declare_with("jobs", table! { "x-dead-letter-exchange": 1 }), 406, text);
    assert!(!broker.connect().has_queue("jobs"));
}

#[test]
fn other_connections_can_only_publish_to_an_exclusive_queue() {
    let broker = Broker::start();
    let owner = broker.connect();
    owner.declare_as("mine", QueueDeclareOptions::exclusive());

    let mut other = broker.raw();
    other.assert_closes_channel(
        queue::Declare { exclusive: true, durable: false, ..declare("mine") },
        405,
        LOCKED,
    );
    other.assert_closes_channel(look_up("mine"), 405, LOCKED);
    other.assert_closes_channel(bind("amq.topic", "mine", "#"), 405, LOCKED);
    other.assert_closes_channel(consume("mine", ""), 405, LOCKED);
    other.assert_closes_channel(get("mine"), 405, LOCKED);
    other.assert_closes_channel(purge("mine"), 405, LOCKED);
    other.assert_closes_channel(delete("mine"), 405, LOCKED);

    broker.connect().send("mine", ["reply"]);
    assert_eq!(owner.drain("mine"), ["reply"]);
}

#[test]
fn exclusive_queue_outlives_its_channel_but_not_its_connection() {
    let broker = Broker::start();
    let owner = broker.connect();
    let channel = owner.new_channel();
    channel.declare_as("mine", QueueDeclareOptions::exclusive());

    channel.close_channel();
    assert!(owner.has_queue("mine"));
    owner.disconnect();
    wait_for(404, || broker.raw().call::<channel::Close>(look_up("mine")).reply_code);
}

#[test]
fn auto_delete_queue_goes_with_its_last_consumer() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_as("jobs", QueueDeclareOptions::durable().auto_delete());
    client.send("jobs", ["a get is no consumer"]);
    client.drain("jobs");

    let other = broker.connect();
    let (first, _second) = (client.consume("jobs"), other.consume("jobs"));
    client.cancel(&first);
    assert!(client.has_queue("jobs"));
    other.disconnect();
    wait_for(false, || client.has_queue("jobs"));
}

#[test]
fn purge_spares_unacked_messages() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["a", "b", "c"]);
    let held = client.get("jobs");

    assert_eq!(client.purge("jobs"), 2);
    client.send("jobs", ["d"]);
    client.requeue(&held);
    assert_eq!(client.drain("jobs"), ["a again", "d"]);
}

#[test]
fn queue_declared_after_a_delete_inherits_nothing() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.bind("amq.fanout", "jobs", "");
    client.send("jobs", ["a", "b", "c"]);
    let held = client.get("jobs");

    assert_eq!(client.delete("jobs"), 2);
    client.declare("jobs");
    client.requeue(&held);
    client.publish("amq.fanout", "", "through the old binding");
    assert_eq!(client.ready("jobs"), 0);
}

#[test]
fn conditional_delete_spares_a_queue_with_messages_or_consumers() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("full");
    client.send("full", ["a"]);
    client.declare("used");
    let _consumer = client.consume("used");
    let if_empty = |name| queue::Delete { if_empty: true, ..delete(name) };
    let if_unused = |name| queue::Delete { if_unused: true, ..delete(name) };

    let mut raw = broker.raw();
    raw.assert_closes_channel(
        if_empty("full"),
        406,
        "PRECONDITION_FAILED - queue 'full' in vhost '/' not empty",
    );
    raw.assert_closes_channel(
        if_unused("used"),
        406,
        "PRECONDITION_FAILED - queue 'used' in vhost '/' in use",
    );
    assert_eq!(raw.call::<queue::DeleteOk>(if_unused("full")).message_count, 1);
    assert_eq!(raw.call::<queue::DeleteOk>(if_empty("used")).message_count, 0);
}
