//! `x-ordered-by-key`. In each body, the letter is the message's key.

use lapin::types::FieldTable;
use serde_json::json;

use super::{HOUR, MOMENT, act, keyed, wait_for_counts};
use crate::support::{Broker, Client, Endpoints, Process, deaths, label, table};

fn set_up(broker: &Endpoints, mut arguments: FieldTable, bodies: &[&str]) -> Client {
    let client = broker.connect();
    arguments.insert("x-ordered-by-key".into(), true.into());
    client.declare_with_dead_letters("jobs", arguments);
    bodies.iter().for_each(|body| client.send_with("jobs", body, keyed(&body[..1])));
    client
}

#[test]
fn key_has_one_message_out_while_other_keys_go_to_other_consumers() {
    for kind in ["classic", "quorum"] {
        let broker = Broker::start();
        let client = set_up(&broker, table! { "x-queue-type": kind }, &["a1", "a2", "b1", "a3", "b2"]);
        let [one, two] = [broker.connect(), broker.connect()];
        one.prefetch(1);
        let mut first = one.consume("jobs");
        let a1 = first.receive();
        let mut second = two.consume("jobs");
        let b1 = second.receive();
        assert_eq!([label(&a1), label(&b1)], ["a1", "b1"], "{kind}");
        wait_for_counts(&broker, "jobs", [3, 2, 0, 0]);
        assert_eq!(client.drain("jobs"), [""; 0]);

        two.ack(&b1);
        assert_eq!(second.take(1), ["b2"]);
        one.cancel(&first);
        one.ack(&a1);
        assert_eq!(second.take(1), ["a2"]);
        wait_for_counts(&broker, "jobs", [1, 2, 0, 0]);
    }
}

#[test]
fn key_means_nothing_without_the_argument_and_a_message_may_have_none() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {}, &[]);
    client.send("jobs", ["1", "2"]);
    assert_eq!(client.consume("jobs").take(2), ["1", "2"]);

    client.declare("plain");
    ["a1", "a2"].iter().for_each(|body| client.send_with("plain", body, keyed("a")));
    assert_eq!(client.consume("plain").take(2), ["a1", "a2"]);
}

#[test]
fn order_holds_through_a_nack_a_lost_consumer_and_a_rejection() {
    for retry in [table! {}, table! { "x-delayed-retry-min": 10 }] {
        let broker = Broker::start();
        let client = set_up(&broker, retry, &["a1", "a2"]);
        let worker = broker.connect();
        let mut consumer = worker.consume("jobs");
        worker.requeue(&consumer.receive());
        assert_eq!(consumer.take(1), ["a1 again"]);
        worker.disconnect();

        let mut consumer = client.consume("jobs");
        let delivery = consumer.receive();
        assert_eq!(label(&delivery), "a1 again");
        client.reject(&delivery);
        assert_eq!(consumer.take(1), ["a2"]);
    }
}

#[test]
fn retrying_message_holds_its_key_until_it_is_deleted() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-delayed-retry-min": HOUR }, &["a1", "a2", "b1"]);
    client.requeue(&client.get("jobs"));
    assert_eq!(client.drain("jobs"), ["b1"]);
    assert_eq!(act(&broker, "jobs", "delete", json!({ "states": ["retrying"] })), [1, 0]);
    assert_eq!(client.consume("jobs").take(1), ["a2"]);
}

#[test]
fn higher_priority_overtakes_within_a_key_but_waits_for_the_one_that_is_out() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-max-priority": 9 }, &["a1", "a2"]);
    let out = client.get("jobs");
    client.send_with("jobs", "a3", keyed("a").with_priority(9));
    assert_eq!(client.drain("jobs"), [""; 0]);
    client.ack(&out);
    assert_eq!(client.drain("jobs"), ["a3", "a2"]);
}

#[test]
fn messages_behind_a_busy_key_expire_and_overflow() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-max-length": 2 }, &["a1"]);
    let mut consumer = client.consume("jobs");
    let out = consumer.receive();
    let mut dead = client.consume("dead");
    client.send_with("jobs", "a2", keyed("a").with_expiration(MOMENT.to_string().into()));
    assert_eq!(deaths(&dead.receive()), json!([["jobs", "expired", 1]]));
    ["a3", "a4", "a5"].iter().for_each(|body| client.send_with("jobs", body, keyed("a")));
    assert_eq!(dead.take(1), ["a3"]);
    client.ack(&out);
    assert_eq!(consumer.take(1), ["a4"]);
}

#[test]
fn order_and_a_held_key_survive_a_kill_and_a_stop() {
    let mut broker = Process::start();
    let client = set_up(&broker, table! { "x-delayed-retry-min": HOUR }, &["a1", "a2", "b1", "b2"]);
    client.requeue(&client.get("jobs"));
    client.get("jobs");
    // Once this is confirmed, the requeue before it is on disk too.
    client.send_with("jobs", "c1", keyed("c"));
    broker.crash_and_restart();
    broker.restart();

    let client = broker.connect();
    let mut consumer = client.consume("jobs");
    let [b1, c1] = [consumer.receive(), consumer.receive()];
    client.ack(&b1);
    assert_eq!([b1.data, c1.data, consumer.receive().data], [b"b1", b"c1", b"b2"]);
    wait_for_counts(&broker, "jobs", [1, 2, 1, 0]);
}
