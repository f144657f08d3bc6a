//! The engine's events as frames.

use super::connection::{Connection, Phase};
use super::fault::Fault;
use super::label::Asked;
use super::position::Stamper;
use super::wire::{Method, MethodId, ReplyCode};
use crate::conversation::Conversation;
use crate::model::{
    Alarm, ChannelNumber, Delivery, DeliveryTag, Event, EventKind, Message, Parts, Portion, Refusal, Reply,
    Streamed,
};

/// AMQP counts in 32 bits.
fn count(number: impl TryInto<u32>) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

/// The most room that is made for output in advance. Large bodies are not copied into it.
const OUTPUT_ROOM: usize = 1 << 20;

impl Connection {
    pub(super) fn write_events(&mut self, events: Vec<Event>) {
        let size: usize =
            events.iter().map(Event::weight).map(|weight| weight.deliveries + weight.answers).sum();
        self.output.buffer.tail().reserve(size.min(OUTPUT_ROOM));
        events.into_iter().for_each(|event| self.handle_event(event));
    }

    pub(super) fn block(&mut self, held: Option<Alarm>, starved: Option<Alarm>) {
        let was_blocked = self.is_blocked();
        (self.held, self.starved) = (held, starved);
        if self.is_blocked() == was_blocked || !self.is_open() {
            return;
        }
        let reason = held.or(starved).map(Alarm::reason);
        if let Some(reason) = reason {
            tracing::info!(
                "holding the publishes of the connection from {}: {reason}",
                self.terms.peer.address
            );
        }
        if self.terms.hears_blocked {
            let blocked = |reason| Method::ConnectionBlocked { reason };
            self.output.method(0, reason.map_or(Method::ConnectionUnblocked {}, blocked));
        }
    }

    #[inline]
    fn handle_event(&mut self, Event { channel, kind }: Event) {
        if matches!(self.phase, Phase::Dismissed | Phase::Closed) {
            return;
        }
        match kind {
            EventKind::Delivered { consumer, deliveries, .. } => self.deliver(channel, &consumer, deliveries),
            EventKind::Streamed(streamed) => self.stream(channel, &streamed),
            EventKind::Confirmed { tag, multiple, accepted: true } => {
                self.output.method(channel, Method::BasicAck { delivery_tag: tag.0, multiple });
            }
            EventKind::Confirmed { tag, multiple, accepted: false } => {
                self.output
                    .method(channel, Method::BasicNack { delivery_tag: tag.0, multiple, requeue: true });
            }
            EventKind::Returned(message) => {
                let (code, text) = (ReplyCode::NoRoute as u16, ReplyCode::NoRoute.as_str().as_bytes());
                self.send_message(channel, &message, |Parts { exchange, routing_key, .. }| {
                    Method::BasicReturn { code, text, exchange, routing_key }
                });
            }
            EventKind::Cancelled { consumer } if self.terms.hears_cancels => {
                self.output.method(channel, Method::BasicCancel { consumer_tag: &consumer, nowait: true });
            }
            EventKind::Cancelled { .. } => {}
            EventKind::Evicted(reason) => {
                tracing::info!("closing the connection from {}: {reason:?}", self.terms.peer.address);
                self.dismiss(&Fault::forced(&reason));
            }
            EventKind::Held(alarm) => self.block(alarm, self.starved),
            EventKind::Replied(label, reply) => self.reply(channel, label.into(), &reply),
            EventKind::Refused(label, refusal) => self.refuse(channel, label.into(), &refusal),
        }
    }

    #[inline(never)]
    fn deliver(&mut self, channel: ChannelNumber, consumer_tag: &str, deliveries: Vec<Delivery>) {
        for Delivery { tag: DeliveryTag(delivery_tag), redelivered, message, .. } in &deliveries {
            let (delivery_tag, redelivered) = (*delivery_tag, *redelivered);
            self.send_message(channel, message, |Parts { exchange, routing_key, .. }| Method::BasicDeliver {
                consumer_tag,
                delivery_tag,
                redelivered,
                exchange,
                routing_key,
            });
        }
    }

