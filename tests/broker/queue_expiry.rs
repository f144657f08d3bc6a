//! `x-expires`, on the real clock.

use std::thread;
use std::time::Duration;

use crate::support::methods::*;
use crate::support::{Broker, Endpoints, method_frame, table, wait_for};

/// Asks over HTTP, because a passive declare would count as a use.
fn wait_until_gone(broker: &Endpoints, queue: &str) {
    wait_for(404, || broker.api().get(&format!("queues/%2F/{queue}")).status);
}

#[test]
fn unused_queue_goes_without_dead_lettering_what_is_still_alive() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-expires": 200 });
    client.send("jobs", ["a"]);

    wait_until_gone(&broker, "jobs");
    assert!(!client.has_queue("jobs"));
    assert_eq!(client.ready("dead"), 0);
}

#[test]
fn consumer_keeps_its_queue() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    // In one write, so that no pause of this thread lets the queue expire in between.
    let declare = method_frame(1, declare_with("jobs", table! { "x-expires": 500 }));
    raw.write(&[declare, method_frame(1, consume("jobs", "worker"))].concat());
    raw.expect::<queue::DeclareOk>();
    raw.expect::<basic::ConsumeOk>();

    thread::sleep(Duration::from_secs(1));
    assert!(broker.connect().has_queue("jobs"));
    drop(raw);
    wait_until_gone(&broker, "jobs");
}
