//! The [`Client`]'s calls that declare, bind, delete and look things up.

use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{ErrorKind, ExchangeKind, Queue};

use super::{Client, block_on, table, wait_for};

impl Client {
    #[track_caller]
    pub fn declare(&self, queue: &str) {
        self.declare_with(queue, table! {});
    }

    #[track_caller]
    pub fn declare_with(&self, queue: &str, arguments: FieldTable) {
        block_on(self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments))
            .unwrap();
    }

    /// Declares a queue whose dead letters keep their keys and reach the queue `dead`.
    #[track_caller]
    pub fn declare_with_dead_letters(&self, queue: &str, mut arguments: FieldTable) {
        arguments.insert("x-dead-letter-exchange".into(), AMQPValue::LongString("amq.fanout".into()));
        self.declare_with(queue, arguments);
        self.declare("dead");
        self.bind("amq.fanout", "dead", "");
    }

    /// Returns the queue's name.
    #[track_caller]
    pub fn declare_as(&self, queue: &str, options: QueueDeclareOptions) -> String {
        block_on(self.channel.queue_declare(queue.into(), options, table! {})).unwrap().name().to_string()
    }

    #[track_caller]
    pub fn declare_exchange(&self, exchange: &str, kind: &str) {
        self.declare_exchange_with(exchange, kind, table! {});
    }

    #[track_caller]
    pub fn declare_exchange_with(&self, exchange: &str, kind: &str, arguments: FieldTable) {
        let (kind, options) = (
            ExchangeKind::Custom(kind.into()),
            ExchangeDeclareOptions { durable: true, ..Default::default() },
        );
        block_on(self.channel.exchange_declare(exchange.into(), kind, options, arguments)).unwrap();
    }

    #[track_caller]
    pub fn declare_exchange_as(&self, exchange: &str, kind: &str, options: ExchangeDeclareOptions) {
        let kind = ExchangeKind::Custom(kind.into());
        block_on(self.channel.exchange_declare(exchange.into(), kind, options, table! {})).unwrap();
    }

    #[track_caller]
    pub fn bind(&self, exchange: &str, queue: &str, key: &str) {
        self.bind_with(exchange, queue, key, table! {});
    }

    #[track_caller]
    pub fn bind_with(&self, exchange: &str, queue: &str, key: &str, arguments: FieldTable) {
        let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
        block_on(self.channel.queue_bind(queue, exchange, key, Default::default(), arguments)).unwrap();
    }

    #[track_caller]
    pub fn bind_exchange(&self, source: &str, destination: &str, key: &str) {
        let (to, from, key) = (destination.into(), source.into(), key.into());
        block_on(self.channel.exchange_bind(to, from, key, Default::default(), table! {})).unwrap();
    }

    #[track_caller]
    pub fn unbind_exchange(&self, source: &str, destination: &str, key: &str) {
        let (to, from, key) = (destination.into(), source.into(), key.into());
        block_on(self.channel.exchange_unbind(to, from, key, Default::default(), table! {})).unwrap();
    }

    #[track_caller]
    pub fn unbind(&self, exchange: &str, queue: &str, key: &str) {
        block_on(self.channel.queue_unbind(queue.into(), exchange.into(), key.into(), table! {})).unwrap();
    }

    /// Returns the number of messages that went.
    #[track_caller]
    pub fn purge(&self, queue: &str) -> u32 {
        block_on(self.channel.queue_purge(queue.into(), Default::default())).unwrap()
    }

    /// Returns the number of messages that went with the queue.
    #[track_caller]
    pub fn delete(&self, queue: &str) -> u32 {
        block_on(self.channel.queue_delete(queue.into(), Default::default())).unwrap()
    }

    #[track_caller]
    pub fn delete_exchange(&self, exchange: &str) {
        block_on(self.channel.exchange_delete(exchange.into(), Default::default())).unwrap();
    }

    #[track_caller]
    pub fn has_queue(&self, queue: &str) -> bool {
        self.new_channel().look_up(queue).map_err(assert_not_found).is_ok()
    }

    #[track_caller]
    pub fn has_exchange(&self, exchange: &str) -> bool {
        let (probe, options) =
            (self.new_channel(), ExchangeDeclareOptions { passive: true, ..Default::default() });
        let found = probe.channel.exchange_declare(exchange.into(), ExchangeKind::Direct, options, table! {});
        block_on(found).map_err(assert_not_found).is_ok()
    }

    /// The number of messages that wait for a consumer.
    #[track_caller]
    pub fn ready(&self, queue: &str) -> u32 {
        self.look_up(queue).unwrap().message_count()
    }

    #[track_caller]
    pub fn wait_for_ready(&self, queue: &str, count: u32) {
        wait_for(count, || self.ready(queue));
    }

    #[track_caller]
    pub fn consumers(&self, queue: &str) -> u32 {
        self.look_up(queue).unwrap().consumer_count()
    }

    #[track_caller]
    fn look_up(&self, queue: &str) -> lapin::Result<Queue> {
        block_on(self.channel.queue_declare(
            queue.into(),
            QueueDeclareOptions::default().passive(),
            table! {},
        ))
    }
}

fn assert_not_found(error: lapin::Error) {
    assert!(matches!(error.kind(), ErrorKind::ProtocolError(error) if error.get_id() == 404), "{error}");
}
