//! CONNECT, logins and permissions, bad packets, limits and WebSocket.

use std::time::{Duration, Instant};

use serde_json::json;
use tungstenite::Message;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::*;
use crate::support::{Wire, wait_for};

#[test]
fn older_versions_publish_and_subscribe_without_waiting_for_connack() {
    let (broker, mut publisher) = start();
    for start in [&b"\0\x06MQIsdp\x03"[..], b"\0\x04MQTT\x04"] {
        let mut wire = Wire::from(broker.mqtt());
        let connect = packet(0x10, &[start, b"\x02\0\0\0\x01c"].concat());
        wire.write(&[connect, packet(0x82, b"\0\x07\0\x01t\x02\0\x02#t\0"), packet(0xC0, b"")].concat());
        wire.expect(b"\x20\x02\0\0\x90\x04\0\x07\x02\x80\xD0\0");
        publisher.publish_as(expiring(600, message("t", 2, "x")));
        wire.expect(&packet(0x34, b"\0\x01t\0\x01x"));
        wire.write(&packet(PUBREC, b"\0\x01"));
        wire.expect(&packet(PUBREL, b"\0\x01"));
        wire.write(&packet(0x32, b"\0\x01u\0\x09y"));
        wire.expect(&packet(PUBACK, b"\0\x09"));
        wire.write(&packet(0x30, b"\0\x01#"));
        assert_eq!(wire.read_to_end(), "");
    }
    assert_eq!(older(broker.mqtt(), "").read_to_end(), b"\x20\x02\0\x02"[..]);
}

#[test]
fn connack_says_why_a_client_is_refused() {
    let (broker, publisher) = start();
    broker.api().admit_ann("v", [".*"; 3]);
    assert_eq!((publisher.connack.receive_max.get(), publisher.connack.topic_alias_max), (8192, 1024));
    let login = |name: &str| Connect { username: Some(name.into()), ..as_ann(clean("c")) };
    let code = |connect| Mqtt::open(broker.mqtt(), connect).code();
    assert_eq!(["v:ann", "v:bob", "ann", "nowhere:ann"].map(login).map(code), [0, 134, 135, 135]);
    assert_eq!(
        [&*"c".repeat(233), &"c".repeat(234), "a\tb", "$share/a"].map(lasting).map(code),
        [0, 133, 133, 133]
    );
    assert_eq!(code(Connect { auth_method: Some("SCRAM-SHA-1".into()), ..clean("c") }), 140);
    let user_properties = vec![("k".into(), "v".repeat(50_000).into()); 3];
    assert_eq!(code(Connect { user_properties, ..clean("c") }), 149);
    assert!(Mqtt::open(broker.mqtt(), lasting("")).connack.assigned_client_id.is_some());
    for (first, answer) in
        [(packet(0x10, b"\0\x04MQTT\x06\x02\0\0\0\x01c"), "\x20\x02\0\x01"), (packet(0xC0, b""), "")]
    {
        let mut wire = Wire::from(broker.mqtt());
        wire.write(&first);
        assert_eq!(wire.read_to_end(), answer);
    }
    broker.api().set("user-limits/ann/max-channels", json!({"value": 1}));
    assert_eq!(code(as_ann(clean("c"))), 151);
}

