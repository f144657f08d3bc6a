//! A PUBLISH as a message, and back. What AMQP has no property for goes in headers, but only where it is needed.

use std::num::NonZeroU32;

use bytes::Bytes;
use bytestring::ByteString;
use foldhash::HashSet;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{PublishProperties, UserProperties};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::fault::{Fault, Reason};
use super::topic::{self, EXCHANGE};
use crate::model::{
    ALIASES, ArrayBuf, BCC, CC, Draft, MAX_SHORT, MAX_TTL_MILLISECONDS, Message, PERSISTENT, Parts,
    Properties, Refusal, TRANSIENT, Table, TableBuf, Value,
};

/// The most that a row holds, and so the limit on a message that is retained or has QoS 2.
pub const MAX_STORED: usize = 16 << 20;

/// RabbitMQ's.
const REPLY_TO_TOPIC: &str = "x-reply-to-topic";
const CORRELATION_ID: &str = "x-correlation-id";

const OURS: &str = "x-mqtt-";
const TOPIC: &str = "x-mqtt-topic";
const QOS: &str = "x-mqtt-qos";
const RETAIN: &str = "x-mqtt-retain";
const PUBLISHER: &str = "x-mqtt-publisher";
const UTF8: &str = "x-mqtt-utf8";
const CONTENT_TYPE: &str = "x-mqtt-content-type";
const RESPONSE_TOPIC: &str = "x-mqtt-response-topic";
const USER_PROPERTIES: &str = "x-mqtt-user-properties";

/// The limits on a body, and on all properties together.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub body: usize,
    pub properties: usize,
}

fn is_reserved(name: &str) -> bool {
    name.starts_with(OURS) || [REPLY_TO_TOPIC, CORRELATION_ID].contains(&name)
}

/// The first of each name is a header. If that leaves any out, one more header has the whole list.
fn put_user_properties(all: &UserProperties, headers: &mut TableBuf) {
    let mut seen = HashSet::default();
    let is_header = |name: &str| name.len() <= MAX_SHORT && !is_reserved(name) && ![CC, BCC].contains(&name);
    let plain = all.iter().filter(|(name, _)| is_header(name) && seen.insert(name));
    headers.extend(plain.map(|(name, value)| (name.as_bytes(), Value::text(value))));
    if seen.len() < all.len() {
        let list =
            ArrayBuf::from_iter(all.iter().flat_map(|(name, value)| [Value::text(name), Value::text(value)]));
        headers.push(USER_PROPERTIES, Value::Array(list.as_array()));
    }
}

/// Returns the properties that need no header.
fn put_properties<'a>(given: &'a PublishProperties, headers: &mut TableBuf) -> Result<Properties<'a>, Fault> {
    let mut properties = Properties::default();
    put_user_properties(&given.user_properties, headers);
    headers.extend(given.is_utf8_payload.then_some((UTF8, Value::Bool(true))));
    match &given.content_type {
        Some(long) if long.len() > MAX_SHORT => headers.push(CONTENT_TYPE, Value::text(long)),
        short => properties.content_type = short.as_ref().map(|text| text.as_bytes().as_ref()),
    }
    match given.correlation_data.as_deref() {
        Some(data) if data.len() > MAX_SHORT || text(data).is_none() => {
            headers.push(CORRELATION_ID, Value::Bytes(data))
        }
        short => properties.correlation_id = short,
    }
    if let Some(response) = &given.response_topic {
        topic::check_topic(response)?;
        headers.push(REPLY_TO_TOPIC, Value::text(&topic::to_key(response)));
        headers.extend(response.contains('.').then_some((RESPONSE_TOPIC, Value::text(response))));
    }
    Ok(properties)
}

/// `publisher` is the client's id, if it does not want all of its own messages back.
pub fn to_message(publish: &Publish, publisher: Option<&str>, sizes: Sizes) -> Result<Message, Fault> {
    let Publish { topic, qos, retain, payload, .. } = publish;
    topic::check_topic(topic)?;
    let limit = if *retain || *qos == QoS::ExactlyOnce { sizes.body.min(MAX_STORED) } else { sizes.body };
    if payload.len() > limit {
        Err(&Refusal::TooLarge { size: payload.len() as u64, limit })?;
    }

    let (mut headers, mut copies) = (TableBuf::default(), TableBuf::default());
    let given = publish.properties.as_ref();
    let properties = given.map(|given| put_properties(given, &mut headers)).transpose()?.unwrap_or_default();
    if topic.contains('.') {
        headers.push(TOPIC, Value::text(topic));
        let mut aliases = ArrayBuf::default();
        topic::aliases(topic).for_each(|alias| aliases.push(Value::text(&alias)));
        copies.push(ALIASES, Value::Array(aliases.as_array()));
    }
    headers.extend((*qos == QoS::ExactlyOnce).then_some((QOS, Value::I8(2))));
    headers.extend(retain.then_some((RETAIN, Value::Bool(true))));
    headers.extend(publisher.map(|id| (PUBLISHER, Value::text(id))));
    let expiry = given.and_then(|given| given.message_expiry_interval);
    let expiration =
        expiry.map(|seconds| (u64::from(seconds.get()) * 1000).min(MAX_TTL_MILLISECONDS).to_string());
    let properties = Properties {
        headers: Some(headers.as_table()).filter(|headers| !headers.is_empty()),
        delivery_mode: Some(if *qos == QoS::AtMostOnce { TRANSIENT } else { PERSISTENT }),
        expiration: expiration.as_ref().map(String::as_bytes),
        ..properties
    };

    let (key, raw) = (topic::to_key(topic), properties.to_bytes());
    if raw.len() > sizes.properties {
        let text = format_args!(
            "the properties of a message take more than {} bytes (see max_frame_size)",
            sizes.properties
        );
        return Err(Fault::new(Reason::PacketTooLarge, text));
    }
    let (exchange, routing_key) = (EXCHANGE.as_bytes(), key.as_bytes());
    let parts = Parts { exchange, routing_key, copies: copies.as_table(), properties: &raw, body: payload };
    Ok(Draft::new(parts, &properties, payload.len()).map_err(|refusal| Fault::from(&refusal))?.finish())
}

