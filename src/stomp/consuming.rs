//! SUBSCRIBE and UNSUBSCRIBE, MESSAGE, ACK and NACK.

use std::mem;
use std::ops::Range;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::BufMut;
use foldhash::HashMap;
use md5::{Digest, Md5};
use rangemap::RangeSet;

use super::codec::{Frame, Head, Version};
use super::connection::Connection;
use super::destination::{Destination, Origin};
use super::fault::Fault;
use super::sending::declaration;
use super::{arguments, content};
use crate::auth::generated_name;
use crate::model::{
    self, Binding, Call, Command, Control, Delivery, DeliveryTag, Message, Name, PartitionNumber,
    PrefetchScope, QueueDefinition, Resource, STREAM_OFFSET, STREAM_PARTITION, Sequence, Streamed, TableBuf,
    Topology, Verdict, resource_name,
};

const QUEUES: &str = "stomp-subscription-";

#[derive(Default)]
pub struct Consuming {
    /// By consumer tag. One that has ended stays for as long as it has unacked messages.
    subscriptions: HashMap<Name, Subscription>,
    /// The tag for each id in use. A tag is never used again, so nothing for an old subscription reaches its namesake.
    tags: HashMap<Name, Name>,
    made: u64,
    /// The queue behind each `/temp-queue`.
    reply_queues: HashMap<Name, Name>,
}

struct Subscription {
    /// As its client has given it, if at all.
    id: Option<Name>,
    mode: Mode,
    /// If it is to a topic or an exchange.
    own_queue: Option<Name>,
    unacked: RangeSet<u64>,
    /// As the engine has answered.
    has_begun: bool,
    has_ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Auto,
    Cumulative,
    Individual,
}

pub struct Settlement {
    consumer: Name,
    tag: u64,
    verdict: Verdict,
}

/// RabbitMQ's name for the queue of a durable subscription, so that an imported one is found: the digest of the two as an
/// Erlang term.
fn durable_queue(key: &str, id: &str) -> Name {
    let mut term = b"\x83h\x02".to_vec();
    for text in [key, id] {
        term.put_u8(b'k');
        term.put_u16(text.len() as u16);
        term.put_slice(text.as_bytes());
    }
    format!("{QUEUES}{}", BASE64_URL_SAFE_NO_PAD.encode(Md5::digest(term))).into()
}

fn is_durable(frame: &Frame<'_>) -> Result<bool, Fault> {
    Ok(frame.flag("durable")?.or(frame.flag("persistent")?) == Some(true))
}

/// The queue for a subscription to a topic or an exchange with this key.
fn own_queue(frame: &Frame<'_>, key: &str) -> Result<Name, Fault> {
    content::short(frame, "x-queue-name")?;
    Ok(match frame.get("x-queue-name") {
        Some(name) => resource_name(name),
        None if is_durable(frame)? => durable_queue(key, frame.require("id")?),
        None => generated_name(QUEUES),
    })
}

/// In 1.0 a subscription may go by its destination.
fn id_of<'a>(frame: &'a Frame<'_>) -> Result<&'a str, Fault> {
    content::short(frame, "id")?;
    frame.get("id").or(frame.get("destination")).map_or_else(|| frame.require("id"), Ok)
}

impl Consuming {
    /// The engine has answered a subscribe or a cancel.
    pub fn note_answer(&mut self, consumer: &Name) {
        let Some(subscription) = self.subscriptions.get_mut(consumer) else { return };
        subscription.has_ended = mem::replace(&mut subscription.has_begun, true);
        if subscription.has_ended && subscription.unacked.is_empty() {
            self.subscriptions.remove(consumer);
        }
    }

    fn add(&mut self, key: &str, id: Option<&str>, mode: Mode, own_queue: Option<Name>) -> Name {
        self.made += 1;
        let tag = Name::from(format!("T_{key}.{}", self.made));
        self.tags.insert(key.into(), tag.clone());
        self.subscriptions.insert(
            tag.clone(),
            Subscription {
                id: id.map(Into::into),
                mode,
                own_queue,
                unacked: RangeSet::new(),
                has_begun: false,
                has_ended: false,
            },
        );
        tag
    }

