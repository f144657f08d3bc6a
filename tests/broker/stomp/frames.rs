//! Headers, escapes and bodies.

use serde_json::json;

use super::*;
use crate::support::{headers, persistent, table};

#[test]
fn headers_are_properties_and_come_back_as_they_were_sent() {
    let (broker, mut client) = start();
    let amqp = broker.connect();
    amqp.declare("copy");
    let given = "persistent:true priority:3 expiration:600000 timestamp:5 content-type:a/b content-encoding:e correlation-id:c \
        reply-to:/queue/r type:t user-id:guest app-id:a amqp-message-id:m own:é";
    client.call(&format!("SEND destination:q {given} own:second BCC:copy,nowhere content-length:1 |x"));
    client.call("SUBSCRIBE id:s destination:q");
    client.expect(["x"])[0].assert_has(given);
    let copy = amqp.get("copy");
    assert_eq!(headers(&copy), json!({"own": "é"}));
    assert_eq!(
        (copy.properties.message_id().clone(), *copy.properties.priority()),
        (Some("m".into()), Some(3))
    );

    let foreign = table! {"n": 7, "destination": "forged", "ack": "forged", "nested": ["forged"]};
    amqp.send_with("q", "y", persistent().with_reply_to("back".into()).with_headers(foreign));
    let [message] = client.expect(["y"]);
    message.assert_has("n:7 reply-to:/reply-queue/back");
    assert!(!message.headers.concat().contains("forged"), "{message:?}");
}

#[test]
fn escapes_are_read_and_written_as_each_version_has_them() {
    let (broker, mut sender) = start();
    for (version, expected) in [("1.2", r"a\c\n\r\\b"), ("1.1", "a\\c\\n\r\\\\b"), ("1.0", "a:\\n\r\\b")] {
        let mut client = Stomp::over(broker.stomp(), &format!("accept-version:{version}"));
        client.call("SUBSCRIBE id:s destination:/topic/t");
        sender.call(r"SEND destination:/topic/t k:a\c\n\r\\b |x");
        assert_eq!(client.expect(["x"])[0].get("k"), expected);
    }
}

#[test]
fn binary_body_arrives_whole_in_frames_with_either_line_end_however_they_are_cut() {
    let (_broker, mut client) = start();
    client.call("SUBSCRIBE id:s destination:q");
    let body = Vec::from_iter((0..=255).cycle().take(300_000));
    b"SEND\r\ndestination:q\r\ncontent-length:300000\r\n\r\n"
        .chunks(1)
        .for_each(|byte| client.wire.write(byte));
    client.wire.write(&[&body[..], b"\0\r\n\nSEND\ndestination:q\n\n\0"].concat());
    let [binary, empty] = client.receive();
    assert!(binary.body == body);
    empty.assert_has("content-length:0");
}