#[test]
fn bad_packet_disconnects_with_its_reason() {
    let broker = Broker::with_all_protocols(&[("max_message_size", "1KiB"), ("max_frame_size", "4KiB")]);
    let open = || Mqtt::open(broker.mqtt(), clean("c"));
    for (bytes, code) in [
        (packet(0x10, b"\0\x04MQTT\x05\x02\0\0\0\0\x01c"), 130),
        (packet(0xD0, b""), 130),
        (packet(0x36, b"\0\x01t\0\x01\0"), 129),
        (packet(0x32, b"\0\x01t\0\0\0"), 129),
        (packet(0x30, b"\0\x01\xFF\0"), 129),
        (packet(0x30, b"\0\x01t\x05\x02\0\0\0\0"), 129),
        (packet(0x30, b"\0\x01t\x02\x0B\x01"), 130),
        (packet(0x30, b"\0\x01t\x03\x23\x04\x01"), 148),
        (packet(0x30, b"\0\0\x03\x23\0\x01"), 148),
        (packet(0x82, b"\0\x01\0"), 130),
        (packet(0xA2, b"\0\x01\0"), 130),
        (packet(0x82, b"\0\x01\0\0\x0A$share/g/t\x04"), 130),
        (packet(0xE0, b"\0\x05\x11\0\0\0\x01"), 130),
        (packet(0xF0, b""), 140),
        (b"\x30\xFF\xFF\xFF\xFF".into(), 129),
        (b"\x30\xFF\xFF\x7F".into(), 149),
    ] {
        let mut client = open();
        client.wire.write(&bytes);
        assert_eq!(client.answer(), format!("DISCONNECT {code}"), "{}", bytes.escape_ascii());
    }
    for topic in ["", "a/+", "#", "a\0", &"t".repeat(256)] {
        assert_eq!(open().offer(message(topic, 1, "")), "DISCONNECT 144", "{topic}");
    }
    assert_eq!(open().offer(message(&"t".repeat(255), 1, &"x".repeat(1024))), "PUBACK 16");
    assert_eq!(open().offer(message("t", 1, &"x".repeat(1025))), "DISCONNECT 149");
    let properties = PublishProperties { content_type: Some("x".repeat(4097).into()), ..Default::default() };
    assert_eq!(open().offer(with(properties, message("t", 1, ""))), "DISCONNECT 149");
}

#[test]
fn each_filter_gets_its_own_code() {
    let broker = Broker::with_all_protocols(&[("max_consumers", "2")]);
    let mut client = Mqtt::open(broker.mqtt(), clean("c"));
    let filters = ["a", "a#", &"f".repeat(256), "$share/g", "b", "c", "a"];
    assert_eq!(client.ask_for(&filters, options(1), 0), "SUBACK [1, 143, 143, 143, 1, 151, 1]");
    assert_eq!(["b", "b"].map(|filter| client.unsubscribe(filter)), ["UNSUBACK 0", "UNSUBACK 17"]);
    client.subscribe("c", 0);
}

#[test]
fn topic_permissions_keep_a_device_to_its_client_id() {
    let (broker, _) = start();
    let queues = r"^(amq\.topic|mqtt-subscription-.*)$";
    broker.api().admit_ann("v", ["^mqtt-subscription-", queues, queues]);
    let own =
        json!({"exchange": "amq.topic", "write": r"^up\.{client_id}\.", "read": r"^down\.{client_id}\."});
    broker.api().set("topic-permissions/v/ann", own);
    let open = || Mqtt::open(broker.mqtt(), as_ann(lasting("d1")));
    let filters = ["down/d2/#", "down/d1/#", "#", "$share/g/down/d2/#", "$share/g/down/d1/#"];
    assert_eq!(open().ask_for(&filters, options(1), 0), "SUBACK [135, 1, 135, 135, 1]");
    assert_eq!(open().offer(message("up/d1/a", 1, "")), "PUBACK 16");
    for qos in [0, 1, 2, 2] {
        assert_eq!(open().offer(message("up/d2/a", qos, "")), "DISCONNECT 135");
    }
}

#[test]
fn connection_past_the_limit_is_told_so() {
    let broker = Broker::with_all_protocols(&[("max_connections", "1")]);
    let first = Mqtt::open(broker.mqtt(), clean("a"));
    assert_eq!(Mqtt::open(broker.mqtt(), clean("b")).code(), 151);
    assert_eq!(older(broker.mqtt(), "b").read_to_end(), b"\x20\x02\0\x03"[..]);
    drop(first);
    wait_for(0, || Mqtt::open(broker.mqtt(), clean("b")).code());
}

#[test]
fn silent_client_is_dropped_after_one_and_a_half_of_the_keep_alive_that_it_was_given() {
    let (broker, started) = (Broker::with_all_protocols(&[("max_mqtt_keep_alive", "1s")]), Instant::now());
    let mut client = Mqtt::open(broker.mqtt(), Connect { keep_alive: 600, ..clean("c") });
    assert_eq!((client.connack.server_keepalive_sec, &*client.answer()), (Some(1), "DISCONNECT 141"));
    assert!(started.elapsed() >= Duration::from_millis(1500));
}