    /// The consumer's tag, if it has this message unacked.
    fn holder(&self, consumer: &str, tag: u64) -> Result<&Name, Fault> {
        let found = self
            .subscriptions
            .get_key_value(consumer)
            .filter(|(_, subscription)| subscription.unacked.contains(&tag));
        let settled = || {
            Fault::new(
                "Invalid header",
                format_args!("message {tag} of '{consumer}' has been settled, or needs no ACK"),
            )
        };
        found.map(|(consumer, _)| consumer).ok_or_else(settled)
    }

    /// Adds the commands for an ACK or a NACK.
    pub fn settle(
        &mut self,
        Settlement { consumer, tag, verdict }: Settlement,
        commands: &mut Vec<Command>,
    ) -> Result<(), Fault> {
        self.holder(&consumer, tag)?;
        let Subscription { mode, unacked, has_ended, .. } =
            self.subscriptions.get_mut(&consumer).expect("it holds the message");
        let covered = if *mode == Mode::Cumulative { 0..tag + 1 } else { tag..tag + 1 };
        for Range { start, end } in unacked.overlapping(&covered) {
            let tags = covered.start.max(*start)..covered.end.min(*end);
            match verdict {
                Verdict::Ack => commands.push(Command::Ack(DeliveryTag(tags.start)..DeliveryTag(tags.end))),
                _ => commands.extend(tags.map(|tag| Command::Settle {
                    tag: DeliveryTag(tag),
                    multiple: false,
                    verdict,
                })),
            }
        }
        unacked.remove(covered);
        if *has_ended && unacked.is_empty() {
            self.subscriptions.remove(&consumer);
        }
        Ok(())
    }
}

impl Connection {
    pub(super) fn subscribe(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let (destination, id) = (Destination::parse(frame.require("destination")?)?, id_of(frame)?);
        if self.consuming.tags.contains_key(id) {
            return Err(Fault::new(
                "Duplicated subscription identifier",
                format_args!("there is a subscription '{id}' already"),
            ));
        }
        let mode = match frame.get("ack").unwrap_or("auto") {
            "auto" => Mode::Auto,
            "client" => Mode::Cumulative,
            "client-individual" => Mode::Individual,
            other => return Err(Fault::header("ack", other, "auto, client or client-individual")),
        };
        let (count, arguments) =
            (frame.parse("prefetch-count", "from 0 to 65535")?.unwrap_or(0), arguments::of_consumer(frame)?);
        let queue = match &destination {
            Destination::Queue(name) => self.declare_once(frame, name).map(|()| Name::from(&**name))?,
            Destination::Existing(name) => Name::from(&**name),
            Destination::Topic(_) | Destination::Exchange(..) => {
                let (exchange, key) = destination.route();
                let queue = own_queue(frame, key)?;
                let mut declaration = declaration(frame, queue.clone(), false, true)?;
                // One that nobody else knows of goes with its connection, also if the binding is refused.
                if let Topology::DeclareQueue { definition, exclusive, .. } = &mut declaration {
                    *exclusive |= !definition.durable && frame.get("x-queue-name").is_none();
                }
                let (source, destination) = (exchange.into(), Resource::Queue(queue.clone()));
                self.ask(declaration);
                self.ask(Topology::Bind(Binding {
                    source,
                    destination,
                    key: key.into(),
                    arguments: TableBuf::default(),
                }));
                queue
            }
        };
        let is_own = matches!(destination, Destination::Topic(_) | Destination::Exchange(..));
        let tag = self.consuming.add(id, frame.get("id"), mode, is_own.then(|| queue.clone()));
        self.ask(Control::SetPrefetch { count, scope: PrefetchScope::NewConsumers });
        self.consume(queue, tag, mode, arguments);
        Ok(())
    }

    fn consume(&mut self, queue: Name, tag: Name, mode: Mode, arguments: TableBuf) {
        let no_ack = mode == Mode::Auto;
        self.ask(Call::Subscribe(model::Subscription {
            queue,
            tag,
            no_ack,
            exclusive: false,
            creates_queue: false,
            arguments,
        }));
    }

