//! A client of MQTT 5, a packet at a time. Older versions are written as bytes.

use std::collections::VecDeque;
use std::num::NonZeroU16;

use bytes::BytesMut;
pub use rmqtt_codec::types::Publish;
pub use rmqtt_codec::v5::*;
use tokio_util::codec::{Decoder, Encoder};

use super::Wire;

pub fn clean(client_id: &str) -> Connect {
    Connect { client_id: client_id.into(), clean_start: true, ..Connect::default() }
}

pub fn lasting(client_id: &str) -> Connect {
    Connect { clean_start: false, session_expiry_interval_secs: 3600, ..clean(client_id) }
}

/// The will has the topic `will`, and the client id for a body.
pub fn willing(delay_seconds: u32, connect: Connect) -> Connect {
    let Publish { qos, topic, payload, .. } = message("will", 1, &connect.client_id);
    let will = LastWill {
        qos,
        retain: false,
        topic,
        message: payload,
        will_delay_interval_sec: Some(delay_seconds),
        correlation_data: None,
        message_expiry_interval: None,
        content_type: Some("text/plain".into()),
        user_properties: Vec::new(),
        is_utf8_payload: None,
        response_topic: None,
    };
    Connect { last_will: Some(will), ..connect }
}

/// Its packet id is 1, if it needs one.
pub fn message(topic: &str, qos: u8, body: &str) -> Publish {
    let (topic, payload, packet_id) =
        (topic.into(), body.to_owned().into(), NonZeroU16::new(qos.min(1).into()));
    Publish {
        dup: false,
        retain: false,
        qos: qos.try_into().unwrap(),
        topic,
        packet_id,
        payload,
        properties: None,
    }
}

pub fn retained(topic: &str, body: &str) -> Publish {
    Publish { retain: true, ..message(topic, 1, body) }
}

pub fn options(qos: u8) -> SubscriptionOptions {
    SubscriptionOptions { qos: qos.try_into().unwrap(), ..Default::default() }
}

/// A publish as tests compare it: `"topic body q1"`, perhaps with `" retained"` and `" dup"`.
pub fn summary(Publish { topic, payload, qos, retain, dup, .. }: &Publish) -> String {
    let (retain, dup) = (if *retain { " retained" } else { "" }, if *dup { " dup" } else { "" });
    format!("{topic} {} q{}{retain}{dup}", payload.escape_ascii(), u8::from(*qos))
}

/// A packet of under 128 bytes.
pub fn packet(kind: u8, rest: &[u8]) -> Vec<u8> {
    [&[kind, rest.len() as u8], rest].concat()
}

/// A client of MQTT 3.1.1 without Clean Session, that has yet to read its CONNACK.
pub fn older(wire: impl Into<Wire>, client_id: &str) -> Wire {
    let mut wire = wire.into();
    wire.write(&packet(
        0x10,
        &[b"\0\x04MQTT\x04\0\0\0\0", &[client_id.len() as u8][..], client_id.as_bytes()].concat(),
    ));
    wire
}

pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBREL: u8 = 0x62;
pub const PUBCOMP: u8 = 0x70;

pub struct Mqtt {
    pub wire: Wire,
    pub connack: ConnectAck,
    codec: Codec,
    /// Publishes that came while an answer was awaited.
    pub inbox: VecDeque<Publish>,
}

impl Mqtt {
    /// It may have been refused: see [`Self::code`].
    #[track_caller]
    pub fn open(wire: impl Into<Wire>, connect: Connect) -> Self {
        let (connack, codec, inbox) = Default::default();
        let mut client = Self { wire: wire.into(), connack, codec, inbox };
        client.send(Packet::Connect(connect.into()));
        let Some(Packet::ConnectAck(connack)) = client.read() else { panic!("no CONNACK") };
        Self { connack: *connack, ..client }
    }

    pub fn code(&self) -> u8 {
        self.connack.reason_code.into()
    }

    pub fn send(&mut self, packet: Packet) {
        let mut bytes = BytesMut::new();
        self.codec.encode(packet, &mut bytes).unwrap();
        self.wire.write(&bytes);
    }

    pub fn post(&mut self, publish: Publish) {
        self.send(Packet::Publish(publish.into()));
    }

    /// Sends a PUBACK, PUBREC, PUBREL or PUBCOMP.
    pub fn step(&mut self, kind: u8, id: u16) {
        self.wire.write(&packet(kind, &id.to_be_bytes()));
    }

