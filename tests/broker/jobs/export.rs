//! Peeking at whole messages, and importing them again.

use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use serde_json::{Value, json};

use super::{act, assert_refused, bodies, each, fill_each_state, peek, wait_for_counts};
use crate::support::methods::*;
use crate::support::{Broker, Endpoints, NO_PROPERTIES, Process, Reply, deaths, encoded, persistent, table};

#[track_caller]
fn import(broker: &Endpoints, messages: impl Into<Value>) -> Reply {
    broker.api().post("queues/%2F/jobs/messages/import", json!({ "messages": messages.into() }))
}

fn odd_headers() -> FieldTable {
    use AMQPValue::*;
    let values = [
        ShortShortInt(-1),
        ShortShortUInt(1),
        ShortInt(-2),
        ShortUInt(2),
        LongInt(-3),
        LongUInt(3),
        LongLongInt(i64::MAX),
        Float(0.1),
        Double(f64::NAN),
        DecimalValue(self::DecimalValue { scale: 2, value: 1999 }),
        Timestamp(1_800_000_000),
        LongString(vec![0xFF, 0].into()),
        ByteArray(vec![1, 2].into()),
        FieldArray(vec![ShortInt(1), Void].into()),
    ];
    let mut headers = table! {};
    for (number, value) in values.into_iter().enumerate() {
        headers.insert(number.to_string().into(), value);
    }
    headers
}

#[test]
fn messages_reach_another_broker_byte_for_byte() {
    // Headers alone, with the keys `b`, `a` and `b` again.
    let unsorted = [&[0x20, 0, 0, 0, 0, 12][..], b"\x01bt\x01\x01at\x01\x01bt\x00"].concat();
    let not_text = [&[0, 0x80, 2][..], &[0xFF, 0xFE]].concat();
    let plain = persistent().with_headers(table! { "a": "b" }).with_user_id("guest".into()).with_priority(3);
    let messages = [
        (encoded(&persistent().with_headers(odd_headers())), Vec::from_iter(0..=255)),
        (unsorted, "line\nbreak \u{2028} \0".into()),
        (not_text, vec![0xC3]),
        (encoded(&plain), vec![b'a'; 200_000]),
        (NO_PROPERTIES.to_vec(), Vec::new()),
    ];
    let (old, new) = (Broker::start(), Broker::start());
    new.connect().declare("jobs");
    let mut raw = old.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw.call::<queue::BindOk>(bind("amq.topic", "jobs", "#"));
    messages.iter().for_each(|(properties, body)| raw.publish(publish("amq.topic", "a.é"), properties, body));
    raw.call::<queue::DeclareOk>(look_up("jobs"));

    assert_eq!(import(&new, peek(&old, "jobs", json!({}))).json, json!({ "count": 5 }));
    let mut raw = new.raw();
    for (properties, body) in messages {
        let got: basic::GetOk = raw.call(get("jobs"));
        assert_eq!([got.exchange.as_str(), got.routing_key.as_str()], ["amq.topic", "a.é"]);
        let content = raw.content();
        assert_eq!(content.properties, properties);
        assert!(content.body == body, "a body of {} bytes differs", body.len());
    }
}

#[test]
fn largest_body_is_imported_however_it_would_be_escaped() {
    let broker = Broker::with_limits(&[("max_message_size", "1MiB"), ("max_http_body_size", "1MiB")]);
    let client = broker.connect();
    client.declare("jobs");
    for (piece, encoding) in [("\0", "base64"), ("\"", "base64"), ("abc\n", "string")] {
        let body = piece.repeat((1 << 20) / piece.len());
        client.send("jobs", [&*body]);
        let exported = peek(&broker, "jobs", json!({}));
        assert_eq!(exported[0]["payload_encoding"], encoding);
        assert_eq!(import(&broker, exported).json, json!({ "count": 1 }));
        assert!(client.drain("jobs") == [&*body; 2], "the body of {piece:?} differs");
    }
}

#[test]
fn attempts_and_a_due_time_are_imported_and_survive_a_kill() {
    let (old, mut new) = (Broker::start(), Process::start());
    let _client = fill_each_state(&old);
    let exported = peek(&old, "jobs", json!({}));
    new.connect().declare("jobs");
    assert_eq!(import(&new, exported.clone()).json, json!({ "count": 4 }));
    new.crash_and_restart();

    wait_for_counts(&new, "jobs", [3, 0, 0, 1]);
    let imported = peek(&new, "jobs", json!({}));
    for field in ["payload", "properties", "attempts"] {
        assert_eq!(each(&imported, field), each(&exported, field), "{field}");
    }
    assert_eq!(imported[3]["due"], exported[3]["due"]);
}

#[test]
fn imported_dead_letter_keeps_its_history_and_can_be_redriven() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("origin", table! {});
    client.declare_with_dead_letters("jobs", table! {});
    client.send("origin", ["a"]);
    client.reject(&client.get("origin"));
    client.wait_for_ready("dead", 1);
    let letter = peek(&broker, "dead", json!({})).remove(0);
    client.purge("dead");

    assert_eq!(import(&broker, [letter.clone(), letter]).status, 200);
    client.reject(&client.get("jobs"));
    let history = json!([["jobs", "rejected", 1], ["origin", "rejected", 1]]);
    assert_eq!(deaths(&client.consume("dead").receive()), history);
    assert_eq!(act(&broker, "jobs", "redrive", json!({})), [1, 0]);
    assert_eq!(client.drain("origin"), ["a"]);
}

#[test]
fn import_needs_only_payloads_and_takes_all_or_nothing() {
    let broker = Broker::start();
    broker.connect().declare_with("jobs", table! { "x-max-length": 2, "x-overflow": "reject-publish" });
    let good = json!({ "payload": "a" });
    for bad in [
        json!({}),
        json!("a"),
        json!({ "payload": "cut", "payload_bytes": 9 }),
        json!({ "payload": "*", "payload_encoding": "base64" }),
        json!({ "payload": "a", "exact": "AAAA" }),
        json!({ "payload": "a", "due": 1_800_000_000_000_000_u64 }),
        json!({ "payload": "a", "routing_key": "k".repeat(256) }),
        json!({ "payload": "a", "properties": { "expiration": "soon" } }),
    ] {
        assert_refused(import(&broker, [good.clone(), bad]), 400, "message 2: ");
    }
    assert_refused(import(&broker, vec![good.clone(); 1001]), 400, "1000");
    assert_refused(import(&broker, vec![good.clone(); 3]), 400, "jobs");
    wait_for_counts(&broker, "jobs", [0; 4]);

    assert_eq!(import(&broker, vec![good; 2]).json, json!({ "count": 2 }));
    assert_eq!(bodies(&broker, "jobs", json!({})), json!(["a", "a"]));
}
