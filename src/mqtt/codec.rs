//! Packets of any version. The rest of the front end knows only those of MQTT 5, which can say all that the others can.

use bytes::{Buf, Bytes, BytesMut};
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::types::{MQTT_LEVEL_5, MQTT_LEVEL_311, Publish, QoS};
use rmqtt_codec::v5::{
    Connect, ConnectAckReason, LastWill, Packet, PublishAck, PublishAck2, PublishAck2Reason,
    PublishAckReason, RetainHandling, Subscribe, SubscriptionOptions, Unsubscribe,
};
use rmqtt_codec::version::VersionCodec;
use rmqtt_codec::{v3, v5};
use tokio_util::codec::{Decoder, Encoder};

use super::fault::{Fault, Reason};
use crate::conversation::{Greeter, MAX_GREETING, Outlet};
use crate::model::Message;

pub type PacketId = std::num::NonZeroU16;

/// The most that the length in a packet's head can say.
pub const MAX_LENGTH: usize = (1 << 28) - 1;

/// The limit on a packet without its payload. Decoded, that takes up to fifteen times as much.
const MAX_DECODED: usize = 1 << 20;

const CONNECT: u8 = 0x10;
const PUBLISH: u8 = 0x30;
/// What follows the fixed head in a CONNECT of MQTT 5.
const LATEST: &[u8] = b"\0\x04MQTT\x05";

pub struct Codec {
    pub level: u8,
    /// It remembers what the client's CONNECT has asked for.
    latest: v5::Codec,
    /// The limits on whole packets.
    pub max_in: usize,
    max_out: usize,
}

/// The sizes of the next packet's fixed head and of its rest, once the head is whole.
fn measure(input: &[u8]) -> Result<Option<(usize, usize)>, DecodeError> {
    let digits = input.get(1..input.len().min(5)).unwrap_or_default();
    match digits.iter().position(|digit| digit & 0x80 == 0) {
        Some(last) => Ok(Some((
            last + 2,
            digits[..=last].iter().rfold(0, |sum, digit| sum << 7 | usize::from(digit & 0x7F)),
        ))),
        None if digits.len() == 4 => Err(DecodeError::InvalidLength),
        None => Ok(None),
    }
}

impl Default for Codec {
    fn default() -> Self {
        Self {
            level: MQTT_LEVEL_311,
            latest: v5::Codec::default(),
            max_in: MAX_GREETING,
            max_out: MAX_LENGTH,
        }
    }
}

impl Greeter for Codec {
    type Greeting = Result<Box<Connect>, Fault>;
    const NAME: &str = "MQTT";
    const SUBPROTOCOLS: &[&str] = &["mqtt", "mqttv3.1"];

    fn take(&mut self, input: &mut BytesMut) -> Option<Self::Greeting> {
        self.read_connect(input).transpose()
    }
}

impl Codec {
    pub fn is_latest(&self) -> bool {
        self.level == MQTT_LEVEL_5
    }

    /// The crate would make room for whatever a head announces, so it gets only whole packets.
    fn whole(&self, input: &[u8]) -> Result<Option<(usize, usize)>, Fault> {
        let Some((head, rest)) = measure(input)? else { return Ok(None) };
        let is_publish = input[0] & 0xF0 == PUBLISH;
        let within = |what, size, limit| match size <= limit {
            true => Ok(()),
            false => Err(Fault::new(
                Reason::PacketTooLarge,
                format_args!("{what} of {size} bytes is over the limit of {limit}"),
            )),
        };
        within("a packet", head + rest, if is_publish { self.max_in } else { self.max_in.min(MAX_DECODED) })?;
        let Some(packet) = input.get(head..head + rest) else { return Ok(None) };
        if is_publish && self.is_latest() && rest > MAX_DECODED {
            // The length of the properties follows the topic and any packet id, and is written as that of a packet is.
            let before = 2
                + usize::from(u16::from_be_bytes([packet[0], packet[1]]))
                + if input[0] & 6 == 0 { 0 } else { 2 };
            within(
                "a list of properties",
                measure(&packet[before - 1..])?.map_or(0, |(_, size)| size),
                MAX_DECODED,
            )?;
        }
        Ok(Some((head, rest)))
    }

