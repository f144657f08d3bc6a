//! `hutchmq consume` printing messages.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, pipe};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::run::{cli, outlast_heartbeats, terminal};
use crate::support::{Broker, Client, Endpoints, Process, numbered, wait_for};

/// A client of a broker whose queue `q` holds `bodies`.
pub fn with_messages(broker: &Endpoints, bodies: &[impl AsRef<str>]) -> Client {
    let client = broker.connect();
    client.declare("q");
    client.send("q", bodies.iter().map(AsRef::as_ref));
    client
}

/// The number of ready and of unacked messages in `q`.
pub fn counts(broker: &Endpoints) -> [u64; 2] {
    let queue = broker.api().get("queues/%2F/q").json;
    ["messages_ready", "messages_unacknowledged"].map(|name| queue[name].as_u64().unwrap())
}

/// More than a pipe holds.
pub fn large_body() -> String {
    "x".repeat(2 << 20)
}

#[test]
fn count_takes_that_many_and_touches_no_other() {
    for kind in ["classic", "quorum"] {
        let broker = Broker::start();
        cli(&broker, &format!("queue declare q --arg x-queue-type={kind}")).succeeds();
        let client = broker.connect();
        client.send("q", numbered(0..2600).iter().map(String::as_str));
        for (from, to) in [(0, 1), (1, 4), (4, 2507)] {
            let printed = cli(&broker, &format!("consume q --count {}", to - from)).succeeds();
            assert_eq!(printed.lines().collect::<Vec<_>>(), numbered(from..to));
        }
        assert_eq!(cli(&broker, "consume q --count 2 -- cat").succeeds(), "25072508");
        assert_eq!(client.drain("q"), numbered(2509..2600));
    }
}

#[test]
fn count_acks_what_has_come_while_it_waits_for_the_rest() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["a", "b"]);
    let mut consumer = cli(&broker, "consume q --count 3").start();
    wait_for([0, 0], || counts(&broker));
    client.send("q", ["c", "d", "e"]);
    assert_eq!(consumer.succeeds(), "a\nb\nc\n");
    assert_eq!(client.drain("q"), ["d", "e"]);
}

#[test]
fn a_file_gets_exact_bytes_and_json_gets_the_whole_message() {
    let broker = Broker::start();
    with_messages(&broker, &["é\n"]);
    let bytes = b"\x1b[2J\xff\0\r\n";
    for _ in 0..2 {
        cli(&broker, "publish --key q --header n=1.5 --priority 3 --file -").input(bytes).succeeds();
    }
    let printed = cli(&broker, "consume q --count 2 --json").succeeds();
    let messages: Vec<Value> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!([&messages[0]["payload"], &messages[0]["payload_encoding"]], ["é\n", "string"]);
    let expected = json!({
        "exchange": "",
        "routing_key": "q",
        "redelivered": false,
        "properties": { "delivery_mode": 2, "priority": 3, "headers": { "n": 1.5 } },
        "payload": "G1sySv8ADQo=",
        "payload_encoding": "base64",
    });
    assert_eq!(messages[1], expected);

    let mut consumer = cli(&broker, "consume q --count 1 --no-newline").start();
    consumer.succeeds();
    assert_eq!(consumer.stdout(), bytes);
}

#[test]
fn a_terminal_gets_no_escape_sequences() {
    let broker = Broker::start();
    with_messages(&broker, &["\u{1b}[2Jé\r"]);
    let (screen, terminal) = terminal();

    cli(&broker, "consume q --count 1").stdout(terminal.try_clone().unwrap()).succeeds();
    let shown = BufReader::new(screen).lines().next().unwrap().unwrap();
    assert_eq!(shown, r"\u{1b}[2Jé\r");
}

#[test]
fn what_cannot_be_written_stays_in_the_queue() {
    let broker = Broker::start();
    let client = with_messages(&broker, &[large_body()]);
    let (reader, writer) = pipe().unwrap();
    drop(reader);
    cli(&broker, "consume q").stdout(writer).fails(&["cannot write to stdout", "were acked", "--count"]);
    cli(&broker, "consume q").stdout(File::open("/dev/null").unwrap()).fails(&["cannot write to stdout"]);
    assert_eq!(client.ready("q"), 1);
}

#[test]
fn a_blocked_stdout_delays_the_ack_but_not_the_heartbeats() {
    let broker = Broker::start();
    with_messages(&broker, &[large_body()]);
    let mut consumer =
        cli(&broker, "consume q --count 1").with_short_heartbeat(&broker).stdout(Stdio::piped()).start();
    wait_for([0, 1], || counts(&broker));
    outlast_heartbeats(&broker);
    assert_eq!(counts(&broker), [0, 1]);

    let mut printed = String::new();
    consumer.child.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    consumer.succeeds();
    assert!(printed == large_body() + "\n");
    assert_eq!(counts(&broker), [0, 0]);
}

#[test]
fn a_signal_stops_it_cleanly() {
    let broker = Broker::start();
    for signal in [Signal::INT, Signal::TERM] {
        with_messages(&broker, &["a"]);
        let mut consumer = cli(&broker, "consume q").start();
        wait_for([0, 0], || counts(&broker));
        consumer.signal(signal);
        assert_eq!(consumer.succeeds(), "a\n");
    }
    with_messages(&broker, &["a"]);
    let mut consumer = cli(&broker, "consume q --count 2").start();
    wait_for([0, 0], || counts(&broker));
    consumer.signal(Signal::INT);
    consumer.fails(&["stopped after 1 of 2 messages"]);
}

#[test]
fn a_signal_does_not_wait_for_ever_on_a_blocked_stdout() {
    let broker = Broker::start();
    with_messages(&broker, &[large_body()]);
    let mut consumer = cli(&broker, "consume q").stdout(Stdio::piped()).start();
    wait_for([0, 1], || counts(&broker));
    consumer.signal(Signal::TERM);
    consumer.fails(&["stalled"]);
    assert_eq!(counts(&broker), [1, 0]);
}

#[test]
fn a_missing_or_deleted_queue_fails() {
    let broker = Broker::start();
    cli(&broker, "consume q").fails(&["no queue 'q'", "hutchmq queue declare"]);
    let client = with_messages(&broker, &["a"]);
    let mut consumer = cli(&broker, "consume q").start();
    wait_for([0, 0], || counts(&broker));
    client.delete("q");
    consumer.fails(&["queue 'q' was deleted"]);
}

#[test]
fn a_broker_that_stops_says_so() {
    let mut broker = Process::start();
    with_messages(&broker, &["a"]);
    let mut consumer = cli(&broker, "consume q").start();
    wait_for([0, 0], || counts(&broker));
    broker.stop();
    consumer.fails(&["the broker closed the connection"]);
}
