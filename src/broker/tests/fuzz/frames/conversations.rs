//! Conversations that use most of the protocol between them.

use super::{PAUSE, RAW};
use crate::amqp::wire::{BODY, HEADER, Long, METHOD, Method};
use crate::broker::tests::fuzz::SEPARATOR;
use crate::broker::tests::rig::{QUORUM, dead_letters_to, room_for};
use crate::model::{ArrayBuf, PERSISTENT, Properties, Table, TableBuf, Value};

/// Each conversation, from the login to the close.
pub fn samples() -> Vec<Vec<u8>> {
    let sample = |converse: fn(&mut Script)| {
        let mut script = Script::logged_in();
        converse(&mut script);
        script.pause(5).0.push(vec![RAW, 8, 0, 0, 0, 0, 0, 0, 0xCE]);
        script.send(Method::ConnectionClose { code: 200, text: b"", class: 0, method: 0 }).0.join(SEPARATOR)
    };
    [routing, dying, holding, transacting, replying].map(sample).into()
}

fn routing(script: &mut Script) {
    let (nowait, arguments) = (false, Table::default());
    let matching = TableBuf::from_iter([("x-match", Value::text("any")), ("n", Value::I32(1))]);
    script.exchange("t", "topic", [("alternate-exchange", Value::text("amq.fanout"))]);
    script.exchange("h", "headers", []).exchange("c", "x-consistent-hash", []).queue("q", []);
    script.send(Method::ExchangeBind { destination: "h", source: "t", key: "a.#", nowait, arguments });
    for (exchange, key, arguments) in
        [("t", "*.b", arguments), ("h", "", matching.as_table()), ("c", "2", arguments)]
    {
        script.send(Method::QueueBind { queue: "q", exchange, key, nowait, arguments });
    }
    let copies = ArrayBuf::from_iter([Value::text("x.b")]);
    let headers = TableBuf::from_iter([("n", Value::I32(1)), ("BCC", Value::Array(copies.as_array()))]);
    script.publish("t", "a.b", Properties { headers: Some(headers.as_table()), ..Properties::default() });
    script.publish("c", "k", persistent()).publish("t", "lost", persistent()).consume("q", true, []).pause(0);
    script.send(Method::QueueUnbind { queue: "q", exchange: "c", key: "2", arguments });
    script.send(Method::ExchangeUnbind { destination: "h", source: "t", key: "a.#", nowait, arguments });
    script.send(Method::ExchangeDelete { exchange: "t", if_unused: false, nowait });
}

fn dying(script: &mut Script) {
    let limits = [("x-max-priority", 3), ("x-message-ttl", 50), ("x-max-length", 2), ("x-expires", 200)];
    let limits = limits.map(|(key, value)| (key, Value::I64(value)));
    script.queue("d", []).queue("q", limits.into_iter().chain(dead_letters_to("d")));
    script.send(Method::ConfirmSelect { nowait: false }).publish("", "q", persistent());
    script.publish("", "q", Properties { priority: Some(2), ..persistent() });
    script.publish("", "q", Properties { expiration: Some(b"10"), ..persistent() });
    script.send(Method::BasicGet { queue: "q", no_ack: false }).pause(20);
    script
        .send(Method::BasicReject { delivery_tag: 1, requeue: false })
        .pause(60)
        .consume("d", false, [])
        .pause(0);
    script.send(Method::BasicAck { delivery_tag: 3, multiple: true }).pause(255);
}

fn holding(script: &mut Script) {
    let strategy = ("x-dead-letter-strategy", Value::text("at-least-once"));
    let quorum = [
        QUORUM,
        strategy,
        ("x-delivery-limit", Value::I64(1)),
        ("x-single-active-consumer", Value::Bool(true)),
    ];
    script
        .queue("d", room_for(1))
        .queue("q", quorum.into_iter().chain(room_for(5)).chain(dead_letters_to("d")));
    script.send(Method::BasicQos { prefetch_size: 0, prefetch_count: 2, global: false });
    script.consume("q", false, [("x-priority", Value::I8(1)), ("x-consumer-timeout", Value::I64(100))]);
    script
        .publish("", "q", persistent())
        .publish("", "q", persistent())
        .publish("", "q", persistent())
        .pause(0);
    script.send(Method::BasicNack { delivery_tag: 2, multiple: true, requeue: true }).pause(0);
    script.send(Method::BasicRecover { requeue: true }).pause(0);
    script.send(Method::QueuePurge { queue: "d", nowait: false }).pause(255);
    script.send(Method::ChannelCloseOk {}).send(Method::ChannelOpen {});
}

