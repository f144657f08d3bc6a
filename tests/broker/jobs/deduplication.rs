//! `x-deduplication-window`.

use serde_json::json;

use super::{HOUR, MOMENT, act, after, declare_later, describe, wait_for_counts, with_header, with_id};
use crate::support::methods::*;
use crate::support::{Broker, Client, Endpoints, Process, encoded, table, wait_for};

fn set_up(broker: &Endpoints, window: u64) -> Client {
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-deduplication-window": window });
    client
}

#[test]
fn duplicate_is_confirmed_and_dropped_even_once_the_first_is_consumed() {
    let broker = Broker::start();
    let client = set_up(&broker, HOUR);
    for (body, id) in [("a", "1"), ("duplicate", "1"), ("b", "2")] {
        client.send_with("jobs", body, with_id(id));
    }
    client.send("jobs", ["no id", "no id"]);
    assert_eq!(client.drain("jobs"), ["a", "b", "no id", "no id"]);
    client.send_with("jobs", "duplicate", with_id("2"));
    client.send_with("jobs", "scheduled duplicate", after(HOUR).with_message_id("2".into()));
    wait_for_counts(&broker, "jobs", [0; 4]);
    assert_eq!(describe(&broker, "jobs")["deduplication_ids"], 2);
}

#[test]
fn each_queue_judges_for_itself_and_a_duplicate_is_not_returned() {
    let broker = Broker::start();
    let client = set_up(&broker, HOUR);
    client.declare("plain");
    client.declare_with("other", table! { "x-deduplication-window": HOUR });
    client.send_with("jobs", "first", with_id("1"));
    let mut raw = broker.raw();
    raw.publish(mandatory("", "jobs"), &encoded(&with_id("1")), b"duplicate");
    raw.call::<queue::DeclareOk>(look_up("jobs"));

    ["jobs", "plain", "other"].iter().for_each(|queue| client.bind("amq.fanout", queue, ""));
    client.publish_with("amq.fanout", "", "second", with_id("1"));
    assert_eq!(
        ["jobs", "plain", "other"].map(|queue| client.drain(queue)),
        [["first"], ["second"], ["second"]]
    );
}

#[test]
fn id_is_forgotten_after_its_window() {
    let broker = Broker::start();
    let client = set_up(&broker, MOMENT);
    client.send_with("jobs", "first", with_id("1"));
    wait_for(json!(0), || describe(&broker, "jobs")["deduplication_ids"].clone());
    client.send_with("jobs", "second", with_id("1"));
    assert_eq!(client.drain("jobs"), ["first", "second"]);
}

#[test]
fn refused_publish_leaves_no_id() {
    let broker = Broker::start();
    let client = broker.connect();
    let arguments =
        table! { "x-deduplication-window": HOUR, "x-max-length": 1, "x-overflow": "reject-publish" };
    client.declare_with("jobs", arguments);
    client.send_with("jobs", "a", with_id("1"));
    assert!(client.offer_with("jobs", "a duplicate needs no room", with_id("1")));
    assert!(!client.offer_with("jobs", "b", with_id("2")));
    assert_eq!(client.drain("jobs"), ["a"]);
    client.send_with("jobs", "b", with_id("2"));
    assert_eq!(client.drain("jobs"), ["b"]);
}

#[test]
fn queue_with_too_many_ids_refuses_new_ones_and_forgets_none() {
    let broker = Broker::with_limits(&[("max_deduplication_ids", "2")]);
    let client = set_up(&broker, HOUR);
    let answers = ["1", "2", "3", "1"].map(|id| client.offer_with("jobs", id, with_id(id)));
    assert_eq!(answers, [true, true, false, true]);
    assert_eq!(client.drain("jobs"), ["1", "2"]);
}

