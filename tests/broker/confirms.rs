//! What a publisher hears back: confirms, returns and refusals.

use std::collections::BTreeSet;

use crate::support::methods::*;
use crate::support::{Broker, NO_PROPERTIES, PERSISTENT_ONLY, Raw};

fn confirming(broker: &Broker) -> Raw {
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw.call::<confirm::SelectOk>(confirm::Select::default());
    raw
}

#[test]
fn each_publish_is_confirmed_once() {
    let broker = Broker::start();
    let mut raw = confirming(&broker);
    for _ in 0..200 {
        raw.publish(publish("", "jobs"), PERSISTENT_ONLY, b"waits for the disk");
        raw.publish(publish("", "jobs"), NO_PROPERTIES, b"need not wait");
        raw.publish(publish("", "nowhere"), PERSISTENT_ONLY, b"has no route");
    }

    let mut unconfirmed = BTreeSet::from_iter(1..=600);
    while !unconfirmed.is_empty() {
        let ack: basic::Ack = raw.expect();
        assert!(unconfirmed.remove(&ack.delivery_tag), "{ack:?} is not due");
        unconfirmed.retain(|&tag| !ack.multiple || tag > ack.delivery_tag);
    }
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("jobs")).message_count, 400);
}

#[test]
fn numbering_starts_at_the_first_select_of_each_channel() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for _ in 0..2 {
        raw.publish(publish("", "nowhere"), NO_PROPERTIES, b"not counted");
        for number in [1, 2] {
            raw.call::<confirm::SelectOk>(confirm::Select::default());
            raw.publish(publish("", "nowhere"), NO_PROPERTIES, b"counted");
            assert_eq!(raw.expect::<basic::Ack>().delivery_tag, number);
        }
        raw.call::<channel::CloseOk>(channel::Close::default());
        raw.open_channel(1);
    }
}

#[test]
fn mandatory_message_without_a_route_returns_before_its_confirm() {
    let broker = Broker::start();
    let mut raw = confirming(&broker);
    raw.publish(mandatory("amq.direct", "nowhere"), PERSISTENT_ONLY, b"lost");

    let expected = basic::Return {
        reply_code: 312,
        reply_text: "NO_ROUTE".into(),
        exchange: "amq.direct".into(),
        routing_key: "nowhere".into(),
    };
    assert_eq!(raw.expect::<basic::Return>(), expected);
    assert_eq!(raw.content().body, b"lost");
    assert_eq!(raw.expect::<basic::Ack>().delivery_tag, 1);
}

#[test]
fn mandatory_message_with_a_route_is_only_confirmed() {
    let broker = Broker::start();
    let mut raw = confirming(&broker);
    raw.publish(mandatory("", "jobs"), PERSISTENT_ONLY, b"kept");
    raw.expect::<basic::Ack>();
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("jobs")).message_count, 1);
}

#[test]
fn publish_to_a_missing_or_internal_exchange_closes_the_channel() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.publish(publish("missing", ""), NO_PROPERTIES, b"");
    raw.expect_channel_error(404, "NOT_FOUND - no exchange 'missing' in vhost '/'", (60, 40));

    raw.call::<exchange::DeclareOk>(exchange::Declare {
        internal: true,
        ..declare_exchange("inner", "fanout")
    });
    raw.publish(publish("inner", ""), NO_PROPERTIES, b"");
    let text = "ACCESS_REFUSED - cannot publish to internal exchange 'inner' in vhost '/'";
    raw.expect_channel_error(403, text, (60, 40));
}

#[test]
fn immediate_is_not_implemented() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.publish(basic::Publish { immediate: true, ..publish("", "jobs") }, NO_PROPERTIES, b"");
    raw.expect_connection_error(540, "NOT_IMPLEMENTED - immediate=true", (60, 40));
}