fn transacting(script: &mut Script) {
    script.queue("q", [("x-max-length-bytes", Value::I64(100))]).send(Method::TxSelect {}).consume(
        "q",
        false,
        [],
    );
    script.publish("", "q", persistent()).send(Method::TxCommit {}).pause(0);
    script.send(Method::BasicAck { delivery_tag: 1, multiple: false }).publish("", "q", persistent());
    script.send(Method::TxRollback {}).send(Method::BasicCancel { consumer_tag: "c", nowait: false });
    script.send(Method::QueueDelete { queue: "q", if_unused: false, if_empty: false, nowait: false });
    script.send(Method::ChannelClose { code: 200, text: b"", class: 0, method: 0 });
}

fn replying(script: &mut Script) {
    const REPLY_TO: &str = "amq.rabbitmq.reply-to";
    script.queue("q", []).consume(REPLY_TO, true, []).send(Method::ChannelFlow { active: true });
    let (reply_to, user_id) = (Some(REPLY_TO.as_bytes()), Some(&b"tester"[..]));
    script.publish("", "q", Properties { reply_to, user_id, ..Properties::default() });
    script.send(Method::BasicGet { queue: "q", no_ack: true });
    script.send(Method::BasicGet { queue: "missing", no_ack: true }).pause(0).send(Method::ChannelCloseOk {});
}

fn persistent() -> Properties<'static> {
    Properties { delivery_mode: Some(PERSISTENT), ..Properties::default() }
}

/// The pieces of an input.
struct Script(Vec<Vec<u8>>);

trait Arguments<'a>: IntoIterator<Item = (&'a str, Value<'a>)> {}
impl<'a, T: IntoIterator<Item = (&'a str, Value<'a>)>> Arguments<'a> for T {}

impl Script {
    fn logged_in() -> Self {
        let capabilities = TableBuf::from_iter([("consumer_cancel_notify", Value::Bool(true))]);
        let properties = TableBuf::from_iter([("capabilities", Value::Table(capabilities.as_table()))]);
        let (properties, response) = (properties.as_table(), Long(b"\0guest\0guest"));
        let mut script = Self(Vec::new());
        script.send(Method::ConnectionStartOk { properties, mechanism: "PLAIN", response, locale: "" });
        script.send(Method::ConnectionTuneOk { channel_max: 3, frame_max: 4096, heartbeat: 0 });
        script.send(Method::ConnectionOpen { vhost: "/" }).send(Method::ChannelOpen {});
        script
    }

    fn send(&mut self, method: Method<'_>) -> &mut Self {
        let mut piece = vec![METHOD, u8::from(method.id().0 != 10)];
        method.write(&mut piece);
        self.0.push(piece);
        self
    }

    fn pause(&mut self, milliseconds: u8) -> &mut Self {
        self.0.push(vec![PAUSE, milliseconds]);
        self
    }

    fn exchange<'a>(&mut self, exchange: &str, kind: &str, arguments: impl Arguments<'a>) -> &mut Self {
        let (table, [passive, auto_delete, internal, nowait]) = (TableBuf::from_iter(arguments), [false; 4]);
        let (arguments, durable) = (table.as_table(), true);
        self.send(Method::ExchangeDeclare {
            exchange,
            kind,
            passive,
            durable,
            auto_delete,
            internal,
            nowait,
            arguments,
        })
    }

    fn queue<'a>(&mut self, queue: &str, arguments: impl Arguments<'a>) -> &mut Self {
        let (table, [passive, exclusive, auto_delete, nowait]) = (TableBuf::from_iter(arguments), [false; 4]);
        let (arguments, durable) = (table.as_table(), true);
        self.send(Method::QueueDeclare { queue, passive, durable, exclusive, auto_delete, nowait, arguments })
    }

    fn consume<'a>(&mut self, queue: &str, no_ack: bool, arguments: impl Arguments<'a>) -> &mut Self {
        let (table, [no_local, exclusive, nowait]) = (TableBuf::from_iter(arguments), [false; 3]);
        let (arguments, consumer_tag) = (table.as_table(), "c");
        self.send(Method::BasicConsume {
            queue,
            consumer_tag,
            no_local,
            no_ack,
            exclusive,
            nowait,
            arguments,
        })
    }

    fn publish(&mut self, exchange: &str, key: &str, properties: Properties<'_>) -> &mut Self {
        let (exchange, routing_key) = (exchange.as_bytes(), key.as_bytes());
        self.send(Method::BasicPublish { exchange, routing_key, mandatory: true, immediate: false });
        self.0.push([&[HEADER, 1, 0, 60, 0, 0][..], &4_u64.to_be_bytes(), &properties.to_bytes()].concat());
        self.0.push([&[BODY, 1][..], b"body"].concat());
        self
    }
}
