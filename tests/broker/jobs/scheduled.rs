//! `x-deliver-after` and `x-deliver-at`.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use lapin::types::AMQPValue;
use serde_json::json;

use super::{HOUR, MOMENT, act, after, assert_waited, bodies, each, peek, wait_for_counts, with_header};
use crate::support::methods::*;
use crate::support::{Broker, Process, deaths, encoded, headers, label, persistent, table};

fn unix_now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

#[test]
fn message_comes_no_earlier_than_asked_and_holds_up_no_other() {
    for kind in ["classic", "quorum"] {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare_with("jobs", table! { "x-queue-type": kind });
        let mut consumer = client.consume("jobs");
        client.send_with("jobs", "much later", after(HOUR));
        client.send("jobs", ["now"]);
        let start = Instant::now();
        client.send_with("jobs", "soon", after(MOMENT));

        assert_eq!(consumer.take(2), ["now", "soon"], "{kind}");
        assert_waited(start, MOMENT);
        wait_for_counts(&broker, "jobs", [0, 2, 0, 1]);
    }
}

#[test]
fn time_of_day_is_kept_and_wins_over_a_delay() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    let due = unix_now().as_millis() as u64 + MOMENT;
    let both = table! { "x-deliver-at": due, "x-deliver-after": HOUR };
    client.send_with("jobs", "a", persistent().with_headers(both));

    let delivery = client.consume("jobs").receive();
    assert!(unix_now() >= Duration::from_millis(due));
    assert_eq!(headers(&delivery), json!({ "x-deliver-at": due, "x-deliver-after": HOUR }));
}

#[test]
fn time_may_be_an_integer_a_float_text_or_a_timestamp() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    let seconds = unix_now().as_secs() + 3600;
    let due = seconds * 1000;
    for value in [
        AMQPValue::LongLongInt(due as i64),
        AMQPValue::Double(due as f64),
        AMQPValue::LongString(due.to_string().into()),
        AMQPValue::Timestamp(seconds),
    ] {
        let mut headers = table! {};
        headers.insert("x-deliver-at".into(), value);
        client.send_with("jobs", "a", persistent().with_headers(headers));
    }
    assert_eq!(each(&peek(&broker, "jobs", json!({})), "due"), json!([due, due, due, due]));
}

#[test]
fn zero_negative_or_past_means_at_once() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send_with("jobs", "zero", after(0));
    client.send_with("jobs", "negative", with_header("x-deliver-after", -5));
    client.send_with("jobs", "past", with_header("x-deliver-at", 1_000_000));
    assert_eq!(client.drain("jobs"), ["zero", "negative", "past"]);
}

#[test]
fn each_queue_holds_its_own_copy_which_its_id_cancels() {
    let broker = Broker::start();
    let client = broker.connect();
    for queue in ["one", "two"] {
        client.declare(queue);
        client.bind("amq.fanout", queue, "");
    }
    for id in ["a", "b"] {
        client.publish_with("amq.fanout", "", id, after(HOUR).with_message_id(id.into()));
    }
    assert_eq!(act(&broker, "one", "delete", json!({ "states": ["scheduled"], "message_id": "a" })), [1, 0]);
    assert_eq!(
        ["one", "two"].map(|queue| bodies(&broker, queue, json!({}))),
        [json!(["b"]), json!(["a", "b"])]
    );
}

#[test]
fn message_joins_its_priority_when_due() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 9 });
    client.send("jobs", ["low"]);
    client.send_with("jobs", "high", persistent().with_priority(5));
    client.send_with("jobs", "high, later", after(MOMENT).with_priority(5));
    client.wait_for_ready("jobs", 3);
    assert_eq!(client.drain("jobs"), ["high", "high, later", "low"]);
}

#[test]
fn time_to_live_starts_when_due_and_a_dead_letter_is_not_scheduled_again() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-message-ttl": MOMENT });
    client.send_with("jobs", "much later", after(HOUR).with_expiration("1".into()));
    let start = Instant::now();
    client.send_with("jobs", "soon", after(MOMENT));

    let mut dead = client.consume("dead");
    let letter = dead.receive();
    assert_waited(start, 2 * MOMENT);
    assert_eq!((label(&letter), deaths(&letter)), ("soon".into(), json!([["jobs", "expired", 1]])));
    wait_for_counts(&broker, "jobs", [0, 0, 0, 1]);

    client
        .declare_with_dead_letters("full", table! { "x-max-length": 0, "x-overflow": "reject-publish-dlx" });
    assert!(!client.offer_with("full", "refused", after(HOUR)));
    assert_eq!(dead.take(1), ["refused"]);
}

#[test]
fn drop_head_counts_a_message_once_it_is_due_and_reject_publish_from_the_start() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("drops", table! { "x-max-length": 1 });
    client.send("drops", ["old"]);
    client.send_with("drops", "much later", after(HOUR));
    wait_for_counts(&broker, "drops", [1, 0, 0, 1]);
    client.send_with("drops", "soon", after(MOMENT));
    assert_eq!(client.consume("dead").take(1), ["old"]);
    assert_eq!(client.drain("drops"), ["soon"]);

    client.declare_with("rejects", table! { "x-max-length": 1, "x-overflow": "reject-publish" });
    client.send_with("rejects", "much later", after(HOUR));
    assert!(!client.offer("rejects", "now"));
    assert!(!client.offer_with("rejects", "later too", after(HOUR)));
}

#[test]
fn purge_drops_scheduled_messages_too() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send_with("jobs", "later", after(HOUR));
    client.send("jobs", ["now"]);
    assert_eq!(client.purge("jobs"), 2);
    wait_for_counts(&broker, "jobs", [0; 4]);
}

#[test]
fn transaction_schedules_only_what_it_commits() {
    let broker = Broker::start();
    broker.connect().declare("jobs");
    let mut raw = broker.raw();
    raw.call::<tx::SelectOk>(tx::Select {});
    raw.publish(publish("", "jobs"), &encoded(&after(HOUR)), b"undone");
    raw.call::<tx::RollbackOk>(tx::Rollback {});
    raw.publish(publish("", "jobs"), &encoded(&after(HOUR)), b"kept");
    raw.call::<tx::CommitOk>(tx::Commit {});
    assert_eq!(bodies(&broker, "jobs", json!({ "states": ["scheduled"] })), json!(["kept"]));
    wait_for_counts(&broker, "jobs", [0, 0, 0, 1]);
}

#[test]
fn persistent_message_keeps_its_time_through_a_kill_and_a_stop() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send_with("jobs", "much later", after(HOUR));
    let due = each(&peek(&broker, "jobs", json!({})), "due");
    client.send_with("jobs", "transient", after(HOUR).with_delivery_mode(1));
    client.send_with("jobs", "soon", after(MOMENT));

    for restart in [Process::crash_and_restart, Process::restart] {
        restart(&mut broker);
        wait_for_counts(&broker, "jobs", [1, 0, 0, 1]);
        assert_eq!(each(&peek(&broker, "jobs", json!({ "states": ["scheduled"] })), "due"), due);
    }
    assert_eq!(broker.connect().get("jobs").data, b"soon");
}
