//! `hutchmq serve`.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use tempfile::TempDir;

use super::consume::with_messages;
use super::handler::Gate;
use super::run::{Cli, Running, cli, offline};
use crate::support::{Endpoints, PATIENCE, wait_until};

/// `serve` in `folder`, on free ports unless `flags` say otherwise.
pub fn serve(folder: &TempDir, flags: &str) -> Cli {
    let mut serve = offline(&format!("serve {flags}"));
    serve.command.current_dir(folder);
    serve.env("HUTCHMQ_AMQP", "127.0.0.1:0").env("HUTCHMQ_HTTP", "localhost:0")
}

pub fn endpoints(server: &Running) -> Endpoints {
    let address = |protocol| {
        let log = server.stderr();
        log.split_once(&format!("listening for {protocol} on "))?.1.split_once('\n')?.0.parse().ok()
    };
    wait_until("the broker listens", || address("AMQP").and(address("HTTP")).is_some());
    Endpoints { amqp: address("AMQP").unwrap(), http: address("HTTP").unwrap() }
}

#[test]
fn what_the_commands_make_survives_a_restart_unless_transient() {
    let folder = TempDir::new().unwrap();
    let mut server = serve(&folder, "").start();
    let broker = endpoints(&server);
    for line in [
        "queue declare q",
        "queue declare t --transient",
        "publish --key q a",
        "publish --key q --transient b",
    ] {
        cli(&broker, line).succeeds();
    }
    server.signal(Signal::INT);
    assert_eq!(server.succeeds(), "");

    let elsewhere = TempDir::new().unwrap();
    let data_dir = folder.path().join("hutchmq-data");
    let mut server = serve(&elsewhere, "").env("HUTCHMQ_DATA_DIR", data_dir.to_str().unwrap()).start();
    let client = endpoints(&server).connect();
    assert_eq!(client.drain("q"), ["a"]);
    assert!(!client.has_queue("t"));
    server.signal(Signal::TERM);
    server.succeeds();
}

#[test]
fn a_taken_port_is_named_and_the_log_level_is_heeded() {
    let folder = TempDir::new().unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--amqp", "--http"] {
        let stderr = serve(&folder, &format!("{flag} {address} --log-level WARN")).fails(&[&address, flag]);
        assert!(!stderr.contains("INFO"), "{stderr}");
    }
}

#[test]
fn the_consumer_timeout_takes_a_message_back_from_a_slow_handler() {
    let folder = TempDir::new().unwrap();
    let server = serve(&folder, "--consumer-timeout 1s").start();
    let broker = endpoints(&server);
    let client = with_messages(&broker, &["a"]);
    let (gate, consume) = Gate::handler(&broker, "");
    let mut consumer = consume.start();
    consumer.wait_for_stderr("started");
    client.wait_for_ready("q", 1);
    gate.open();
    consumer.fails(&["timed out"]);
}

#[test]
fn bad_settings_are_refused() {
    let folder = TempDir::new().unwrap();
    serve(&folder, "--amqp 5672").rejects_usage(&["HOST:PORT"]);
    serve(&folder, "").env("HUTCHMQ_LOG_LEVEL", "loud").rejects_usage(&["warn, info, debug"]);
    serve(&folder, "--consumer-timeout 0s").rejects_usage(&["write never"]);
    fs::write(folder.path().join("a-file"), "").unwrap();
    serve(&folder, "--data-dir a-file").fails(&["a-file"]);
}

#[test]
fn systemd_hears_when_the_broker_listens_and_when_it_stops() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = || {
        let mut note = [0; 100];
        socket.recv(&mut note).map(|size| note[..size].to_vec()).unwrap()
    };
    let mut server = serve(&folder, "").env("NOTIFY_SOCKET", path.to_str().unwrap()).start();
    assert_eq!(hear(), b"READY=1\n");
    assert!(server.stderr().contains("listening for HTTP"));
    server.signal(Signal::TERM);
    assert_eq!(hear(), b"STOPPING=1\n");
    server.succeeds();
}