/// Bytes that MQTT can carry as a string.
fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| text.len() <= u16::MAX.into() && !text.contains('\0'))
}

/// A message of any protocol, as MQTT sees it.
pub struct Content<'a> {
    message: &'a Message,
    properties: Properties<'a>,
    headers: Table<'a>,
}

impl<'a> Content<'a> {
    pub fn of(message: &'a Message) -> Self {
        let properties = message.properties();
        Self { message, properties, headers: properties.headers.unwrap_or_default() }
    }

    fn text(&self, header: &str) -> Option<&'a str> {
        text(self.headers.get(header)?.as_text()?)
    }

    /// A `header` may say which of its dots the key had as a topic. None if no topic could have that key.
    fn topic_for(&self, key: &[u8], header: &str) -> Option<String> {
        let exact = self.text(header).filter(|exact| topic::to_key(exact).as_bytes() == key);
        Some(exact.map_or_else(|| topic::from_key(key), String::from)).filter(|topic| topic::is_topic(topic))
    }

    pub fn topic(&self) -> Option<String> {
        self.topic_for(self.message.parts().routing_key, TOPIC)
    }

    pub fn qos(&self) -> QoS {
        let is_exact = || self.headers.get(QOS).and_then(Value::as_integer) == Some(2);
        match self.message.is_persistent() {
            true if is_exact() && self.message.body_size() as usize <= MAX_STORED => QoS::ExactlyOnce,
            true => QoS::AtLeastOnce,
            false => QoS::AtMostOnce,
        }
    }

    /// Of what no redelivery changes.
    pub fn digest(&self) -> u128 {
        let Parts { routing_key, body, .. } = self.message.parts();
        xxh3_128_with_seed(body, xxh3_64_with_seed(routing_key, self.qos().value().into()))
    }

    pub fn is_retained(&self) -> bool {
        self.headers.get(RETAIN) == Some(Value::Bool(true))
    }

    pub fn is_from(&self, client_id: &str) -> bool {
        self.text(PUBLISHER) == Some(client_id)
    }

    pub fn properties(&self, seconds_left: u32) -> PublishProperties {
        let correlation = self
            .properties
            .correlation_id
            .map(Into::into)
            .or(self.headers.get(CORRELATION_ID).map(Value::to_key));
        let response =
            self.text(REPLY_TO_TOPIC).and_then(|key| self.topic_for(key.as_bytes(), RESPONSE_TOPIC));
        let expiry = self.message.ttl().map(|ttl| (ttl.as_millis().div_ceil(1000) as u32).min(seconds_left));
        PublishProperties {
            correlation_data: correlation
                .filter(|data| data.len() <= u16::MAX.into())
                .map(|data| Bytes::from(data.into_owned())),
            message_expiry_interval: expiry
                .map(|seconds| NonZeroU32::new(seconds).unwrap_or(NonZeroU32::MIN)),
            content_type: self
                .properties
                .content_type
                .and_then(text)
                .or(self.text(CONTENT_TYPE))
                .map(Into::into),
            user_properties: self.user_properties(),
            is_utf8_payload: self.headers.get(UTF8) == Some(Value::Bool(true)),
            response_topic: response.map(Into::into),
            ..PublishProperties::default()
        }
    }

    fn user_properties(&self) -> UserProperties {
        let string = |bytes: &[u8]| text(bytes).map(ByteString::from);
        if let Some(list) = self.headers.get(USER_PROPERTIES) {
            let mut strings = list.items().map(|item| string(item.as_text()?));
            return std::iter::from_fn(|| strings.next()?.zip(strings.next()?)).collect();
        }
        let flat = self
            .headers
            .iter()
            .filter(|(_, value)| !matches!(value, Value::Array(_) | Value::Table(_) | Value::Void));
        let pairs = flat.filter_map(|(name, value)| string(name).zip(string(&value.to_key())));
        pairs.filter(|(name, _)| !is_reserved(name)).collect()
    }
}