    /// The queue behind a `/temp-queue`. Its messages come as those of a subscription with the `address` for an id.
    pub(super) fn reply_queue(&mut self, address: &str) -> Name {
        if let Some(known) = self.consuming.reply_queues.get(address) {
            return known.clone();
        }
        let (name, arguments) = (generated_name("amq.gen-"), TableBuf::default());
        let definition = QueueDefinition { name: name.clone(), durable: false, auto_delete: true, arguments };
        self.ask(Topology::DeclareQueue { definition, exclusive: true, server_named: true });
        let tag = self.consuming.add(address, Some(address), Mode::Auto, None);
        self.consume(name.clone(), tag, Mode::Auto, TableBuf::default());
        self.consuming.reply_queues.insert(address.into(), name.clone());
        name
    }

    pub(super) fn unsubscribe(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let (id, deletes) = (id_of(frame)?, is_durable(frame)?);
        let missing = || Fault::new("No subscription found", format_args!("there is no subscription '{id}'"));
        let tag = self.consuming.tags.remove(id).ok_or_else(missing)?;
        self.consuming.reply_queues.remove(id);
        let ended =
            self.consuming.subscriptions.get(&tag).and_then(|subscription| subscription.own_queue.clone());
        self.ask(Call::Cancel { tag });
        if let Some(name) = ended.filter(|_| deletes) {
            self.ask(Topology::DeleteQueue { name, if_unused: false, if_empty: false });
        }
        Ok(())
    }

    pub(super) fn settle(&mut self, frame: &Frame<'_>, verdict: Verdict) -> Result<(), Fault> {
        let [name, other] =
            if self.terms.version == Version::V12 { ["id", "message-id"] } else { ["message-id", "id"] };
        let id = frame.get(name).or(frame.get(other)).map_or_else(|| frame.require(name), Ok)?;
        let mut parts = id.rsplitn(3, "@@");
        let (tag, session, consumer) =
            (parts.next().and_then(|tag| tag.parse().ok()), parts.next(), parts.next());
        let Some((tag, consumer)) = tag.zip(consumer).filter(|_| session == Some(&self.terms.session)) else {
            return Err(Fault::header(name, id, "that of a message on this connection"));
        };
        let settlement = Settlement { consumer: self.consuming.holder(consumer, tag)?.clone(), tag, verdict };
        if let Some(transaction) = frame.get("transaction") {
            return self.sending.defer(transaction, settlement);
        }
        let mut commands = Vec::new();
        self.consuming.settle(settlement, &mut commands)?;
        commands.into_iter().for_each(|command| self.ask(command));
        Ok(())
    }

    pub(super) fn deliver(&mut self, consumer: &Name, deliveries: &[Delivery]) {
        for Delivery { tag, redelivered, message, .. } in deliveries {
            self.write_message(consumer, tag.0, *redelivered, message, None);
        }
    }

    pub(super) fn stream(&mut self, Streamed { consumer, first_tag, portion }: &Streamed) {
        for ((offset, message), tag) in portion.messages.iter().zip(first_tag.0..) {
            self.write_message(
                consumer,
                tag,
                portion.redelivered,
                message,
                Some((portion.partition, *offset)),
            );
        }
    }

    fn write_message(
        &mut self,
        consumer: &Name,
        tag: u64,
        redelivered: bool,
        message: &Message,
        position: Option<(PartitionNumber, Sequence)>,
    ) {
        let subscription = self
            .consuming
            .subscriptions
            .get_mut(consumer)
            .expect("a subscription stays until it is cancelled");
        let (mut head, id) = (
            Head::new("MESSAGE", self.terms.version),
            format_args!("{consumer}@@{}@@{tag}", self.terms.session),
        );
        subscription.id.iter().for_each(|id| head.put("subscription", id));
        head.put("destination", Origin(message.parts()));
        head.put("message-id", id);
        head.put("redelivered", redelivered);
        if subscription.mode != Mode::Auto {
            subscription.unacked.insert(tag..tag + 1);
            head.put("ack", id);
        }
        if let Some((partition, offset)) = position {
            head.put(STREAM_OFFSET, offset.0);
            head.put(STREAM_PARTITION, partition);
        }
        content::write(message, &mut head, |name| {
            position.is_some() && [STREAM_OFFSET, STREAM_PARTITION].contains(&name)
        });
        self.outlet.send_text(&head.finish(), Some(message), "\0");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_durable_subscription_has_the_queue_that_rabbitmq_gives_it() {
        assert_eq!(&*super::durable_queue("d", "3"), "stomp-subscription-Sbknd4rrjXcfvrqOY7dWSw");
    }
}