#[test]
fn websocket_takes_packets_however_they_are_cut_and_answers_ping_and_close() {
    let (broker, mut publisher) = start();
    let mut client =
        Mqtt::open(Wire::upgrade(broker.mqtt(), "mqtt", Some("http://localhost:3000")), clean("c"));
    client.subscribe("t", 1);
    let websocket = client.wire.websocket.as_mut().unwrap();
    let bytes = [packet(0x30, b"\0\x01t\0one"), packet(0x30, b"\0\x01t\0two")].concat();
    let piece = |bytes: &[u8], kind, is_last| {
        Message::Frame(Frame::message(bytes.to_vec(), OpCode::Data(kind), is_last))
    };
    websocket
        .send(piece(&bytes[..1], Data::Binary, false))
        .and(websocket.send(Message::Ping("?".into())))
        .unwrap();
    assert_eq!(websocket.read().unwrap(), Message::Pong("?".into()));
    websocket.send(piece(&bytes[1..12], Data::Continue, true)).unwrap();
    client.wire.write(&bytes[12..]);
    assert_eq!(client.take(2), ["t one q0", "t two q0"]);
    publisher.publish("t", 1, &"x".repeat(300_000));
    assert_eq!(client.accept().payload.len(), 300_000);
    let websocket = client.wire.websocket.as_mut().unwrap();
    assert!(websocket.close(None).and_then(|()| websocket.read()).unwrap().is_close());
}

#[test]
fn foreign_page_is_no_guest_and_a_plain_request_is_told_what_the_port_is_for() {
    let (broker, _) = start();
    broker.api().admit_ann("v", [".*"; 3]);
    let code = |connect| {
        Mqtt::open(Wire::upgrade(broker.mqtt(), "mqtt", Some("https://example.com")), connect).code()
    };
    let named = Connect { username: Some("/:guest".into()), password: Some("guest".into()), ..clean("c") };
    assert_eq!([clean("c"), named, as_ann(clean("c"))].map(code), [134, 134, 0]);
    let mut wire = Wire::from(broker.mqtt());
    wire.write(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let answer = String::from_utf8(wire.read_to_end().into()).unwrap();
    assert!(answer.starts_with("HTTP/1.1 426 ") && answer.contains("This port is for MQTT"), "{answer}");
}

#[test]
fn user_gets_no_more_from_anothers_session_than_its_own_permissions_allow() {
    let (broker, _) = start();
    let open = |connect| Mqtt::open(broker.mqtt(), connect);
    let as_guest =
        |connect| Connect { username: Some("v:guest".into()), password: Some("guest".into()), ..connect };
    broker.api().admit_ann("v", ["", "", ""]);
    broker.api().set("permissions/v/guest", json!({"configure": ".*", "write": ".*", "read": ".*"}));
    let mut owner = open(as_guest(lasting("c")));
    owner.ask_for(&["secret/#", "open/#"], options(1), 0);
    assert_eq!(open(as_ann(lasting("c"))).code(), 135);
    assert_eq!(owner.sync(), "UNSUBACK 17");

    broker.api().set("permissions/v/ann", json!({"configure": ".*", "write": ".*", "read": ".*"}));
    broker
        .api()
        .set("topic-permissions/v/ann", json!({"exchange": "amq.topic", "write": "", "read": r"^open\."}));
    let (mut ann, mut publisher) = (open(as_ann(lasting("c"))), open(as_guest(clean("p"))));
    ["secret/a", "open/a"].into_iter().for_each(|topic| publisher.publish(topic, 1, "x"));
    assert_eq!(ann.take(1), ["open/a x q1"]);
}

#[test]
fn packet_that_would_take_far_more_than_its_size_is_refused() {
    let (broker, _) = start();
    let mut client = Mqtt::open(broker.mqtt(), clean("c"));
    assert_eq!(client.ask_for(&["a"; 10_001], options(0), 0), "DISCONNECT 151");
    let properties =
        PublishProperties { user_properties: vec![Default::default(); 250_000], ..Default::default() };
    assert_eq!(
        Mqtt::open(broker.mqtt(), clean("c")).offer(with(properties, message("t", 1, ""))),
        "DISCONNECT 149"
    );
}
