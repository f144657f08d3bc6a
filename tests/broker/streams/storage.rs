//! Streams on a real disk.

use serde_json::json;

use super::{from_first, join, keyed, position, reader, set_up};
use crate::support::{Client, Process, label, numbered, table, wait_for};

fn segments(broker: &Process) -> usize {
    let files = std::fs::read_dir(broker.path("shard-0/runs")).unwrap();
    files
        .filter(|file| file.as_ref().unwrap().path().extension().is_some_and(|kind| kind == "segment"))
        .count()
}

fn send_kilobytes(client: &Client, count: u32) {
    client.send("log", (0..count).map(|number| format!("{number:1000}")));
}

#[test]
fn messages_and_offsets_survive_a_stop_and_a_crash() {
    let mut broker = Process::start();
    let client = set_up(&broker, table! { "x-stream-max-segment-size-bytes": 5000 });
    client.send("log", 0..500);
    client.prefetch(2);
    let mut consumer = join(&client, "billing");
    client.ack(&consumer.receive());
    assert_eq!(consumer.take(2), ["1", "2"]);
    client.disconnect();
    broker.restart();
    let client = reader(&broker);
    assert_eq!(join(&client, "billing").take(3), ["1 again", "2 again", "3"]);
    client.send("log", 500..600);
    broker.crash_and_restart();

    let client = reader(&broker);
    assert_eq!(from_first(&client).take(600), numbered(0..600));
    assert_eq!(client.consume_with("log", table! { "x-stream-offset": 321 }).take(1), ["321"]);
}

#[test]
fn policy_holds_over_the_argument_and_retention_deletes_files() {
    let mut broker = Process::start();
    let arguments = table! { "x-max-length-bytes": 1_000_000, "x-stream-max-segment-size-bytes": 5000 };
    send_kilobytes(&set_up(&broker, arguments), 40);
    broker.restart();
    assert_eq!(segments(&broker), 10);

    let policy =
        json!({ "pattern": "", "apply-to": "streams", "definition": { "max-length-bytes": 10_000 } });
    assert_eq!(broker.api().put("policies/%2F/small", policy).status, 201);
    wait_for(2, || segments(&broker));
    let client = reader(&broker);
    assert_eq!(position(&client.consume_with("log", table! { "x-stream-offset": 3 }).receive()), (0, 32));
    assert_eq!(client.delete("log"), 8);
    wait_for(0, || segments(&broker));
}

#[test]
fn compaction_leaves_the_latest_of_each_key_at_its_offset() {
    let broker = Process::start();
    let client = set_up(&broker, table! { "x-compact": true, "x-tombstone-ttl": 0 });
    client.send("log", ["no key"]);
    for (key, body) in [("a", "a1"), ("b", "b1"), ("c", "c1"), ("a", "a2"), ("b", "")] {
        client.send_with("log", body, keyed(key));
    }
    wait_for(3, || client.ready("log"));
    let mut consumer = from_first(&client);
    let left = [(); 3].map(|()| consumer.receive()).map(|delivery| (position(&delivery).1, label(&delivery)));
    assert_eq!(left, [(0, "no key".into()), (3, "c1".into()), (4, "a2".into())]);
}
