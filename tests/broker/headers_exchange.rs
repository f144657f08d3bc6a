//! Routing by a message's headers.

use lapin::types::AMQPValue;

use crate::support::methods::*;
use crate::support::{Broker, persistent, table};

#[test]
fn x_match_says_which_arguments_count_and_how_many_must_match() {
    let broker = Broker::start();
    let client = broker.connect();
    let with_x_match = |mode: &str| table! { "x-match": mode, "kind": "pdf", "size": 1, "x-zone": "eu" };
    let bindings = [
        ("all", with_x_match("all"), &["both", "every"][..]),
        ("any", with_x_match("any"), &["kind", "both", "every"]),
        ("all-with-x", with_x_match("all-with-x"), &["every"]),
        ("any-with-x", with_x_match("any-with-x"), &["kind", "both", "zone", "every"]),
        ("all by default", table! { "kind": "pdf", "size": 1 }, &["both", "every"]),
        ("any value", table! { "size": null }, &["both", "every", "other"]),
        ("all of none", table! {}, &["kind", "both", "zone", "every", "other", "bare"]),
        ("any of none", table! { "x-match": "any" }, &[]),
    ];
    for (queue, arguments, _) in &bindings {
        client.declare(queue);
        client.bind_with("amq.headers", queue, "ignored", arguments.clone());
    }

    for (body, headers) in [
        ("kind", table! { "kind": "pdf" }),
        ("both", table! { "kind": "pdf", "size": 1 }),
        ("zone", table! { "x-zone": "eu" }),
        ("every", table! { "kind": "pdf", "size": 1, "x-zone": "eu", "more": true }),
        ("other", table! { "kind": "zip", "size": "1" }),
    ] {
        client.publish_with("amq.headers", "", body, persistent().with_headers(headers));
    }
    client.publish("amq.headers", "", "bare");

    for (queue, _, expected) in bindings {
        assert_eq!(client.drain(queue), expected, "{queue}");
    }
}

#[test]
fn integers_match_whatever_their_width() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.bind_with("amq.match", "jobs", "", table! { "size": 1 });

    let mut headers = table! {};
    headers.insert("size".into(), AMQPValue::ShortShortUInt(1));
    client.publish_with("amq.match", "", "a", persistent().with_headers(headers));
    assert_eq!(client.drain("jobs"), ["a"]);
}

#[test]
fn unbind_tells_bindings_apart_by_their_arguments() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    for kind in ["pdf", "zip"] {
        client.bind_with("amq.headers", "jobs", "", table! { "kind": kind });
    }

    let arguments = table! { "kind": "pdf" };
    broker.raw().call::<queue::UnbindOk>(queue::Unbind { arguments, ..unbind("amq.headers", "jobs", "") });
    for kind in ["pdf", "zip"] {
        client.publish_with("amq.headers", "", kind, persistent().with_headers(table! { "kind": kind }));
    }
    assert_eq!(client.drain("jobs"), ["zip"]);
}

#[test]
fn unknown_x_match_is_refused() {
    let broker = Broker::start();
    broker.connect().declare("jobs");
    let mut raw = broker.raw();
    for (arguments, detail) in [
        (table! { "x-match": "most" }, "value <<\"most\">>; expected all, any, all-with-x, or any-with-x"),
        (table! { "x-match": 1 }, "type long (value 1); expected longstr"),
    ] {
        let text = format!("PRECONDITION_FAILED - Invalid x-match field {detail}");
        raw.assert_closes_channel(queue::Bind { arguments, ..bind("amq.headers", "jobs", "") }, 406, &text);
    }
}
