//! `x-max-length`, `x-max-length-bytes` and `x-overflow`.

use serde_json::json;

use crate::support::methods::*;
use crate::support::{Broker, PERSISTENT_ONLY, Process, deaths, from_json, label, table};

#[test]
fn overflow_mode_decides_who_is_nacked_kept_and_dead_lettered() {
    for (limit, most) in [("x-max-length", 2), ("x-max-length-bytes", 4)] {
        for (mode, acked, kept, dead) in [
            (None, true, ["cc", "dd"], &["aa", "bb"][..]),
            (Some("drop-head"), true, ["cc", "dd"], &["aa", "bb"]),
            (Some("reject-publish"), false, ["aa", "bb"], &[]),
            (Some("reject-publish-dlx"), false, ["aa", "bb"], &["cc", "dd"]),
        ] {
            let broker = Broker::start();
            let client = broker.connect();
            let mut arguments = json!({ limit: most });
            if let Some(mode) = mode {
                arguments["x-overflow"] = json!(mode);
            }
            client.declare_with_dead_letters("jobs", from_json(&arguments));

            let answers = ["aa", "bb", "cc", "dd"].map(|body| client.offer("jobs", body));
            assert_eq!(answers, [true, true, acked, acked], "{arguments}");
            assert_eq!(client.drain("jobs"), kept, "{arguments}");
            client.wait_for_ready("dead", dead.len() as u32);
            for body in dead {
                let letter = client.get("dead");
                assert_eq!(label(&letter), *body, "{arguments}");
                assert_eq!(deaths(&letter), json!([["jobs", "maxlen", 1]]));
            }
        }
    }
}

#[test]
fn large_message_pushes_out_as_many_as_it_must() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-length-bytes": 4, "x-max-length": 3 });

    client.send("jobs", ["a", "b", "c", "ddd"]);
    assert_eq!(client.drain("jobs"), ["c", "ddd"]);
    client.send("jobs", ["a", "too large"]);
    assert_eq!(client.ready("jobs"), 0);
}

#[test]
fn unacked_messages_do_not_count() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-length": 1, "x-overflow": "reject-publish" });
    client.send("jobs", ["a"]);
    let held = client.get("jobs");

    assert_eq!(["b", "c"].map(|body| client.offer("jobs", body)), [true, false]);
    client.requeue(&held);
    assert_eq!(client.drain("jobs"), ["a again", "b"]);
}

#[test]
fn nack_names_only_the_refused_publishes_and_other_queues_keep_their_copies() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("small", table! { "x-max-length": 1, "x-overflow": "reject-publish" });
    client.declare("large");
    ["small", "large"].iter().for_each(|queue| client.bind("amq.fanout", queue, ""));
    let mut raw = broker.raw();
    raw.call::<confirm::SelectOk>(confirm::Select::default());

    for (exchange, body) in [("amq.fanout", b"a"), ("amq.fanout", b"b"), ("", b"c")] {
        raw.publish(publish(exchange, "large"), PERSISTENT_ONLY, body);
    }
    assert_eq!(raw.expect::<basic::Ack>(), ack(1));
    let nack: basic::Nack = raw.expect();
    assert_eq!((nack.delivery_tag, nack.multiple), (2, false));
    assert_eq!(raw.expect::<basic::Ack>(), ack(3));
    assert_eq!(client.drain("small"), ["a"]);
    assert_eq!(client.drain("large"), ["a", "b", "c"]);
}

#[test]
fn limits_count_what_a_restart_recovers() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-length-bytes": 4, "x-overflow": "reject-publish" });
    client.send("jobs", ["aaa"]);

    broker.restart();
    let client = broker.connect();
    assert_eq!(["bb", "c"].map(|body| client.offer("jobs", body)), [false, true]);
}
