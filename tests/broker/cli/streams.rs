//! `hutchmq stream` and `hutchmq group`, and the other commands on a stream.

use serde_json::{Value, json};

use super::run::{cli, rows};
use crate::support::{Broker, Endpoints, wait_for};

/// The stream `log`, with `a`, `b` and `c` in partition 0, and `d` in partition 1.
pub fn with_log(broker: &Endpoints) {
    cli(broker, "stream declare log --partitions 2").succeeds();
    cli(broker, "publish --key log --header x-stream-partition=0").input("a\nb\nc").succeeds();
    cli(broker, "publish --key log --header x-stream-partition=1 d").succeeds();
}

/// Those of a group of `log`, in each partition.
pub fn offsets(broker: &Endpoints, group: &str) -> Value {
    let group = cli(broker, "group show log").arg(group).json();
    group["partitions"].as_array().unwrap().iter().map(|partition| partition["offset"].clone()).collect()
}

#[test]
fn delete_takes_the_groups_along() {
    let broker = Broker::start();
    with_log(&broker);
    cli(&broker, "group reset log g --to first").succeeds();
    assert_eq!(cli(&broker, "stream delete log").succeeds(), "stream 'log' deleted\n");
    assert_eq!(
        [cli(&broker, "stream list").json(), cli(&broker, "group list").json()],
        [json!([]), json!([])]
    );
}

#[test]
fn declare_turns_flags_into_arguments_and_says_when_a_stream_grows() {
    let broker = Broker::start();
    let flags = "--max-age 7d --max-length-bytes 1GiB --segment-size 1MB --compact --tombstone-ttl 1h";
    for (partitions, result) in [(2, "created"), (2, "unchanged"), (3, "grown")] {
        let declare = cli(&broker, &format!("stream declare log --partitions {partitions} {flags}"));
        assert_eq!(declare.json(), json!({ "stream": "log", "result": result }));
    }
    let arguments = json!({
        "x-queue-type": "stream", "x-partitions": 3, "x-max-age": "7D", "x-max-length-bytes": 1 << 30,
        "x-stream-max-segment-size-bytes": 1_000_000, "x-compact": true, "x-tombstone-ttl": 3_600_000,
    });
    assert_eq!(cli(&broker, "queue show log").json()["arguments"], arguments);
    cli(&broker, &format!("stream declare log --partitions 2 {flags}")).fails(&["only grow"]);
    cli(&broker, "stream declare log --partitions 3").fails(&["the settings it has"]);

    cli(&broker, "queue declare other --arg x-queue-type=stream --arg x-max-age=36h").succeeds();
    assert_eq!(cli(&broker, "stream declare other --max-age 36h").succeeds(), "stream 'other' unchanged\n");
    cli(&broker, "queue set other --arg x-partitions=5").succeeds();
    assert_eq!(rows(&cli(&broker, "stream list").succeeds())[2], "other 5 0 0 B 0 0");
}

#[test]
fn list_and_show_give_offsets_members_and_lag() {
    let broker = Broker::start();
    assert!(cli(&broker, "stream list").succeeds().starts_with("no streams"));
    assert!(cli(&broker, "group list").succeeds().starts_with("no consumer groups"));
    with_log(&broker);
    cli(&broker, "bind amq.topic log --key sign.*").succeeds();
    cli(&broker, "group reset log idle --to last").succeeds();
    let _members = [0, 1, 2].map(|_| cli(&broker, "stream tail log --group busy").start());
    wait_for(json!(3), || broker.api().get("streams/%2F/log").json["consumers"].take());

    let listed = rows(&cli(&broker, "stream list").succeeds());
    assert!(listed[1].starts_with("log 2 4 ") && listed[1].ends_with(" B 3 2"), "{listed:?}");
    let shown = rows(&cli(&broker, "stream show log").succeeds());
    for start in
        ["Arguments x-", "Messages 4", "0 0 3 3 ", "1 0 1 1 ", "busy 3 0 0", "idle 0 2 0", "amq.topic"]
    {
        assert!(shown.iter().any(|row| row.starts_with(start)), "{start} in {shown:?}");
    }
    assert_eq!(cli(&broker, "stream show log").json(), broker.api().get("streams/%2F/log").json);
    for line in ["group list", "group list log"] {
        assert_eq!(rows(&cli(&broker, line).succeeds())[1..], ["log busy 3 0 0", "log idle 0 2 0"]);
    }
    assert!(rows(&cli(&broker, "group show log idle").succeeds()).contains(&"0 2 3 1 0".into()));
    assert_eq!(cli(&broker, "group show log busy").succeeds().matches("standing by").count(), 1);
    cli(&broker, "group reset log busy --to first").fails(&["stop its consumers first"]);
    cli(&broker, "group delete log busy").fails(&["stop its consumers first"]);
}

