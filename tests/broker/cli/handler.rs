//! `hutchmq consume` running a command for each message.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use super::consume::{counts, large_body, with_messages};
use super::run::{Cli, cli, outlast_heartbeats};
use crate::support::{Broker, Endpoints, wait_for};

pub fn shell(broker: &Endpoints, flags: &str, script: &str) -> Cli {
    cli(broker, &format!("consume q {flags} -- sh -c")).arg(script)
}

/// Keeps a handler running until it is opened or dropped.
pub struct Gate(TempDir);

impl Gate {
    pub fn handler(broker: &Endpoints, flags: &str) -> (Self, Cli) {
        let gate = Self(TempDir::new().unwrap());
        let script = r#"echo started >&2; while [ -d "$GATE" ]; do sleep 0.02; done; cat"#;
        let consume = shell(broker, flags, script).env("GATE", gate.0.path().to_str().unwrap());
        (gate, consume)
    }

    pub fn open(self) {
        self.0.close().unwrap();
    }
}

#[test]
fn the_handler_gets_the_body_or_the_json_and_success_acks() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["a", "$(b)\n", "c", "d"]);
    assert_eq!(shell(&broker, "--count 2", "cat; printf '|'").succeeds(), "a|$(b)\n|");
    let message: Value = shell(&broker, "--count 1 --json", "cat").succeeds().parse().unwrap();
    assert_eq!([&message["payload"], &message["routing_key"]], ["c", "q"]);
    assert_eq!(client.drain("q"), ["d"]);
}

#[test]
fn a_handler_need_not_read_its_input() {
    let broker = Broker::start();
    with_messages(&broker, &[large_body()]);
    cli(&broker, "consume q --count 1 -- true").succeeds();
    assert_eq!(counts(&broker), [0, 0]);
}

#[test]
fn a_failed_message_comes_back_after_a_pause() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["a", "b"]);
    let started = Instant::now();
    let mut consumer = shell(&broker, "--count 2 --requeue-after 1100ms", "cat; exit 3").start();
    let stderr =
        consumer.fails(&["exit status: 3", "requeueing", "--no-requeue", "failed on 2 of 2 messages"]);
    assert_eq!(stderr.matches("x-delivery-limit").count(), 1, "{stderr}");
    assert!(started.elapsed() >= Duration::from_millis(2200));
    assert_eq!(consumer.stdout(), b"aa");
    assert_eq!(client.drain("q"), ["a again", "b"]);
}

#[test]
fn a_delivery_limit_lets_the_queue_move_on() {
    let broker = Broker::start();
    cli(&broker, "queue declare q --arg x-delivery-limit=2").succeeds();
    broker.connect().send("q", ["a", "b"]);
    let mut consumer = shell(&broker, "--count 4 --requeue-after 0s", "cat; false").start();
    consumer.fails(&["failed on 4 of 4"]);
    assert_eq!(consumer.stdout(), b"aaab");
}

#[test]
fn a_signal_cuts_the_pause_short() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["a"]);
    let mut consumer = shell(&broker, "--requeue-after 1h", "kill -9 $$").start();
    consumer.wait_for_stderr("requeueing its message in 1h");
    consumer.signal(Signal::TERM);
    consumer.succeeds();
    assert_eq!(client.drain("q"), ["a again"]);
}

#[test]
fn no_requeue_dead_letters_what_fails() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("dead");
    cli(&broker, "queue declare q --dead-letter-exchange amq.default --dead-letter-routing-key dead")
        .succeeds();
    client.send("q", ["bad", "good"]);
    cli(&broker, "consume q --count 2 --no-requeue -- grep -q good").fails(&["failed on 1 of 2"]);
    assert_eq!(counts(&broker), [0, 0]);
    let dead = cli(&broker, "consume dead --count 1").json();
    assert_eq!(
        [&dead["payload"], &dead["properties"]["headers"]["x-death"][0]["reason"]],
        ["bad", "rejected"]
    );
}

#[test]
fn a_handler_that_cannot_start_costs_no_message() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["a"]);
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("handle.sh");
    let consume = |program: &str| {
        let mut consume = cli(&broker, "consume q --no-requeue --").arg(program);
        consume.command.current_dir(&folder);
        consume
    };
    consume("./handle.sh").fails(&["no such file"]);
    fs::write(&script, "#!/bin/sh\r\ntrue\r\n").unwrap();
    consume("./handle.sh").fails(&["chmod +x"]);
    consume("handle.sh").fails(&["put ./ before"]);
    assert_eq!(client.drain("q"), ["a"]);

    client.send("q", ["b"]);
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    consume("./handle.sh").fails(&["#! line"]);
    assert_eq!(client.drain("q"), ["b again"]);
}

#[test]
fn heartbeats_go_on_while_a_handler_runs() {
    let broker = Broker::start();
    with_messages(&broker, &["a"]);
    let (gate, consume) = Gate::handler(&broker, "--count 1");
    let mut consumer = consume.with_short_heartbeat(&broker).start();
    consumer.wait_for_stderr("started");
    outlast_heartbeats(&broker);
    gate.open();
    assert_eq!(consumer.succeeds(), "a");
    assert_eq!(counts(&broker), [0, 0]);
}

#[test]
fn one_signal_lets_the_handler_finish_and_a_second_does_not() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["a", "b", "c"]);
    let stopping = || {
        let (gate, consume) = Gate::handler(&broker, "");
        let consumer = consume.start();
        consumer.wait_for_stderr("started");
        consumer.signal(Signal::TERM);
        wait_for(0, || client.consumers("q"));
        (gate, consumer)
    };
    let (gate, mut consumer) = stopping();
    gate.open();
    assert_eq!(consumer.succeeds(), "a");

    let (_gate, mut consumer) = stopping();
    consumer.signal(Signal::INT);
    consumer.fails(&["interrupted"]);
    assert_eq!(client.drain("q"), ["b again", "c"]);
}

#[test]
fn ctrl_c_dead_letters_nothing() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["a"]);
    let mut consume = shell(
        &broker,
        "--no-requeue",
        "trap 'exit 130' TERM; echo started >&2; while sleep 0.02; do :; done; false",
    );
    consume.command.process_group(0);
    let mut consumer = consume.start();
    consumer.wait_for_stderr("started");
    // The whole group, as from a terminal. Not SIGINT, which shells ignore if the tests run in the background.
    kill_process_group(Pid::from_child(&consumer.child), Signal::TERM).unwrap();
    consumer.succeeds();
    assert_eq!(client.drain("q"), ["a again"]);
}
