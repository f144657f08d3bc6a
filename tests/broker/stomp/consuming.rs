//! Acknowledgements, prefetch, priorities, expiry and streams.

use super::*;
use crate::support::{Process, wait_for};

#[test]
fn each_ack_mode_leaves_what_it_has_not_covered() {
    let (broker, _) = start();
    for (mode, left) in
        [("auto", &[][..]), ("client", &["c again"]), ("client-individual", &["a again", "c again"])]
    {
        let (mut client, amqp) = (Stomp::open(broker.stomp()), broker.connect());
        client.fill(mode, "a b c");
        client.call(&format!("SUBSCRIBE id:s destination:{mode} ack:{mode}"));
        let [_, second, _] = client.expect(["a", "b", "c"]);
        if mode == "auto" {
            assert_eq!(second.get("ack"), "")
        } else {
            client.settle("ACK", &second)
        }
        client.call("DISCONNECT ");
        wait_for(0, || amqp.consumers(mode));
        assert_eq!(amqp.drain(mode), left);
    }
}

#[test]
fn cumulative_nack_keeps_to_its_subscription_and_requeues_unless_told_not_to() {
    let (broker, mut client) = start();
    client.call("SUBSCRIBE id:other destination:dead ack:client");
    client.call(
        "SUBSCRIBE id:s destination:q ack:client x-dead-letter-exchange: x-dead-letter-routing-key:dead",
    );
    [("q", "a"), ("dead", "between"), ("q", "b")]
        .into_iter()
        .for_each(|(queue, body)| client.fill(queue, body));
    let [_, between, last] = client.expect(["a", "between", "b"]);
    client.settle("NACK", &last);
    let [_, last] = client.expect(["a again", "b again"]);
    client.call("UNSUBSCRIBE id:s");
    client.settle("NACK requeue:false", &last);
    client.expect(["a", "b"]);
    client.settle("ACK", &between);
    assert_eq!(broker.connect().ready("q"), 0);
    assert_eq!(client.ask(&format!("ACK id:{}", between.get("ack"))), "Invalid header");
}

#[test]
fn prefetch_priority_and_expiry_decide_what_comes_next() {
    let (broker, mut client) = start();
    for rest in ["x-max-priority:9 priority:1 |low", "priority:9 expiration:0 |expired", "priority:5 |high"] {
        client.call(&format!("SEND destination:q {rest}"));
    }
    let amqp = broker.connect();
    amqp.wait_for_ready("q", 2);
    client.call("SUBSCRIBE id:s destination:q ack:client prefetch-count:1");
    let [first] = client.expect(["high"]);
    assert_eq!(amqp.ready("q"), 1);
    client.settle("ACK", &first);
    client.expect(["low"]);
    client.call("SUBSCRIBE id:lesser destination:q");
    client.call("SUBSCRIBE id:greater destination:q x-priority:5");
    client.fill("q", "a b");
    client.expect(["a", "b"]).iter().for_each(|message| message.assert_has("subscription:greater"));
}

#[test]
fn stream_is_read_from_an_offset_and_through_a_filter() {
    let (_broker, mut client) = start();
    for value in ["a", "b", "c"] {
        client.call(&format!(
            "SEND destination:log x-queue-type:stream x-stream-filter-value:{value} |{value}"
        ));
    }
    for (start, first) in [
        ("first", 0),
        ("offset=1", 1),
        ("timestamp=1", 0),
        ("1h", 0),
        ("first x-stream-filter:z,c", 2),
        ("next", 3),
    ] {
        client.call(&format!(
            "SUBSCRIBE id:s destination:log ack:client prefetch-count:1 x-stream-offset:{start}"
        ));
        if start == "next" {
            client.fill("log", "d");
        }
        let [message] = client.expect([["a", "b", "c", "d"][first]]);
        message.assert_has(&format!("x-stream-offset:{first} x-stream-partition:0"));
        client.call("UNSUBSCRIBE id:s");
    }
    client.call("SUBSCRIBE id:s destination:log ack:client prefetch-count:2 x-stream-offset:first");
    let [_, second] = client.expect(["a", "b"]);
    client.settle("ACK", &second);
    client.expect(["c", "d"]);
    assert_eq!(client.ask("SUBSCRIBE id:auto destination:log"), "precondition_failed");
}

#[test]
fn receipt_means_that_sends_acks_and_subscriptions_before_it_survive_a_crash() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    let mut client = Stomp::open(broker.stomp());
    let mut crash = |client: Stomp| {
        broker.crash_and_restart();
        drop(client);
        Stomp::open(broker.stomp())
    };
    let subscribe =
        "SUBSCRIBE id:s destination:/topic/t durable:true auto-delete:false ack:client-individual";
    client.call(subscribe);
    let mut client = crash(client);
    client.send(&[
        "SEND destination:/topic/t persistent:true |a",
        "SEND destination:/topic/t persistent:true |b",
    ]);
    client.call("SEND destination:/topic/t |transient");
    let mut client = crash(client);
    client.call(subscribe);
    let [first, _] = client.expect(["a again", "b again"]);
    client.settle("ACK", &first);
    let mut client = crash(client);
    client.call(subscribe);
    client.expect(["b again"]);
}
