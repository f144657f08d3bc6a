//! Consuming, getting and cancelling.

use lapin::options::BasicConsumeOptions;

use crate::support::methods::*;
use crate::support::{Broker, NO_PROPERTIES, numbered};

#[test]
fn consumer_gets_the_backlog_and_then_new_messages_in_order() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", 0..300);

    let mut consumer = client.consume("jobs");
    client.send("jobs", 300..600);
    assert_eq!(consumer.take(600), numbered(0..600));
}

#[test]
fn competing_consumers_take_turns() {
    let broker = Broker::start();
    let clients = [(); 3].map(|()| broker.connect());
    clients[0].declare("jobs");
    let mut consumers = clients.each_ref().map(|client| client.consume("jobs"));

    clients[0].send("jobs", 0..9);
    let shares = consumers.each_mut().map(|consumer| consumer.take(3));
    assert_eq!(shares, [["0", "3", "6"], ["1", "4", "7"], ["2", "5", "8"]]);
}

#[test]
fn gets_and_deliveries_share_the_delivery_tags_of_their_channel() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.bind("amq.direct", "jobs", "key");
    let mut raw = broker.raw();
    raw.call::<basic::GetEmpty>(get("jobs"));
    client.publish("amq.direct", "key", "a");
    client.publish("amq.direct", "key", "b");

    let expected = basic::GetOk {
        delivery_tag: 1,
        redelivered: false,
        exchange: "amq.direct".into(),
        routing_key: "key".into(),
        message_count: 1,
    };
    assert_eq!(raw.call::<basic::GetOk>(get("jobs")), expected);
    assert_eq!(raw.content().body, b"a");

    assert_eq!(raw.call::<basic::ConsumeOk>(consume("jobs", "worker")).consumer_tag.as_str(), "worker");
    let expected = basic::Deliver {
        consumer_tag: "worker".into(),
        delivery_tag: 2,
        redelivered: false,
        exchange: "amq.direct".into(),
        routing_key: "key".into(),
    };
    assert_eq!(raw.expect::<basic::Deliver>(), expected);
    assert_eq!(raw.content().body, b"b");
}

#[test]
fn empty_consumer_tags_are_made_up_and_given_ones_must_differ() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    let [first, second] = [(); 2].map(|()| raw.call::<basic::ConsumeOk>(consume("jobs", "")).consumer_tag);
    assert!(first.as_str().starts_with("amq.ctag-"), "{first}");
    assert_ne!(first, second);

    raw.call::<basic::ConsumeOk>(consume("jobs", "worker"));
    let text = "NOT_ALLOWED - attempt to reuse consumer tag 'worker'";
    raw.assert_closes_connection(consume("jobs", "worker"), 530, text);
}

#[test]
fn no_ack_messages_do_not_come_back() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["a", "b"]);

    let channel = client.new_channel();
    let mut consumer = channel.consume_as("jobs", BasicConsumeOptions { no_ack: true, ..Default::default() });
    assert_eq!(consumer.take(2), ["a", "b"]);
    channel.close_channel();
    client.send("jobs", ["c"]);
    assert_eq!(client.drain("jobs"), ["c"]);
}

#[test]
fn exclusive_consumer_is_the_only_one() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    let mut raw = broker.raw();
    let text = "ACCESS_REFUSED - queue 'jobs' in vhost '/' in exclusive use";

    let exclusive = client.consume_as("jobs", BasicConsumeOptions { exclusive: true, ..Default::default() });
    raw.assert_closes_channel(consume("jobs", ""), 403, text);

    client.cancel(&exclusive);
    let _shared = client.consume("jobs");
    raw.assert_closes_channel(basic::Consume { exclusive: true, ..consume("jobs", "") }, 403, text);
}

#[test]
fn cancel_stops_deliveries_and_leaves_unacked_messages_with_the_channel() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["a", "b"]);
    let mut consumer = client.consume("jobs");
    let (a, b) = (consumer.receive(), consumer.receive());

    client.cancel(&consumer);
    client.send("jobs", ["c"]);
    assert_eq!((client.ready("jobs"), client.consumers("jobs")), (1, 0));
    client.ack(&a);
    client.requeue(&b);
    assert_eq!(client.drain("jobs"), ["b again", "c"]);
}

#[test]
fn cancel_of_an_unknown_tag_succeeds() {
    let broker = Broker::start();
    let reply: basic::CancelOk =
        broker.raw().call(basic::Cancel { consumer_tag: "nobody".into(), nowait: false });
    assert_eq!(reply.consumer_tag.as_str(), "nobody");
}

#[test]
fn deleting_a_queue_cancels_its_consumers_and_frees_their_tags() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for _ in 0..2 {
        raw.call::<queue::DeclareOk>(declare("jobs"));
        raw.call::<basic::ConsumeOk>(consume("jobs", "worker"));
        broker.connect().delete("jobs");
        assert_eq!(
            raw.expect::<basic::Cancel>(),
            basic::Cancel { consumer_tag: "worker".into(), nowait: true }
        );
    }
}

#[test]
fn consumer_that_never_reads_holds_up_nobody_else() {
    const MESSAGES: u32 = 1024;
    let broker = Broker::start();
    let mut stalled = broker.raw();
    stalled.call::<queue::DeclareOk>(declare("flood"));
    stalled.call::<basic::ConsumeOk>(basic::Consume { no_ack: true, ..consume("flood", "stalled") });

    // 64 MiB, which is more than socket buffers hold.
    let mut publisher = broker.raw();
    let body = vec![0; 64 << 10];
    (0..MESSAGES).for_each(|_| publisher.publish(publish("", "flood"), NO_PROPERTIES, &body));
    let waiting = publisher.call::<queue::DeclareOk>(look_up("flood")).message_count;
    assert!(waiting > 0, "the broker buffers without limit for a consumer that does not read");

    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["unharmed"]);
    assert_eq!(client.drain("jobs"), ["unharmed"]);

    // Its requests still count while the broker cannot write to it.
    stalled.publish(publish("", "jobs"), NO_PROPERTIES, b"heard");
    assert_eq!(client.consume("jobs").take(1), ["heard"]);

    for tag in 1..=MESSAGES {
        assert_eq!(stalled.expect::<basic::Deliver>().delivery_tag, u64::from(tag));
        assert_eq!(stalled.content().body.len(), body.len());
    }
}
