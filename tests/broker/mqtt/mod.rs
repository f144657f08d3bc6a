//! MQTT, a packet at a time.

mod connecting;
mod content;
mod crashes;
mod delivery;
mod retained;
mod sessions;
mod shared;
mod wills;

use std::net::SocketAddr;

use crate::support::Broker;
use crate::support::mqtt::*;

/// With a client that publishes.
fn start() -> (Broker, Mqtt) {
    let broker = Broker::with_all_protocols(&[]);
    let publisher = Mqtt::open(broker.mqtt(), clean("publisher"));
    (broker, publisher)
}

#[track_caller]
fn subscriber(address: SocketAddr, connect: Connect, filter: &str, qos: u8) -> Mqtt {
    let mut client = Mqtt::open(address, connect);
    client.subscribe(filter, qos);
    client
}

#[track_caller]
fn resume(address: SocketAddr, client_id: &str) -> Mqtt {
    let client = Mqtt::open(address, lasting(client_id));
    assert!(client.connack.session_present, "{:?}", client.connack);
    client
}

fn as_ann(connect: Connect) -> Connect {
    Connect { username: Some("v:ann".into()), password: Some("secret".into()), ..connect }
}

fn with(properties: PublishProperties, publish: Publish) -> Publish {
    Publish { properties: Some(properties), ..publish }
}

fn expiring(seconds: u32, publish: Publish) -> Publish {
    with(
        PublishProperties { message_expiry_interval: seconds.try_into().ok(), ..Default::default() },
        publish,
    )
}
