//! Which consumer gets a message: `x-priority` and `x-single-active-consumer`.

use crate::support::methods::*;
use crate::support::{Broker, numbered, table};

#[test]
fn lower_priority_gets_only_what_higher_ones_have_no_room_for() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.prefetch(2);
    let mut low = client.consume_with("jobs", table! { "x-priority": -1 });
    let mut plain = client.consume("jobs");
    let mut high = client.consume_with("jobs", table! { "x-priority": 5 });

    client.send("jobs", 0..5);
    let first = high.receive();
    assert_eq!([high.take(1), plain.take(2), low.take(1)].concat(), numbered(1..5));

    client.ack(&first);
    client.send("jobs", ["next"]);
    assert_eq!(high.take(1), ["next"]);
}

#[test]
fn priority_must_be_an_integer() {
    let broker = Broker::start();
    broker.connect().declare("jobs");
    let method = basic::Consume { arguments: table! { "x-priority": "high" }, ..consume("jobs", "") };
    let text = "PRECONDITION_FAILED - invalid arg 'x-priority' for queue 'jobs' in vhost '/': \
                \"expected integer, got longstr\"";
    broker.raw().assert_closes_channel(method, 406, text);
}

#[test]
fn single_active_consumer_gets_everything_until_it_leaves() {
    for kind in ["classic", "quorum"] {
        let broker = Broker::start();
        let (leader, client) = (broker.connect(), broker.connect());
        client.declare_with("jobs", table! { "x-queue-type": kind, "x-single-active-consumer": true });
        leader.prefetch(2);
        let mut first = leader.consume("jobs");
        let (mut second, _third) = (client.consume("jobs"), client.consume("jobs"));

        client.send("jobs", ["a", "b", "c"]);
        assert_eq!(first.take(2), ["a", "b"], "{kind}");
        assert_eq!((client.ready("jobs"), client.consumers("jobs")), (1, 3), "{kind}");

        leader.disconnect();
        assert_eq!(second.take(3), ["a again", "b again", "c"], "{kind}");
    }
}

#[test]
fn higher_priority_takes_over_only_on_a_quorum_queue_and_once_the_active_consumer_has_settled() {
    for (kind, takes_over) in [("classic", false), ("quorum", true)] {
        let broker = Broker::start();
        let client = broker.connect();
        client.declare_with("jobs", table! { "x-queue-type": kind, "x-single-active-consumer": true });
        let mut low = client.consume("jobs");
        client.send("jobs", ["a"]);
        let held = low.receive();

        let mut high = client.consume_with("jobs", table! { "x-priority": 1 });
        client.send("jobs", ["b"]);
        assert_eq!(client.ready("jobs"), u32::from(takes_over), "{kind}");

        client.ack(&held);
        let active = if takes_over { &mut high } else { &mut low };
        assert_eq!(active.take(1), ["b"], "{kind}");
    }
}

#[test]
fn single_active_consumer_cannot_be_exclusive() {
    let broker = Broker::start();
    broker.connect().declare_with("jobs", table! { "x-single-active-consumer": true });
    let method = basic::Consume { exclusive: true, ..consume("jobs", "") };
    broker.raw().assert_closes_channel(
        method,
        403,
        "ACCESS_REFUSED - queue 'jobs' in vhost '/' in exclusive use",
    );
}
