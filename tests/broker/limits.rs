//! Each limit that can be set, at its edge.

use serde_json::json;

use crate::support::methods::*;
use crate::support::{
    Broker, METHOD, NO_PROPERTIES, Raw, encoded, frame, header_frame, method_frame, numbered, table,
    wait_until,
};

const PUBLISH: (u16, u16) = (60, 40);

fn with_queue(broker: &Broker) -> Raw {
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw
}

fn reached(setting: &str, limit: usize) -> String {
    format!("PRECONDITION_FAILED - {setting} limit ({limit}) is reached")
}

#[test]
fn connection_past_the_limit_is_told_so_and_a_freed_place_is_taken_again() {
    let broker = Broker::with_limits(&[("max_connections", "2")]);
    let (first, _second) = (broker.raw(), broker.raw());
    let tuned = || {
        let mut raw = broker.dial();
        raw.log_in();
        raw.send(connection::TuneOk { channel_max: 1, frame_max: 4096, heartbeat: 0 });
        raw
    };
    let text = "NOT_ALLOWED - connection refused: node connection limit (2) is reached";
    tuned().assert_closes_connection(open("/"), 530, text);
    assert_eq!(broker.api().get("queues").status, 200);

    drop(first);
    wait_until("there is a place", || {
        let mut raw = tuned();
        raw.send(open("/"));
        connection::OpenOk::from_class(&raw.read_method().1).is_some()
    });
}

#[test]
fn consumers_are_counted_over_a_connections_channels() {
    let broker = Broker::with_limits(&[("max_consumers", "2")]);
    let mut raw = with_queue(&broker);
    raw.open_channel(2);
    raw.send_on(2, consume("jobs", "a"));
    raw.expect_on::<basic::ConsumeOk>(2);
    raw.call::<basic::ConsumeOk>(consume("jobs", "b"));
    broker.raw().call::<basic::ConsumeOk>(consume("jobs", "other"));

    raw.assert_closes_channel(consume("jobs", "c"), 406, &reached("max_consumers", 2));
    raw.call::<basic::ConsumeOk>(consume("jobs", "c"));
}

#[test]
fn consumer_with_unlimited_prefetch_waits_at_max_unacked_and_others_get_the_rest() {
    let broker = Broker::with_limits(&[("max_unacked", "3")]);
    let (mut raw, client) = (with_queue(&broker), broker.connect());
    client.send("jobs", numbered(0..9));
    raw.call::<basic::ConsumeOk>(consume("jobs", "greedy"));
    assert_eq!([(); 3].map(|()| raw.delivery().1), ["0", "1", "2"]);
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("jobs")).message_count, 6);

    raw.send(ack(2));
    assert_eq!(raw.delivery().1, "3");
    assert_eq!(client.drain("jobs"), numbered(4..9));

    // A consumer on another channel gets the room that closing this one gives back.
    client.send("jobs", ["9"]);
    raw.open_channel(2);
    raw.send_on(2, consume("jobs", "next"));
    raw.expect_on::<basic::ConsumeOk>(2);
    assert_eq!(raw.call::<channel::Close>(get("jobs")).reply_text.as_str(), reached("max_unacked", 3));
    for body in ["0", "2", "3"] {
        raw.expect_on::<basic::Deliver>(2);
        assert_eq!(raw.content().body, body.as_bytes());
    }
    assert_eq!(client.drain("jobs"), ["9"]);
}

#[test]
fn definitions_past_their_limits_are_refused_but_may_be_declared_again() {
    let broker = Broker::with_limits(&[("max_queues", "1"), ("max_exchanges", "1"), ("max_bindings", "1")]);
    let mut raw = broker.raw();
    for _ in 0..2 {
        raw.call::<queue::DeclareOk>(declare("jobs"));
        raw.call::<exchange::DeclareOk>(declare_exchange("orders", "direct"));
        raw.call::<queue::BindOk>(bind("orders", "jobs", "a"));
    }
    raw.assert_closes_channel(declare("more"), 406, &reached("max_queues", 1));
    raw.assert_closes_channel(declare_exchange("more", "direct"), 406, &reached("max_exchanges", 1));
    raw.assert_closes_channel(bind("orders", "jobs", "b"), 406, &reached("max_bindings", 1));
    assert_eq!(broker.api().put("queues/%2F/more", json!({})).status, 400);

    raw.call::<queue::DeleteOk>(delete("jobs"));
    raw.call::<queue::DeclareOk>(declare("more"));
    raw.call::<queue::BindOk>(bind("orders", "more", "b"));
}

