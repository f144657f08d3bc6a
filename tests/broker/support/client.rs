//! `lapin`, with a short blocking call for each common step.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::*;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use serde_json::{Value, json};

use super::{block_on, table, to_json};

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

/// Null if there are none.
pub fn headers(delivery: &Delivery) -> Value {
    delivery.properties.headers().as_ref().map(to_json).unwrap_or_default()
}

/// The `x-death` header, as `[queue, reason, count]` for each entry.
pub fn deaths(delivery: &Delivery) -> Value {
    let summary = |death: &Value| json!([death["queue"], death["reason"], death["count"]]);
    headers(delivery)["x-death"].as_array().into_iter().flatten().map(summary).collect()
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

    /// Publishes straight to a queue, and returns whether that was acked rather than nacked.
    #[track_caller]
    pub fn offer(&self, queue: &str, body: &str) -> bool {
        self.offer_with(queue, body, persistent())
    }

    #[track_caller]
    pub fn offer_with(&self, queue: &str, body: &str, properties: BasicProperties) -> bool {
        block_on(self.start_publish("", queue, body, properties)).unwrap().is_ack()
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
    pub fn consume_with(&self, queue: &str, arguments: FieldTable) -> Consumer {
        let started = self.channel.basic_consume(queue.into(), "".into(), Default::default(), arguments);
        Consumer(block_on(started).unwrap())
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

    /// Requeues by `basic.reject` rather than `basic.nack`.
    #[track_caller]
    pub fn fail(&self, delivery: &Delivery) {
        let options = BasicRejectOptions { requeue: true };
        block_on(self.channel.basic_reject(delivery.delivery_tag, options)).unwrap();
    }

    /// Rejects without requeueing.
    #[track_caller]
    pub fn reject(&self, delivery: &Delivery) {
        block_on(self.channel.basic_reject(delivery.delivery_tag, Default::default())).unwrap();
    }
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