#[test]
fn a_group_is_reset_to_each_kind_of_start_and_deleted() {
    let broker = Broker::start();
    with_log(&broker);
    let name = "a/b \u{1b}[2J";
    let created = cli(&broker, "group reset log --to first").arg(name).succeeds();
    assert_eq!(created, "group 'a/b \\u{1b}[2J' of stream 'log' created\n");
    assert!(!cli(&broker, "group list").succeeds().contains('\u{1b}'));
    for (flags, expected) in [
        ("--to next", [3, 1]),
        ("--to 1 --partition 0", [1, 1]),
        ("--to 1h30m", [0, 0]),
        ("--to 2200-01-01T00:00:00Z", [3, 1]),
        ("--to 2001-01-01T00:00:00.5Z --partition 1", [3, 0]),
        ("--to last", [2, 0]),
        ("--to 9223372036854775807", [3, 1]),
    ] {
        assert_eq!(cli(&broker, &format!("group reset log {flags}")).arg(name).json()["result"], "reset");
        assert_eq!(offsets(&broker, name), json!(expected), "{flags}");
    }
    let deleted = cli(&broker, "group delete log").arg(name).json();
    assert_eq!(deleted, json!({ "stream": "log", "group": name, "result": "deleted" }));
    assert_eq!(cli(&broker, "group list").json(), json!([]));
}

#[test]
fn a_mistake_is_answered_with_the_command_to_use() {
    let broker = Broker::start();
    with_log(&broker);
    cli(&broker, "queue declare q").succeeds();
    cli(&broker, "vhost add other").succeeds();
    for (line, advice) in [
        ("stream show log --vhost other", "no stream 'log' in vhost 'other'"),
        ("stream show none", "no stream 'none' (`hutchmq stream list`"),
        ("stream show log --vhost none", "no vhost 'none'"),
        ("stream show q", "queue 'q' is not a stream"),
        ("stream delete q", "queue 'q' is not a stream"),
        ("stream delete none", "no stream 'none'"),
        ("stream declare q", "delete it first"),
        ("group list none", "no stream 'none'"),
        ("group reset q g --to first", "queue 'q' is not a stream"),
        ("group reset log g --to first --partition 2", "0 to 1"),
        ("group show log g", "no group 'g' (`hutchmq group list`"),
        ("group delete log g", "no group 'g'"),
        ("queue purge log", "`hutchmq group reset --to next`"),
        ("queue peek log", "`hutchmq stream tail`"),
        ("queue export log", "`hutchmq stream tail`"),
        ("queue move log --to q", "`hutchmq stream tail`"),
        ("queue redrive log", "`hutchmq stream tail`"),
        ("message delete log --all", "`hutchmq stream tail`"),
        ("publish --key log --header x-stream-partition=2 x", "0 to 1"),
    ] {
        cli(&broker, line).fails(&[advice]);
    }
    for (line, rule) in [
        ("stream declare s --partitions 1025", "1..=1024"),
        ("stream declare s --max-age 500ms", "whole seconds"),
        ("stream declare s --max-length-bytes lots", "10GiB"),
        ("stream declare s --tombstone-ttl 1h", "--compact"),
        ("group reset log g", "--to"),
        ("group reset log g --to yesterday", "first, last, next"),
        ("stream tail log --from 0s", "whole seconds"),
        ("stream tail log --partition 1024", "0 to 1023"),
        ("stream tail log --match-unfiltered", "--filter"),
    ] {
        cli(&broker, line).rejects_usage(&[rule]);
    }
}
