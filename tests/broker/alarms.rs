//! Publishers are held while disk or memory is short.

use serde_json::json;

use crate::support::methods::*;
use crate::support::{
    BODY, HEARTBEAT, NO_PROPERTIES, Process, Raw, frame, header_frame, method_frame, numbered, table,
};

/// More than any disk has.
const FULL_DISK: &[&str] = &["--min-free-disk", "1000PB", "--stall-timeout", "2s"];

/// A broker that is low on disk, with ten messages in `jobs`.
fn full_broker() -> Process {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", numbered(0..10));
    broker.restart_with(FULL_DISK);
    broker
}

fn message(size: usize) -> Vec<u8> {
    let start = [method_frame(1, publish("", "jobs")), header_frame(1, size, NO_PROPERTIES)];
    [start.concat(), frame(BODY, 1, &[0; 4096]).repeat(size / 4096)].concat()
}

#[track_caller]
fn expect_blocked(raw: &mut Raw, reason: &str) {
    assert_eq!(raw.expect::<connection::Blocked>().reason.as_str(), reason);
}

#[test]
fn full_disk_holds_publishers_while_consumers_drain_and_queues_are_purged_and_deleted() {
    let broker = full_broker();
    let mut publisher = broker.raw();
    publisher.write(&message(0));
    expect_blocked(&mut publisher, "low on disk");

    let mut consumer = broker.raw();
    assert_eq!(consumer.call::<queue::DeclareOk>(declare("jobs")).message_count, 10);
    consumer.call::<tx::SelectOk>(tx::Select {});
    for _ in 0..4 {
        let tag = consumer.hold("jobs");
        consumer.send(ack(tag));
        consumer.call::<tx::CommitOk>(tx::Commit {});
    }
    assert_eq!(consumer.call::<queue::PurgeOk>(purge("jobs")).message_count, 6);
    let text = "PRECONDITION_FAILED - nothing new can be declared while the broker is low on disk";
    consumer.assert_closes_channel(declare("more"), 406, text);
    assert_eq!(broker.api().put("queues/%2F/transient", json!({})).status, 201);
    assert_eq!(broker.api().delete("queues/%2F/jobs").status, 204);
    assert_eq!(broker.log().matches("low on disk, so publishers wait").count(), 1);
}

#[test]
fn client_without_the_capability_is_held_in_silence() {
    let broker = full_broker();
    let mut raw = broker.dial();
    raw.greet();
    let login = connection::StartOk { client_properties: table! {}, ..start_ok("PLAIN", b"\0guest\0guest") };
    let offer = raw.call(login);
    let mut raw = raw.accept(offer, 131_072, 0);
    raw.write(&message(0));
    broker.wait_for_log("holding the publishes");
    assert_eq!(broker.connect().ready("jobs"), 10);

    broker.signal(rustix::process::Signal::TERM);
    assert_eq!(raw.expect::<connection::Close>().reply_code, 320);
}

#[test]
fn held_client_that_goes_away_gives_back_its_unacked_messages() {
    let broker = full_broker();
    let client = broker.connect();
    // Its end is read, or lies behind unread input, or cannot even be sent.
    let ways: [fn(&mut Raw); 3] = [
        |_| {},
        |raw| {
            (0..10).for_each(|_| {
                raw.write(&message(4096));
                std::thread::sleep(std::time::Duration::from_millis(5))
            })
        },
        |raw| raw.flood(&message(4096)),
    ];
    for go_on in ways {
        let mut raw = broker.raw();
        raw.hold("jobs");
        raw.write(&message(0));
        expect_blocked(&mut raw, "low on disk");
        go_on(&mut raw);
        assert_eq!(client.ready("jobs"), 9);
        drop(raw);
        client.wait_for_ready("jobs", 10);
    }
}

#[test]
fn held_client_is_not_dropped_for_what_the_broker_did_not_read() {
    let broker = full_broker();
    let mut raw = broker.dial().tuned(131_072, 1);
    raw.write(&message(0));
    expect_blocked(&mut raw, "low on disk");
    raw.flood(&message(4096));

    // This one is dropped after two intervals, so two of them outlast both the heartbeats and a stall.
    (0..2).for_each(|_| drop(broker.dial().tuned(131_072, 1).read_to_end()));
    assert!(!broker.log().contains(&format!("dropping the connection from {}", raw.local_address())));
    assert_eq!(raw.read_frame().kind, HEARTBEAT);
}

#[test]
fn publisher_whose_body_finds_no_room_is_told_too() {
    let mut broker = full_broker();
    broker.restart_with(&["--min-free-disk", "1000PB", "--input-buffer-size", "1MiB"]);
    let (mut first, mut second) = (broker.raw(), broker.raw());
    first.write(&message(2 << 20));
    expect_blocked(&mut first, "low on disk");
    second.flood(&message(2 << 20));
    expect_blocked(&mut second, "low on disk");
    assert_eq!(broker.connect().drain("jobs"), numbered(0..10));
}

#[test]
fn high_memory_holds_publishers_until_it_has_been_given_back() {
    let broker = Process::start_with(&["--max-memory", "64MiB"]);
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["before"]);
    let mut publisher = broker.raw();
    publisher.call::<confirm::SelectOk>(confirm::Select::default());

    let (mut hog, padding) = (broker.raw(), "x".repeat(100_000));
    let refusal = (0..1000).find_map(|_| {
        hog.send(queue::Declare {
            exclusive: true,
            durable: false,
            ..declare_with("", table! { "padding": padding })
        });
        channel::Close::from_class(&hog.read_method().1)
    });
    assert!(refusal.unwrap().reply_text.as_str().ends_with("low on memory"));
    publisher.publish(publish("", "jobs"), NO_PROPERTIES, b"after");
    expect_blocked(&mut publisher, "low on memory");
    assert_eq!(client.drain("jobs"), ["before"]);

    drop(hog);
    publisher.expect::<connection::Unblocked>();
    publisher.expect::<basic::Ack>();
    assert_eq!(client.drain("jobs"), ["after"]);
    assert!(broker.log().contains("no longer low on memory"));
}

#[test]
fn memory_that_large_deliveries_took_is_given_back() {
    let broker = Process::start_with(&["--max-memory", "64MiB"]);
    let client = broker.connect();
    client.declare("jobs");
    let bodies = vec!["x".repeat(3_000_000); 40];
    client.send("jobs", bodies.clone());
    assert!(client.drain("jobs") == bodies);
    client.send("jobs", ["after"]);
    assert_eq!(client.drain("jobs"), ["after"]);
}
