//! Writes the folders for a new format version. `CONTRIBUTING.md` has the commands.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::v1::{FAR_OFF, definitions, large};
use crate::support::methods::{look_up, publish, queue};
use crate::support::mqtt::*;
use crate::support::{Client, Cluster, Process, encoded, from_json, persistent, table, wait_for};

const TEN_YEARS: u64 = 3650 * 86_400_000;

#[test]
#[ignore = "it writes to target/tmp/formats, and checks nothing"]
fn write_folders() {
    let all = Path::new(env!("CARGO_TARGET_TMPDIR")).join("formats");
    std::fs::create_dir_all(&all).unwrap();
    let keep = |broker: &Process, name| {
        let copy = Command::new("cp")
            .args(["-rT", "--sparse=always"])
            .arg(broker.data_dir())
            .arg(all.join(name))
            .status();
        assert!(copy.unwrap().success());
    };
    for (name, end) in [("stopped", Process::stop as fn(&mut Process)), ("crashed", Process::kill)] {
        let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
        begin(&broker);
        if name == "stopped" {
            broker.restart();
        }
        let _clients = fill(&broker);
        // Compaction brings a checkpoint, and the crash is to leave everything in the journal.
        if name == "stopped" {
            broker.connect().wait_for_ready("compacted", 2);
            broker.connect().wait_for_ready("buried", 1);
        }
        end(&mut broker);
        keep(&broker, name);
    }
    // The leader's checkpoints leave their frontiers in the follower's journal.
    let often = [Process::ALL_PROTOCOLS, &["--checkpoint-interval-size", "64KiB"]].concat();
    for (name, ids) in [("leader", &[1][..]), ("follower", &[1, 2])] {
        let mut cluster = Cluster::plan();
        ids.iter().for_each(|id| cluster.start(*id, ids, if *id == 1 { &often } else { &[] }));
        assert_eq!(cluster.settle(ids).0, 1);
        begin(&cluster[1]);
        let _clients = fill(&cluster[1]);
        cluster.settle(ids);
        let last = &mut cluster[ids.len() as u16];
        last.kill();
        keep(last, name);
    }
}

/// A message that may be in a run by the time it expires, and definitions that come and go.
fn begin(broker: &Process) {
    let (client, api) = (broker.connect(), broker.api());
    client.declare("thinned");
    client.send("thinned", ["lasting"]);
    client.send_with("thinned", "brief", persistent().with_expiration("3000".into()));
    let brief = definitions().to_string().replace("shop/é", "gone").replace("\"owner\"", "\"gone\"");
    assert_eq!(api.request("POST", "definitions", &brief).status, 204);
    for path in ["users/md5", "vhosts/gone", "global-parameters/gone"] {
        assert_eq!(api.delete(path).status, 204);
    }
}

/// Returns the clients that must stay until the broker has ended.
fn fill(broker: &Process) -> impl Sized + use<> {
    let api = broker.api();
    broker.connect().wait_for_ready("thinned", 1);
    assert_eq!(api.post("definitions", definitions()).status, 204);
    api.set("users/argon2", json!({"password": "pässword", "tags": "management"}));
    api.post("vhosts/shop%2F%C3%A9/deletion/protection", json!({}));
    let client = broker.connect();
    fill_queues(&client);
    fill_jobs(broker, &client);
    fill_streams(broker, &client);
    client.disconnect();
    fill_mqtt(broker)
}

fn with(headers: Value) -> lapin::BasicProperties {
    persistent().with_headers(from_json(&headers))
}

fn fill_queues(client: &Client) {
    ["plain", "purged", "deleted", "copied"].into_iter().for_each(|queue| client.declare(queue));
    client.send("plain", (0..300).map(|number| format!("{number:500}")));
    let taken = [(); 4].map(|()| client.get("plain"));
    [0, 1, 3].into_iter().for_each(|at| client.ack(&taken[at]));
    client.declare_with("ranked", table! { "x-max-priority": 9 });
    client.declare_exchange("both", "fanout");
    ["plain", "ranked"].into_iter().for_each(|queue| client.bind("both", queue, ""));
    client.publish("both", "", &large());
    client.send("ranked", ["low"]);
    client.send_with("ranked", "high", persistent().with_priority(9));
    ["purged", "deleted"].into_iter().for_each(|queue| client.send(queue, ["before"]));
    client.purge("purged");
    client.send("purged", ["after"]);
    client.delete("deleted");
    client.declare_with("quorum", table! { "x-queue-type": "quorum" });
    client.send("quorum", ["tried", "new"]);
    (0..2).for_each(|_| client.requeue(&client.get("quorum")));

    client.bind("amq.direct", "copied", "copied");
    let full = with(json!({"CC": ["copied"], "BCC": ["hidden"], "nested": {"list": [1, "two", true]}}));
    let full = full.with_content_type("text/plain".into()).with_correlation_id("c".into());
    client.publish_with("amq.direct", "nowhere", "é", full.with_message_id("m".into()).with_timestamp(1234));

    client.declare_with_dead_letters("dying", table! {});
    client.send("dying", ["rejected"]);
    client.reject(&client.get("dying"));
    client.send_with("dying", "lasting", persistent().with_expiration(TEN_YEARS.to_string().into()));
    client.send_with("dying", "brief", persistent().with_expiration("50".into()));
    client.wait_for_ready("dead", 2);
    let holding = table! { "x-queue-type": "quorum", "x-dead-letter-exchange": "missing",
    "x-dead-letter-strategy": "at-least-once", "x-delivery-limit": 0 };
    client.declare_with("holding", holding);
    client.send("holding", ["rejected", "tried"]);
    client.reject(&client.get("holding"));
    client.requeue(&client.get("holding"));
}

