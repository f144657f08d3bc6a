//! `x-delivery-limit` and `x-delivery-count`.

use serde_json::json;

use crate::support::{Broker, Process, deaths, headers, table};

#[test]
fn message_is_dead_lettered_when_it_comes_back_once_too_often() {
    for (arguments, limit) in [
        (table! { "x-queue-type": "quorum" }, 20),
        (table! { "x-queue-type": "quorum", "x-delivery-limit": 2 }, 2),
        (table! { "x-delivery-limit": 2 }, 2),
        (table! { "x-delivery-limit": 0 }, 0),
    ] {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare_with_dead_letters("jobs", arguments);
        client.send("jobs", ["poison"]);
        let mut consumer = client.consume("jobs");

        for count in 0..=limit {
            let delivery = consumer.receive();
            assert_eq!(headers(&delivery)["x-delivery-count"].as_u64(), (count > 0).then_some(count));
            client.requeue(&delivery);
        }
        assert_eq!(deaths(&client.consume("dead").receive()), json!([["jobs", "delivery_limit", 1]]));
    }
}

#[test]
fn there_is_no_limit_on_a_plain_queue_or_with_a_negative_one() {
    for (arguments, count) in
        [(table! {}, None), (table! { "x-queue-type": "quorum", "x-delivery-limit": -1 }, Some(30))]
    {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare_with("jobs", arguments);
        client.send("jobs", ["a"]);
        let mut consumer = client.consume("jobs");

        (0..30).for_each(|_| client.requeue(&consumer.receive()));
        assert_eq!(headers(&consumer.receive())["x-delivery-count"].as_u64(), count);
    }
}

#[test]
fn lost_channel_counts_as_a_return() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-queue-type": "quorum", "x-delivery-limit": 1 });
    client.send("jobs", ["poison"]);

    for _ in 0..2 {
        let worker = client.new_channel();
        worker.consume("jobs").receive();
        worker.close_channel();
    }
    assert_eq!(client.consume("dead").take(1), ["poison"]);
}

#[test]
fn count_survives_a_stop_and_a_kill() {
    for kind in ["classic", "quorum"] {
        let mut broker = Process::start();
        let client = broker.connect();
        client.declare_with_dead_letters("jobs", table! { "x-queue-type": kind, "x-delivery-limit": 2 });
        client.send("jobs", ["poison"]);

        for restart in [Process::restart, Process::crash_and_restart] {
            let client = broker.connect();
            client.requeue(&client.get("jobs"));
            // Once this is confirmed, the requeue before it is on disk too.
            client.send("jobs", ["later"]);
            restart(&mut broker);
        }
        let client = broker.connect();
        let delivery = client.get("jobs");
        assert_eq!(headers(&delivery)["x-delivery-count"], 2, "{kind}");
        client.requeue(&delivery);
        assert_eq!(client.consume("dead").take(1), ["poison"], "{kind}");
    }
}
