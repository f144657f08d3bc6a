//! `queue export` and `queue import`.

use std::fs;
use std::io::{Read, Write, pipe};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::tempdir;

use super::{fill, payload, peek, prepare};
use crate::cli::run::{cli, terminal};
use crate::support::Broker;

fn line(body: impl ToString) -> String {
    json!({ "payload": body.to_string() }).to_string()
}

fn exported(broker: &Broker, queue: &str) -> Vec<Value> {
    cli(broker, "queue export").arg(queue).succeeds().lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn an_export_comes_back_as_it_was() {
    let broker = Broker::start();
    let (run, folder) = (|line| cli(&broker, line), tempdir().unwrap());
    let path = folder.path().join("a.jsonl");
    let path = path.to_str().unwrap();
    prepare(
        &broker,
        &[
            "queue declare a",
            "queue declare b",
            r#"publish --key a --id 1 --ttl 1h --header n=0.1 --header tags=["x",7] text"#,
            "publish --key a --transient --header x-deliver-after=1h later",
        ],
    );
    run("publish --key a --file -").input(b"\xff\0\n").succeeds();
    run("publish --key a").arg("two\r\nlines \u{9b}").succeeds();

    let report = run("queue export a").arg(path).json();
    assert_eq!(report, json!({ "queue": "a", "file": path, "result": "exported", "count": 4 }));
    assert_eq!(run("queue import b").arg(path).succeeds(), "4 messages imported into queue 'b'\n");
    let [a, b] = ["a", "b"].map(|queue| {
        let mut messages = exported(&broker, queue);
        for message in &mut messages {
            (message["position"], message["arrived"]) = (Value::Null, Value::Null);
        }
        messages
    });
    assert_eq!((a.len(), &a), (4, &b));
    assert_eq!(run("queue export a --id 1").succeeds().lines().count(), 1);

    run("queue export c").arg(path).fails(&["no queue 'c'"]);
    assert_eq!(fs::read_to_string(path).unwrap().lines().count(), 4);
    run("queue export a /dev/full").fails(&["cannot write /dev/full", "incomplete"]);
    run("queue export a --id none").arg(path).succeeds();
    assert_eq!(run("queue import b").arg(path).json()["count"], 0);
}

#[test]
fn many_pages_go_through_a_pipe_in_order() {
    let broker = Broker::start();
    let bodies = fill(&broker, "a", 21_000);
    prepare(&broker, &["queue declare b"]);
    let (reader, writer) = pipe().unwrap();
    let mut export = cli(&broker, "queue export a").stdout(writer).start();
    assert_eq!(cli(&broker, "queue import b").stdin(reader).json()["count"], 21_000);
    export.succeeds();
    assert!(exported(&broker, "b").iter().map(payload).eq(bodies));

    let (_, unread) = pipe().unwrap();
    assert_eq!(cli(&broker, "queue export a").stdout(unread).notes(&[]), "");
}

#[test]
fn an_import_takes_files_as_editors_save_them() {
    let broker = Broker::start();
    let (client, [a, b]) = (broker.connect(), ["a", "b"].map(line));
    client.declare("q");
    for text in [
        format!("{a}\n{b}"),
        format!("\u{FEFF}{a}\r\n{b}\r\n"),
        format!("\n \t\r\n  {a} \n\n\u{FEFF}{b}\n\n"),
    ] {
        cli(&broker, "queue import q -").input(&text).succeeds();
        assert_eq!(client.drain("q"), ["a", "b"], "{text:?}");
    }
}

#[test]
fn a_bad_line_is_named_and_all_before_it_are_imported() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("q");
    let good: String = (0..1002).map(|number| line(number) + "\n\n").collect();
    for (bad, fault) in [
        (&br#"{"payload": "a""#[..], "is not JSON"),
        (br#"{"payload": "a"},{"payload": "b"}"#, "at column 17"),
        (b"[", "is not a JSON object"),
        (b"\xff\xfe{\0", "UTF-16"),
        (b"{\"payload\": \"\xe9\"}", "is not UTF-8"),
        (br#"{"body": "a"}"#, "payload"),
        (br#"{"payload": "a", "payload_bytes": 7}"#, "the broker refused"),
    ] {
        let input = [good.as_bytes(), bad, b"\n", line("after").as_bytes()].concat();
        cli(&broker, "queue import q").input(input).fails(&[
            "line 2005 of stdin",
            fault,
            "1002 messages imported before it",
        ]);
        assert_eq!(client.purge("q"), 1002);
    }
    cli(&broker, "queue import q missing.jsonl").fails(&["cannot read missing.jsonl"]);
    cli(&broker, "queue import r").fails(&["no queue 'r'"]);
}

#[test]
fn a_full_queue_ends_an_import_at_a_line_to_go_on_from() {
    let broker = Broker::start();
    prepare(&broker, &["queue declare q --arg x-max-length=1000 --arg x-overflow=reject-publish"]);
    let input: String = (0..1500).map(|number| line(number) + "\n").collect();
    cli(&broker, "queue import q").input(input).fails(&[
        "line 1001 of stdin",
        "no room",
        "1000 messages imported",
    ]);
    assert_eq!(broker.connect().ready("q"), 1000);
}

#[test]
fn batches_shrink_to_what_the_broker_takes() {
    let broker = Broker::with_limits(&[
        ("max_message_size", "1KiB"),
        ("max_http_body_size", "1KiB"),
        ("max_frame_size", "4KiB"),
    ]);
    prepare(&broker, &["queue declare q"]);
    let bodies: Vec<_> = (0..100).map(|number| format!("{number:01000}")).collect();
    let input: String = bodies.iter().chain([&"x".repeat(40_000)]).map(|body| line(body) + "\n").collect();
    cli(&broker, "queue import q").input(input).fails(&[
        "line 101 of stdin",
        "too large",
        "100 messages imported",
    ]);
    assert!(peek(&broker, "q --count 200") == bodies);
    cli(&broker, "queue import q").input(line("x".repeat(20 << 20))).fails(&["line 1 of stdin", "too large"]);
}

#[test]
fn only_a_terminal_gets_progress() {
    let broker = Broker::start();
    fill(&broker, "q", 10_001);
    let input: String = (0..1001).map(|number| line(number) + "\n").collect();
    for (command, progress) in
        [("queue export q /dev/null", " exported"), ("queue import q", "1,000 imported")]
    {
        assert_eq!(cli(&broker, command).input(&input).notes(&[]), "");
        let (mut screen, terminal) = terminal();
        let mut run = cli(&broker, command).input(&input).env("TERM", "xterm");
        run.command.stderr(terminal);
        let (mut run, mut shown) = (run.start(), Vec::new());
        // The end of the command reads as an error.
        let _ = screen.read_to_end(&mut shown);
        run.succeeds();
        let shown = String::from_utf8_lossy(&shown);
        assert!(shown.contains(progress), "{shown:?}");
    }
}

#[test]
fn ctrl_c_ends_an_import_at_a_line_to_go_on_from() {
    let broker = Broker::start();
    prepare(&broker, &["queue declare q"]);
    let (reader, mut writer) = pipe().unwrap();
    let mut import = cli(&broker, "queue import q").stdin(reader).start();
    (0..1500).for_each(|number| writeln!(writer, "{}", line(number)).unwrap());
    broker.connect().wait_for_ready("q", 1000);
    import.signal(Signal::INT);
    import.fails(&["interrupted", "1000 messages imported", "from line 1001"]);
}