    #[inline(never)]
    fn stream(&mut self, channel: ChannelNumber, Streamed { consumer, first_tag, portion }: &Streamed) {
        let &Portion { partition, ref messages, redelivered, .. } = portion;
        let (mut stamper, consumer_tag) = (Stamper::new(partition), &**consumer);
        for ((offset, message), delivery_tag) in messages.iter().zip(first_tag.0..) {
            let Parts { exchange, routing_key, properties, body, .. } = message.parts();
            self.output.method(
                channel,
                Method::BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key },
            );
            self.output.content(channel, stamper.stamp(properties, *offset), message, body);
        }
    }

    #[inline(always)]
    fn send_message<'a>(
        &mut self,
        channel: ChannelNumber,
        message: &'a Message,
        method: impl FnOnce(Parts<'a>) -> Method<'a>,
    ) {
        let parts = message.parts();
        self.output.method(channel, method(parts));
        self.output.content(channel, parts.properties, message, parts.body);
    }

    #[inline(never)]
    fn reply(&mut self, channel: ChannelNumber, asked: Asked, reply: &Reply) {
        let method = match (asked.method, reply) {
            _ if asked.nowait => return,
            (MethodId::ConnectionOpen, _) => Method::ConnectionOpenOk {},
            (MethodId::ConnectionClose, _) => {
                self.phase = Phase::Closed;
                Method::ConnectionCloseOk {}
            }
            (MethodId::ConnectionUpdateSecret, _) => Method::ConnectionUpdateSecretOk {},
            (MethodId::ChannelOpen, _) => Method::ChannelOpenOk {},
            (MethodId::ChannelFlow, _) => Method::ChannelFlowOk { active: true },
            (MethodId::ChannelClose, _) => Method::ChannelCloseOk {},
            (MethodId::AccessRequest, _) => Method::AccessRequestOk { ticket: 1 },
            (MethodId::ExchangeDeclare, _) => Method::ExchangeDeclareOk {},
            (MethodId::ExchangeDelete, _) => Method::ExchangeDeleteOk {},
            (MethodId::ExchangeBind, _) => Method::ExchangeBindOk {},
            (MethodId::ExchangeUnbind, _) => Method::ExchangeUnbindOk {},
            (MethodId::QueueBind, _) => Method::QueueBindOk {},
            (MethodId::QueueUnbind, _) => Method::QueueUnbindOk {},
            (MethodId::BasicQos, _) => Method::BasicQosOk {},
            (MethodId::BasicRecover, _) => Method::BasicRecoverOk {},
            (MethodId::ConfirmSelect, _) => Method::ConfirmSelectOk {},
            (MethodId::TxSelect, _) => Method::TxSelectOk {},
            (MethodId::TxCommit, _) => Method::TxCommitOk {},
            (MethodId::TxRollback, _) => Method::TxRollbackOk {},
            (MethodId::QueuePurge, Reply::Dropped(messages)) => {
                Method::QueuePurgeOk { messages: count(*messages) }
            }
            (MethodId::QueueDelete, Reply::Dropped(messages)) => {
                Method::QueueDeleteOk { messages: count(*messages) }
            }
            (MethodId::BasicConsume, Reply::Consumer(tag)) => Method::BasicConsumeOk { consumer_tag: tag },
            (MethodId::BasicCancel, Reply::Consumer(tag)) => Method::BasicCancelOk { consumer_tag: tag },
            (_, Reply::Queue { name, ready, consumers, .. }) => {
                Method::QueueDeclareOk { queue: name, messages: count(*ready), consumers: count(*consumers) }
            }
            (_, Reply::Empty) => Method::BasicGetEmpty {},
            (_, Reply::Got { delivery: Delivery { tag, redelivered, message, .. }, ready }) => {
                return self.send_message(channel, message, |Parts { exchange, routing_key, .. }| {
                    Method::BasicGetOk {
                        delivery_tag: tag.0,
                        redelivered: *redelivered,
                        exchange,
                        routing_key,
                        messages: count(*ready),
                    }
                });
            }
            (method, reply) => unreachable!("{reply:?} does not answer {method:?}"),
        };
        self.output.method(channel, method);
    }

    #[inline(never)]
    fn refuse(&mut self, number: ChannelNumber, asked: Asked, refusal: &Refusal) {
        let fault = Fault::refused(refusal, asked.method, &self.terms.vhost);
        if !fault.code.spares_connection() {
            return self.dismiss(&fault);
        }
        tracing::info!(
            "closing channel {number} of the connection from {}: {fault}",
            self.terms.peer.address
        );
        let channel = self.channels.entry(number).or_default();
        channel.assembly.abandon(&mut self.bodies);
        channel.closing = true;
        self.output.method(number, fault.close_channel());
    }
}
