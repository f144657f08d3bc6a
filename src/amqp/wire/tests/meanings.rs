//! What each byte example in `proto-spec/` says, in the codec's types.

use bytes::Bytes;

use crate::amqp::wire::Long;
use crate::amqp::wire::Method::{self, *};
use crate::model::{ArrayBuf, ChannelNumber, Properties, Table, TableBuf, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Unit<'a> {
    ProtocolHeader,
    Method(ChannelNumber, Method<'a>),
    /// A header frame and all of its body frames.
    Content(ChannelNumber, Box<Properties<'a>>, Bytes),
    Heartbeat,
}

/// An example's title, and what its bytes hold.
pub type Meaning = (&'static str, Vec<Unit<'static>>);

const MOMENT: u64 = 1_700_000_000;

fn on(channel: ChannelNumber, method: Method<'static>) -> Unit<'static> {
    Unit::Method(channel, method)
}

fn content(properties: Properties<'static>, body: impl Into<Bytes>) -> Unit<'static> {
    Unit::Content(1, Box::new(properties), body.into())
}

fn headers(headers: Table<'static>) -> Properties<'static> {
    Properties { headers: Some(headers), ..Properties::default() }
}

fn table(fields: &[(&str, Value<'_>)]) -> Table<'static> {
    Box::leak(Box::new(TableBuf::from_iter(fields.iter().copied()))).as_table()
}

fn array(values: &[Value<'_>]) -> Value<'static> {
    Value::Array(Box::leak(Box::new(ArrayBuf::from_iter(values.iter().copied()))).as_array())
}

pub fn meanings() -> Vec<Meaning> {
    [handshake(), set_up(), messages(), endings(), methods(), contents()].concat()
}

#[rustfmt::skip]
fn handshake() -> Vec<Meaning> {
    let capabilities = Value::Table(table(&[("consumer_cancel_notify", Value::Bool(true))]));
    let (channel_max, frame_max, heartbeat) = (2047, 131_072, 60);
    vec![
        ("client: protocol header", vec![Unit::ProtocolHeader]),
        ("broker: connection.start", vec![on(0, ConnectionStart {
            major: 0, minor: 9, properties: table(&[("product", Value::text("HutchMQ"))]),
            mechanisms: Long(b"PLAIN AMQPLAIN"), locales: Long(b"en_US"),
        })]),
        ("client: connection.start-ok", vec![on(0, ConnectionStartOk {
            properties: table(&[("capabilities", capabilities)]),
            mechanism: "PLAIN", response: Long(b"\0guest\0guest"), locale: "en_US",
        })]),
        ("broker: connection.tune", vec![on(0, ConnectionTune { channel_max, frame_max, heartbeat })]),
        ("client: connection.tune-ok", vec![on(0, ConnectionTuneOk { channel_max, frame_max, heartbeat })]),
        ("client: connection.open", vec![on(0, ConnectionOpen { vhost: "/" })]),
        ("broker: connection.open-ok", vec![on(0, ConnectionOpenOk {})]),
        ("client: channel.open", vec![on(1, ChannelOpen {})]),
        ("broker: channel.open-ok", vec![on(1, ChannelOpenOk {})]),
    ]
}

#[rustfmt::skip]
fn set_up() -> Vec<Meaning> {
    let (exchange, queue, nowait) = ("orders", "billing", false);
    vec![
        ("client: exchange.declare", vec![on(1, ExchangeDeclare {
            exchange, kind: "topic", passive: false, durable: true, auto_delete: false, internal: false,
            nowait, arguments: table(&[]),
        })]),
        ("broker: exchange.declare-ok", vec![on(1, ExchangeDeclareOk {})]),
        ("client: queue.declare", vec![on(1, QueueDeclare {
            queue, passive: false, durable: true, exclusive: false, auto_delete: false,
            nowait, arguments: table(&[("x-max-priority", Value::U8(9))]),
        })]),
        ("broker: queue.declare-ok", vec![on(1, QueueDeclareOk { queue, messages: 0, consumers: 0 })]),
        ("client: queue.bind", vec![on(1, QueueBind {
            queue, exchange, key: "*.paid", nowait, arguments: table(&[]),
        })]),
        ("broker: queue.bind-ok", vec![on(1, QueueBindOk {})]),
    ]
}

#[rustfmt::skip]
fn messages() -> Vec<Meaning> {
    let (exchange, consumer_tag) = (b"orders", "w1");
    let publish =
        |routing_key| on(1, BasicPublish { exchange, routing_key, mandatory: true, immediate: false });
    let ack = |delivery_tag| vec![on(1, BasicAck { delivery_tag, multiple: false })];
    let empty = content(Properties::default(), "");
    let order = content(Properties {
        content_type: Some(b"application/json"), delivery_mode: Some(2), priority: Some(5),
        ..Properties::default()
    }, r#"{"id":7}"#);
    vec![
        ("client: confirm.select", vec![on(1, ConfirmSelect { nowait: false })]),
        ("broker: confirm.select-ok", vec![on(1, ConfirmSelectOk {})]),
        ("client: basic.publish", vec![publish(b"eu.paid"), order.clone()]),
        ("broker: basic.ack", ack(1)),
        ("client: basic.qos", vec![on(1, BasicQos { prefetch_size: 0, prefetch_count: 10, global: false })]),
        ("broker: basic.qos-ok", vec![on(1, BasicQosOk {})]),
        ("client: basic.consume", vec![on(1, BasicConsume {
            queue: "billing", consumer_tag, no_local: false, no_ack: false, exclusive: false,
            nowait: false, arguments: table(&[]),
        })]),
        ("broker: basic.consume-ok", vec![on(1, BasicConsumeOk { consumer_tag })]),
        ("broker: basic.deliver", vec![on(1, BasicDeliver {
            consumer_tag, delivery_tag: 1, redelivered: false, exchange, routing_key: b"eu.paid",
        }), order]),
        ("client: basic.ack", ack(1)),
        ("client: basic.publish with no route", vec![publish(b"eu.lost"), empty.clone()]),
        ("broker: basic.return", vec![on(1, BasicReturn {
            code: 312, text: b"NO_ROUTE", exchange, routing_key: b"eu.lost",
        }), empty]),
        ("broker: basic.ack after the return", ack(2)),
    ]
}

#[rustfmt::skip]
fn endings() -> Vec<Meaning> {
    vec![
        ("client: basic.get", vec![on(1, BasicGet { queue: "nope", no_ack: false })]),
        ("broker: channel.close", vec![on(1, ChannelClose {
            code: 404, text: b"NOT_FOUND - no queue 'nope' in vhost '/'", class: 60, method: 70,
        })]),
        ("client: channel.close-ok", vec![on(1, ChannelCloseOk {})]),
        ("client: heartbeat", vec![Unit::Heartbeat]),
        ("client: connection.close", vec![on(0, ConnectionClose {
            code: 200, text: b"bye", class: 0, method: 0,
        })]),
        ("broker: connection.close-ok", vec![on(0, ConnectionCloseOk {})]),
    ]
}

#[rustfmt::skip]
fn methods() -> Vec<Meaning> {
    let login = table(&[("LOGIN", Value::text("guest")), ("PASSWORD", Value::text("guest"))]);
    vec![
        ("client: queue.declare of a temporary queue", vec![on(1, QueueDeclare {
            queue: "", passive: false, durable: false, exclusive: true, auto_delete: true,
            nowait: false, arguments: table(&[]),
        })]),
        ("client: basic.nack", vec![on(1, BasicNack { delivery_tag: 300, multiple: true, requeue: true })]),
        ("client: connection.start-ok with AMQPLAIN", vec![on(0, ConnectionStartOk {
            properties: table(&[]), mechanism: "AMQPLAIN", response: Long(login.as_bytes()), locale: "en_US",
        })]),
    ]
}

fn contents() -> Vec<Meaning> {
    vec![
        ("client: every type of value", vec![content(headers(every_value()), "")]),
        ("client: every property", vec![content(every_property(), "hi")]),
        ("broker: a body in two frames", vec![content(Properties::default(), "a".repeat(4090))]),
        ("broker: a dead letter", vec![content(headers(death()), "hi")]),
    ]
}

fn every_value() -> Table<'static> {
    table(&[
        ("t", Value::Bool(true)),
        ("b", Value::I8(-2)),
        ("B", Value::U8(254)),
        ("s", Value::I16(-2)),
        ("u", Value::U16(65_534)),
        ("I", Value::I32(-2)),
        ("i", Value::U32(4_294_967_294)),
        ("l", Value::I64(-2)),
        ("f", Value::F32(1.5)),
        ("d", Value::F64(1.5)),
        ("D", Value::Decimal { scale: 2, digits: 1999 }),
        ("S", Value::text("hi")),
        ("x", Value::Bytes(&[0, 255])),
        ("T", Value::Timestamp(MOMENT)),
        ("A", array(&[Value::U8(1), Value::text("a")])),
        ("F", Value::Table(table(&[("k", Value::Bool(true))]))),
        ("V", Value::Void),
    ])
}

fn every_property() -> Properties<'static> {
    Properties {
        content_type: Some(b"text/plain"),
        content_encoding: Some(b"utf-8"),
        headers: Some(table(&[])),
        delivery_mode: Some(1),
        priority: Some(3),
        correlation_id: Some(b"c1"),
        reply_to: Some(b"replies"),
        expiration: Some(b"30000"),
        message_id: Some(b"m1"),
        timestamp: Some(MOMENT),
        kind: Some(b"greeting"),
        user_id: Some(b"guest"),
        app_id: Some(b"demo"),
        cluster_id: Some(b""),
    }
}

fn death() -> Table<'static> {
    let [exchange, queue, reason] = ["", "jobs", "rejected"].map(Value::text);
    let entry = table(&[
        ("count", Value::I64(1)),
        ("reason", reason),
        ("queue", queue),
        ("time", Value::Timestamp(MOMENT)),
        ("exchange", exchange),
        ("routing-keys", array(&[queue])),
    ]);
    table(&[
        ("x-death", array(&[Value::Table(entry)])),
        ("x-first-death-exchange", exchange),
        ("x-first-death-queue", queue),
        ("x-first-death-reason", reason),
        ("x-last-death-exchange", exchange),
        ("x-last-death-queue", queue),
        ("x-last-death-reason", reason),
    ])
}
