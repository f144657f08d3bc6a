//! SIGHUP, `nohup`, and what a second signal does to a handler's descendants.

use std::io::{Read, pipe};
use std::process::Command;
use std::thread;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::consume::{counts, with_messages};
use super::handler::shell;
use super::run::{launch, offline};
use super::serve::endpoints;
use crate::support::{Broker, wait_for, wait_until};

/// Says when it has started, and runs for as long as the folder `$GATE` is there.
const WAIT: &str = r#"echo started >&2; while [ -d "$GATE" ]; do sleep 0.02; done"#;

/// Keeps commands from inheriting an ignored SIGHUP when the tests themselves run under `nohup`: a signal
/// that a process catches is back at its default in the programs that it starts.
fn undo_nohup() {
    Runtime::new().unwrap().block_on(async { drop(signal(SignalKind::hangup()).unwrap()) });
}

#[test]
fn a_second_signal_kills_the_handlers_descendants() {
    let (broker, gate) = (Broker::start(), TempDir::new().unwrap());
    let client = with_messages(&broker, &["a"]);
    let (mut reader, writer) = pipe().unwrap();
    let consume = shell(&broker, "", &format!("( ({WAIT}) & wait; echo child ); echo handler"));
    let mut consumer = consume.env("GATE", gate.path().to_str().unwrap()).stdout(writer).start();
    consumer.wait_for_stderr("started");
    consumer.signal(Signal::TERM);
    consumer.wait_for_stderr("finishing");
    consumer.signal(Signal::INT);
    consumer.fails(&["interrupted"]);

    // Each of them holds the pipe open for as long as it lives.
    let reading = thread::spawn(move || reader.read_to_end(&mut Vec::new()).unwrap());
    wait_until("the descendants are gone", || reading.is_finished());
    assert_eq!(reading.join().unwrap(), 0);
    assert_eq!(client.drain("q"), ["a again"]);
}

#[test]
fn signals_that_come_in_pairs_let_the_handler_finish() {
    undo_nohup();
    for signal in [Signal::HUP, Signal::TERM] {
        let (broker, gate) = (Broker::start(), TempDir::new().unwrap());
        with_messages(&broker, &["a", "b"]);
        let consume = shell(&broker, "", &format!("{WAIT}; cat"));
        let mut consumer = consume.env("GATE", gate.path().to_str().unwrap()).start();
        consumer.wait_for_stderr("started");
        consumer.signal(signal);
        consumer.wait_for_stderr("finishing");
        consumer.signal(signal);
        gate.close().unwrap();
        assert_eq!(consumer.succeeds(), "a");
        wait_for([1, 0], || counts(&broker));
    }
}

#[test]
fn nohup_covers_the_consumer_and_its_handler() {
    let broker = Broker::start();
    with_messages(&broker, &["a", "b"]);
    let line = format!("consume q --count 2 --amqp-url {} -- sh -c", broker.amqp_url());
    let mut nohup = Command::new("nohup");
    nohup.arg(env!("CARGO_BIN_EXE_hutchmq"));
    assert_eq!(launch(nohup, &line).arg("kill -HUP $PPID $$; cat").succeeds(), "ab");
}

#[test]
fn a_hangup_stops_the_broker_cleanly() {
    let folder = TempDir::new().unwrap();
    undo_nohup();
    let serve = offline("serve --amqp 127.0.0.1:0 --http 127.0.0.1:0 --data-dir");
    let mut server = serve.arg(folder.path().to_str().unwrap()).start();
    endpoints(&server);
    server.signal(Signal::HUP);
    server.succeeds();
}