    fn read_connect(&mut self, input: &mut BytesMut) -> Result<Option<Box<Connect>>, Fault> {
        if input.first().is_some_and(|first| *first != CONNECT) {
            let start = input[..input.len().min(8)].escape_ascii();
            return Err(Fault::protocol(format_args!("MQTT begins with CONNECT, and not with {start}")));
        }
        // The version comes first, since even the refusal of one that is too large must be in it.
        let start = measure(input)?.and_then(|(head, rest)| input.get(head..head + rest.min(LATEST.len())));
        let Some(start) = start else { return Ok(None) };
        if start == LATEST {
            self.level = MQTT_LEVEL_5;
        }
        let Some((head, rest)) = self.whole(input)? else { return Ok(None) };
        // A copy, since the session keeps parts of it.
        let mut packet = BytesMut::from(&input[..head + rest]);
        input.advance(head + rest);
        VersionCodec.decode(&mut packet)?.ok_or(DecodeError::InvalidLength)?;
        let decoded = match self.decode(&mut packet.clone()) {
            // The crate holds MQTT 5 to the older rule that a client without an id asks for a clean start. It gets one anyway.
            Err(DecodeError::InvalidClientId) if self.is_latest() => {
                packet[head + LATEST.len()] |= v3::ConnectFlags::CLEAN_START.bits();
                self.latest = v5::Codec::default();
                self.decode(&mut packet)
            }
            decoded => decoded,
        };
        let Packet::Connect(connect) = decoded? else { Err(DecodeError::UnsupportedPacketType)? };
        if let Some(size) = connect.max_packet_size {
            self.max_out = MAX_LENGTH.min(size.get() as usize);
            self.latest.set_max_outbound_size(self.max_out as u32);
        }
        Ok(Some(connect))
    }

    pub fn read(&mut self, input: &mut BytesMut) -> Result<Option<Packet>, Fault> {
        Ok(self.whole(input)?.map(|_| self.decode(input)).transpose()?)
    }

    fn decode(&mut self, input: &mut BytesMut) -> Result<Packet, DecodeError> {
        if self.is_latest() {
            return Ok(self.latest.decode(input)?.ok_or(DecodeError::InvalidLength)?.0);
        }
        let (packet, _) = v3::Codec::default().decode(input)?.ok_or(DecodeError::InvalidLength)?;
        if let v3::Packet::Connect(connect) = &packet {
            self.level = connect.protocol.level();
        }
        upgrade(packet).ok_or(DecodeError::UnsupportedPacketType)
    }

    /// Gives nothing for a packet that the client's version lacks, or that is too large for it.
    fn encode(&mut self, packet: Packet) -> Option<BytesMut> {
        let mut bytes = BytesMut::new();
        let encoded = match self.is_latest() {
            true => self.latest.encode(packet, &mut bytes),
            false => v3::Codec::default().encode(downgrade(packet)?, &mut bytes),
        };
        encoded.ok().map(|()| bytes)
    }

    pub fn write(&mut self, packet: Packet, outlet: &mut Outlet) {
        self.encode(packet).into_iter().for_each(|bytes| outlet.send(&bytes, None, &[]));
    }

    /// `publish` has no payload, so that a large one need not be copied. Returns whether the client takes such a packet.
    pub fn write_publish(&mut self, publish: Publish, message: &Message, outlet: &mut Outlet) -> bool {
        let Some(mut bytes) = self.encode(Packet::Publish(Box::new(publish))) else { return false };
        let (head, rest) = measure(&bytes).ok().flatten().expect("it has just been encoded");
        let (kind, mut length) = (bytes[0], rest + message.body_size() as usize);
        let mut whole = Vec::with_capacity(5 + rest);
        whole.push(kind);
        while length >= 0x80 {
            whole.push(length as u8 | 0x80);
            length >>= 7;
        }
        whole.push(length as u8);
        bytes.advance(head);
        whole.extend_from_slice(&bytes);
        let fits = whole.len() + message.body_size() as usize <= self.max_out;
        if fits {
            outlet.send(&whole, Some(message), &[]);
        }
        fits
    }
}

pub fn ack(packet_id: PacketId, reason_code: PublishAckReason) -> PublishAck {
    PublishAck { packet_id, reason_code, properties: Vec::new(), reason_string: None }
}

pub fn second_ack(packet_id: PacketId, reason_code: PublishAck2Reason) -> PublishAck2 {
    PublishAck2 { packet_id, reason_code, properties: Vec::new(), reason_string: None }
}

pub fn plain_options(qos: QoS) -> SubscriptionOptions {
    SubscriptionOptions {
        qos,
        no_local: false,
        retain_as_published: false,
        retain_handling: RetainHandling::AtSubscribe,
    }
}

/// A publish without a payload.
pub fn bare_publish(topic: bytestring::ByteString, qos: QoS, retain: bool) -> Publish {
    Publish { dup: false, retain, qos, topic, packet_id: None, payload: Bytes::new(), properties: None }
}

