//! The `x-consistent-hash` exchange.

use std::collections::BTreeSet;

use lapin::BasicProperties;

use crate::support::methods::*;
use crate::support::{Broker, Client, Process, table, transient};

const KIND: &str = "x-consistent-hash";
const QUEUES: [&str; 2] = ["left", "right"];
const SUBJECTS: u64 = 40;

fn bind_queues(client: &Client, weights: [&str; 2]) {
    for (queue, weight) in QUEUES.into_iter().zip(weights) {
        client.declare(queue);
        client.bind("shards", queue, weight);
    }
}

/// Publishes a message for each subject, and returns the subjects that each queue got.
fn shares(client: &Client, address: impl Fn(u64) -> (String, BasicProperties)) -> [Vec<String>; 2] {
    for subject in 0..SUBJECTS {
        let (key, properties) = address(subject);
        client.publish_with("shards", &key, &subject.to_string(), properties);
    }
    let shares = QUEUES.map(|queue| client.drain(queue));
    let all = shares.concat();
    assert_eq!([all.len(), BTreeSet::from_iter(&all).len()], [SUBJECTS as usize; 2], "{shares:?}");
    shares
}

fn by_key(subject: u64) -> (String, BasicProperties) {
    (subject.to_string(), transient())
}

#[test]
fn key_keeps_its_queue_across_a_restart() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare_exchange("shards", KIND);
    bind_queues(&client, ["10", "10"]);
    let before = shares(&client, by_key);
    assert!(before.iter().all(|share| !share.is_empty()), "{before:?}");

    broker.crash_and_restart();
    assert_eq!(shares(&broker.connect(), by_key), before);
}

#[test]
fn header_or_property_can_stand_in_for_the_key() {
    type Carrier = fn(u64) -> BasicProperties;
    let subjects: [(_, Carrier); 4] = [
        (table! { "hash-header": "user" }, |n| transient().with_headers(table! { "user": n })),
        (table! { "hash-property": "message_id" }, |n| transient().with_message_id(n.to_string().into())),
        (table! { "hash-property": "correlation_id" }, |n| {
            transient().with_correlation_id(n.to_string().into())
        }),
        (table! { "hash-property": "timestamp" }, |n| transient().with_timestamp(n)),
    ];
    for (arguments, properties) in subjects {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare_exchange_with("shards", KIND, arguments.clone());
        bind_queues(&client, ["10", "10"]);

        let with_one_key = shares(&client, |subject| ("same".into(), properties(subject)));
        assert!(with_one_key.iter().all(|share| !share.is_empty()), "{arguments:?}");
        assert_eq!(shares(&client, |subject| (subject.to_string(), properties(subject))), with_one_key);
        assert!(shares(&client, by_key).iter().any(Vec::is_empty), "without {arguments:?}");
    }
}

#[test]
fn heavier_binding_gets_more_and_the_last_one_gets_all() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_exchange("shards", KIND);
    bind_queues(&client, ["1", "20"]);
    let [light, heavy] = shares(&client, by_key);
    assert!(heavy.len() > 4 * light.len(), "{light:?}");

    client.unbind("shards", "right", "20");
    assert_eq!(shares(&client, by_key)[1], [""; 0]);
}

#[test]
fn weight_must_be_a_positive_integer() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<exchange::DeclareOk>(declare_exchange("shards", KIND));
    raw.call::<queue::DeclareOk>(declare("jobs"));
    for (weight, detail) in [
        ("0", "greater than 0"),
        ("-1", "greater than 0"),
        ("1.5", "an integer: <<\"1.5\">>"),
        ("heavy", "an integer: <<\"heavy\">>"),
    ] {
        let text = format!("PRECONDITION_FAILED - The binding key must be {detail}");
        raw.assert_closes_channel(bind("shards", "jobs", weight), 406, &text);
    }
}

#[test]
fn subject_must_be_one_that_can_be_hashed() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for (arguments, detail) in [
        (table! { "hash-property": "app_id" }, "Unsupported property: app_id"),
        (
            table! { "hash-header": "user", "hash-property": "message_id" },
            "hash-header and hash-property are mutually exclusive",
        ),
    ] {
        let method = exchange::Declare { arguments, ..declare_exchange("shards", KIND) };
        raw.assert_closes_channel(method, 406, &format!("PRECONDITION_FAILED - {detail}"));
    }
}