    /// None once the connection has closed.
    pub fn read(&mut self) -> Option<Packet> {
        loop {
            if let Some((packet, _)) = self.codec.decode(&mut self.wire.input).unwrap() {
                return Some(packet);
            }
            self.wire.fill().then_some(())?;
        }
    }

    /// The next packet that is no publish, as its name and its reason codes. One of QoS 2's second round has its id between.
    pub fn answer(&mut self) -> String {
        match self.read() {
            Some(Packet::Publish(publish)) => {
                self.inbox.push_back(*publish);
                self.answer()
            }
            Some(Packet::PublishAck(ack)) => format!("PUBACK {}", u8::from(ack.reason_code)),
            Some(Packet::PublishReceived(ack)) => format!("PUBREC {}", u8::from(ack.reason_code)),
            Some(Packet::PublishRelease(ack)) => format!("PUBREL #{}", ack.packet_id),
            Some(Packet::PublishComplete(ack)) => {
                format!("PUBCOMP #{} {}", ack.packet_id, u8::from(ack.reason_code))
            }
            Some(Packet::SubscribeAck(ack)) => {
                format!("SUBACK {:?}", Vec::from_iter(ack.status.into_iter().map(u8::from)))
            }
            Some(Packet::UnsubscribeAck(ack)) => format!("UNSUBACK {}", u8::from(ack.status[0])),
            Some(Packet::Disconnect(last)) => {
                assert_eq!(self.wire.read_to_end(), "");
                format!("DISCONNECT {}", u8::from(last.reason_code))
            }
            other => format!("{other:?}"),
        }
    }

    pub fn offer(&mut self, publish: Publish) -> String {
        self.post(publish);
        self.answer()
    }

    /// Goes through the whole exchange.
    #[track_caller]
    pub fn publish_as(&mut self, publish: Publish) {
        let qos = u8::from(publish.qos);
        self.post(publish);
        let answer = if qos == 0 { self.sync() } else { self.answer() };
        assert!(
            ["UNSUBACK 17", "PUBACK 0", "PUBACK 16", "PUBREC 0", "PUBREC 16"].contains(&&*answer),
            "{answer}"
        );
        if qos == 2 {
            self.step(PUBREL, 1);
            assert_eq!(self.answer(), "PUBCOMP #1 0");
        }
    }

    #[track_caller]
    pub fn publish(&mut self, topic: &str, qos: u8, body: &str) {
        self.publish_as(message(topic, qos, body));
    }

    /// An `id` of 0 is none.
    pub fn ask_for(&mut self, filters: &[&str], options: SubscriptionOptions, id: u32) -> String {
        let topic_filters = filters.iter().map(|filter| ((*filter).into(), options)).collect();
        let (packet_id, id) = (NonZeroU16::MAX, id.try_into().ok());
        self.send(Packet::Subscribe(Subscribe { packet_id, id, user_properties: Vec::new(), topic_filters }));
        self.answer()
    }

    #[track_caller]
    pub fn subscribe(&mut self, filter: &str, qos: u8) {
        assert_eq!(self.ask_for(&[filter], options(qos), 0), format!("SUBACK [{qos}]"));
    }

    pub fn unsubscribe(&mut self, filter: &str) -> String {
        let (packet_id, topic_filters) = (NonZeroU16::MAX, vec![filter.into()]);
        self.send(Packet::Unsubscribe(Unsubscribe { packet_id, user_properties: Vec::new(), topic_filters }));
        self.answer()
    }

    /// Waits until the engine has served all that was sent.
    pub fn sync(&mut self) -> String {
        self.unsubscribe("nothing")
    }

    /// The next publish and its packet id, or 0. It stays unacknowledged.
    #[track_caller]
    pub fn receive(&mut self) -> (Publish, u16) {
        let publish = self.inbox.pop_front().unwrap_or_else(|| match self.read() {
            Some(Packet::Publish(publish)) => *publish,
            other => panic!("expected a publish, and got {other:?}"),
        });
        let id = publish.packet_id.map_or(0, u16::from);
        (publish, id)
    }

    /// The next publish, after its whole exchange.
    #[track_caller]
    pub fn accept(&mut self) -> Publish {
        let (publish, id) = self.receive();
        match u8::from(publish.qos) {
            0 => {}
            1 => self.step(PUBACK, id),
            _ => {
                self.step(PUBREC, id);
                assert_eq!(self.answer(), format!("PUBREL #{id}"));
                self.step(PUBCOMP, id);
            }
        }
        publish
    }

    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| summary(&self.accept())).collect()
    }

    pub fn disconnect(mut self) {
        self.send(Packet::Disconnect(Disconnect::default()));
        self.wire.read_to_end();
    }
}
