//! `x-delayed-retry-min` and its kin.

use std::time::Instant;

use serde_json::json;

use super::{HOUR, MOMENT, assert_waited, each, peek, wait_for_counts};
use crate::support::methods::*;
use crate::support::{Broker, Process, Raw, deaths, headers, persistent, table};

#[test]
fn requeued_message_waits_while_the_others_flow() {
    for kind in ["classic", "quorum"] {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare_with("jobs", table! { "x-queue-type": kind, "x-delayed-retry-min": HOUR });
        client.send("jobs", ["a", "b", "c"]);
        client.requeue(&client.get("jobs"));
        assert_eq!(client.drain("jobs"), ["b", "c"], "{kind}");
        wait_for_counts(&broker, "jobs", [0, 0, 1, 0]);
        assert_eq!(client.purge("jobs"), 1);
    }
}

#[test]
fn waits_grow_until_the_delivery_limit_ends_them() {
    for (arguments, waits) in [
        (table! { "x-delayed-retry-min": 30, "x-delivery-limit": 3 }, [30, 60, 90]),
        (
            table! { "x-delayed-retry-min": 20, "x-delayed-retry-multiplier": 2.5, "x-delivery-limit": 3 },
            [20, 50, 125],
        ),
        (
            table! {
                "x-delayed-retry-min": 20, "x-delayed-retry-multiplier": HOUR, "x-delayed-retry-max": 40,
                "x-delivery-limit": 3,
            },
            [20, 40, 40],
        ),
        (
            table! { "x-delayed-retry-min": 40, "x-delayed-retry-jitter": 50, "x-delivery-limit": 3 },
            [20, 40, 60],
        ),
    ] {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare_with_dead_letters("jobs", arguments);
        client.send("jobs", ["poison"]);
        let mut consumer = client.consume("jobs");
        let mut delivery = consumer.receive();
        for (count, wait) in (1..).zip(waits) {
            let start = Instant::now();
            client.fail(&delivery);
            delivery = consumer.receive();
            assert_waited(start, wait);
            assert_eq!(
                (delivery.redelivered, &headers(&delivery)["x-delivery-count"]),
                (true, &json!(count))
            );
        }
        client.fail(&delivery);
        assert_eq!(deaths(&client.consume("dead").receive()), json!([["jobs", "delivery_limit", 1]]));
    }
}

#[test]
fn type_says_which_ways_of_coming_back_wait() {
    type Way = fn(&mut Raw, u64);
    let reject: Way = |raw, delivery_tag| _ = raw.send(basic::Reject { delivery_tag, requeue: true });
    let nack: Way =
        |raw, delivery_tag| _ = raw.send(basic::Nack { delivery_tag, multiple: false, requeue: true });
    let recover: Way = |raw, _| _ = raw.call::<basic::RecoverOk>(basic::Recover { requeue: true });
    let broker = Broker::start();
    let client = broker.connect();
    // Whether a message waits after a reject, a nack, a recover and the loss of its consumer.
    for (kind, waits) in
        [("all", [1, 1, 1, 1]), ("failed", [1, 0, 0, 1]), ("returned", [0, 1, 1, 0]), ("disabled", [0; 4])]
    {
        for (number, (way, waits)) in
            [Some(reject), Some(nack), Some(recover), None].into_iter().zip(waits).enumerate()
        {
            let queue = format!("{kind}-{number}");
            client.declare_with(&queue, table! { "x-delayed-retry-min": HOUR, "x-delayed-retry-type": kind });
            client.send(&queue, ["a"]);
            let mut raw = broker.raw();
            let tag = raw.hold(&queue);
            match way {
                Some(give_back) => give_back(&mut raw, tag),
                None => drop(raw),
            }
            wait_for_counts(&broker, &queue, [1 - waits, 0, waits, 0]);
        }
    }
}

#[test]
fn requeue_in_a_transaction_waits_from_the_commit() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-delayed-retry-min": HOUR, "x-delayed-retry-type": "failed" });
    client.send("jobs", ["rejected", "nacked"]);
    let mut raw = broker.raw();
    raw.call::<tx::SelectOk>(tx::Select {});
    let tags = [raw.hold("jobs"), raw.hold("jobs")];
    raw.send(basic::Reject { delivery_tag: tags[0], requeue: true });
    raw.send(basic::Nack { delivery_tag: tags[1], multiple: false, requeue: true });
    raw.call::<queue::DeclareOk>(look_up("jobs"));
    wait_for_counts(&broker, "jobs", [0, 2, 0, 0]);
    raw.call::<tx::CommitOk>(tx::Commit {});
    assert_eq!(client.drain("jobs"), ["nacked again"]);
}

#[test]
fn message_keeps_its_place_and_priority() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-delayed-retry-min": MOMENT, "x-max-priority": 9 });
    client.send("jobs", ["a", "b"]);
    client.requeue(&client.get("jobs"));
    client.send_with("jobs", "urgent", persistent().with_priority(9));
    client.wait_for_ready("jobs", 3);
    assert_eq!(client.drain("jobs"), ["urgent", "a again", "b"]);
}

#[test]
fn waiting_message_expires_and_counts_for_length_limits() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("expires", table! { "x-delayed-retry-min": HOUR });
    let mut consumer = client.consume("expires");
    client.send_with("expires", "a", persistent().with_expiration(MOMENT.to_string().into()));
    client.requeue(&consumer.receive());
    client.wait_for_ready("dead", 1);
    assert_eq!(deaths(&client.get("dead")), json!([["expires", "expired", 1]]));

    for (overflow, is_taken, counts) in
        [("drop-head", true, [1, 0, 0, 0]), ("reject-publish", false, [0, 0, 1, 0])]
    {
        let arguments = table! { "x-delayed-retry-min": HOUR, "x-max-length": 1, "x-overflow": overflow };
        client.declare_with(overflow, arguments);
        client.send(overflow, ["a"]);
        client.requeue(&client.get(overflow));
        assert_eq!(client.offer(overflow, "b"), is_taken, "{overflow}");
        wait_for_counts(&broker, overflow, counts);
    }
}

#[test]
fn queue_with_too_many_waiting_delivers_nothing_more() {
    let broker = Broker::with_limits(&[("max_retrying", "2")]);
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-delayed-retry-min": HOUR });
    client.send("jobs", ["a", "b", "c"]);
    (0..2).for_each(|_| client.requeue(&client.get("jobs")));
    assert_eq!(client.drain("jobs"), [""; 0]);
    wait_for_counts(&broker, "jobs", [1, 0, 2, 0]);
}

#[test]
fn wait_and_attempts_survive_a_kill_and_a_stop() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-delayed-retry-min": HOUR });
    client.send("jobs", ["a"]);
    client.requeue(&client.get("jobs"));
    // Once this is confirmed, the requeue before it is on disk too.
    client.send("jobs", ["b"]);
    let due = each(&peek(&broker, "jobs", json!({})), "due");

    for restart in [Process::crash_and_restart, Process::restart] {
        restart(&mut broker);
        wait_for_counts(&broker, "jobs", [1, 0, 1, 0]);
        let messages = peek(&broker, "jobs", json!({}));
        assert_eq!([&each(&messages, "due"), &each(&messages, "attempts")], [&due, &json!([1, 0])]);
    }
}
