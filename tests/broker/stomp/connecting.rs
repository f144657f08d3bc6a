//! Versions, logins, heart-beats, WebSocket and clusters.

use std::time::{Duration, Instant};

use super::*;
use crate::support::{Cluster, Process};

#[test]
fn highest_common_version_is_spoken_and_each_acknowledges_in_its_way() {
    let (broker, mut sender) = start();
    for (offer, version, header) in [
        ("", "1.0", "message-id"),
        ("accept-version:1.1,1.0", "1.1", "message-id"),
        ("accept-version:1.0,1.2,2.0", "1.2", "id"),
    ] {
        sender.fill("q", version);
        let mut client = Stomp::over(broker.stomp(), offer);
        assert_eq!(client.hello.get("version"), version);
        client.call("SUBSCRIBE destination:/queue/q ack:client");
        let [message] = client.expect([version]);
        client.call(&format!("ACK {header}:{}", message.get("message-id")));
        client.call("UNSUBSCRIBE destination:/queue/q");
        client.call("DISCONNECT ");
        assert_eq!(client.wire.read_to_end(), "");
    }
    let refusal = Stomp::greet(broker.stomp(), "accept-version:2.0").hello;
    assert_eq!([refusal.get("message"), refusal.get("version")], ["Version mismatch", "1.0,1.1,1.2"]);
}

#[test]
fn login_and_host_decide_what_a_client_may_do() {
    let (broker, _) = start();
    broker.api().admit_ann("v", ["^own$", ".*", ".*"]);
    for headers in ["login:ann passcode:wrong host:v", "login:ann passcode:secret", "host:nowhere"] {
        assert_eq!(Stomp::greet(broker.stomp(), headers).hello.get("message"), "Bad CONNECT");
    }
    let foreign = Wire::upgrade(broker.stomp(), "v12.stomp", Some("https://example.com"));
    assert_eq!(Stomp::greet(foreign, "").hello.get("message"), "Bad CONNECT");
    let mut client = Stomp::over(broker.stomp(), "login:ann passcode:secret host:v");
    client.fill("own", "x");
    assert_eq!(broker.api().get("queues/v/own").json["messages"], 1);
    assert_eq!(client.ask("SEND destination:/queue/other"), "access_refused");
}

#[test]
fn host_that_is_an_address_stands_for_the_default_unless_a_virtual_host_has_that_name() {
    let (broker, _) = start();
    for host in ["127.0.0.1", "::1", "localhost"] {
        Stomp::over(broker.stomp(), &format!("host:{host}")).fill("q", "x");
    }
    assert_eq!(broker.connect().ready("q"), 3);
    broker.api().admit_ann("localhost", [".*"; 3]);
    Stomp::over(broker.stomp(), "login:ann passcode:secret host:localhost").fill("q", "x");
    assert_eq!(broker.api().get("queues/localhost/q").json["messages"], 1);
}

#[test]
fn broker_beats_and_drops_a_client_that_does_not() {
    let ((broker, _), started) = (start(), Instant::now());
    let [mut hearing, mut silent] =
        ["heart-beat:0,1", "heart-beat:1,0"].map(|beats| Stomp::over(broker.stomp(), beats));
    assert_eq!([&hearing, &silent].map(|client| client.hello.get("heart-beat")), ["1000,0", "0,1000"]);
    hearing.wire.expect(b"\n\n");
    assert_eq!(silent.answer().get("message"), "Timeout");
    assert!(started.elapsed() >= Duration::from_secs(2));
    hearing.wire.write(b"\n\r\n");
    hearing.fill("q", "x");
}

#[test]
fn websocket_has_a_message_for_each_frame_that_is_text_if_it_can_be() {
    let (broker, _) = start();
    let mut client = Stomp::open(Wire::upgrade(broker.stomp(), "v12.stomp", None));
    client.call("SUBSCRIBE destination:q id:s");
    let frames = b"SEND\ndestination:q\n\n\xC3\xA9\0SEND\ndestination:q\n\n\xFF\0";
    frames.chunks(7).for_each(|piece| client.wire.write(piece));
    for (is_text, end) in [(true, &b"\n\n\xC3\xA9\0"[..]), (false, b"\n\n\xFF\0")] {
        let message = client.wire.websocket.as_mut().unwrap().read().unwrap();
        assert_eq!(message.is_text(), is_text);
        assert!(message.into_data().ends_with(end));
    }
}

#[test]
fn follower_serves_and_its_receipts_survive_the_leader() {
    let mut cluster = Cluster::plan().form(&[1, 2, 3], Process::ALL_PROTOCOLS);
    let (leader, followers) = cluster.settle(&[1, 2, 3]);
    let mut client = Stomp::open(Wire::upgrade(cluster[followers[0]].stomp(), "v12.stomp", None));
    client.fill("q", "a b");
    client.call("SUBSCRIBE destination:q id:s ack:client");
    let [first, _] = client.expect(["a", "b"]);
    client.settle("ACK", &first);
    cluster[leader].kill();
    cluster.settle(&followers);
    let mut client = Stomp::open(cluster[followers[1]].stomp());
    client.call("SUBSCRIBE destination:q id:s");
    client.expect(["b again"]);
}
