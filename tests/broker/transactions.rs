//! `tx.select`, `tx.commit` and `tx.rollback`.

use crate::support::methods::*;
use crate::support::{Broker, Client, Endpoints, PERSISTENT_ONLY, Process, Raw, table};

/// Puts "a" and "b" in `inbox`, declares `outbox`, and starts a transaction on a connection of its own.
fn begin(broker: &Endpoints) -> (Client, Raw) {
    let client = broker.connect();
    client.declare_with_dead_letters("inbox", table! {});
    client.declare("outbox");
    client.send("inbox", ["a", "b"]);
    let mut raw = broker.raw();
    raw.call::<tx::SelectOk>(tx::Select {});
    (client, raw)
}

/// Acks the next message of `inbox` and publishes to `outbox`. Returns once the broker has seen both.
fn forward(raw: &mut Raw, body: &str) {
    let tag = raw.hold("inbox");
    raw.send(ack(tag));
    raw.publish(publish("", "outbox"), PERSISTENT_ONLY, body.as_bytes());
    raw.call::<queue::DeclareOk>(look_up("outbox"));
}

fn commit(raw: &mut Raw) {
    raw.call::<tx::CommitOk>(tx::Commit {});
}

#[test]
fn nothing_shows_before_the_commit() {
    let broker = Broker::start();
    let (client, mut raw) = begin(&broker);
    let tag = raw.hold("inbox");
    raw.send(basic::Reject { delivery_tag: tag, requeue: false });
    forward(&mut raw, "B");
    assert_eq!([client.ready("outbox"), client.ready("dead")], [0, 0]);

    commit(&mut raw);
    assert_eq!(client.drain("outbox"), ["B"]);
    assert_eq!(client.consume("dead").take(1), ["a"]);
    raw.call::<basic::RecoverOk>(basic::Recover { requeue: true });
    assert_eq!(client.ready("inbox"), 0);
}

#[test]
fn rollback_drops_publishes_and_lets_deliveries_be_settled_again() {
    let broker = Broker::start();
    let (client, mut raw) = begin(&broker);
    forward(&mut raw, "A");

    raw.call::<tx::RollbackOk>(tx::Rollback {});
    assert_eq!(client.ready("inbox"), 1);
    raw.send(basic::Reject { delivery_tag: 1, requeue: true });
    commit(&mut raw);
    assert_eq!(client.drain("inbox"), ["a again", "b"]);
    assert_eq!(client.ready("outbox"), 0);
}

#[test]
fn lost_connection_undoes_only_what_is_not_committed() {
    let broker = Broker::start();
    let (client, mut raw) = begin(&broker);
    forward(&mut raw, "A");
    commit(&mut raw);
    forward(&mut raw, "B");

    drop(raw);
    client.wait_for_ready("inbox", 1);
    assert_eq!([client.drain("inbox"), client.drain("outbox")], [["b again"], ["A"]]);
}

#[test]
fn kill_undoes_only_what_is_not_committed() {
    let mut broker = Process::start();
    let (_client, mut raw) = begin(&broker);
    forward(&mut raw, "A");
    commit(&mut raw);
    forward(&mut raw, "B");

    broker.crash_and_restart();
    let client = broker.connect();
    assert_eq!([client.drain("inbox"), client.drain("outbox")], [["b again"], ["A again"]]);
}

#[test]
fn ack_makes_room_in_the_prefetch_only_when_committed() {
    let broker = Broker::start();
    let (client, mut raw) = begin(&broker);
    raw.call::<basic::QosOk>(basic::Qos { prefetch_count: 1, global: false });
    raw.call::<basic::ConsumeOk>(consume("inbox", "worker"));
    let (delivery, _) = raw.delivery();

    raw.send(ack(delivery.delivery_tag));
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("inbox")).message_count, 1);
    raw.send(tx::Commit {});
    client.wait_for_ready("inbox", 0);
}

#[test]
fn mandatory_message_returns_at_the_commit() {
    let broker = Broker::start();
    let (_client, mut raw) = begin(&broker);
    raw.publish(mandatory("", "missing"), PERSISTENT_ONLY, b"lost");
    raw.call::<queue::DeclareOk>(look_up("outbox"));

    raw.call::<basic::Return>(tx::Commit {});
    assert_eq!(raw.content().body, b"lost");
    raw.expect::<tx::CommitOk>();
}

#[test]
fn full_queue_fails_the_whole_commit() {
    let broker = Broker::start();
    let (client, mut raw) = begin(&broker);
    client.declare_with("small", table! { "x-max-length": 1, "x-overflow": "reject-publish" });
    forward(&mut raw, "A");
    (0..2).for_each(|_| raw.publish(publish("", "small"), PERSISTENT_ONLY, b""));

    raw.assert_closes_channel(tx::Commit {}, 406, "PRECONDITION_FAILED - partial tx completion");
    assert_eq!(["inbox", "outbox", "small"].map(|queue| client.ready(queue)), [2, 0, 0]);
}

#[test]
fn channel_has_transactions_or_confirms_and_must_ask_first() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.assert_closes_channel(tx::Commit {}, 406, "PRECONDITION_FAILED - channel is not transactional");
    raw.assert_closes_channel(tx::Rollback {}, 406, "PRECONDITION_FAILED - channel is not transactional");

    raw.call::<confirm::SelectOk>(confirm::Select::default());
    raw.assert_closes_channel(
        tx::Select {},
        406,
        "PRECONDITION_FAILED - cannot switch from confirm to tx mode",
    );

    raw.call::<tx::SelectOk>(tx::Select {});
    let text = "PRECONDITION_FAILED - cannot switch from tx to confirm mode";
    raw.assert_closes_channel(confirm::Select::default(), 406, text);
}
