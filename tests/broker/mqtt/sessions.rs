//! Sessions: their queues, their expiry and takeover.

use serde_json::json;

use super::*;
use crate::support::{assert_fields, wait_for};

const QUEUE: &str = "queues/%2F/mqtt-subscription-cqos1";

#[test]
fn session_collects_messages_and_repeats_the_unacknowledged_until_a_clean_start() {
    let (broker, mut publisher) = start();
    let mut client = subscriber(broker.mqtt(), lasting("c"), "t", 1);
    assert!(!client.connack.session_present);
    ["acked", "unacked"].into_iter().for_each(|body| publisher.publish("t", 1, body));
    client.take(1);
    client.receive();
    client.disconnect();
    wait_for(0, || broker.connect().consumers("mqtt-subscription-cqos1"));
    publisher.publish("t", 0, "away");
    assert_eq!(resume(broker.mqtt(), "c").take(2), ["t unacked q1 dup", "t away q0"]);
    assert!(
        !Mqtt::open(broker.mqtt(), Connect { clean_start: true, ..lasting("c") }).connack.session_present
    );
    assert_eq!(publisher.offer(message("t", 1, "")), "PUBACK 16");
}

#[test]
fn queue_follows_the_session_expiry_interval() {
    let (broker, _) = start();
    let (api, open) = (broker.api(), |session_expiry_interval_secs| {
        Mqtt::open(broker.mqtt(), Connect { session_expiry_interval_secs, ..lasting("c") })
    });
    let mut client = open(0);
    assert_eq!(api.get(QUEUE).status, 404);
    client.subscribe("t", 1);
    assert_fields(&api.get(QUEUE).json, json!({"exclusive": true, "durable": false}));
    for (seconds, is_present, expires) in
        [(600, false, json!(600_000)), (u32::MAX, true, json!(null)), (900, true, json!(900_000))]
    {
        let client = open(seconds);
        assert_eq!(
            (client.connack.session_present, &api.get(QUEUE).json["arguments"]["x-expires"]),
            (is_present, &expires)
        );
    }
    assert!(open(0).connack.session_present);
    for seconds in [0, 1] {
        let mut client = open(600);
        assert!(!client.connack.session_present);
        client.send(Packet::Disconnect(Disconnect {
            session_expiry_interval_secs: Some(seconds),
            ..Default::default()
        }));
        wait_for(404, || api.get(QUEUE).status);
    }
}

#[test]
fn second_connection_takes_over_within_its_virtual_host() {
    let (broker, mut publisher) = start();
    broker.api().admit_ann("v", [".*"; 3]);
    let mut elsewhere = subscriber(broker.mqtt(), as_ann(clean("c")), "t", 1);
    let mut first = subscriber(broker.mqtt(), lasting("c"), "t", 1);
    let mut second = resume(broker.mqtt(), "c");
    assert_eq!(first.answer(), "DISCONNECT 142");
    publisher.publish("t", 1, "here");
    elsewhere.publish("t", 1, "there");
    assert_eq!([second.take(1), elsewhere.take(1)], [["t here q1"], ["t there q1"]]);
}

#[test]
fn deleting_the_queue_ends_the_session() {
    let (broker, _) = start();
    let mut client = Mqtt::open(broker.mqtt(), lasting("c"));
    assert_eq!((broker.api().delete(QUEUE).status, &*client.answer()), (204, "DISCONNECT 152"));
    assert!(!Mqtt::open(broker.mqtt(), lasting("c")).connack.session_present);
}

#[test]
fn user_who_may_not_declare_gets_no_lasting_session_and_can_still_publish() {
    let (broker, _) = start();
    broker.api().admit_ann("v", ["", "amq.topic", ""]);
    let mut client = Mqtt::open(broker.mqtt(), as_ann(lasting("c")));
    assert_eq!((client.code(), client.connack.session_expiry_interval_secs), (0, Some(0)));
    assert_eq!(client.ask_for(&["t", "$share/g/t"], options(1), 0), "SUBACK [135, 135]");
    client.publish("t", 2, "x");
}

#[test]
fn session_from_rabbitmqs_definitions_goes_on_with_the_subscriptions_of_both_queues() {
    let (broker, mut publisher) = start();
    let queues = ["cqos0", "cqos1", "dqos0", "eqos0"].map(|end| format!("mqtt-subscription-{end}"));
    let queue = |name| json!({"name": name, "vhost": "/", "durable": true, "auto_delete": false, "arguments": {"x-expires": 86_400_000}});
    let binding = |(queue, key)| json!({"source": "amq.topic", "vhost": "/", "destination": queue, "destination_type": "queue", "routing_key": key, "arguments": {}});
    let bindings = Vec::from_iter(queues.iter().zip(["a.*", "b.#", "d", "e"]).map(binding));
    assert!(
        broker
            .api()
            .post("definitions", json!({"queues": queues.each_ref().map(queue), "bindings": bindings}))
            .status
            < 300
    );
    publisher.publish("a/1", 1, "waited");
    publisher.publish("b/1", 1, "waited");
    let mut client = resume(broker.mqtt(), "c");
    let mut waited = [(); 2].map(|()| client.accept().topic);
    waited.sort();
    assert_eq!(waited, ["a/1", "b/1"]);
    ["a/2", "b/2"].into_iter().for_each(|topic| publisher.publish(topic, 1, "x"));
    assert_eq!(client.take(2), ["a/2 x q0", "b/2 x q1"]);
    assert_eq!(["a/+", "b/#"].map(|filter| client.unsubscribe(filter)), ["UNSUBACK 0"; 2]);
    publisher.publish("d", 0, "waited");
    assert_eq!(resume(broker.mqtt(), "d").take(1), ["d waited q0"]);
    Mqtt::open(broker.mqtt(), clean("e"));
    assert_eq!(["a/3", "b/3", "e"].map(|topic| publisher.offer(message(topic, 1, ""))), ["PUBACK 16"; 3]);
}