#[test]
fn transaction_leaves_ids_only_if_it_commits_and_its_acks_count_beside_a_duplicate() {
    let broker = Broker::start();
    let client = set_up(&broker, HOUR);
    client.declare("inbox");
    client.send("inbox", ["order"]);
    let mut raw = broker.raw();
    raw.call::<tx::SelectOk>(tx::Select {});
    let first = encoded(&with_id("1"));
    raw.publish(publish("", "jobs"), &first, b"undone");
    raw.call::<tx::RollbackOk>(tx::Rollback {});
    raw.publish(publish("", "jobs"), &first, b"kept");
    raw.publish(publish("", "jobs"), &first, b"duplicate in one commit");
    raw.call::<tx::CommitOk>(tx::Commit {});

    let tag = raw.hold("inbox");
    raw.send(ack(tag));
    raw.publish(publish("", "jobs"), &encoded(&with_id("2")), b"overtaken before the commit");
    raw.call::<queue::DeclareOk>(look_up("jobs"));
    client.send_with("jobs", "sooner", with_id("2"));
    raw.call::<tx::CommitOk>(tx::Commit {});
    assert_eq!(client.drain("jobs"), ["kept", "sooner"]);
    wait_for_counts(&broker, "inbox", [0; 4]);
}

#[test]
fn delayed_message_is_checked_when_it_is_routed() {
    let broker = Broker::start();
    let client = set_up(&broker, HOUR);
    declare_later(&client);
    for id in ["1", "1", "2"] {
        client.publish_with("later", "k", id, with_header("x-delay", 1).with_message_id(id.into()));
    }
    assert_eq!(client.consume("jobs").take(2), ["1", "2"]);
}

#[test]
fn dead_letters_moves_and_imports_are_not_checked() {
    let broker = Broker::start();
    let client = set_up(&broker, HOUR);
    client.declare_with("side", table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "jobs" });
    client.send_with("jobs", "published", with_id("1"));
    client.send_with("side", "dead", with_id("1"));
    client.send_with("side", "moved", with_id("1"));
    client.reject(&client.get("side"));
    client.wait_for_ready("jobs", 2);
    assert_eq!(act(&broker, "side", "move", json!({ "to": "jobs" })), [1, 0]);
    let message = json!({ "payload": "imported", "properties": { "message_id": "1" } });
    broker.api().post("queues/%2F/jobs/messages/import", json!({ "messages": [message] }));
    assert_eq!(client.drain("jobs"), ["published", "dead", "moved", "imported"]);
}

#[test]
fn dead_letter_that_comes_back_through_a_delayed_exchange_is_no_duplicate() {
    let broker = Broker::start();
    let client = broker.connect();
    let arguments = table! {
        "x-deduplication-window": HOUR, "x-dead-letter-exchange": "later", "x-dead-letter-routing-key": "k",
    };
    client.declare_with("jobs", arguments);
    declare_later(&client);
    client.send_with("jobs", "a", with_header("x-delay", 1).with_message_id("1".into()));
    client.reject(&client.get("jobs"));
    assert_eq!(client.consume("jobs").take(1), ["a"]);
}

#[test]
fn id_survives_a_kill_and_a_stop_if_its_message_would_have() {
    for restart in [Process::crash_and_restart, Process::restart] {
        let mut broker = Process::start();
        let client = set_up(&broker, HOUR);
        client.send_with("jobs", "persistent", with_id("1"));
        assert_eq!(client.drain("jobs"), ["persistent"]);
        client.send_with("jobs", "transient", with_id("2").with_delivery_mode(1));
        restart(&mut broker);

        let client = broker.connect();
        ["1", "2"].iter().for_each(|id| client.send_with("jobs", id, with_id(id)));
        assert_eq!(client.drain("jobs"), ["2"]);
    }
}

#[test]
fn empty_id_is_no_id() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-deduplication-window": HOUR });
    ["a", "b"].iter().for_each(|body| client.send_with("jobs", body, with_id("")));
    assert_eq!(client.drain("jobs"), ["a", "b"]);
}
