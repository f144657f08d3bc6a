//! QoS, the options of a subscription, and the limits that a client sets.

use std::num::{NonZeroU16, NonZeroU32};

use super::*;
use crate::support::table;

#[test]
fn subscriber_gets_the_lower_qos_in_the_order_of_publishing() {
    let (broker, mut publisher) = start();
    let connects = [(clean("a"), 0), (clean("b"), 1), (clean("c"), 2), (lasting("d"), 2)];
    let clients = connects.map(|(connect, qos)| (subscriber(broker.mqtt(), connect, "t", qos), qos));
    let sent = [2, 0, 1, 2, 1, 0];
    sent.into_iter().for_each(|qos| publisher.publish("t", qos, &qos.to_string()));
    for (mut client, granted) in clients {
        assert_eq!(client.take(6), sent.map(|qos| format!("t {qos} q{}", qos.min(granted))));
    }
}

#[test]
fn answers_say_which_publishes_reached_nobody_or_a_full_queue() {
    let (broker, transient) = start();
    let amqp = broker.connect();
    for (queue, most) in [("open", 100), ("full", 0)] {
        amqp.declare_with(queue, table! {"x-max-length": most, "x-overflow": "reject-publish"});
        amqp.bind("amq.topic", queue, queue);
    }
    for mut client in [transient, Mqtt::open(broker.mqtt(), lasting("c"))] {
        let topics = ["open", "full", "none", "full", "full", "open", "none"];
        for (qos, name) in [(1, "PUBACK"), (2, "PUBREC")] {
            for (topic, id) in topics.into_iter().zip(1..) {
                client.post(message("full", 0, ""));
                client.post(Publish { packet_id: NonZeroU16::new(id), ..message(topic, qos, "") });
            }
            assert_eq!(
                topics.map(|_| client.answer()),
                [0, 151, 16, 151, 151, 0, 16].map(|code| format!("{name} {code}"))
            );
        }
        client.step(PUBREL, 2);
        assert_eq!(client.answer(), "PUBCOMP #2 146");
    }
}

#[test]
fn older_client_that_a_full_queue_disconnects_loses_nothing_by_sending_again() {
    let (broker, _) = start();
    let amqp = broker.connect();
    amqp.declare_with("q", table! {"x-max-length": 2, "x-overflow": "reject-publish"});
    amqp.bind("amq.topic", "q", "t");
    amqp.send("q", ["old", "old"]);
    amqp.declare("roomy");
    amqp.bind("amq.topic", "roomy", "t");
    let both = [packet(0x34, b"\0\x01t\0\x01a"), packet(0x34, b"\0\x01t\0\x02b")].concat();
    let mut wire = older(broker.mqtt(), "c");
    wire.write(&both);
    assert_eq!(wire.read_to_end(), "\x20\x02\0\0");
    amqp.purge("q");
    let mut wire = older(broker.mqtt(), "c");
    wire.write(&both);
    wire.expect(b"\x20\x02\x01\0\x50\x02\0\x01\x50\x02\0\x02");
    assert_eq!([amqp.drain("q"), amqp.drain("roomy")], [["a", "b"]; 2]);
}

#[test]
fn too_many_unreleased_publishes_disconnect() {
    let (_broker, mut client) = start();
    let publish = |id: u16| packet(0x34, &[&b"\0\x01t"[..], &id.to_be_bytes(), b"\0"].concat());
    client.wire.write(&Vec::from_iter((1..=8192).flat_map(publish)));
    (0..8192).for_each(|_| assert_eq!(client.answer(), "PUBREC 16"));
    client.wire.write(&publish(8193));
    assert_eq!(client.answer(), "DISCONNECT 147");
}

#[test]
fn overlapping_subscriptions_give_one_copy_with_the_highest_qos_and_all_identifiers() {
    let (broker, mut publisher) = start();
    let mut client = Mqtt::open(broker.mqtt(), lasting("c"));
    for (filter, qos, id) in [("a/#", 2, 9), ("a/#", 0, 1), ("a/+", 1, 2), ("+", 2, 3)] {
        client.ask_for(&[filter], options(qos), id);
    }
    let mut client = resume(broker.mqtt(), "c");
    for (topic, qos, ids) in [("a/b", 1, vec![1, 2]), ("a/b/c", 0, vec![1]), ("a", 2, vec![1, 3])] {
        publisher.publish(topic, 2, "x");
        let publish = client.accept();
        assert_eq!(summary(&publish), format!("{topic} x q{qos}"));
        let mut got = Vec::from_iter(publish.properties.unwrap().subscription_ids.into_iter().map(u32::from));
        got.sort();
        assert_eq!(got, ids);
    }
}

