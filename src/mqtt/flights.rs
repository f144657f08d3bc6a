//! The exchanges that the broker has begun: packet ids, the client's answers, and what makes QoS 2 exactly once.
//!
//! In a durable session a publish of QoS 2 is sent only once a row has its packet id. At PUBREC that row changes, in one step
//! with the ack to the queue. So after any crash the message is sent again with the same id, or only released.

use std::collections::VecDeque;
use std::num::NonZeroU32;

use bytes::Bytes;
use foldhash::HashMap;
use rmqtt_codec::types::QoS;
use rmqtt_codec::v5::{Packet, PublishAck, PublishAck2Reason};
use serde::{Deserialize, Serialize};

use super::codec::{PacketId, second_ack};
use super::connection::{Connection, Owed};
use super::content::Content;
use super::outbound::{Manner, Outgoing, Source};
use super::session::{edit_nothing, encode};
use super::{PLAIN, ROUTINE, SURE};
use crate::model::{Command, DeliveryTag, Message};

/// The most publishes that are under way to one client, whatever its Receive Maximum.
pub const WINDOW: u16 = 1024;
/// No more messages are copied to rows while those hold this much, and no retained one that is larger ever is.
const MAX_IN_ROWS: usize = 64 << 10;

#[derive(Default)]
pub struct Flights {
    under_way: HashMap<PacketId, Flight>,
    /// Those that the last connection has left, in order, until their messages turn up.
    unfinished: VecDeque<Unfinished>,
    last_id: u16,
    /// The number of the next row, and the size of the messages in rows.
    next_row: u64,
    in_rows: usize,
}

/// A publish that the client has yet to finish with.
struct Flight {
    awaits: Awaits,
    /// While it is still in its queue.
    tag: Option<DeliveryTag>,
    /// With the size of the message in it.
    row: Option<(u64, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaits {
    Ack,
    Received,
    Complete,
}

struct Unfinished {
    row: u64,
    id: PacketId,
    manner: Manner,
    /// None if its row has the message.
    digest: Option<u128>,
}

/// A flight's row. It is stored: see `docs/storage.md` before changing it.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    id: PacketId,
    /// None if all that is left is to release it.
    publish: Option<SentPublish>,
}

#[derive(Serialize, Deserialize)]
struct SentPublish {
    qos: u8,
    retain: bool,
    subscription_ids: Vec<NonZeroU32>,
    message: Kept,
}

#[derive(Serialize, Deserialize)]
enum Kept {
    /// It comes again in its order, and is known by this digest.
    InQueue(u128),
    /// One that is retained or shared would not come to this client again.
    Here { seconds_left: u32, bytes: Bytes },
}

impl Flights {
    /// The id and the manner with which a message was sent on the last connection, if it was.
    pub fn find_unfinished(&self, source: &Source, content: &Content<'_>) -> Option<(PacketId, &Manner)> {
        let found = match source {
            _ if self.unfinished.is_empty() => None,
            Source::Row(id) => self.unfinished.iter().find(|old| old.id == *id),
            Source::Session { redelivered: true, .. } => {
                let digest = Some(content.digest());
                self.unfinished.iter().find(|old| old.digest == digest)
            }
            _ => None,
        };
        found.map(|old| (old.id, &old.manner))
    }

    fn free_id(&mut self) -> PacketId {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            let is_free = |id: &PacketId| {
                !self.under_way.contains_key(id) && self.unfinished.iter().all(|old| old.id != *id)
            };
            if let Some(id) = PacketId::new(self.last_id).filter(is_free) {
                return id;
            }
        }
    }

    /// The row that `id` has had, or else a new one.
    fn row_for(&mut self, id: PacketId) -> u64 {
        let old =
            self.unfinished.iter().position(|old| old.id == id).and_then(|at| self.unfinished.remove(at));
        self.next_row += u64::from(old.is_none());
        old.map_or(self.next_row - 1, |old| old.row)
    }
}

impl Connection {
    /// Takes up the exchanges that the last connection has left. Each row is written again, since it may not be safe yet.
    pub(super) fn take_up(&mut self, rows: Vec<(u64, Sent)>) {
        for (row, Sent { id, publish }) in rows {
            self.flights.next_row = row + 1;
            let unfinished = publish.and_then(|SentPublish { qos, retain, subscription_ids, message }| {
                let manner = Manner { qos: qos.try_into().ok()?, retain, subscription_ids };
                let digest = match message {
                    Kept::InQueue(digest) => Some(digest),
                    Kept::Here { seconds_left, bytes } => {
                        self.outbound.push(Message::from_bytes(&bytes).ok()?, seconds_left, Source::Row(id));
                        None
                    }
                };
                Some(Unfinished { row, id, manner, digest })
            });
            match unfinished {
                Some(unfinished) => self.flights.unfinished.push_back(unfinished),
                None => self.release(id, Some(row), None),
            }
        }
    }

    pub(super) fn is_window_full(&self) -> bool {
        self.flights.under_way.len() >= self.terms.receive_max.min(WINDOW).into()
            || self.flights.in_rows >= MAX_IN_ROWS
    }

