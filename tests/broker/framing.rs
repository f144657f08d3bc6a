//! Frames that are split, interleaved, out of place or malformed.

use crate::support::methods::*;
use crate::support::{
    BODY, Broker, HEADER, HEARTBEAT, METHOD, NO_PROPERTIES, frame, header_frame, method_frame, wait_for,
};

/// Checks that `frames` cost their own connection, publish nothing and leave another client working.
#[track_caller]
fn assert_fatal(frames: &[Vec<u8>], code: u16, text: &str, cause: (u16, u16)) {
    let broker = Broker::start();
    let bystander = broker.connect();
    bystander.declare("jobs");

    let mut raw = broker.raw();
    raw.write(&frames.concat());
    raw.expect_connection_error(code, text, cause);

    bystander.send("jobs", ["unharmed"]);
    assert_eq!(bystander.drain("jobs"), ["unharmed"]);
}

fn publish_frame(channel: u16) -> Vec<u8> {
    method_frame(channel, publish("", "jobs"))
}

#[test]
fn frames_may_arrive_a_byte_at_a_time() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));

    let frames = [publish_frame(1), header_frame(1, 4, NO_PROPERTIES), frame(BODY, 1, b"slow")];
    frames.concat().into_iter().for_each(|byte| raw.write(&[byte]));
    assert_eq!(broker.connect().consume("jobs").take(1), ["slow"]);
}

#[test]
fn content_of_two_channels_may_interleave_with_heartbeats() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw.open_channel(2);

    let frames = [
        publish_frame(1),
        publish_frame(2),
        header_frame(2, 3, NO_PROPERTIES),
        header_frame(1, 3, NO_PROPERTIES),
        frame(BODY, 1, b"o"),
        frame(BODY, 2, b"tw"),
        frame(HEARTBEAT, 0, &[]),
        frame(BODY, 1, b"ne"),
        frame(BODY, 2, b"o"),
    ];
    raw.write(&frames.concat());

    let client = broker.connect();
    let mut bodies = client.consume("jobs").take(2);
    bodies.sort();
    assert_eq!(bodies, ["one", "two"]);
}

#[test]
fn half_a_message_is_never_delivered() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");

    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(queue::Declare { exclusive: true, ..declare("connected") });
    raw.write(&[publish_frame(1), header_frame(1, 10, NO_PROPERTIES), frame(BODY, 1, b"half")].concat());
    drop(raw);

    wait_for(404, || broker.raw().call::<channel::Close>(look_up("connected")).reply_code);
    assert_eq!(client.ready("jobs"), 0);
}

#[test]
fn wrong_end_marker() {
    let text = "FRAME_ERROR - type 3, all octets = <<1,2>>: {invalid_frame_end_marker,0}";
    assert_fatal(&[vec![BODY, 0, 1, 0, 0, 0, 2, 1, 2, 0]], 501, text, (0, 0));
}

#[test]
fn frame_larger_than_frame_max() {
    let text = "FRAME_ERROR - type 3, all octets = <<>>: {frame_too_large,4294967295,131064}";
    assert_fatal(&[vec![BODY, 0, 1, 255, 255, 255, 255]], 501, text, (0, 0));
}

#[test]
fn unknown_frame_type() {
    let text = "FRAME_ERROR - type 9, all octets = <<1,2>>: unknown_frame";
    assert_fatal(&[frame(9, 1, &[1, 2])], 501, text, (0, 0));
}

#[test]
fn unknown_method() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.write(&frame(METHOD, 1, &[0, 60, 3, 231]));

    let close: connection::Close = raw.expect();
    assert!(close.reply_code > 500 && close.reply_text.as_str().contains("999"), "{close:?}");
}

#[test]
fn truncated_method() {
    assert_fatal(&[frame(METHOD, 1, &[0, 50, 0, 10, 0])], 501, "FRAME_ERROR - cannot decode <<0>>", (50, 10));
}

#[test]
fn name_that_is_not_utf8() {
    let declare = frame(METHOD, 1, &[0, 50, 0, 10, 0, 0, 1, 0xFF, 0, 0, 0, 0, 0]);
    assert_fatal(&[declare], 501, "FRAME_ERROR - Malformed UTF-8 in shortstr", (50, 10));
}

#[test]
fn malformed_properties() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");

    let (missing_field, unknown_field_type) = (&b"\x80\0"[..], &b"\x20\0\0\0\0\x03\x01a?"[..]);
    for properties in [missing_field, unknown_field_type] {
        let mut raw = broker.raw();
        raw.publish(publish("", "jobs"), properties, b"");
        assert_eq!(raw.expect::<connection::Close>().reply_code, 501);
    }
    assert_eq!(client.ready("jobs"), 0);
}

#[test]
fn heartbeat_on_a_channel() {
    let text = "UNEXPECTED_FRAME - type 8, all octets = <<>>";
    assert_fatal(&[frame(HEARTBEAT, 1, &[])], 505, text, (0, 0));
}

#[test]
fn content_on_channel_zero() {
    let text = "UNEXPECTED_FRAME - type 3, all octets = <<1>>";
    assert_fatal(&[frame(BODY, 0, &[1])], 505, text, (0, 0));
}

#[test]
fn channel_method_on_channel_zero() {
    let text = "CHANNEL_ERROR - unexpected method in connection state running";
    assert_fatal(&[method_frame(0, declare("jobs"))], 504, text, (50, 10));
}

#[test]
fn method_that_only_a_server_sends() {
    assert_fatal(
        &[method_frame(1, basic::QosOk {})],
        503,
        "COMMAND_INVALID - unimplemented method",
        (60, 11),
    );
}

#[test]
fn content_without_a_publish() {
    let text = "UNEXPECTED_FRAME - expected method frame, got non method frame instead";
    assert_fatal(&[header_frame(1, 0, NO_PROPERTIES)], 505, text, (0, 0));
    assert_fatal(&[frame(BODY, 1, b"a")], 505, text, (0, 0));
}

#[test]
fn publish_without_a_header() {
    let text =
        "UNEXPECTED_FRAME - expected content header for class 60, got non content header frame instead";
    assert_fatal(&[publish_frame(1), publish_frame(1)], 505, text, (60, 40));
}

#[test]
fn header_of_another_class() {
    let header = frame(HEADER, 1, &[0, 50, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    let text = "UNEXPECTED_FRAME - expected content header for class 60, got one for class 50 instead";
    assert_fatal(&[publish_frame(1), header], 505, text, (60, 40));
}

#[test]
fn body_cut_short_by_a_method() {
    let frames =
        [publish_frame(1), header_frame(1, 2, NO_PROPERTIES), frame(BODY, 1, b"a"), publish_frame(1)];
    let text = "UNEXPECTED_FRAME - expected content body, got non content body frame instead";
    assert_fatal(&frames, 505, text, (60, 40));
}

#[test]
fn body_longer_than_its_header_says() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));

    raw.write(&[publish_frame(1), header_frame(1, 1, NO_PROPERTIES), frame(BODY, 1, b"ab")].concat());
    assert!([501, 505].contains(&raw.expect::<connection::Close>().reply_code));
    assert_eq!(broker.connect().ready("jobs"), 0);
}
