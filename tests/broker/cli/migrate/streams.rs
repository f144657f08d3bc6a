//! Streams are copied with their offsets, once, and stay in the old broker.

use std::ops::Range;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::Pair;
use crate::cli::run::cli;
use crate::support::{Broker, Endpoints, headers, label, numbered, persistent, table, wait_until};

const LOG: &str = "queue declare log --arg x-queue-type=stream";

fn status(broker: &Endpoints) -> Value {
    broker.api().get("streams/%2F/log").json
}

/// A field of each partition.
fn each(owner: &Value, field: &str) -> Vec<u64> {
    owner["partitions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|partition| partition[field].as_u64().unwrap())
        .collect()
}

/// The offsets and bodies of a partition.
fn read(broker: &Endpoints, partition: usize) -> Vec<(u64, String)> {
    let client = broker.connect();
    client.prefetch(u16::MAX);
    let arguments = table! { "x-stream-offset": "first", "x-stream-partition": partition };
    let mut consumer = client.consume_with("log", arguments);
    let deliveries = (0..each(&status(broker), "messages")[partition]).map(|_| consumer.receive());
    deliveries
        .map(|delivery| (headers(&delivery)["x-stream-offset"].as_u64().unwrap(), label(&delivery)))
        .collect()
}

fn append(broker: &Endpoints, numbers: Range<u32>) {
    cli(broker, "publish --key log").input(numbered(numbers).join("\n") + "\n").succeeds();
}

/// Enough to fill several of the smallest segments.
fn append_large(broker: &Endpoints) {
    broker.connect().send("log", (0..40).map(|number| format!("{number:1000}")));
}

#[test]
fn copy_is_no_larger_and_a_stream_that_has_expired_keeps_its_end() {
    let pair = Pair::start(&[LOG]);
    append(&pair.old, 0..3);
    pair.migrate("--messages").succeeds();
    assert_eq!(status(&pair.new)["bytes"], status(&pair.old)["bytes"]);

    append(&pair.old, 3..5);
    cli(&pair.old, "queue set log --arg x-max-age=1s").succeeds();
    wait_until("the messages have expired", || status(&pair.old)["messages"] == 0);
    pair.migrate("--messages --no-definitions").succeeds();
    assert_eq!(cli(&pair.new, "stream tail log --from first --to-end").succeeds().lines().count(), 3);
    append(&pair.new, 5..6);
    assert_eq!(read(&pair.new, 0).pop(), Some((5, "5".into())));
}

#[test]
fn partitions_are_copied_whole_and_a_later_run_adds_only_what_is_new() {
    let pair = Pair::start(&[
        &format!("{LOG} --arg x-partitions=3"),
        "queue declare empty --arg x-queue-type=stream",
        "queue declare other",
        "bind amq.topic log --key #",
    ]);
    let (old, new) = (pair.old.connect(), pair.new.connect());
    let properties = persistent().with_message_id("id".into()).with_user_id("guest".into());
    old.publish_with(
        "amq.topic",
        "a.b",
        "",
        properties.with_headers(table! { "x-stream-partition": 2, "n": 7 }),
    );
    append(&pair.old, 1..7000);
    let rehearsed = pair.migrate("--messages --dry-run").succeeds();
    assert!(rehearsed.ends_with("7000 messages would be copied from 1 stream\n"), "{rehearsed}");
    assert!(!new.has_queue("log"));

    let said = pair.migrate("--messages").succeeds();
    assert!(said.contains("stream 'log' in vhost '/': 7000 messages copied\n"), "{said}");
    assert!(pair.migrate("--messages").succeeds().ends_with("0 messages copied from 0 streams\n"));
    append(&pair.old, 7000..7005);
    old.send("other", ["moves"]);
    assert_eq!(pair.migrate("--messages --dry-run").json()["messages"], 6);
    let report = pair.migrate("--messages").json();
    assert_eq!(report["copied"], json!([{ "vhost": "/", "queue": "log", "messages": 5 }]));
    assert_eq!(report["moved"], json!([{ "vhost": "/", "queue": "other", "messages": 1 }]));

    assert_eq!((old.ready("log"), &status(&pair.old)["groups"]), (7005, &json!([])));
    (0..3).for_each(|partition| assert!(read(&pair.new, partition) == read(&pair.old, partition)));
    let [original, copy] = [old, new].map(|client| {
        client.prefetch(1);
        let first =
            client.consume_with("log", table! { "x-stream-offset": 0, "x-stream-partition": 2 }).receive();
        (first.exchange, first.routing_key, first.properties)
    });
    assert_eq!((copy.1.as_str(), &copy), ("a.b", &original));
}

#[test]
fn a_run_that_is_stopped_or_killed_goes_on_without_a_duplicate() {
    let pair = Pair::start(&[&format!("{LOG} --arg x-partitions=2")]);
    append(&pair.old, 0..20_000);
    pair.migrate("").succeeds();
    let new = pair.new.connect();
    for (round, signal) in (2..).zip([Signal::KILL, Signal::TERM, Signal::KILL]) {
        let (before, mut run) = (new.ready("log"), pair.migrate("--follow --queues log").start());
        append(&pair.old, round * 10_000..round * 10_000 + 100);
        wait_until("more has been copied", || new.ready("log") > before);
        run.signal(signal);
        run.ends();
    }
    pair.migrate("--messages").succeeds();
    assert_eq!(new.ready("log"), 20_300);
    (0..2).for_each(|partition| assert!(read(&pair.new, partition) == read(&pair.old, partition)));
}

#[test]
fn following_copies_what_comes() {
    let pair = Pair::start(&[LOG]);
    let (old, new) = (pair.old.connect(), pair.new.connect());
    let mut following = pair.migrate("--follow --queues log").start();
    following.wait_for_stderr("following");
    for count in 1..=3 {
        old.send("log", [count]);
        new.wait_for_ready("log", count);
    }
    following.signal(Signal::INT);
    following.succeeds();
    assert_eq!(read(&pair.new, 0), read(&pair.old, 0));
}

#[test]
fn a_trimmed_stream_keeps_its_offsets_and_what_either_broker_has_dropped_is_named() {
    let pair = Pair::start(&[LOG, "policy set small log max-length-bytes=10000 --apply-to streams"]);
    let trim = || {
        append_large(&pair.old);
        wait_until("it is trimmed", || status(&pair.old)["bytes"].as_u64() <= Some(10_000));
    };
    trim();
    pair.migrate("").succeeds();
    cli(&pair.new, "policy delete small").succeeds();
    let notes = pair.migrate("--messages --no-definitions").notes(&[]);
    assert!(!notes.contains("dropped"), "{notes}");
    let copies = read(&pair.new, 0);
    assert!(copies[0].0 > 0 && copies == read(&pair.old, 0));

    trim();
    pair.migrate("--messages --no-definitions").notes(&["has dropped messages in the old broker"]);
    assert!(read(&pair.new, 0) == [copies, read(&pair.old, 0)].concat());

    cli(&pair.old, "policy delete small").succeeds();
    cli(&pair.new, "policy set small log max-length-bytes=10000 --apply-to streams").succeeds();
    append_large(&pair.old);
    pair.migrate("--messages --no-definitions").notes(&["has already dropped its oldest copies here"]);
}

#[test]
fn a_stream_whose_last_message_was_compacted_away_is_copied_to_its_end() {
    let pair = Pair::start(&[&format!("{LOG} --arg x-compact=true --arg x-tombstone-ttl=1")]);
    let old = pair.old.connect();
    for (key, body) in [("a", "1"), ("b", "2"), ("c", "3"), ("c", "")] {
        old.send_with("log", body, persistent().with_headers(table! { "x-message-key": key }));
    }
    old.wait_for_ready("log", 2);
    for copied in [2, 0] {
        assert_eq!(pair.migrate("--messages").json()["messages"], copied);
    }
    assert_eq!(read(&pair.new, 0), [(0, "1".into()), (1, "2".into())]);
}

#[test]
fn a_stream_that_was_made_anew_is_not_taken_for_the_one_that_was_copied() {
    let pair = Pair::start(&[LOG]);
    append(&pair.old, 0..3);
    pair.migrate("--messages").succeeds();
    pair.old.connect().delete("log");
    cli(&pair.old, LOG).succeeds();
    for flags in ["--messages", "--messages --dry-run"] {
        pair.migrate(flags).fails(&["not copied: stream 'log' in vhost '/': it ends there before offset 2"]);
    }
    append(&pair.old, 10..15);
    pair.migrate("--messages").fails(&["another message at offset 2"]);
    assert_eq!(pair.new.connect().delete("log"), 3);
    pair.migrate("--messages").succeeds();
    assert_eq!(read(&pair.new, 0), read(&pair.old, 0));
}

#[test]
fn copies_follow_the_messages_that_a_stream_has_here() {
    let pair = Pair::start(&[LOG]);
    pair.migrate("").succeeds();
    append(&pair.new, 0..2);
    append(&pair.old, 2..4);
    pair.old.api().post("groups/%2F/log/g/reset", json!({ "to": 1 }));
    pair.migrate("--messages").notes(&["get new offsets", "group 'g' whose offsets are not copied"]);
    append(&pair.old, 4..5);
    pair.migrate("--messages").succeeds();
    assert_eq!(read(&pair.new, 0), Vec::from_iter((0..).zip(numbered(0..5))));
    assert_eq!(status(&pair.new)["groups"], json!([]));
}

#[test]
fn a_group_goes_on_where_it_was_and_is_never_moved_back() {
    let pair = Pair::start(&[
        &format!("{LOG} --arg x-partitions=2"),
        "user add ops --password x --tag administrator",
    ]);
    append(&pair.old, 0..20);
    let reset = |broker: &Broker, partition, to| {
        let reply =
            broker.api().post("groups/%2F/log/a%2Fb/reset", json!({ "to": to, "partition": partition }));
        assert!(reply.status < 300, "{reply:?}");
    };
    let offsets = || each(&status(&pair.new)["groups"][0], "offset");
    reset(&pair.old, 1, 4);
    pair.migrate("").succeeds();
    // This user has no permission of its own.
    pair.migrate("--messages").env("HUTCHMQ_URL", &format!("http://ops:x@{}", pair.new.http)).succeeds();
    assert_eq!(offsets(), [0, 4]);
    reset(&pair.old, 0, 3);
    reset(&pair.new, 1, 7);
    pair.migrate("--messages").succeeds();
    assert_eq!(offsets(), [3, 7]);

    reset(&pair.old, 0, 9);
    let member = pair.new.connect();
    member.prefetch(1);
    let _consumer = member.consume_with("log", table! { "x-consumer-group": "a/b" });
    pair.migrate("--messages").notes(&["it has members here"]);
    assert_eq!(offsets(), [3, 7]);
}

#[test]
fn streams_that_differ_here_or_are_held_back_there_are_named() {
    let stream = |name: &str, more: &str| format!("queue declare {name} --arg x-queue-type=stream {more}");
    let pair = Pair::start(&[
        &stream("log", "--arg x-partitions=2"),
        &stream("narrow", ""),
        &stream("stream", ""),
        &stream("paused", "--arg x-paused=true"),
        "queue declare queue",
        "publish --key narrow --header x-deliver-after=1h later",
    ]);
    let here = [
        &stream("log", ""),
        &stream("narrow", "--arg x-partitions=2"),
        &stream("queue", ""),
        "queue declare stream",
    ];
    here.iter().for_each(|line| drop(cli(&pair.new, line).succeeds()));
    let (old, new) = (pair.old.connect(), pair.new.connect());
    let names = ["log", "narrow", "stream", "paused", "queue"];
    names.iter().for_each(|name| old.send(name, ["x"]));
    pair.migrate("--messages").fails(&[
        "stream 'log' in vhost '/': it has 2 partitions there and 1 here",
        "stream 'narrow' in vhost '/' has more partitions here",
        "1 message of stream 'narrow' in vhost '/': they are scheduled",
        "stream 'stream' in vhost '/': it is a stream there and not here",
        "stream 'paused' in vhost '/': it is paused",
        "queue 'queue' in vhost '/': it is a stream here and not there",
    ]);
    assert_eq!(
        names.map(|name| (old.ready(name), new.ready(name))),
        [(1, 0), (1, 1), (1, 0), (1, 0), (1, 0)]
    );
}
