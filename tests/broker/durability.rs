//! What a restart keeps, after a clean stop and after `kill -9`.

use std::thread;

use futures_util::StreamExt;
use futures_util::stream;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};

use crate::support::methods::*;
use crate::support::{Client, Process, block_on, persistent, table, transient, wait_until};

/// Runs `before`, restarts the broker and runs `after`: once with a clean stop and once with a kill.
fn across_each_restart(before: fn(&Client), after: fn(&Process, &Client)) {
    for restart in [Process::restart, Process::crash_and_restart] {
        let mut broker = Process::start();
        let client = broker.connect();
        before(&client);
        restart(&mut broker);
        after(&broker, &broker.connect());
    }
}

/// Empties a queue, and returns the bodies whether redelivered or not.
fn bodies(client: &Client, queue: &str) -> Vec<String> {
    client.drain(queue).iter().map(|label| label.trim_end_matches(" again").to_owned()).collect()
}

#[test]
fn durable_definitions_survive() {
    across_each_restart(
        |client| {
            client.declare_exchange("orders", "topic");
            client.declare_with("jobs", table! { "x-max-priority": 9 });
            client.bind("orders", "jobs", "order.*");
            client.bind("amq.direct", "jobs", "key");
        },
        |broker, client| {
            client.publish("orders", "order.paid", "a");
            client.publish("orders", "refund.paid", "no route");
            client.publish_with("amq.direct", "key", "urgent", persistent().with_priority(9));
            assert_eq!(client.drain("jobs"), ["urgent", "a"]);
            assert_eq!(broker.raw().call::<channel::Close>(declare("jobs")).reply_code, 406);
        },
    );
}

#[test]
fn transient_and_exclusive_things_do_not_survive() {
    across_each_restart(
        |client| {
            client.declare_exchange_as("passing", "fanout", ExchangeDeclareOptions::default());
            client.declare_as("passing", QueueDeclareOptions::default());
            client.declare_as(
                "mine",
                QueueDeclareOptions { exclusive: true, ..QueueDeclareOptions::durable() },
            );
            client.declare("jobs");
            client.bind("passing", "jobs", "");
            client.bind("amq.fanout", "passing", "");
            client.send("passing", ["persistent in a transient queue"]);
            client.send("jobs", ["a"]);
            client.send_with("jobs", "transient in a durable queue", transient());
            client.send("jobs", ["b"]);
        },
        |_, client| {
            assert!(!client.has_exchange("passing"));
            assert!(!client.has_queue("passing"));
            assert!(!client.has_queue("mine"));
            assert_eq!(client.ready("jobs"), 2);
            assert_eq!(bodies(client, "jobs"), ["a", "b"]);
        },
    );
}

#[test]
fn removals_survive() {
    across_each_restart(
        |client| {
            client.declare_exchange("deleted", "fanout");
            for queue in ["deleted", "purged", "replaced"] {
                client.declare(queue);
                client.bind("amq.fanout", queue, "");
                client.send(queue, ["old"]);
            }
            client.delete_exchange("deleted");
            client.delete("deleted");
            client.purge("purged");
            client.unbind("amq.fanout", "purged", "");
            client.delete("replaced");
            client.declare("replaced");
            client.send("replaced", ["new"]);
        },
        |_, client| {
            assert!(!client.has_exchange("deleted"));
            assert!(!client.has_queue("deleted"));
            client.publish("amq.fanout", "", "no route");
            assert_eq!(client.ready("purged"), 0);
            assert_eq!(bodies(client, "replaced"), ["new"]);
        },
    );
}

#[test]
fn each_queue_remembers_its_own_acks() {
    across_each_restart(
        |client| {
            for queue in ["one", "two"] {
                client.declare(queue);
                client.bind("amq.fanout", queue, "");
            }
            ["a", "b", "c"].iter().for_each(|body| client.publish("amq.fanout", "", body));
            let [_unacked, b] = [(); 2].map(|()| client.get("one"));
            client.ack(&b);
            client.ack(&client.get("two"));
            // Once this is confirmed, so are the acks before it.
            client.publish("amq.fanout", "", "d");
        },
        |_, client| {
            assert_eq!(bodies(client, "one"), ["a", "c", "d"]);
            assert_eq!(bodies(client, "two"), ["b", "c", "d"]);
        },
    );
}

#[test]
fn no_ack_deliveries_never_come_back() {
    across_each_restart(
        |client| {
            client.declare("jobs");
            client.send("jobs", ["got"]);
            client.drain("jobs");
            client.send("jobs", ["consumed"]);
            client.consume_as("jobs", BasicConsumeOptions { no_ack: true, ..Default::default() }).receive();
        },
        |_, client| assert_eq!(client.ready("jobs"), 0),
    );
}

#[test]
fn clean_stop_marks_exactly_what_was_delivered() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["unacked", "acked", "requeued", "untouched"]);
    let [_unacked, acked, requeued] = [(); 3].map(|()| client.get("jobs"));
    client.ack(&acked);
    client.requeue(&requeued);
    client.wait_for_ready("jobs", 2);

    broker.restart();
    broker.restart();
    assert_eq!(broker.connect().drain("jobs"), ["unacked again", "requeued again", "untouched"]);
}

#[test]
fn kill_marks_every_recovered_message_even_past_a_clean_stop() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["unacked", "untouched"]);
    client.get("jobs");

    broker.crash_and_restart();
    broker.connect().send("jobs", ["new"]);
    broker.restart();
    assert_eq!(broker.connect().drain("jobs"), ["unacked again", "untouched again", "new"]);
}

/// Publishes the numbers from `first` with many in flight, and returns the first that is not confirmed.
fn publish_until_cut_off(client: &Client, first: u32) -> u32 {
    let publish = async |number: u32| {
        let body = number.to_string();
        let (exchange, key) = ("amq.fanout".into(), "".into());
        client
            .channel
            .basic_publish(exchange, key, Default::default(), body.as_bytes(), persistent())
            .await?
            .await
    };
    let mut confirms = stream::iter(first..).map(publish).buffered(200);
    let mut next = first;
    while let Some(Ok(confirm)) = block_on(confirms.next()) {
        assert!(confirm.is_ack());
        next += 1;
    }
    next
}

#[test]
fn kills_under_load_lose_no_confirmed_message_and_split_no_publish() {
    let mut broker = Process::start();
    let client = broker.connect();
    for queue in ["one", "two"] {
        client.declare(queue);
        client.bind("amq.fanout", queue, "");
    }

    let mut stored = 0;
    for _ in 0..3 {
        let (publisher, watcher) = (broker.connect(), broker.connect());
        let load = thread::spawn(move || publish_until_cut_off(&publisher, stored));
        wait_until("the load is under way", || watcher.ready("one") > stored + 1000);
        broker.crash_and_restart();

        let confirmed = load.join().unwrap();
        let client = broker.connect();
        stored = client.ready("one");
        assert!(stored >= confirmed, "{confirmed} confirmed, but {stored} stored");
        assert_eq!(client.ready("two"), stored);
    }

    let client = broker.connect();
    let expected = Vec::from_iter((0..stored).map(|number| format!("{number} again")));
    for queue in ["one", "two"] {
        assert_eq!(client.consume(queue).take(expected.len()), expected);
    }
}