/// None for a packet that only servers send.
fn upgrade(packet: v3::Packet) -> Option<Packet> {
    Some(match packet {
        v3::Packet::Connect(connect) => Packet::Connect(Box::new(upgrade_connect(*connect))),
        v3::Packet::Publish(publish) => Packet::Publish(publish),
        v3::Packet::PublishAck { packet_id } => Packet::PublishAck(ack(packet_id, PublishAckReason::Success)),
        v3::Packet::PublishReceived { packet_id } => {
            Packet::PublishReceived(ack(packet_id, PublishAckReason::Success))
        }
        v3::Packet::PublishRelease { packet_id } => {
            Packet::PublishRelease(second_ack(packet_id, PublishAck2Reason::Success))
        }
        v3::Packet::PublishComplete { packet_id } => {
            Packet::PublishComplete(second_ack(packet_id, PublishAck2Reason::Success))
        }
        v3::Packet::Subscribe { packet_id, topic_filters } => {
            let topic_filters =
                topic_filters.into_iter().map(|(filter, qos)| (filter, plain_options(qos))).collect();
            Packet::Subscribe(Subscribe { packet_id, id: None, user_properties: Vec::new(), topic_filters })
        }
        v3::Packet::Unsubscribe { packet_id, topic_filters } => {
            Packet::Unsubscribe(Unsubscribe { packet_id, user_properties: Vec::new(), topic_filters })
        }
        v3::Packet::PingRequest => Packet::PingRequest,
        v3::Packet::Disconnect => Packet::Disconnect(Default::default()),
        _ => return None,
    })
}

fn upgrade_connect(connect: v3::Connect) -> Connect {
    let v3::Connect { clean_session, keep_alive, last_will, client_id, username, password, .. } = connect;
    let last_will = last_will.map(|v3::LastWill { qos, retain, topic, message }| LastWill {
        qos,
        retain,
        topic,
        message,
        will_delay_interval_sec: None,
        correlation_data: None,
        message_expiry_interval: None,
        content_type: None,
        user_properties: Vec::new(),
        is_utf8_payload: None,
        response_topic: None,
    });
    Connect {
        clean_start: clean_session,
        session_expiry_interval_secs: if clean_session { 0 } else { u32::MAX },
        keep_alive,
        last_will,
        client_id,
        username,
        password,
        ..Connect::default()
    }
}

fn downgrade(packet: Packet) -> Option<v3::Packet> {
    Some(match packet {
        Packet::ConnectAck(ack) => {
            let return_code = match ack.reason_code {
                ConnectAckReason::Success => v3::ConnectAckReason::ConnectionAccepted,
                ConnectAckReason::UnsupportedProtocolVersion => {
                    v3::ConnectAckReason::UnacceptableProtocolVersion
                }
                ConnectAckReason::ClientIdentifierNotValid => v3::ConnectAckReason::IdentifierRejected,
                ConnectAckReason::BadUserNameOrPassword => v3::ConnectAckReason::BadUserNameOrPassword,
                ConnectAckReason::NotAuthorized => v3::ConnectAckReason::NotAuthorized,
                ConnectAckReason::MalformedPacket | ConnectAckReason::ProtocolError => return None,
                _ => v3::ConnectAckReason::ServiceUnavailable,
            };
            v3::Packet::ConnectAck(v3::ConnectAck { return_code, session_present: ack.session_present })
        }
        Packet::Publish(publish) => v3::Packet::Publish(publish),
        Packet::PublishAck(ack) => v3::Packet::PublishAck { packet_id: ack.packet_id },
        Packet::PublishReceived(ack) => v3::Packet::PublishReceived { packet_id: ack.packet_id },
        Packet::PublishRelease(ack) => v3::Packet::PublishRelease { packet_id: ack.packet_id },
        Packet::PublishComplete(ack) => v3::Packet::PublishComplete { packet_id: ack.packet_id },
        Packet::SubscribeAck(ack) => {
            let code = |reason| {
                QoS::try_from(u8::from(reason))
                    .map_or(v3::SubscribeReturnCode::Failure, v3::SubscribeReturnCode::Success)
            };
            v3::Packet::SubscribeAck {
                packet_id: ack.packet_id,
                status: ack.status.into_iter().map(code).collect(),
            }
        }
        Packet::UnsubscribeAck(ack) => v3::Packet::UnsubscribeAck { packet_id: ack.packet_id },
        Packet::PingResponse => v3::Packet::PingResponse,
        _ => return None,
    })
}