#[test]
fn options_hide_own_messages_and_keep_the_retain_flag() {
    let (broker, mut other) = start();
    let mut client = subscriber(broker.mqtt(), clean("c"), "plain", 1);
    client.ask_for(
        &["t"],
        SubscriptionOptions { no_local: true, retain_as_published: true, ..options(1) },
        0,
    );
    client.publish("t", 1, "own");
    client.publish("plain", 1, "own");
    assert_eq!(client.take(1), ["plain own q1"]);
    other.publish_as(retained("t", "x"));
    assert_eq!(client.take(1), ["t x q1 retained"]);
}

#[test]
fn aliases_stand_for_topics_both_ways() {
    let (broker, mut publisher) = start();
    let mut client = subscriber(broker.mqtt(), Connect { topic_alias_max: 1, ..clean("c") }, "#", 0);
    let alias = PublishProperties { topic_alias: NonZeroU16::new(1024), ..Default::default() };
    for (sent, topic, given) in [("a", "a", 1), ("", "", 1), ("b", "b", 0), ("", "b", 0)] {
        publisher.publish_as(with(alias.clone(), message(sent, 1, "")));
        let publish = client.accept();
        assert_eq!(
            (&*publish.topic, publish.properties.unwrap().topic_alias),
            (topic, NonZeroU16::new(given))
        );
    }
}

#[test]
fn receive_maximum_holds_messages_back_and_an_unsubscribe_drops_those() {
    let (broker, mut publisher) = start();
    let mut client =
        subscriber(broker.mqtt(), Connect { receive_max: NonZeroU16::new(2), ..clean("c") }, "t", 1);
    client.subscribe("u", 1);
    ["t", "t", "t", "u"].into_iter().for_each(|topic| publisher.publish(topic, 1, "x"));
    let ids = [client.receive().1, client.receive().1];
    assert_eq!((&*client.unsubscribe("t"), client.inbox.len()), ("UNSUBACK 0", 0));
    client.step(PUBACK, ids[1]);
    assert_eq!(client.take(1), ["u x q1"]);
}

#[test]
fn client_that_never_acknowledges_gets_one_window() {
    let (broker, mut publisher) = start();
    for (filter, queue, window) in [("t", "cqos1", 1024), ("$share/g/t", "$share/g/t", 64)] {
        let mut client = subscriber(broker.mqtt(), Connect { clean_start: true, ..lasting("c") }, filter, 1);
        (0..=window).for_each(|_| publisher.post(message("t", 1, "")));
        (0..=window).for_each(|_| assert_eq!(publisher.answer(), "PUBACK 0"));
        (0..window).for_each(|_| drop(client.receive()));
        assert_eq!(broker.connect().ready(&format!("mqtt-subscription-{queue}")), 1);
    }
}

#[test]
fn message_over_the_maximum_packet_size_is_dropped_for_that_client() {
    let (broker, mut publisher) = start();
    let connect =
        Connect { max_packet_size: NonZeroU32::new(100), receive_max: NonZeroU16::new(1), ..lasting("c") };
    let mut client = subscriber(broker.mqtt(), connect, "t", 2);
    for qos in [1, 2] {
        [93, 92].into_iter().for_each(|size| publisher.publish("t", qos, &"x".repeat(size)));
        assert_eq!(client.accept().payload.len(), 92);
    }
    client.disconnect();
    publisher.publish("t", 1, "last");
    assert_eq!(resume(broker.mqtt(), "c").accept().payload, "last");
}

#[test]
fn message_that_expires_while_the_window_is_full_is_not_sent() {
    let (broker, mut publisher) = start();
    let mut client = subscriber(broker.mqtt(), clean("c").receive_max(1), "t", 1);
    let clock = broker.connect();
    clock.declare_with("clock", crate::support::table! { "x-message-ttl": 2100 });
    publisher.publish("t", 1, "first");
    publisher.publish_as(expiring(1, message("t", 1, "brief")));
    publisher.publish("t", 1, "last");
    let (_, id) = client.receive();
    clock.send("clock", ["tick"]);
    clock.wait_for_ready("clock", 0);
    client.step(0x40, id);
    assert_eq!(client.take(1), ["t last q1"]);
}

#[test]
fn exchange_of_qos_2_whose_message_has_gone_meanwhile_is_released() {
    let (broker, mut publisher) = start();
    let (mut client, queue) = (subscriber(broker.mqtt(), lasting("c"), "t", 2), "mqtt-subscription-cqos1");
    publisher.publish("t", 2, "purged");
    let (_, id) = client.receive();
    drop(client);
    broker.connect().wait_for_ready(queue, 1);
    broker.connect().purge(queue);
    publisher.publish("t", 2, "next");
    let mut client = resume(broker.mqtt(), "c");
    assert_eq!(client.answer(), format!("PUBREL #{id}"));
    assert_ne!(client.receive().1, id);
}
