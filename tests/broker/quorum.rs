//! The defaults and refusals of `x-queue-type: quorum`.

use crate::support::methods::*;
use crate::support::{Broker, Process, persistent, table, transient};

const JOBS: &str = "queue 'jobs' in vhost '/'";

fn quorum() -> queue::Declare {
    declare_with("jobs", table! { "x-queue-type": "quorum" })
}

#[test]
fn transient_messages_and_their_dead_letters_survive_a_kill() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-queue-type": "quorum" });
    client.send_with("jobs", "rejected", transient());
    client.reject(&client.get("jobs"));
    client.wait_for_ready("dead", 1);
    client.send_with("jobs", "transient", transient());
    client.send_with("jobs", "unmarked", Default::default());

    broker.crash_and_restart();
    let client = broker.connect();
    assert_eq!(client.get("jobs").properties.delivery_mode(), &Some(1));
    assert_eq!(client.drain("jobs"), ["unmarked again"]);
    assert_eq!(client.drain("dead"), ["rejected again"]);
}

#[test]
fn two_high_priority_messages_go_for_each_normal_one() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", quorum().arguments);
    for (body, priority) in [("a", 0), ("b", 4), ("A", 5), ("B", 9), ("C", 5), ("D", 200), ("E", 5)] {
        client.send_with("jobs", body, persistent().with_priority(priority));
    }
    assert_eq!(client.drain("jobs"), ["A", "B", "a", "C", "D", "b", "E"]);
}

#[test]
fn publish_that_passes_the_length_limit_is_the_last_one_taken() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with(
        "jobs",
        table! { "x-queue-type": "quorum", "x-max-length": 1, "x-overflow": "reject-publish" },
    );
    assert_eq!(["a", "b", "c"].map(|body| client.offer("jobs", body)), [true, true, false]);
}

#[test]
fn it_must_be_durable_shared_lasting_and_named() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for (method, property) in [
        (queue::Declare { durable: false, ..quorum() }, "non-durable"),
        (queue::Declare { exclusive: true, ..quorum() }, "exclusive-owner"),
        (queue::Declare { auto_delete: true, ..quorum() }, "auto-delete"),
    ] {
        let text = format!("PRECONDITION_FAILED - invalid property '{property}' for {JOBS}");
        raw.assert_closes_channel(method, 406, &text);
    }
    let text = "PRECONDITION_FAILED - Cannot declare a server-named queue for type rabbit_quorum_queue";
    raw.assert_closes_channel(queue::Declare { queue: "".into(), ..quorum() }, 406, text);
}

#[test]
fn redeclare_must_repeat_the_type() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("plain"));
    raw.call::<queue::DeclareOk>(declare_with("plain", table! { "x-queue-type": "classic" }));

    raw.call::<queue::DeclareOk>(quorum());
    let text = format!(
        "PRECONDITION_FAILED - inequivalent arg 'x-queue-type' for {JOBS}: received 'classic' but current is 'quorum'"
    );
    raw.assert_closes_channel(declare("jobs"), 406, &text);
}

#[test]
fn conditional_delete_is_not_implemented() {
    let broker = Broker::start();
    broker.raw().call::<queue::DeclareOk>(quorum());
    for (method, flag) in [
        (queue::Delete { if_unused: true, ..delete("jobs") }, "if-unused"),
        (queue::Delete { if_empty: true, ..delete("jobs") }, "if-empty"),
    ] {
        let text = format!(
            "NOT_IMPLEMENTED - cannot delete {JOBS}. queue.delete operations with {flag} flag set are not \
             supported by quorum queues"
        );
        broker.raw().assert_closes_connection(method, 540, &text);
    }
}

#[test]
fn consuming_under_a_global_prefetch_is_not_implemented() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(quorum());
    raw.call::<basic::QosOk>(basic::Qos { prefetch_count: 1, global: true });
    let text = format!("NOT_IMPLEMENTED - {JOBS} does not support global qos");
    raw.assert_closes_connection(consume("jobs", ""), 540, &text);
}

#[test]
fn get_is_refused_beside_a_single_active_consumer() {
    let broker = Broker::start();
    broker
        .connect()
        .declare_with("jobs", table! { "x-queue-type": "quorum", "x-single-active-consumer": true });
    let text = format!(
        "RESOURCE_LOCKED - cannot obtain access to locked {JOBS}. basic.get operations are not supported by \
         quorum queues with single active consumer"
    );
    broker.raw().assert_closes_channel(get("jobs"), 405, &text);
}
