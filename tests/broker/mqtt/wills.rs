//! Wills.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;
use crate::support::Process;

/// A client id is free only once its will has been dealt with, so the marker comes after any.
#[track_caller]
fn assert_no_will(address: SocketAddr, connect: Connect, heir: &mut Mqtt) {
    Mqtt::open(address, connect).publish("will", 1, "marker");
    assert_eq!(heir.accept().payload, "marker");
}

#[test]
fn will_is_published_at_any_end_but_a_normal_disconnect() {
    let broker = Broker::with_all_protocols(&[("max_retained_size", "0")]);
    let mut heir = subscriber(broker.mqtt(), clean("heir"), "will", 1);
    let open = |id| Mqtt::open(broker.mqtt(), willing(0, clean(id)));
    drop(open("lost"));
    assert_eq!(heir.accept().properties.unwrap().content_type.unwrap(), "text/plain");
    for (id, last) in [("asked", packet(0xE0, b"\x04")), ("faulty", packet(0xD0, b""))] {
        open(id).wire.write(&last);
        assert_eq!(heir.take(1), [format!("will {id} q1")]);
    }
    let (_ousted, second) = (open("c"), open("c"));
    assert_eq!(heir.take(1), ["will c q1"]);
    second.disconnect();
    assert_no_will(broker.mqtt(), clean("c"), &mut heir);
}

#[test]
fn delayed_will_waits_for_its_client_but_no_longer_than_its_session() {
    let (broker, mut heir) = start();
    heir.subscribe("will", 1);
    drop(Mqtt::open(broker.mqtt(), willing(3600, lasting("back"))));
    assert_no_will(broker.mqtt(), lasting("back"), &mut heir);
    assert_no_will(broker.mqtt(), clean("back"), &mut heir);
    drop(Mqtt::open(broker.mqtt(), willing(3600, lasting("anew"))));
    Mqtt::open(broker.mqtt(), clean("anew"));
    assert_eq!(heir.take(1), ["will anew q1"]);
    drop(Mqtt::open(broker.mqtt(), willing(3600, lasting("gone"))));
    broker.api().delete("queues/%2F/mqtt-subscription-goneqos1");
    Mqtt::open(broker.mqtt(), lasting("gone"));
    assert_eq!(heir.take(1), ["will gone q1"]);

    let started = Instant::now();
    drop(Mqtt::open(broker.mqtt(), willing(1, lasting("c"))));
    drop(Mqtt::open(
        broker.mqtt(),
        willing(3600, Connect { session_expiry_interval_secs: 1, ..lasting("d") }),
    ));
    for _ in 0..2 {
        heir.accept();
        assert!(started.elapsed() >= Duration::from_secs(1));
    }
}

#[test]
fn will_is_published_once_after_a_crash_or_a_stop() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    subscriber(broker.mqtt(), lasting("heir"), "will", 1).disconnect();
    for restart in [Process::crash_and_restart, Process::restart] {
        let mut connect = willing(0, clean("c"));
        connect.last_will.as_mut().unwrap().retain = true;
        let _clients =
            [connect, willing(3600, lasting("patient"))].map(|connect| Mqtt::open(broker.mqtt(), connect));
        restart(&mut broker);
        let mut heir = resume(broker.mqtt(), "heir");
        assert_eq!(heir.accept().payload, "c");
        assert_no_will(broker.mqtt(), clean("c"), &mut heir);
        assert_no_will(broker.mqtt(), lasting("patient"), &mut heir);
        heir.subscribe("will", 1);
        assert_eq!(heir.take(1), ["will c q1 retained"]);
        heir.sync();
    }
}

#[test]
fn will_does_not_keep_its_client_out_during_an_alarm() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    subscriber(broker.mqtt(), lasting("heir"), "will", 1).disconnect();
    let _client = Mqtt::open(broker.mqtt(), willing(0, lasting("c")));
    broker.kill();
    broker.start_again_with(&[Process::ALL_PROTOCOLS, &["--min-free-disk", "1000PB"]].concat());
    resume(broker.mqtt(), "c").disconnect();
    broker.restart_with(Process::ALL_PROTOCOLS);
    assert_no_will(broker.mqtt(), clean("c"), &mut resume(broker.mqtt(), "heir"));
}

#[test]
fn will_needs_the_permissions_of_the_moment_of_its_publishing() {
    let (broker, _) = start();
    broker.api().admit_ann("v", [".*"; 3]);
    let mut heir = subscriber(broker.mqtt(), as_ann(clean("heir")), "#", 1);
    let client = Mqtt::open(broker.mqtt(), willing(0, as_ann(clean("c"))));
    broker
        .api()
        .set("topic-permissions/v/ann", json!({"exchange": "amq.topic", "write": "^marker$", "read": ".*"}));
    drop(client);
    Mqtt::open(broker.mqtt(), as_ann(clean("c"))).publish("marker", 1, "x");
    assert_eq!(heir.take(1), ["marker x q1"]);
}
