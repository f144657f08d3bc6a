//! Topics as keys, and properties as those of AMQP.

use serde_json::json;

use super::*;
use crate::support::{assert_fields, headers, persistent, table, wait_for};

fn pairs(all: &[(&str, &str)]) -> UserProperties {
    all.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn properties_reach_a_subscriber_whole_and_an_amqp_consumer_by_their_names() {
    let (broker, mut publisher) = start();
    let (mut client, amqp) = (subscriber(broker.mqtt(), clean("c"), "#", 2), broker.connect());
    amqp.declare("q");
    amqp.bind("amq.topic", "q", "a.*");
    let plain = PublishProperties {
        content_type: Some("text/plain".into()),
        correlation_data: Some("7".into()),
        response_topic: Some("r/s".into()),
        is_utf8_payload: true,
        user_properties: pairs(&[("z", "1"), ("a", "2")]),
        ..Default::default()
    };
    let odd = PublishProperties {
        content_type: Some("x".repeat(256).into()),
        correlation_data: Some(vec![0xFF, 0].into()),
        response_topic: Some("r/1.2".into()),
        user_properties: pairs(&[("k", "1"), ("CC", "q"), ("x-mqtt-qos", "0"), ("k", "2")]),
        ..Default::default()
    };
    for properties in [plain, odd] {
        publisher.publish_as(with(properties.clone(), message("a/b", 2, "x")));
        assert_eq!(client.accept().properties, Some(properties));
    }
    let (plain, odd) = (amqp.get("q"), headers(&amqp.get("q")));
    let texts = [plain.properties.content_type(), plain.properties.correlation_id()]
        .map(|text| text.clone().unwrap());
    assert_eq!((texts, *plain.properties.delivery_mode()), (["text/plain".into(), "7".into()], Some(2)));
    assert_fields(
        &headers(&plain),
        json!({"z": "1", "a": "2", "x-mqtt-utf8": true, "x-reply-to-topic": "r.s"}),
    );
    assert_fields(&odd, json!({"k": "1", "CC": null, "x-mqtt-response-topic": "r/1.2"}));
}

#[test]
fn header_of_jobs_works_as_a_user_property() {
    let (_broker, mut client) = start();
    client.subscribe("t", 1);
    let later =
        PublishProperties { user_properties: pairs(&[("x-deliver-after", "3600000")]), ..Default::default() };
    client.publish_as(with(later, message("t", 1, "later")));
    client.publish("t", 1, "now");
    assert_eq!(client.take(1), ["t now q1"]);
}

#[test]
fn amqp_message_has_its_key_for_a_topic_or_is_passed_over() {
    let (broker, _) = start();
    let (mut client, amqp) = (subscriber(broker.mqtt(), clean("c"), "#", 2), broker.connect());
    ["", "a.+", "a#", "$SYS.a"].into_iter().for_each(|key| amqp.publish("amq.topic", key, "hidden"));
    amqp.publish_with("amq.topic", "a.b", "x", Default::default());
    let given = table! {"n": 7, "nested": [1], "x-mqtt-topic": "other"};
    amqp.publish_with("amq.topic", "c.d", "y", persistent().with_headers(given));
    let (first, second) = (client.accept(), client.accept());
    assert_eq!([&first, &second].map(summary), ["a/b x q0", "c/d y q1"]);
    assert_eq!(second.properties.unwrap().user_properties, pairs(&[("n", "7")]));
}

#[test]
fn dots_and_stars_in_a_topic_are_ordinary_characters() {
    let (broker, mut publisher) = start();
    let (mut client, amqp) = (subscriber(broker.mqtt(), lasting("c"), "hosts/+/up", 1), broker.connect());
    ["a/b", "c.d", "e/*"].into_iter().for_each(|filter| client.subscribe(filter, 1));
    client.disconnect();
    wait_for(0, || amqp.consumers("mqtt-subscription-cqos1"));
    amqp.declare("q");
    amqp.bind("amq.topic", "q", "hosts.*.up");
    let topics = ["a.b", "c/d", "e/f", "hosts.x.up", "hosts/10.0.0.1/up", "c.d", "e/*"];
    topics.into_iter().for_each(|topic| publisher.publish(topic, 1, "x"));
    assert_eq!(resume(broker.mqtt(), "c").take(3), ["hosts/10.0.0.1/up x q1", "c.d x q1", "e/* x q1"]);
    assert_eq!([(); 2].map(|()| amqp.get("q").routing_key.to_string()), ["hosts.x.up", "hosts.10.0.0.1.up"]);
}

#[test]
fn message_expires_while_it_waits_and_otherwise_has_what_is_left() {
    let (broker, mut publisher) = start();
    subscriber(broker.mqtt(), lasting("c"), "t", 1).disconnect();
    publisher.publish_as(expiring(1, message("t", 1, "brief")));
    publisher.publish_as(expiring(600, Publish { retain: true, ..message("t", 1, "long") }));
    publisher.publish_as(expiring(1, retained("u", "brief")));
    let amqp = broker.connect();
    amqp.declare_with("clock", table! {"x-message-ttl": 2000});
    amqp.send("clock", [1]);
    amqp.wait_for_ready("clock", 0);
    let mut client = resume(broker.mqtt(), "c");
    let queued = client.accept();
    client.ask_for(&["u", "+"], options(1), 0);
    for publish in [queued, client.accept()] {
        assert_eq!(publish.payload, "long");
        assert!((300..600).contains(&publish.properties.unwrap().message_expiry_interval.unwrap().get()));
    }
}
