//! Scheduling, retries, order per key, deduplication, and looking into and steering a queue.
//!
//! A wait is either a [`MOMENT`], which a test sits out, or an [`HOUR`], which it never sees end. Exact times
//! are tested in the crate, on virtual time.

mod changing;
mod deduplication;
mod deduplication_header;
mod definitions;
mod delayed_exchange;
mod export;
mod moving;
mod order;
mod pause;
mod peek;
mod permissions;
mod policies;
mod rate;
mod redrive;
mod refusals;
mod retry;
mod scheduled;

use std::time::{Duration, Instant};

use lapin::BasicProperties;
use serde_json::{Value, json};

use crate::support::{Api, Client, Endpoints, Reply, from_json, persistent, table, wait_for};

const MOMENT: u64 = 100;
const HOUR: u64 = 3_600_000;

fn with_header(name: &str, value: impl Into<Value>) -> BasicProperties {
    persistent().with_headers(from_json(&json!({ name: value.into() })))
}

fn after(milliseconds: u64) -> BasicProperties {
    with_header("x-deliver-after", milliseconds)
}

fn keyed(key: &str) -> BasicProperties {
    with_header("x-message-key", key)
}

fn with_id(id: &str) -> BasicProperties {
    persistent().with_message_id(id.into())
}

/// Declares the delayed exchange `later`, which routes by key, and binds the queue `jobs` to it by `k`.
#[track_caller]
fn declare_later(client: &Client) {
    client.declare_exchange_with("later", "x-delayed-message", table! { "x-delayed-type": "direct" });
    client.bind("later", "jobs", "k");
}

#[track_caller]
fn assert_waited(start: Instant, milliseconds: u64) {
    let waited = start.elapsed();
    assert!(waited >= Duration::from_millis(milliseconds), "{waited:?} is less than {milliseconds} ms");
}

#[track_caller]
fn describe(broker: &Endpoints, queue: &str) -> Value {
    broker.api().get(&format!("queues/%2F/{queue}")).json
}

/// Waits until a queue has this many ready, unacked, retrying and scheduled messages.
#[track_caller]
fn wait_for_counts(broker: &Endpoints, queue: &str, expected: [u64; 4]) {
    let fields = ["messages_ready", "messages_unacknowledged", "messages_retrying", "messages_scheduled"];
    wait_for((expected, expected.iter().sum()), || {
        let queue = describe(broker, queue);
        let count = |field| queue[field].as_u64().unwrap();
        (fields.map(count), count("messages"))
    });
}

#[track_caller]
fn try_change(broker: &Endpoints, queue: &str, arguments: Value) -> Reply {
    let body = json!({ "arguments": arguments });
    broker.api().request("PATCH", &format!("queues/%2F/{queue}"), &body.to_string())
}

#[track_caller]
fn change(broker: &Endpoints, queue: &str, arguments: Value) {
    let reply = try_change(broker, queue, arguments);
    assert_eq!(reply.status, 204, "{reply:?}");
}

/// `action` is `pause` or `resume`.
#[track_caller]
fn steer(broker: &Endpoints, queue: &str, action: &str) {
    assert_eq!(broker.api().request("POST", &format!("queues/%2F/{queue}/{action}"), "").status, 204);
}

/// What a whole walk over some messages came to.
#[derive(Debug, Default)]
struct Walk {
    messages: Vec<Value>,
    count: u64,
    skipped: u64,
}

/// Repeats a request until its cursor runs out, as a slow machine may need several for any walk.
#[track_caller]
fn walk(api: &Api, path: &str, mut body: Value) -> Walk {
    let mut walk = Walk::default();
    loop {
        let reply = api.post(path, body.clone());
        assert_eq!(reply.status, 200, "{reply:?}");
        walk.messages.extend(reply.json["messages"].as_array().into_iter().flatten().cloned());
        walk.count += reply.json["count"].as_u64().unwrap();
        walk.skipped += reply.json["skipped"].as_u64().unwrap();
        if reply.json["cursor"].is_null() {
            return walk;
        }
        body["cursor"] = reply.json["cursor"].clone();
    }
}

/// Deletes, moves or redrives, and returns how many messages went and how many were skipped.
#[track_caller]
fn act(broker: &Endpoints, queue: &str, action: &str, body: Value) -> [u64; 2] {
    let walk = walk(&broker.api(), &format!("queues/%2F/{queue}/messages/{action}"), body);
    [walk.count, walk.skipped]
}

#[track_caller]
fn peek(broker: &Endpoints, queue: &str, filter: Value) -> Vec<Value> {
    walk(&broker.api(), &format!("queues/%2F/{queue}/messages/peek"), filter).messages
}

/// One field of each message.
fn each(messages: &[Value], field: &str) -> Value {
    messages.iter().map(|message| message[field].clone()).collect()
}

/// The bodies of the messages that a peek finds.
#[track_caller]
fn bodies(broker: &Endpoints, queue: &str, filter: Value) -> Value {
    each(&peek(broker, queue, filter), "payload")
}

/// Declares `jobs` with one message in each state, whose body is that state's name.
#[track_caller]
fn fill_each_state(broker: &Endpoints) -> Client {
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-delayed-retry-min": HOUR });
    client.send_with("jobs", "scheduled", after(HOUR));
    client.send("jobs", ["unacked", "retrying", "ready"]);
    client.get("jobs");
    client.requeue(&client.get("jobs"));
    wait_for_counts(broker, "jobs", [1; 4]);
    client
}

#[track_caller]
fn assert_refused(reply: Reply, status: u16, cause: &str) {
    let reason = reply.json["reason"].as_str().unwrap_or_default();
    assert!(reply.status == status && reason.contains(cause), "expected {status} over {cause}: {reply:?}");
}
