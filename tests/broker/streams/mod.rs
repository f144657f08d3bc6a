//! Streams through a real client. What depends on time is tested in the crate, on virtual time.

mod groups;
mod partitions;
mod reading;
mod refusals;
mod storage;

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};

use crate::support::{Client, Consumer, Endpoints, from_json, headers, table, transient};

/// Declares the stream `log`, and returns a client that may read it.
pub fn set_up(broker: &Endpoints, mut arguments: FieldTable) -> Client {
    let client = reader(broker);
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("stream".into()));
    client.declare_with("log", arguments);
    client
}

pub fn reader(broker: &Endpoints) -> Client {
    let client = broker.connect();
    client.prefetch(1000);
    client
}

pub fn from_first(client: &Client) -> Consumer {
    client.consume_with("log", table! { "x-stream-offset": "first" })
}

pub fn join(client: &Client, group: &str) -> Consumer {
    client.consume_with("log", table! { "x-consumer-group": group, "x-stream-offset": "first" })
}

fn with_header(name: &str, value: impl Into<Value>) -> BasicProperties {
    transient().with_headers(from_json(&json!({ name: value.into() })))
}

fn keyed(key: &str) -> BasicProperties {
    with_header("x-message-key", key)
}

fn send_to(client: &Client, partition: u64, body: &str) {
    client.send_with("log", body, with_header("x-stream-partition", partition));
}

/// Its partition and its offset.
pub fn position(delivery: &Delivery) -> (u64, u64) {
    let headers = headers(delivery);
    (headers["x-stream-partition"].as_u64().unwrap(), headers["x-stream-offset"].as_u64().unwrap())
}
