//! `hutchmq publish`.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;
use tempfile::NamedTempFile;

use super::run::{Cli, Running, cli, outlast_heartbeats};
use crate::support::{Broker, Client, Endpoints, Process, numbered, to_json, transient};

fn with_queue(broker: &Endpoints) -> Client {
    let client = broker.connect();
    client.declare("q");
    client
}

/// Starts `publish` on a pipe that stays open, and waits until its first line is in the queue.
fn after_one_line(publish: Cli, client: &Client) -> Running {
    let mut publisher = publish.stdin(Stdio::piped()).start();
    write(&mut publisher, "first\nsec");
    client.wait_for_ready("q", 1);
    publisher
}

fn write(publisher: &mut Running, text: &str) {
    publisher.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn flags_become_properties() {
    let broker = Broker::start();
    let client = with_queue(&broker);
    let line = r#"publish --key q --priority 5 --ttl 30m --content-type text/plain --header n=7 --header ok=true
                  --header zip=007 --header id="7" --header tags=["a",{"b":1}] hello"#;
    assert_eq!(cli(&broker, line).succeeds(), "published 1 message\n");
    cli(&broker, "publish --key q --transient").arg("").succeeds();

    let full = client.get("q");
    let properties = &full.properties;
    assert_eq!(full.data, b"hello");
    assert_eq!((*properties.delivery_mode(), *properties.priority()), (Some(2), Some(5)));
    assert_eq!(properties.expiration().as_ref().unwrap().as_str(), "1800000");
    assert_eq!(properties.content_type().as_ref().unwrap().as_str(), "text/plain");
    assert_eq!(
        to_json(properties.headers().as_ref().unwrap()),
        json!({ "n": 7, "ok": true, "zip": "007", "id": "7", "tags": ["a", { "b": 1 }] })
    );
    let bare = client.get("q");
    assert_eq!((bare.data, bare.properties), (Vec::new(), transient()));
}

#[test]
fn a_file_is_one_message_byte_for_byte() {
    let broker = Broker::start();
    let client = with_queue(&broker);
    let bytes: Vec<u8> = (0..=255).cycle().take(1_000_003).collect();
    let file = NamedTempFile::new().unwrap();
    let publish = || cli(&broker, "publish --key q --file").arg(file.path().to_str().unwrap());
    fs::write(&file, &bytes).unwrap();
    publish().succeeds();
    cli(&broker, "publish --key q --file -").input(&bytes).succeeds();
    assert!(client.get("q").data == bytes && client.get("q").data == bytes);

    file.as_file().set_len((128 << 20) + 1).unwrap();
    publish().fails(&["128 MiB"]);
    cli(&broker, "publish --key q --file no-such-file").fails(&["cannot read no-such-file"]);
}

#[test]
fn each_line_is_a_message_however_the_file_was_saved() {
    let broker = Broker::start();
    let client = with_queue(&broker);
    for line in ["publish --key q", "publish --key q --no-confirm -"] {
        assert_eq!(cli(&broker, line).input("\u{FEFF}a\r\n\r\n b \nc").succeeds(), "published 3 messages\n");
        assert_eq!(client.drain("q"), ["a", " b ", "c"]);
    }
    assert_eq!(cli(&broker, "publish --key q").succeeds(), "published 0 messages\n");
    cli(&broker, "publish --key q").input("a\nb\0\n").fails(&[
        "line 2",
        "UTF-16",
        "1 message sent, 1 confirmed",
    ]);
    assert_eq!(client.drain("q"), ["a"]);
}

#[test]
fn more_lines_than_the_window_come_back_in_order() {
    let broker = Broker::start();
    with_queue(&broker);
    let lines = numbered(0..120_000).join("\n") + "\n";
    let counts = cli(&broker, "publish --key q").input(&lines).json();
    assert_eq!(counts, json!({ "published": 120_000, "confirmed": 120_000 }));
    assert!(cli(&broker, "consume q --count 120000").succeeds() == lines);
}

#[test]
fn a_slow_pipes_lines_go_at_once_and_its_silence_is_covered_by_heartbeats() {
    let broker = Broker::start();
    let client = with_queue(&broker);
    let mut publisher =
        after_one_line(cli(&broker, "publish --key q").with_short_heartbeat(&broker), &client);
    outlast_heartbeats(&broker);
    write(&mut publisher, "ond\n");
    publisher.child.stdin = None;
    assert_eq!(publisher.succeeds(), "published 2 messages\n");
    assert_eq!(client.drain("q"), ["first", "second"]);
}

#[test]
fn a_message_that_reaches_no_queue_fails() {
    let broker = Broker::start();
    cli(&broker, "publish --key q x").fails(&["no route", "no queue 'q'", "0 confirmed"]);
    cli(&broker, "publish --exchange amq.topic --key k x").fails(&["no route", "hutchmq bind"]);
    cli(&broker, "publish --exchange amq.topic --no-confirm x").fails(&["no route"]);
    cli(&broker, "publish --exchange nowhere x")
        .fails(&["no exchange 'nowhere'", "hutchmq exchange declare"]);
    cli(&broker, "publish --exchange nowhere --no-confirm x").fails(&["no exchange 'nowhere'"]);
}

#[test]
fn a_failure_midway_says_how_many_were_confirmed() {
    let broker = Broker::start();
    let client = with_queue(&broker);
    client.bind("amq.fanout", "q", "");
    let mut publisher = after_one_line(cli(&broker, "publish --exchange amq.fanout --json"), &client);
    client.unbind("amq.fanout", "q", "");
    write(&mut publisher, "ond\n");
    publisher.fails(&["no route", "2 messages sent, 1 confirmed"]);
    assert_eq!(publisher.stdout(), b"{\"confirmed\":1,\"published\":2}\n");
}

#[test]
fn a_message_that_a_full_queue_refuses_fails() {
    let broker = Broker::start();
    cli(&broker, "queue declare q --arg x-max-length=1 --arg x-overflow=reject-publish").succeeds();
    cli(&broker, "publish --key q").input("a\nb\n").fails(&[
        "refused 1 message",
        "x-overflow",
        "2 messages sent, 1 confirmed",
    ]);
    assert_eq!(broker.connect().drain("q"), ["a"]);
}

#[test]
fn an_interrupt_waits_for_confirms_and_fails() {
    let broker = Broker::start();
    let mut publisher = after_one_line(cli(&broker, "publish --key q"), &with_queue(&broker));
    publisher.signal(Signal::INT);
    publisher.fails(&["interrupted", "1 message sent, 1 confirmed"]);
}

#[test]
fn a_broker_that_dies_or_freezes_is_noticed_while_stdin_is_idle() {
    for (signal, evidence) in [(Signal::KILL, "lost the connection"), (Signal::STOP, "no heartbeat")] {
        let broker = Process::start();
        let publish = cli(&broker, "publish --key q").with_short_heartbeat(&broker);
        let mut publisher = after_one_line(publish, &with_queue(&broker));
        broker.signal(signal);
        publisher.fails(&[evidence, "1 message sent"]);
    }
}

#[test]
fn headers_must_fit_a_frame() {
    let broker = Broker::start();
    let value = "x".repeat(70_000);
    cli(&broker, &format!("publish --key q --header a={value} --header b={value} x"))
        .fails(&["the limit is 131052"]);
}