    pub(super) fn launch(&mut self, mut outgoing: Outgoing, source: &Source) {
        if let Source::Session { redelivered: false, .. } = source {
            // Those that have not come again by now have expired or been dropped. The client may still have their ids.
            while let Some(Unfinished { row, id, .. }) = self.flights.unfinished.pop_front() {
                self.release(id, Some(row), None);
            }
        }
        let tag = source.tag();
        let awaits = match outgoing.manner.qos {
            QoS::AtMostOnce => {
                tag.into_iter().for_each(|tag| self.requests.ack(SURE, ROUTINE, tag));
                return self.stage(Vec::new(), outgoing);
            }
            QoS::AtLeastOnce => Awaits::Ack,
            QoS::ExactlyOnce => Awaits::Received,
        };
        let id = *outgoing.id.get_or_insert_with(|| self.flights.free_id());
        let (mut flight, mut step) = (Flight { awaits, tag, row: None }, Vec::new());
        let size = outgoing.message.as_bytes().len();
        match (source, awaits) {
            (Source::Session { redelivered, .. } | Source::Shared { redelivered, .. }, Awaits::Ack) => {
                outgoing.dup |= redelivered
            }
            (Source::Retained(_), Awaits::Ack) if size > MAX_IN_ROWS => {}
            _ if self.session.is_durable => {
                let message = match source {
                    Source::Session { .. } => Some(Kept::InQueue(Content::of(&outgoing.message).digest())),
                    Source::Retained(_) if size > MAX_IN_ROWS => None,
                    _ => {
                        let bytes = Bytes::from_owner(outgoing.message.clone());
                        Some(Kept::Here { seconds_left: outgoing.expires.seconds_left(), bytes })
                    }
                };
                let (row, held) =
                    (self.flights.row_for(id), if let Some(Kept::Here { .. }) = message { size } else { 0 });
                let Manner { qos, retain, subscription_ids } = outgoing.manner.clone();
                let publish =
                    message.map(|message| SentPublish { qos: qos.into(), retain, subscription_ids, message });
                step.push(self.session.edit_sent(row, Some(encode(&Sent { id, publish }))).into());
                self.flights.in_rows += held;
                flight.row = Some((row, held));
            }
            _ => {}
        }
        // One of QoS 2 must have left its group for good before it is sent, or another member could get it too.
        if let Some(tag) =
            flight.tag.take_if(|_| awaits == Awaits::Received && matches!(source, Source::Shared { .. }))
        {
            step.extend(step.is_empty().then(|| edit_nothing().into()));
            step.push(Command::Ack(tag..tag + 1));
        }
        self.flights.under_way.insert(id, flight);
        self.stage(step, outgoing);
    }

    pub(super) fn take_ack(&mut self, id: PacketId) {
        self.finish(id, |awaits| awaits == Awaits::Ack);
    }

    pub(super) fn take_complete(&mut self, id: PacketId) {
        self.finish(id, |awaits| awaits == Awaits::Complete);
    }

    pub(super) fn take_received(&mut self, PublishAck { packet_id: id, reason_code, .. }: &PublishAck) {
        if u8::from(*reason_code) >= 0x80 {
            self.finish(*id, |awaits| awaits == Awaits::Received);
        } else if let Some(Flight { tag, row, .. }) = self.land(*id, |awaits| awaits != Awaits::Ack) {
            self.release(*id, row.map(|(row, _)| row), tag);
        }
    }

    /// Ends a flight that the client will never hear of.
    pub(super) fn abandon(&mut self, id: PacketId) {
        self.finish(id, |_| true);
    }

    /// The client forgets the id once it hears, so the message must be gone for good by then.
    fn release(&mut self, id: PacketId, row: Option<u64>, tag: Option<DeliveryTag>) {
        self.flights
            .under_way
            .insert(id, Flight { awaits: Awaits::Complete, tag: None, row: row.map(|row| (row, 0)) });
        let edit =
            row.map(|row| self.session.edit_sent(row, Some(encode(&Sent { id, publish: None }))).into());
        let (ack, release) =
            (tag.map(|tag| Command::Ack(tag..tag + 1)), second_ack(id, PublishAck2Reason::Success));
        self.confirm(edit.into_iter().chain(ack), 0, Owed::Packet(Box::new(Packet::PublishRelease(release))));
    }

    fn finish(&mut self, id: PacketId, is_due: fn(Awaits) -> bool) {
        let Some(Flight { tag, row, .. }) = self.land(id, is_due) else { return };
        tag.into_iter().for_each(|tag| self.requests.ack(SURE, ROUTINE, tag));
        row.into_iter()
            .for_each(|(row, _)| self.requests.ask(PLAIN, ROUTINE, self.session.edit_sent(row, None)));
    }

    /// Takes a flight out. An answer that fits none may be one to the last connection.
    fn land(&mut self, id: PacketId, is_due: fn(Awaits) -> bool) -> Option<Flight> {
        let Flights { under_way, in_rows, .. } = &mut self.flights;
        let flight = under_way
            .get(&id)
            .is_some_and(|flight| is_due(flight.awaits))
            .then(|| under_way.remove(&id))??;
        if under_way.is_empty() {
            under_way.shrink_to_fit();
        }
        *in_rows -= flight.row.map_or(0, |(_, size)| size);
        Some(flight)
    }
}
