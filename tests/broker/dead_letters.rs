//! Where messages go that die in a queue, and what they say of it.

use lapin::options::BasicNackOptions;
use serde_json::json;

use crate::support::{Broker, Process, deaths, from_json, headers, label, persistent, table};

#[test]
fn rejected_message_tells_its_story() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! {});
    client.bind("amq.topic", "jobs", "#");
    let properties = persistent().with_message_id("7".into()).with_headers(table! { "mine": 1 });
    client.publish_with("amq.topic", "order.paid", "a", properties);

    client.reject(&client.get("jobs"));

    let dead = client.consume("dead").receive();
    assert_eq!((dead.exchange.as_str(), dead.routing_key.as_str()), ("amq.fanout", "order.paid"));
    assert_eq!((&dead.data[..], dead.redelivered), (&b"a"[..], false));
    assert_eq!(dead.properties.message_id(), &Some("7".into()));
    let expected = json!({
        "mine": 1,
        "x-death": [{
            "count": 1,
            "reason": "rejected",
            "queue": "jobs",
            "time": "a timestamp",
            "exchange": "amq.topic",
            "routing-keys": ["order.paid"],
        }],
        "x-first-death-reason": "rejected",
        "x-first-death-queue": "jobs",
        "x-first-death-exchange": "amq.topic",
        "x-last-death-reason": "rejected",
        "x-last-death-queue": "jobs",
        "x-last-death-exchange": "amq.topic",
    });
    assert_eq!(headers(&dead), expected);
}

#[test]
fn expired_message_loses_its_expiration_and_takes_the_dead_letter_key() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("dead");
    client.declare_with("jobs", table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });

    client.send_with("jobs", "a", persistent().with_expiration("10".into()));

    let dead = client.consume("dead").receive();
    assert_eq!((dead.routing_key.as_str(), dead.properties.expiration()), ("dead", &None));
    let expected = json!([{
        "count": 1,
        "reason": "expired",
        "queue": "jobs",
        "time": "a timestamp",
        "exchange": "",
        "routing-keys": ["jobs"],
        "original-expiration": "10",
    }]);
    assert_eq!(headers(&dead)["x-death"], expected);
}

#[test]
fn retry_loop_counts_deaths_by_queue_and_reason_latest_first() {
    let broker = Broker::start();
    let client = broker.connect();
    client
        .declare_with("jobs", table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "pause" });
    client.declare_with(
        "pause",
        table! { "x-message-ttl": 10, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "jobs" },
    );
    let mut consumer = client.consume("jobs");
    client.send("jobs", ["a"]);

    (0..3).for_each(|_| client.reject(&consumer.receive()));

    let delivery = consumer.receive();
    assert_eq!(deaths(&delivery), json!([["pause", "expired", 3], ["jobs", "rejected", 3]]));
    let headers = headers(&delivery);
    assert_eq!([&headers["x-first-death-queue"], &headers["x-last-death-queue"]], ["jobs", "pause"]);
}

#[test]
fn one_message_can_die_for_all_four_reasons() {
    let broker = Broker::start();
    let client = broker.connect();
    for (queue, next, mut arguments) in [
        ("picky", "brief", json!({})),
        ("brief", "full", json!({ "x-message-ttl": 1 })),
        ("full", "strict", json!({ "x-max-length": 0 })),
        ("strict", "dead", json!({ "x-queue-type": "quorum", "x-delivery-limit": 0 })),
    ] {
        arguments["x-dead-letter-exchange"] = json!("");
        arguments["x-dead-letter-routing-key"] = json!(next);
        client.declare_with(queue, from_json(&arguments));
    }
    client.declare("dead");
    client.send("picky", ["a"]);

    client.reject(&client.get("picky"));
    client.requeue(&client.consume("strict").receive());

    let dead = client.consume("dead").receive();
    let expected = json!([
        ["strict", "delivery_limit", 1],
        ["full", "maxlen", 1],
        ["brief", "expired", 1],
        ["picky", "rejected", 1],
    ]);
    assert_eq!(deaths(&dead), expected);
    let headers = headers(&dead);
    assert_eq!(
        [&headers["x-first-death-reason"], &headers["x-last-death-reason"]],
        ["rejected", "delivery_limit"]
    );
}

#[test]
fn history_that_a_client_sends_is_replaced() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-message-ttl": 1 });
    let history = table! { "x-death": [{ "queue": "dead", "reason": "expired", "count": 7 }] };

    client.send_with("jobs", "a", persistent().with_headers(history));
    assert_eq!(deaths(&client.consume("dead").receive()), json!([["jobs", "expired", 1]]));
}

#[test]
fn queues_that_overflow_into_each_other_drop_the_message() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("dead");
    for (queue, next) in [("ping", "pong"), ("pong", "ping")] {
        client.declare_with(
            queue,
            table! { "x-max-length": 0, "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": next },
        );
        client.bind("amq.direct", queue, queue);
    }
    client.bind("amq.direct", "dead", "ping");
    let mut dead = client.consume("dead");

    for body in ["a", "b", "c"] {
        client.send("ping", [body]);
        let letter = dead.receive();
        assert_eq!(label(&letter), body);
        assert_eq!(deaths(&letter), json!([["pong", "maxlen", 1], ["ping", "maxlen", 1]]));
    }
}

#[test]
fn cycle_without_a_rejection_ends() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-message-ttl": 10, "x-dead-letter-exchange": "amq.fanout" });
    client.declare("dead");
    client.bind("amq.fanout", "jobs", "");
    client.bind("amq.fanout", "dead", "");
    let mut dead = client.consume("dead");

    for body in ["a", "b", "c"] {
        client.send("jobs", [body]);
        assert_eq!(dead.take(1), [body]);
    }
    assert_eq!(client.ready("jobs"), 0);
}

#[test]
fn only_a_refusal_without_requeue_makes_a_dead_letter() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! {});
    client.send("jobs", ["acked", "a", "b", "requeued", "purged"]);
    let [acked, _a, b, requeued] = [(); 4].map(|()| client.get("jobs"));

    client.ack(&acked);
    client.requeue(&requeued);
    assert_eq!(client.purge("jobs"), 2);
    client.nack(&b, BasicNackOptions { multiple: true, requeue: false });

    client.wait_for_ready("dead", 2);
    assert_eq!(client.drain("dead"), ["a", "b"]);
}

#[test]
fn dead_letter_for_a_missing_exchange_is_dropped() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-dead-letter-exchange": "missing" });
    client.send("jobs", ["a", "b"]);

    client.reject(&client.get("jobs"));
    assert_eq!(client.drain("jobs"), ["b"]);
}

#[test]
fn kill_among_rejections_leaves_each_message_in_exactly_one_queue() {
    const MESSAGES: u32 = 1000;
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! {});
    client.send("jobs", 0..MESSAGES);
    let mut consumer = client.consume("jobs");
    let deliveries: Vec<_> = (0..MESSAGES).map(|_| consumer.receive()).collect();

    deliveries[..100].iter().for_each(|delivery| client.reject(delivery));
    // Once this is confirmed, so are the rejections before it.
    client.send("jobs", [MESSAGES]);
    deliveries[100..900].iter().for_each(|delivery| client.reject(delivery));
    broker.crash_and_restart();

    let client = broker.connect();
    let (dead, alive) = (client.drain("dead"), client.drain("jobs"));
    assert!((100..=900).contains(&dead.len()), "{} dead letters", dead.len());
    assert_eq!(
        [dead, alive].concat(),
        Vec::from_iter((0..=MESSAGES).map(|number| format!("{number} again")))
    );
}
