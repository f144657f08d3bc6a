//! `x-max-delivery-rate`.

use std::time::Instant;

use serde_json::json;

use super::{assert_waited, change, wait_for_counts};
use crate::support::{Broker, table};

#[test]
fn consumers_share_one_rate() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-delivery-rate": 20 });
    let _consumers = [(); 3].map(|()| client.consume("jobs"));
    let start = Instant::now();
    client.send("jobs", 0..7);
    wait_for_counts(&broker, "jobs", [0, 7, 0, 0]);
    assert_waited(start, 6 * 50);
}

#[test]
fn rate_holds_for_a_get_and_ends_when_it_is_removed() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-delivery-rate": 0.001 });
    client.send("jobs", ["a", "b", "c"]);
    assert_eq!(client.drain("jobs"), ["a"]);
    let mut consumer = client.consume("jobs");
    wait_for_counts(&broker, "jobs", [2, 0, 0, 0]);
    change(&broker, "jobs", json!({ "x-max-delivery-rate": null }));
    assert_eq!(consumer.take(2), ["b", "c"]);
}
