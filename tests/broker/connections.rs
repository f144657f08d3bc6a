//! An open connection: channels, heartbeats, `nowait` and closing.

use std::thread;

use crate::support::methods::*;
use crate::support::{Broker, HEARTBEAT, NO_PROPERTIES, frame, method_frame};

#[test]
fn every_channel_up_to_channel_max_works() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    (2..=2047).for_each(|number| raw.open_channel(number));

    for number in [1, 256, 2047] {
        raw.send_on(number, declare("jobs"));
        assert_eq!(raw.expect_on::<queue::DeclareOk>(number).queue.as_str(), "jobs");
    }
}

#[test]
fn reopened_channel_starts_afresh() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    broker.connect().send("jobs", ["a"]);

    for redelivered in [false, true] {
        let got: basic::GetOk = raw.call(get("jobs"));
        assert_eq!((got.delivery_tag, got.redelivered, raw.content().body), (1, redelivered, b"a".to_vec()));
        raw.call::<channel::CloseOk>(channel::Close::default());
        raw.open_channel(1);
    }
}

#[test]
fn client_close_is_answered_after_earlier_publishes_take_effect() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw.publish(publish("", "jobs"), NO_PROPERTIES, b"last words");

    raw.call::<connection::CloseOk>(connection::Close { reply_code: 200, ..Default::default() });
    assert_eq!(broker.connect().consume("jobs").take(1), ["last words"]);
}

#[test]
fn failed_channel_ignores_everything_until_close_ok_and_spares_the_others() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.open_channel(2);

    raw.send(look_up("missing"));
    raw.send(declare("ignored"));
    raw.publish(publish("missing", ""), NO_PROPERTIES, b"ignored");
    raw.expect_channel_error(404, "NOT_FOUND - no queue 'missing' in vhost '/'", (50, 10));

    raw.send_on(2, declare("jobs"));
    raw.expect_on::<queue::DeclareOk>(2);
    assert!(!broker.connect().has_queue("ignored"));
}

#[test]
fn channel_closes_that_cross_are_both_answered() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    assert_eq!(raw.call::<channel::Close>(look_up("missing")).reply_code, 404);

    raw.call::<channel::CloseOk>(channel::Close::default());
    raw.send(channel::CloseOk {});
    raw.open_channel(1);
}

#[test]
fn nowait_methods_take_effect_without_a_reply() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.send(exchange::Declare { nowait: true, ..declare_exchange("orders", "fanout") });
    raw.send(queue::Declare { nowait: true, ..declare("jobs") });
    raw.send(queue::Bind { nowait: true, ..bind("orders", "jobs", "") });
    raw.send(confirm::Select { nowait: true });
    raw.publish(publish("orders", ""), NO_PROPERTIES, b"a");
    assert_eq!(raw.expect::<basic::Ack>().delivery_tag, 1);
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("jobs")).message_count, 1);

    raw.send(queue::Purge { nowait: true, ..purge("jobs") });
    raw.send(basic::Consume { nowait: true, ..consume("jobs", "worker") });
    let jobs: queue::DeclareOk = raw.call(look_up("jobs"));
    assert_eq!((jobs.message_count, jobs.consumer_count), (0, 1));

    raw.send(basic::Cancel { nowait: true, consumer_tag: "worker".into() });
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("jobs")).consumer_count, 0);

    raw.send(queue::Delete { nowait: true, ..delete("jobs") });
    raw.send(exchange::Delete { nowait: true, ..delete_exchange("orders") });
    raw.assert_closes_channel(look_up("jobs"), 404, "NOT_FOUND - no queue 'jobs' in vhost '/'");
    assert!(!broker.connect().has_exchange("orders"));
}

#[test]
fn nowait_does_not_hide_an_error() {
    let broker = Broker::start();
    let method = queue::Purge { nowait: true, ..purge("missing") };
    broker.raw().assert_closes_channel(method, 404, "NOT_FOUND - no queue 'missing' in vhost '/'");
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    // The first reply waits for the disk, and the later ones need not.
    raw.write(
        &[
            method_frame(1, declare("jobs")),
            method_frame(1, basic::Qos::default()),
            method_frame(1, get("jobs")),
            method_frame(1, look_up("missing")),
        ]
        .concat(),
    );
    raw.expect::<queue::DeclareOk>();
    raw.expect::<basic::QosOk>();
    raw.expect::<basic::GetEmpty>();
    assert_eq!(raw.expect::<channel::Close>().reply_code, 404);
}

#[test]
fn flow_can_only_be_switched_on() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    assert!(raw.call::<channel::FlowOk>(channel::Flow { active: true }).active);
    raw.assert_closes_connection(channel::Flow { active: false }, 540, "NOT_IMPLEMENTED - active=false");
}

#[test]
fn channel_must_be_opened_exactly_once() {
    let broker = Broker::start();
    broker.raw().assert_closes_connection(
        channel::Open {},
        504,
        "CHANNEL_ERROR - second 'channel.open' seen",
    );

    let mut raw = broker.raw();
    raw.send_on(2, declare("jobs"));
    raw.expect_connection_error(504, "CHANNEL_ERROR - expected 'channel.open'", (50, 10));
}

#[test]
fn heartbeats_keep_a_connection_and_silence_loses_it() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["a", "b"]);

    let mut beating = broker.dial().tuned(131_072, 1);
    let mut silent = broker.dial().tuned(131_072, 1);
    silent.call::<basic::GetOk>(get("jobs"));

    // The older connection would be the first to go if its heartbeats did not count.
    let hang_up = thread::spawn(move || silent.read_to_end());
    while !hang_up.is_finished() {
        beating.write(&frame(HEARTBEAT, 0, &[]));
        let beat = beating.read_frame();
        assert_eq!((beat.kind, beat.channel, beat.payload.len()), (HEARTBEAT, 0, 0));
    }
    hang_up.join().unwrap();

    beating.call::<queue::DeclareOk>(look_up("jobs"));
    client.wait_for_ready("jobs", 2);
    assert_eq!(client.drain("jobs"), ["a again", "b"]);
}

#[test]
fn update_secret_is_answered_and_the_connection_goes_on() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    let update = connection::UpdateSecret { new_secret: "guest".into(), reason: "rotation".into() };
    raw.call::<connection::UpdateSecretOk>(update);
    raw.call::<queue::DeclareOk>(declare("jobs"));
}

#[test]
#[cfg(target_os = "linux")]
fn tcp_keepalive_watches_a_client_without_heartbeats() {
    const KEEPALIVE_TIMER: &str = "02";
    let broker = Broker::start();
    let raw = broker.dial().tuned(131_072, 0);
    let [local, remote] = [broker.amqp, raw.local_address()].map(|end| format!(":{:04X}", end.port()));

    // The retransmission timer hides it until the client's TCP has acknowledged everything.
    crate::support::wait_for(Some(KEEPALIVE_TIMER.to_owned()), || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let mut rows = sockets.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let accepted = rows.find(|row| row[1].ends_with(&local) && row[2].ends_with(&remote))?;
        Some(accepted[5].split_once(':')?.0.to_owned())
    });
}
