//! Priority queues.

use crate::support::{Broker, Client, Process, persistent, table};

fn send_all(client: &Client, messages: &[(&str, u8)]) {
    for &(body, priority) in messages {
        client.send_with("jobs", body, persistent().with_priority(priority));
    }
}

#[test]
fn higher_levels_go_first_and_each_level_keeps_its_order() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 255 });

    send_all(&client, &[("0a", 0), ("128a", 128), ("255a", 255), ("254", 254), ("128b", 128), ("255b", 255)]);
    client.send("jobs", ["unset"]);
    send_all(&client, &[("0b", 0), ("1", 1)]);
    let expected = ["255a", "255b", "254", "128a", "128b", "1", "0a", "unset", "0b"];
    assert_eq!(client.consume("jobs").take(9), expected);
}

#[test]
fn priority_above_the_maximum_counts_as_the_maximum() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 5 });

    send_all(&client, &[("4", 4), ("5a", 5), ("200", 200), ("5b", 5)]);
    let priorities = [(); 4].map(|()| client.get("jobs").properties.priority().unwrap());
    assert_eq!(priorities, [5, 200, 5, 4]);
}

#[test]
fn plain_queue_ignores_priority() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");

    send_all(&client, &[("low", 1), ("high", 9)]);
    assert_eq!(client.drain("jobs"), ["low", "high"]);
}

#[test]
fn urgent_message_overtakes_the_backlog_of_a_busy_consumer() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 9 });
    send_all(&client, &[("a", 1), ("b", 1)]);
    client.prefetch(1);
    let mut consumer = client.consume("jobs");
    let a = consumer.receive();

    send_all(&client, &[("urgent", 9)]);
    client.ack(&a);
    assert_eq!(consumer.take(1), ["urgent"]);
}

#[test]
fn requeued_message_returns_to_its_own_level() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 9 });
    send_all(&client, &[("a", 5), ("b", 5)]);
    let a = client.get("jobs");

    send_all(&client, &[("low", 1), ("high", 9)]);
    client.requeue(&a);
    assert_eq!(client.drain("jobs"), ["high", "a again", "b", "low"]);
}

#[test]
fn order_holds_across_a_stop_and_a_kill() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare_with("jobs", table! { "x-max-priority": 255 });
    send_all(&client, &[("1a", 1), ("255a", 255)]);

    broker.restart();
    send_all(&broker.connect(), &[("1b", 1), ("7", 7), ("255b", 255)]);

    broker.crash_and_restart();
    let client = broker.connect();
    send_all(&client, &[("1c", 1), ("255c", 255)]);
    let expected = ["255a again", "255b again", "255c", "7 again", "1a again", "1b again", "1c"];
    assert_eq!(client.drain("jobs"), expected);
}