fn fill_jobs(broker: &Process, client: &Client) {
    ["scheduled", "waiting", "delayed", "source", "moved"]
        .into_iter()
        .for_each(|queue| client.declare(queue));
    client.send_with("scheduled", "far off", with(json!({"x-deliver-at": FAR_OFF})));
    client.send_with("scheduled", "due", with(json!({"x-deliver-after": 50})));
    client.wait_for_ready("scheduled", 1);
    client.send_with("waiting", "", with(json!({"x-deliver-after": TEN_YEARS})));
    client.declare_exchange_with("later", "x-delayed-message", table! { "x-delayed-type": "fanout" });
    client.bind("later", "delayed", "");
    client.publish_with("later", "", "", with(json!({"x-delay": u32::MAX})));
    client.declare_with("retried", table! { "x-delayed-retry-min": TEN_YEARS });
    client.send("retried", [""]);
    client.requeue(&client.get("retried"));
    client.declare_with("keyed", table! { "x-ordered-by-key": true });
    for body in ["ann-1", "ann-2", "bob"] {
        client.send_with("keyed", body, with(json!({"x-message-key": body[..3]})));
    }
    assert_eq!([(); 2].map(|()| client.get("keyed").data.len()), [5, 3]);
    client.declare_with("unique", table! { "x-deduplication-window": TEN_YEARS });
    client.send_with("unique", "", persistent().with_message_id("seen".into()));
    client.drain("unique");
    client.declare_with("once", table! { "x-message-deduplication": true });
    client.send_with("once", "", with(json!({"x-deduplication-header": "job"})));

    client.send("source", ["moved"]);
    broker.api().post("queues/%2F/source/messages/move", json!({"to": "moved"}));
    client.declare_with("changed", table! { "x-max-length": 1 });
    broker.api().request(
        "PATCH",
        "queues/%2F/changed",
        r#"{"arguments": {"x-max-length": 7, "x-paused": true}}"#,
    );
}

fn fill_streams(broker: &Process, client: &Client) {
    client.declare_with("log", table! { "x-queue-type": "stream", "x-partitions": 2 });
    for (partition, body) in [(0, "a"), (0, "b"), (0, "c"), (0, "d"), (1, "e"), (1, "f")] {
        client.send_with("log", body, with(json!({"x-stream-partition": partition})));
    }
    client.prefetch(4);
    let group = table! { "x-consumer-group": "reading", "x-stream-offset": "first", "x-stream-partition": 0 };
    let mut member = client.consume_with("log", group);
    [(); 4].map(|()| member.receive()).iter().step_by(2).for_each(|delivery| client.ack(delivery));
    for group in ["reset", "deleted"] {
        broker.api().post(&format!("groups/%2F/log/{group}/reset"), json!({"to": 2}));
    }
    broker.api().delete("groups/%2F/log/deleted");

    client.declare_with("trimmed", table! { "x-queue-type": "stream", "x-max-length-bytes": 10_000 });
    client.send("trimmed", (0..40).map(|number| format!("{number:1000}")));
    client.wait_for_ready("trimmed", 8);
    client.declare_with(
        "compacted",
        table! { "x-queue-type": "stream", "x-compact": true, "x-tombstone-ttl": 0 },
    );
    for (key, body) in [("a", "a1"), ("b", "b1"), ("a", "a2"), ("b", ""), ("c", "c")] {
        client.send_with("compacted", body, with(json!({"x-message-key": key})));
    }
    client.declare_with(
        "buried",
        table! { "x-queue-type": "stream", "x-compact": true, "x-tombstone-ttl": TEN_YEARS },
    );
    ["old", ""]
        .into_iter()
        .for_each(|body| client.send_with("buried", body, with(json!({"x-message-key": "k"}))));
    client.declare_with("migrated", table! { "x-queue-type": "stream" });
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(queue::Declare {
        arguments: table! { "x-hutchmq-divert": true },
        ..look_up("migrated")
    });
    raw.publish(
        publish("", ""),
        &encoded(&with(json!({"x-stream-partition": 0, "x-stream-offset": 700}))),
        b"copy",
    );
    wait_for(1, || client.ready("migrated"));
}

fn fill_mqtt(broker: &Process) -> [Mqtt; 2] {
    let client = broker.connect();
    for (queue, key) in [("wills", "will"), ("uplink", "up")] {
        client.declare(queue);
        client.bind("amq.topic", queue, key);
    }
    let mut other = Mqtt::open(broker.mqtt(), willing(0, clean("last words")));
    for (topic, body) in [("kept/a.b", "1"), ("kept/b", "gone"), ("kept/b", ""), ("kept/c", "2")] {
        other.publish_as(retained(topic, body));
    }
    let mut device =
        Mqtt::open(broker.mqtt(), Connect { session_expiry_interval_secs: u32::MAX, ..lasting("device") });
    device.ask_for(&["to/device"], options(2), 7);
    device.subscribe("$share/crew/work", 2);
    for (id, topic, body) in [(1, "to/device", "received"), (2, "to/device", "own"), (3, "work", "shared")] {
        other.publish(topic, 2, body);
        assert_eq!(device.receive().1, id);
    }
    device.step(PUBREC, 1);
    assert_eq!(device.answer(), "PUBREL #1");
    assert_eq!(device.offer(message("up", 2, "once")), "PUBREC 0");
    [other, device]
}
