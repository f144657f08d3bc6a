//! Pausing and resuming a queue's deliveries.

use serde_json::json;

use super::{MOMENT, after, describe, steer, wait_for_counts};
use crate::support::{Broker, Process, persistent, table};

#[test]
fn paused_queue_takes_publishes_and_acks_and_delivers_once_it_is_resumed() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    let mut consumer = client.consume("jobs");
    client.send("jobs", ["a", "b"]);
    let [a, b] = [consumer.receive(), consumer.receive()];

    (0..2).for_each(|_| steer(&broker, "jobs", "pause"));
    client.ack(&a);
    client.requeue(&b);
    client.send("jobs", ["c"]);
    assert_eq!(client.drain("jobs"), [""; 0]);
    wait_for_counts(&broker, "jobs", [2, 0, 0, 0]);
    assert_eq!(describe(&broker, "jobs")["paused"], true);

    steer(&broker, "jobs", "resume");
    assert_eq!(consumer.take(2), ["b again", "c"]);
    assert_eq!(describe(&broker, "jobs")["paused"], false);
}

#[test]
fn time_and_limits_go_on_in_a_queue_that_is_declared_paused() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with_dead_letters("jobs", table! { "x-paused": true, "x-max-length": 1 });
    let (mut consumer, mut dead) = (client.consume("jobs"), client.consume("dead"));
    client.send_with("jobs", "expires", persistent().with_expiration("1".into()));
    assert_eq!(dead.take(1), ["expires"]);
    client.send("jobs", ["pushed out"]);
    client.send_with("jobs", "falls due", after(MOMENT));
    assert_eq!(dead.take(1), ["pushed out"]);
    steer(&broker, "jobs", "resume");
    assert_eq!(consumer.take(1), ["falls due"]);
}

#[test]
fn pause_survives_a_kill_and_a_redeclare() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["a"]);
    steer(&broker, "jobs", "pause");
    broker.crash_and_restart();

    let client = broker.connect();
    client.declare("jobs");
    let get = json!({ "count": 1, "ackmode": "ack_requeue_false", "encoding": "auto" });
    assert_eq!(broker.api().post("queues/%2F/jobs/get", get).json, json!([]));
    steer(&broker, "jobs", "resume");
    assert_eq!(client.get("jobs").data, b"a");
}
