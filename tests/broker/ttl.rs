//! Messages that expire.

use std::thread;
use std::time::{Duration, Instant};

use lapin::BasicProperties;

use crate::support::methods::*;
use crate::support::{Broker, Client, Process, label, persistent, table};

/// Milliseconds that pass during a test, and that do not.
const SHORT: u64 = 100;
const LONG: u64 = 3_600_000;

fn expiring(milliseconds: u64) -> BasicProperties {
    persistent().with_expiration(milliseconds.to_string().into())
}

/// Declares `jobs`, whose expired messages go to the queue `dead`.
fn declare_jobs(client: &Client, ttl: Option<u64>) {
    let mut arguments = ttl.map_or(table! {}, |ttl| table! { "x-message-ttl": ttl });
    arguments.insert("x-dead-letter-exchange".into(), lapin::types::LongString::from("amq.fanout").into());
    client.declare_with("jobs", arguments);
    client.declare("dead");
    client.bind("amq.fanout", "dead", "");
}

#[test]
fn queue_ttl_drops_messages_without_any_consumer() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-message-ttl": SHORT });

    client.send("jobs", ["a", "b"]);
    client.wait_for_ready("jobs", 0);
    assert_eq!(client.drain("jobs"), [""; 0]);
}

#[test]
fn shorter_ttl_wins_but_never_early() {
    for (of_queue, of_message) in [(SHORT, LONG), (LONG, SHORT)] {
        let broker = Broker::start();
        let client = broker.connect();
        declare_jobs(&client, Some(of_queue));
        let mut dead = client.consume("dead");

        let sent = Instant::now();
        client.send_with("jobs", "a", expiring(of_message));
        assert_eq!(dead.take(1), ["a"]);
        // The broker counts whole milliseconds.
        assert!(sent.elapsed() >= Duration::from_millis(SHORT - 1), "expired after {:?}", sent.elapsed());
    }
}

#[test]
fn message_expires_in_the_middle_of_its_queue() {
    let broker = Broker::start();
    let client = broker.connect();
    declare_jobs(&client, None);
    client.send("jobs", ["head"]);
    client.send_with("jobs", "middle", expiring(SHORT));
    client.send_with("jobs", "tail", expiring(LONG));

    assert_eq!(client.consume("dead").take(1), ["middle"]);
    assert_eq!(client.ready("jobs"), 2);
    assert_eq!(client.drain("jobs"), ["head", "tail"]);
}

#[test]
fn message_expires_behind_a_higher_priority() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 9 });
    client.send_with("jobs", "high", persistent().with_priority(9));
    client.send_with("jobs", "low", expiring(SHORT).with_priority(1));

    client.wait_for_ready("jobs", 1);
    assert_eq!(client.drain("jobs"), ["high"]);
}

#[test]
fn zero_ttl_reaches_only_a_consumer_that_is_waiting() {
    let broker = Broker::start();
    let client = broker.connect();
    declare_jobs(&client, Some(0));
    client.send("jobs", ["missed"]);
    client.wait_for_ready("dead", 1);

    let mut consumer = client.consume("jobs");
    client.send("jobs", ["caught"]);
    assert_eq!(consumer.take(1), ["caught"]);
    assert_eq!(client.drain("dead"), ["missed"]);
}

#[test]
fn delivered_message_expires_only_once_it_is_requeued() {
    let broker = Broker::start();
    let client = broker.connect();
    declare_jobs(&client, Some(SHORT));
    client.prefetch(1);
    let (mut consumer, mut dead) = (client.consume("jobs"), client.consume("dead"));
    client.send("jobs", ["held", "waiting"]);
    let held = consumer.receive();

    let first_to_die = dead.receive();
    assert_eq!(label(&first_to_die), "waiting");
    client.ack(&first_to_die);

    // The consumer has room again, but the message's time is up.
    client.requeue(&held);
    assert_eq!(dead.take(1), ["held"]);
}

#[test]
fn time_passes_while_the_broker_is_down() {
    const TTL: u64 = 1000;
    for halt in [Process::stop, Process::kill] {
        let mut broker = Process::start();
        let client = broker.connect();
        declare_jobs(&client, None);
        client.declare_with("brief", table! { "x-message-ttl": TTL });
        client.send("brief", ["lapses"]);
        client.send_with("jobs", "stays", expiring(LONG));
        client.send_with("jobs", "lapses", expiring(TTL));

        halt(&mut broker);
        thread::sleep(Duration::from_millis(TTL));
        broker.start_again();

        let client = broker.connect();
        assert_eq!(client.drain("brief"), [""; 0]);
        assert_eq!(client.get("jobs").data, b"stays");
        assert_eq!(client.drain("jobs"), [""; 0]);
        assert_eq!(client.consume("dead").receive().data, b"lapses");
    }
}

#[test]
fn invalid_expiration_closes_the_channel() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for (value, reason) in
        [("soon", "no_integer"), ("-1", "{value_negative,-1}"), ("1.5", "{leftover_string,\".5\"}")]
    {
        let properties = [&[0x01, 0, value.len() as u8], value.as_bytes()].concat();
        raw.publish(publish("", "jobs"), &properties, b"");
        let text = format!("PRECONDITION_FAILED - invalid expiration '{value}': {reason}");
        raw.expect_channel_error(406, &text, (60, 40));
    }
}
