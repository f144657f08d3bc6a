//! Properties and bodies come out as they went in.

use crate::support::methods::*;
use crate::support::{Broker, Content, NO_PROPERTIES, PERSISTENT_ONLY, Process, Raw};

const MAX_BODY: usize = 128 << 20;

/// The period is prime, so a misplaced frame or block shows.
fn patterned(size: usize) -> Vec<u8> {
    let mut body = Vec::from_iter(0..251).repeat(size.div_ceil(251));
    body.truncate(size);
    body
}

/// All 14 properties. The headers hold every field type, out of order and with a repeated key.
fn every_property() -> Vec<u8> {
    let fields: &[&[u8]] = &[
        b"\x01tt\x01",
        b"\x01bb\x80",
        b"\x01BB\xff",
        b"\x01ss\x80\0",
        b"\x01uu\xff\xff",
        b"\x01II\x80\0\0\0",
        b"\x01ii\xff\xff\xff\xff",
        b"\x01ll\x80\0\0\0\0\0\0\0",
        b"\x01ff\x3f\xc0\0\0",
        b"\x01dd\xc0\x02\0\0\0\0\0\0",
        b"\x01DD\x02\0\0\x07\xcf",
        b"\x01SS\0\0\0\x03\xff\0\xce",
        b"\x01xx\0\0\0\x02\0\xff",
        b"\x01TT\0\0\0\0\x65\0\0\0",
        b"\x01AA\0\0\0\x08t\0VS\0\0\0\0",
        b"\x01FF\0\0\0\x07\x01kF\0\0\0\0",
        b"\x01VV",
        b"\x01tt\0",
    ];
    let headers = fields.concat();
    let properties: &[&[u8]] = &[
        b"\xff\xfc",
        b"\x0atext/plain",
        b"\x04gzip",
        &(headers.len() as u32).to_be_bytes(),
        &headers,
        b"\x02",
        b"\x07",
        b"\x03\xff\0\xfe",
        b"\x07replies",
        b"\x073600000",
        b"\x02\xc3\xa9",
        b"\0\0\0\0\x65\0\0\x01",
        b"\x05order",
        b"\x05guest",
        b"\x04shop",
        b"\0",
    ];
    properties.concat()
}

fn with_queue(mut raw: Raw) -> Raw {
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw.call::<confirm::SelectOk>(confirm::Select::default());
    raw
}

fn put(raw: &mut Raw, properties: &[u8], body: &[u8]) {
    raw.publish(publish("", "jobs"), properties, body);
    raw.expect::<basic::Ack>();
}

fn take(raw: &mut Raw) -> Content {
    raw.call::<basic::GetOk>(basic::Get { no_ack: true, ..get("jobs") });
    raw.content()
}

#[test]
fn properties_pass_byte_for_byte_through_get_deliver_and_return() {
    let broker = Broker::start();
    let mut raw = with_queue(broker.raw());
    let sent = Content { properties: every_property(), body: b"body".to_vec() };
    put(&mut raw, &sent.properties, &sent.body);
    put(&mut raw, &sent.properties, &sent.body);

    assert_eq!(take(&mut raw), sent);

    raw.call::<basic::ConsumeOk>(consume("jobs", "worker"));
    raw.expect::<basic::Deliver>();
    assert_eq!(raw.content(), sent);

    raw.publish(basic::Publish { mandatory: true, ..publish("", "nowhere") }, &sent.properties, &sent.body);
    raw.expect::<basic::Return>();
    assert_eq!(raw.content(), sent);
}

#[test]
fn bodies_around_the_frame_size_arrive_whole() {
    let broker = Broker::start();
    let mut raw = with_queue(broker.raw());
    for size in [0, 1, 131_063, 131_064, 131_065, 2 * 131_064, (1 << 20) + 1] {
        let sent = Content { properties: NO_PROPERTIES.to_vec(), body: patterned(size) };
        put(&mut raw, &sent.properties, &sent.body);
        assert!(take(&mut raw) == sent, "a body of {size} bytes changed");
    }
}

#[test]
fn bodies_are_cut_to_the_frame_max_of_each_client() {
    let broker = Broker::start();
    let (mut small, mut large) = (with_queue(broker.dial().tuned(4096, 0)), with_queue(broker.raw()));
    let body = patterned(300_000);

    put(&mut large, NO_PROPERTIES, &body);
    assert!(take(&mut small).body == body);
    put(&mut small, NO_PROPERTIES, &body);
    assert!(take(&mut large).body == body);
}

#[test]
fn largest_body_and_every_property_survive_a_kill() {
    let mut broker = Process::start();
    let body = patterned(MAX_BODY);
    let mut raw = with_queue(broker.raw());
    put(&mut raw, PERSISTENT_ONLY, &body);
    put(&mut raw, &every_property(), b"");

    broker.crash_and_restart();

    let mut raw = broker.raw();
    assert!(take(&mut raw).body == body);
    assert_eq!(take(&mut raw), Content { properties: every_property(), body: Vec::new() });
}

#[test]
fn body_one_byte_past_the_limit_closes_the_channel() {
    let broker = Broker::start();
    let mut raw = with_queue(broker.raw());
    raw.publish(publish("", "jobs"), NO_PROPERTIES, &vec![0; MAX_BODY + 1]);

    let text = "PRECONDITION_FAILED - message size 134217729 is larger than configured max size 134217728";
    raw.expect_channel_error(406, text, (60, 40));
    raw.call::<basic::GetEmpty>(get("jobs"));
}

#[test]
fn user_id_must_be_the_publishers_own() {
    let broker = Broker::start();
    let mut raw = with_queue(broker.raw());
    raw.publish(publish("", "jobs"), b"\0\x10\x05alice", b"");

    let text = "PRECONDITION_FAILED - user_id property set to 'alice' but authenticated user was 'guest'";
    raw.expect_channel_error(406, text, (60, 40));
    raw.call::<basic::GetEmpty>(get("jobs"));
}
