//! Limits on unacked deliveries.

use lapin::options::BasicConsumeOptions;

use crate::support::methods::*;
use crate::support::{Broker, Client, METHOD, frame, label, numbered, table};

/// A client of a broker whose queue `jobs` holds the numbers 0 to 9.
fn with_ten_jobs(broker: &Broker) -> Client {
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", 0..10);
    client
}

#[test]
fn each_way_of_settling_makes_room_for_one_more() {
    let broker = Broker::start();
    let client = with_ten_jobs(&broker);
    client.prefetch(1);
    let mut consumer = client.consume("jobs");

    client.ack(&consumer.receive());
    client.reject(&consumer.receive());
    client.requeue(&consumer.receive());
    assert_eq!(consumer.take(1), ["2 again"]);
    assert_eq!(client.ready("jobs"), 7);
}

#[test]
fn multiple_ack_makes_room_for_as_many() {
    let broker = Broker::start();
    let client = with_ten_jobs(&broker);
    client.prefetch(3);
    let mut consumer = client.consume("jobs");
    let [_, second, _] = [(); 3].map(|()| consumer.receive());

    client.ack_up_to(&second);
    assert_eq!(consumer.take(2), ["3", "4"]);
    assert_eq!(client.ready("jobs"), 5);
}

#[test]
fn each_consumer_keeps_the_limit_it_started_with() {
    let broker = Broker::start();
    let client = with_ten_jobs(&broker);
    client.prefetch(2);
    let mut first = client.consume("jobs");
    assert_eq!(first.take(2), ["0", "1"]);

    client.prefetch(3);
    let mut second = client.consume("jobs");
    assert_eq!(second.take(3), ["2", "3", "4"]);
    assert_eq!(client.ready("jobs"), 5);
}

#[test]
fn full_consumer_is_passed_over() {
    let broker = Broker::start();
    let (slow, fast) = (with_ten_jobs(&broker), broker.connect());
    slow.prefetch(1);
    let mut holding = slow.consume("jobs");
    assert_eq!(holding.take(1), ["0"]);

    assert_eq!(fast.consume("jobs").take(9), numbered(1..10));
}

#[test]
fn channel_limit_is_shared_across_consumers_and_queues() {
    let broker = Broker::start();
    let client = with_ten_jobs(&broker);
    client.declare("other");
    client.send("other", ["x", "y"]);
    client.prefetch_per_channel(10);
    let mut jobs = client.consume("jobs");
    let first = jobs.receive();
    jobs.take(9);

    let mut other = client.consume("other");
    assert_eq!(client.ready("other"), 2);
    client.ack(&first);
    assert_eq!(other.take(1), ["x"]);
    assert_eq!(client.ready("other"), 1);
}

#[test]
fn channel_limit_applies_at_once_and_beside_the_consumer_limit() {
    let broker = Broker::start();
    let client = with_ten_jobs(&broker);
    client.prefetch(4);
    client.prefetch_per_channel(2);
    let mut consumer = client.consume("jobs");
    assert_eq!(consumer.take(2), ["0", "1"]);
    assert_eq!(client.ready("jobs"), 8);

    client.prefetch_per_channel(0);
    assert_eq!(consumer.take(2), ["2", "3"]);
    assert_eq!(client.ready("jobs"), 6);
}

#[test]
fn gets_and_no_ack_consumers_are_not_limited() {
    let broker = Broker::start();
    let client = with_ten_jobs(&broker);
    client.prefetch(1);
    assert_eq!([(); 2].map(|()| label(&client.get("jobs"))), ["0", "1"]);

    let mut consumer = client.consume_as("jobs", BasicConsumeOptions { no_ack: true, ..Default::default() });
    assert_eq!(consumer.take(8), numbered(2..10));
}

#[test]
fn limit_in_bytes_is_not_implemented() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.write(&frame(METHOD, 1, &[0, 60, 0, 10, 0, 0, 4, 0, 0, 0, 0]));
    raw.expect_connection_error(540, "NOT_IMPLEMENTED - prefetch_size!=0 (1024)", (60, 10));
}

/// Celery raises the limit for each task that it holds for later.
#[test]
fn only_py_amqp_changes_the_limit_of_running_consumers() {
    let qos = |prefetch_count| basic::Qos { prefetch_count, global: false };
    for (product, ready) in [("py-amqp", 7), ("another", 9)] {
        let broker = Broker::start();
        let client = with_ten_jobs(&broker);
        let mut login = start_ok("PLAIN", b"\0guest\0guest");
        login.client_properties = table! { "product": product };
        let mut raw = broker.dial();
        raw.greet();
        let offer = raw.call(login);
        let mut raw = raw.accept(offer, 131_072, 0);
        raw.call::<basic::QosOk>(qos(1));
        raw.call::<basic::ConsumeOk>(consume("jobs", "worker"));
        raw.delivery();

        raw.call::<basic::QosOk>(qos(3));
        assert_eq!(client.ready("jobs"), ready, "{product}");
    }
}