#[test]
fn bodies_are_limited_each_and_together() {
    let broker = Broker::with_limits(&[("max_message_size", "2KiB"), ("max_unfinished_size", "3KiB")]);
    let mut raw = with_queue(&broker);
    raw.publish(publish("", "jobs"), NO_PROPERTIES, &[0; 2048]);
    raw.publish(publish("", "jobs"), NO_PROPERTIES, &[0; 2049]);
    let text = "PRECONDITION_FAILED - message size 2049 is larger than configured max size 2048";
    raw.expect_channel_error(406, text, PUBLISH);
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("jobs")).message_count, 1);

    raw.open_channel(2);
    for channel in [1, 2] {
        raw.write(
            &[method_frame(channel, publish("", "jobs")), header_frame(channel, 2000, NO_PROPERTIES)]
                .concat(),
        );
    }
    let text = "RESOURCE_ERROR - unfinished messages on one connection exceed 3072 bytes";
    raw.expect_connection_error(506, text, PUBLISH);
}

#[test]
fn properties_count_towards_the_size_of_unfinished_messages() {
    let broker = Broker::with_limits(&[("max_message_size", "2KiB"), ("max_unfinished_size", "3KiB")]);
    let mut raw = with_queue(&broker);
    raw.open_channel(2);
    let padding = "x".repeat(2000);
    let properties = encoded(&lapin::BasicProperties::default().with_headers(table! { "padding": padding }));
    for channel in [1, 2] {
        raw.write(
            &[method_frame(channel, publish("", "jobs")), header_frame(channel, 1, &properties)].concat(),
        );
    }
    let text = "RESOURCE_ERROR - unfinished messages on one connection exceed 3072 bytes";
    raw.expect_connection_error(506, text, PUBLISH);
}

#[test]
fn transaction_past_its_limit_is_refused_whole() {
    let broker = Broker::with_limits(&[("max_transaction_size", "10KiB")]);
    let mut raw = with_queue(&broker);
    raw.call::<tx::SelectOk>(tx::Select {});
    (0..2).for_each(|_| raw.publish(publish("", "jobs"), NO_PROPERTIES, &[0; 6000]));
    raw.expect_channel_error(406, "PRECONDITION_FAILED - transaction is larger than 10240 bytes", PUBLISH);
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("jobs")).message_count, 0);
}

#[test]
fn frames_are_small_until_their_size_is_agreed() {
    let broker = Broker::with_limits(&[("max_frame_size", "1MiB")]);
    let mut raw = broker.dial();
    raw.greet();
    raw.write(&frame(METHOD, 0, &[0; 9000]));
    assert_eq!(raw.expect::<connection::Close>().reply_code, 501);

    let mut raw = broker.dial().tuned(1 << 20, 0);
    raw.publish(mandatory("", "nowhere"), NO_PROPERTIES, &[7; 1_000_000]);
    raw.expect::<basic::Return>();
    assert_eq!(raw.content().body.len(), 1_000_000);
}

#[test]
fn http_bodies_heads_and_connections_are_limited() {
    let broker = Broker::with_limits(&[("max_http_body_size", "1KiB")]);
    let reply = broker.api().put("queues/%2F/jobs", json!({"padding": "x".repeat(1024)}));
    assert_eq!((reply.status, &reply.json["reason"]), (413, &json!("the body is larger than 1024 bytes")));
    let mut raw = Raw::dial(broker.http);
    raw.try_write(format!("GET /api/queues HTTP/1.1\r\nx: {}", "x".repeat(200_000)).as_bytes());
    let answer = raw.read_to_end();
    assert!(answer.is_empty() || answer.starts_with(b"HTTP/1.1 431"));

    let broker = Broker::with_limits(&[("max_http_connections", "1"), ("http_timeout", "1h")]);
    let mut first = Raw::dial(broker.http);
    assert_eq!(Raw::dial(broker.http).read_to_end(), [0; 0]);
    first.write(b"GET /api/queues HTTP/1.0\r\n\r\n");
    assert!(first.read_to_end().starts_with(b"HTTP/1.0 401"));
}
