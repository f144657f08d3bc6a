//! `lapin`, with a short blocking call for each common step.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::*;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ErrorKind, ExchangeKind, Queue};

use super::{block_on, table, wait_for};

pub fn persistent() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2)
}

pub fn transient() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(1)
}

/// A delivery as tests compare it: `"body"`, or `"body again"` if it is marked redelivered.
pub fn label(delivery: &Delivery) -> String {
    format!("{}{}", String::from_utf8_lossy(&delivery.data), if delivery.redelivered { " again" } else { "" })
}

pub fn numbered(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| number.to_string()).collect()
}

/// One channel in confirm mode. Declares are durable and publishes persistent unless a call says otherwise.
pub struct Client {
    pub channel: Channel,
    connection: Arc<Connection>,
}

impl Client {
    #[track_caller]
    pub fn connect(url: &str) -> Self {
        Self::open(Arc::new(block_on(Connection::connect(url, Default::default())).unwrap()))
    }

    /// Another channel of the same connection.
    #[track_caller]
    pub fn new_channel(&self) -> Self {
        Self::open(self.connection.clone())
    }

    #[track_caller]
    fn open(connection: Arc<Connection>) -> Self {
        let channel = block_on(connection.create_channel()).unwrap();
        block_on(channel.confirm_select(Default::default())).unwrap();
        Self { channel, connection }
    }

    #[track_caller]
    pub fn close_channel(self) {
        block_on(self.channel.close(200, "OK".into())).unwrap();
    }

    #[track_caller]
    pub fn disconnect(self) {
        block_on(self.connection.close(200, "OK".into())).unwrap();
    }

    #[track_caller]
    pub fn declare(&self, queue: &str) {
        self.declare_with(queue, table! {});
    }

    #[track_caller]
    pub fn declare_with(&self, queue: &str, arguments: FieldTable) {
        block_on(self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments))
            .unwrap();
    }

    /// Returns the queue's name.
    #[track_caller]
    pub fn declare_as(&self, queue: &str, options: QueueDeclareOptions) -> String {
        block_on(self.channel.queue_declare(queue.into(), options, table! {})).unwrap().name().to_string()
    }

    #[track_caller]
    pub fn declare_exchange(&self, exchange: &str, kind: &str) {
        self.declare_exchange_as(
            exchange,
            kind,
            ExchangeDeclareOptions { durable: true, ..Default::default() },
        );
    }

    #[track_caller]
    pub fn declare_exchange_as(&self, exchange: &str, kind: &str, options: ExchangeDeclareOptions) {
        let kind = ExchangeKind::Custom(kind.into());
        block_on(self.channel.exchange_declare(exchange.into(), kind, options, table! {})).unwrap();
    }

    #[track_caller]
    pub fn bind(&self, exchange: &str, queue: &str, key: &str) {
        let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
        block_on(self.channel.queue_bind(queue, exchange, key, Default::default(), table! {})).unwrap();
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

    /// Publishes straight to a queue, and waits until all is confirmed.
    #[track_caller]
    pub fn send(&self, queue: &str, bodies: impl IntoIterator<Item: Display>) {
        let confirms: Vec<_> = bodies
            .into_iter()
            .map(|body| self.start_publish("", queue, &body.to_string(), persistent()))
            .collect();
        for confirm in confirms {
            assert_eq!(block_on(confirm).unwrap(), Confirmation::Ack(None));
        }
    }

    #[track_caller]
    pub fn send_with(&self, queue: &str, body: &str, properties: BasicProperties) {
        self.publish_with("", queue, body, properties);
    }

    #[track_caller]
    pub fn publish(&self, exchange: &str, key: &str, body: &str) {
        self.publish_with(exchange, key, body, persistent());
    }

    #[track_caller]
    pub fn publish_with(&self, exchange: &str, key: &str, body: &str, properties: BasicProperties) {
        assert_eq!(
            block_on(self.start_publish(exchange, key, body, properties)).unwrap(),
            Confirmation::Ack(None)
        );
    }

    #[track_caller]
    fn start_publish(
        &self,
        exchange: &str,
        key: &str,
        body: &str,
        properties: BasicProperties,
    ) -> lapin::PublisherConfirm {
        let (exchange, key) = (exchange.into(), key.into());
        block_on(self.channel.basic_publish(exchange, key, Default::default(), body.as_bytes(), properties))
            .unwrap()
    }

    /// Takes the next message and leaves it unacked.
    #[track_caller]
    pub fn get(&self, queue: &str) -> Delivery {
        let message = block_on(self.channel.basic_get(queue.into(), Default::default())).unwrap();
        message.expect("the queue is empty").delivery
    }

    /// Empties a queue, and returns the [`label`] of each message.
    #[track_caller]
    pub fn drain(&self, queue: &str) -> Vec<String> {
        let get =
            || block_on(self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true })).unwrap();
        std::iter::from_fn(get).map(|message| label(&message)).collect()
    }

    /// Limits each consumer that this channel starts from now on.
    #[track_caller]
    pub fn prefetch(&self, count: u16) {
        block_on(self.channel.basic_qos(count, BasicQosOptions { global: false })).unwrap();
    }

    /// Limits this channel's consumers together.
    #[track_caller]
    pub fn prefetch_per_channel(&self, count: u16) {
        block_on(self.channel.basic_qos(count, BasicQosOptions { global: true })).unwrap();
    }

    #[track_caller]
    pub fn consume(&self, queue: &str) -> Consumer {
        self.consume_as(queue, Default::default())
    }

    #[track_caller]
    pub fn consume_as(&self, queue: &str, options: BasicConsumeOptions) -> Consumer {
        Consumer(block_on(self.channel.basic_consume(queue.into(), "".into(), options, table! {})).unwrap())
    }

    #[track_caller]
    pub fn cancel(&self, consumer: &Consumer) {
        block_on(self.channel.basic_cancel(consumer.0.tag(), Default::default())).unwrap();
    }

    #[track_caller]
    pub fn ack(&self, delivery: &Delivery) {
        block_on(self.channel.basic_ack(delivery.delivery_tag, Default::default())).unwrap();
    }

    #[track_caller]
    pub fn ack_up_to(&self, delivery: &Delivery) {
        block_on(self.channel.basic_ack(delivery.delivery_tag, BasicAckOptions { multiple: true })).unwrap();
    }

    #[track_caller]
    pub fn nack(&self, delivery: &Delivery, options: BasicNackOptions) {
        block_on(self.channel.basic_nack(delivery.delivery_tag, options)).unwrap();
    }

    #[track_caller]
    pub fn requeue(&self, delivery: &Delivery) {
        self.nack(delivery, BasicNackOptions { requeue: true, multiple: false });
    }

    /// Rejects without requeueing.
    #[track_caller]
    pub fn reject(&self, delivery: &Delivery) {
        block_on(self.channel.basic_reject(delivery.delivery_tag, Default::default())).unwrap();
    }
}

fn assert_not_found(error: lapin::Error) {
    assert!(matches!(error.kind(), ErrorKind::ProtocolError(error) if error.get_id() == 404), "{error}");
}

pub struct Consumer(lapin::Consumer);

impl Consumer {
    #[track_caller]
    pub fn receive(&mut self) -> Delivery {
        block_on(self.0.next()).expect("the consumer was cancelled").unwrap()
    }

    /// The [`label`]s of the next deliveries, which stay unacked.
    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| label(&self.receive())).collect()
    }
}
