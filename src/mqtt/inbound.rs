//! Publishes from the client.
//!
//! One of QoS 2 is passed on at once, in one step with a row for its packet id. So after any crash the broker has both or
//! neither, and knows the repeat.

use std::collections::VecDeque;
use std::num::NonZeroU16;

use bytestring::ByteString;
use foldhash::HashMap;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{Packet, PublishAck, PublishAck2Reason, PublishAckReason};

use super::codec::{PacketId, ack, second_ack};
use super::connection::{Connection, Owed};
use super::content::to_message;
use super::fault::{Fault, Reason};
use super::session::edit_nothing;
use super::{PLAIN, ROUTINE, retained, topic};
use crate::model::{Command, Message, Request};

/// The broker's Receive Maximum and Topic Alias Maximum.
pub const MAX_UNRELEASED: NonZeroU16 = NonZeroU16::new(8192).unwrap();
pub const MAX_ALIASES: u16 = 1024;

const QUEUE_IS_FULL: &str = "a queue that the message is for is full";

#[derive(Default)]
pub struct Inbound {
    aliases: HashMap<NonZeroU16, ByteString>,
    /// The numbers of the publishes that may yet come back, by where their messages lie. One that comes back is the
    /// last to have lain there, so none needs to be kept.
    returnable: HashMap<usize, u64>,
    returned: VecDeque<u64>,
    taken: u64,
}

/// A publish that is to be acknowledged.
pub struct Taken {
    id: PacketId,
    pub qos: QoS,
    address: usize,
    number: u64,
}

fn address(message: &Message) -> usize {
    message.as_bytes().as_ptr().addr()
}

impl Inbound {
    /// Messages come back in order, and before their confirms.
    pub fn note_returned(&mut self, message: &Message) {
        self.returned.extend(self.returnable.remove(&address(message)));
    }

    /// Forgets a publish, and says whether it had no route.
    fn has_returned(&mut self, Taken { address, number, .. }: &Taken) -> bool {
        if self.returnable.get(address) == Some(number) {
            self.returnable.remove(address);
        }
        if self.returnable.is_empty() {
            self.returnable.shrink_to_fit();
        }
        self.returned.pop_front_if(|first| first == number).is_some()
    }

    fn resolve_alias(&mut self, publish: &mut Publish) -> Result<(), Fault> {
        let Some(properties) = &publish.properties else { return Ok(()) };
        if !properties.subscription_ids.is_empty() {
            return Err(Fault::protocol("a client's PUBLISH has a subscription identifier"));
        }
        let Some(alias) = properties.topic_alias else { return Ok(()) };
        let invalid =
            |why| Fault::new(Reason::TopicAliasInvalid, format_args!("the topic alias {alias} {why}"));
        if alias.get() > MAX_ALIASES {
            return Err(invalid("is above the maximum"));
        } else if publish.topic.is_empty() {
            publish.topic = self.aliases.get(&alias).ok_or_else(|| invalid("stands for nothing"))?.clone();
        } else {
            topic::check_topic(&publish.topic)?;
            // A copy, or it would keep all that was read with it.
            self.aliases.insert(alias, ByteString::from(&*publish.topic));
        }
        Ok(())
    }
}

impl Connection {
    pub(super) fn take_publish(&mut self, mut publish: Publish) -> Result<(), Fault> {
        self.inbound.resolve_alias(&mut publish)?;
        let Self { session, codec, .. } = self;
        let publisher = session.avoids_own.then_some(&*session.client_id);
        let message = to_message(&publish, publisher, self.terms.sizes)?;
        let (size, retain) = (
            message.as_bytes().len(),
            publish.retain.then(|| retained::edit(&publish.topic, &message).into()),
        );
        let Some(id) = publish.packet_id else {
            let publish = Command::Publish { message, mandatory: false };
            match retain {
                None => self.requests.push(Request::new(PLAIN, ROUTINE, publish), size),
                Some(retain) => self.confirm([publish, retain], size, Owed::Nothing),
            }
            return Ok(());
        };

        let (qos, is_latest) = (publish.qos, codec.is_latest());
        let is_exact = qos == QoS::ExactlyOnce;
        let is_repeat = is_exact && !session.received.insert(id);
        if is_exact && is_latest && session.received.len() > MAX_UNRELEASED.get().into() {
            let text = format_args!("more than {MAX_UNRELEASED} publishes of QoS 2 have not been released");
            return Err(Fault::new(Reason::ReceiveMaximumExceeded, text));
        }
        // A repeat waits too, since the first may not be safe yet.
        let edit = || if is_repeat { edit_nothing() } else { session.edit_received(id, true) };
        let row = (is_exact && session.is_durable).then(|| edit().into());
        let (inbound, address) = (&mut self.inbound, address(&message));
        inbound.taken += 1;
        inbound.returnable.extend(is_latest.then_some((address, inbound.taken)));
        let taken = Taken { id, qos, address, number: inbound.taken };
        let fresh = [Some(Command::Publish { message, mandatory: is_latest }), retain]
            .into_iter()
            .flatten()
            .filter(|_| !is_repeat);
        self.confirm(fresh.chain(row), size, Owed::Ack(taken));
        Ok(())
    }

    /// The client may use the id again once it hears, so the row must be gone for good by then.
    pub(super) fn take_release(&mut self, id: PacketId) {
        let is_known = self.session.received.remove(&id);
        let reason = if is_known { PublishAck2Reason::Success } else { PublishAck2Reason::PacketIdNotFound };
        let row = self.session.is_durable.then(|| self.session.edit_received(id, false).into());
        self.confirm(row, 0, Owed::Packet(Box::new(Packet::PublishComplete(second_ack(id, reason)))));
    }

    pub(super) fn acknowledge(&mut self, taken: Taken, is_turned_away: bool) {
        let (is_unrouted, Taken { id, qos, .. }) = (self.inbound.has_returned(&taken), taken);
        let packet = if qos == QoS::ExactlyOnce { Packet::PublishReceived } else { Packet::PublishAck };
        if !is_turned_away {
            let reason =
                if is_unrouted { PublishAckReason::NoMatchingSubscribers } else { PublishAckReason::Success };
            return self.write(packet(ack(id, reason)));
        }
        if !self.codec.is_latest() {
            // An older client can only be disconnected. It then sends the message again.
            return self.dismiss(&Fault::new(Reason::QuotaExceeded, QUEUE_IS_FULL));
        }
        if qos == QoS::ExactlyOnce {
            self.session.received.remove(&id);
        }
        let reason_string = Some(QUEUE_IS_FULL.into());
        self.write(packet(PublishAck { reason_string, ..ack(id, PublishAckReason::QuotaExceeded) }));
    }
}
