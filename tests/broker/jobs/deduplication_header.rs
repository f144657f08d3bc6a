//! `x-message-deduplication`, as the community plugin has it.

use lapin::BasicProperties;
use serde_json::{Value, json};

use super::{HOUR, act, bodies, wait_for_counts, with_header};
use crate::support::methods::*;
use crate::support::{Broker, Client, Endpoints, Process, encoded, persistent, table};

fn marked(value: &str) -> BasicProperties {
    with_header("x-deduplication-header", value)
}

fn set_up(broker: &Endpoints) -> Client {
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-message-deduplication": true });
    client
}

#[test]
fn publish_is_nacked_while_its_like_is_ready_unacked_or_scheduled() {
    let broker = Broker::start();
    let client = set_up(&broker);
    client.send_with("jobs", "unacked", marked("unacked"));
    client.get("jobs");
    client.send_with("jobs", "ready", marked("ready"));
    let later = table! { "x-deduplication-header": "scheduled", "x-deliver-after": HOUR };
    client.send_with("jobs", "scheduled", persistent().with_headers(later));
    for value in ["unacked", "ready", "scheduled"] {
        assert!(!client.offer_with("jobs", "duplicate", marked(value)), "{value}");
    }
    client.send("jobs", ["no header", "no header"]);
    wait_for_counts(&broker, "jobs", [3, 1, 0, 1]);
}

#[test]
fn value_is_free_again_however_its_message_leaves() {
    let broker = Broker::start();
    let client = set_up(&broker);
    let ways: [&dyn Fn(); 6] = [
        &|| client.ack(&client.get("jobs")),
        &|| client.reject(&client.get("jobs")),
        &|| _ = client.drain("jobs"),
        &|| _ = client.purge("jobs"),
        &|| _ = act(&broker, "jobs", "delete", json!({ "all": true })),
        &|| _ = act(&broker, "jobs", "move", json!({ "to": "dead" })),
    ];
    for (number, leave) in ways.into_iter().enumerate() {
        assert!(client.offer_with("jobs", "a", marked("a")), "before way {number}");
        leave();
        wait_for_counts(&broker, "jobs", [0; 4]);
    }
    client.send_with("jobs", "a", marked("a").with_expiration("1".into()));
    client.wait_for_ready("dead", 3);
    assert!(client.offer_with("jobs", "a", marked("a")));
}

#[test]
fn transaction_takes_a_value_only_if_it_commits() {
    let broker = Broker::start();
    let client = set_up(&broker);
    let mut raw = broker.raw();
    raw.call::<tx::SelectOk>(tx::Select {});
    raw.publish(publish("", "jobs"), &encoded(&marked("a")), b"undone");
    raw.call::<tx::RollbackOk>(tx::Rollback {});
    raw.publish(publish("", "jobs"), &encoded(&marked("a")), b"kept");
    raw.call::<tx::CommitOk>(tx::Commit {});
    assert!(!client.offer_with("jobs", "duplicate", marked("a")));
    assert_eq!(client.drain("jobs"), ["kept"]);
}

#[test]
fn values_of_the_messages_in_a_queue_survive_a_kill_and_a_stop() {
    for restart in [Process::crash_and_restart, Process::restart] {
        let mut broker = Process::start();
        let client = set_up(&broker);
        client.send_with("jobs", "gone", marked("gone"));
        client.ack(&client.get("jobs"));
        client.send_with("jobs", "kept", marked("kept"));
        restart(&mut broker);

        let client = broker.connect();
        assert_eq!(
            ["kept", "gone"].map(|value| client.offer_with("jobs", value, marked(value))),
            [false, true]
        );
        assert_eq!(bodies(&broker, "jobs", json!({})), json!(["kept", "gone"]));
    }
}

#[test]
fn job_can_publish_its_successor_in_the_transaction_that_acks_it() {
    let broker = Broker::start();
    let client = set_up(&broker);
    client.send_with("jobs", "first", marked("a"));
    let mut raw = broker.raw();
    raw.call::<tx::SelectOk>(tx::Select {});
    let got: basic::GetOk = raw.call(basic::Get { no_ack: false, ..get("jobs") });
    raw.content();
    raw.publish(publish("", "jobs"), &encoded(&marked("a")), b"second");
    raw.send(basic::Ack { delivery_tag: got.delivery_tag, multiple: false });
    raw.call::<tx::CommitOk>(tx::Commit {});
    assert_eq!(client.drain("jobs"), ["second"]);
}

#[test]
fn nested_values_differ_by_their_contents_and_an_empty_one_is_none() {
    let broker = Broker::start();
    let client = set_up(&broker);
    let offer =
        |value: &Value| client.offer_with("jobs", "a", with_header("x-deduplication-header", value.clone()));
    let values = [
        json!(["acme", 1]),
        json!(["zeta", 2]),
        json!({ "a": 1 }),
        json!({ "b": 1 }),
        json!(""),
        json!(null),
    ];
    assert_eq!(values.each_ref().map(offer), [true; 6]);
    assert_eq!(values.each_ref().map(offer), [false, false, false, false, true, true]);
}
