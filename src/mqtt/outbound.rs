//! Publishes to the client.
//!
//! A queue routes by keys, so each delivery is held against the subscriptions again, which gives its QoS too. One of QoS 1
//! is acked when the client acks it. One of QoS 2 for a durable session moves from its queue to a row with its packet id
//! before it is sent, so that after any crash it is sent again with that id, or only released.

use std::collections::VecDeque;
use std::num::{NonZeroU16, NonZeroU32};

use bytes::Bytes;
use foldhash::HashMap;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{Packet, PublishAck, PublishAck2Reason, PublishProperties};

use super::codec::{PacketId, bare_publish, second_ack};
use super::connection::{Connection, Owed};
use super::content::Content;
use super::retained::Search;
use super::session::{Sent, SentPublish, Subscription};
use super::{PLAIN, RETAINED, ROUTINE, SURE, topic};
use crate::model::{Call, Command, Delivery, DeliveryTag, Lookup, Message, Name, Query, Scanned, Verdict};

/// The most publishes that are under way to one client, whatever its Receive Maximum.
pub const WINDOW: u16 = 1024;
/// No more move to rows while those hold this much.
const MAX_IN_ROWS: usize = 1 << 20;
/// A SUBACK waits for no more retained messages once those that have been read weigh this much.
const MAX_READ_AHEAD: usize = 1 << 20;
const MAX_ALIASES: u16 = 256;

#[derive(Default)]
pub struct Outbound {
    waiting: VecDeque<Waiting>,
    /// The weight of the deliveries among those, and of all that wait for a confirm.
    weight: usize,
    staged: usize,
    flights: HashMap<PacketId, Flight>,
    last_id: u16,
    /// The number of the next row, and the size of the messages in rows.
    next_row: u64,
    in_rows: usize,
    aliases: HashMap<String, NonZeroU16>,
    searches: VecDeque<Search>,
    /// The search that has asked for a page, and the weight of the retained messages that wait.
    searching: Option<Search>,
    retained: usize,
}

struct Waiting {
    message: Message,
    seconds_left: u32,
    source: Source,
}

enum Source {
    /// With the filter, if it is a shared subscription's.
    Queue {
        tag: DeliveryTag,
        redelivered: bool,
        shared: Option<Name>,
    },
    Retained(Name),
    /// It was under way when the last connection ended.
    Row(u64, PacketId, Box<Manner>),
}

/// How a message is sent.
#[derive(Clone)]
struct Manner {
    qos: QoS,
    retain: bool,
    subscription_ids: Vec<NonZeroU32>,
}

pub struct Outgoing {
    message: Message,
    topic: String,
    manner: Manner,
    seconds_left: u32,
    id: Option<PacketId>,
    dup: bool,
}

/// A publish that the client has yet to finish with.
struct Flight {
    awaits: Awaits,
    /// What holds it meanwhile: its queue, or a row with a message of some size.
    tag: Option<DeliveryTag>,
    row: Option<(u64, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaits {
    Ack,
    Received,
    Complete,
}

impl Manner {
    /// Adds a subscription that matches.
    fn widen(manner: &mut Option<Self>, subscription: &Subscription, content: &Content<'_>) {
        let own =
            manner.get_or_insert(Self { qos: QoS::AtMostOnce, retain: false, subscription_ids: Vec::new() });
        own.qos = own.qos.max(subscription.qos.min(content.qos()));
        own.retain |= subscription.retain_as_published && content.is_retained();
        own.subscription_ids.extend(subscription.id);
    }
}

impl Outbound {
    pub fn backlog(&self) -> usize {
        self.weight
    }

    /// A shared subscription's consumer has its filter for a tag.
    pub fn queue_up(&mut self, consumer: &Name, deliveries: Vec<Delivery>, weight: usize) {
        let shared = topic::shared(consumer).map(|_| consumer);
        self.weight += weight;
        self.waiting.extend(deliveries.into_iter().map(
            |Delivery { tag, redelivered, seconds_left, message }| Waiting {
                message,
                seconds_left,
                source: Source::Queue { tag, redelivered, shared: shared.cloned() },
            },
        ));
    }

    pub fn search(&mut self, filter: Name) {
        self.searches.retain(|search| search.filter != filter);
        self.searches.push_back(Search::new(filter));
    }

    pub fn take_retained(&mut self, page: &[Scanned]) {
        let Some(mut search) = self.searching.take().filter(|_| !page.is_empty()) else { return };
        let (filter, before) = (search.filter.clone(), self.waiting.len());
        let waiting = |(message, seconds_left)| Waiting {
            message,
            seconds_left,
            source: Source::Retained(filter.clone()),
        };
        self.waiting.extend(search.take(page).map(waiting));
        self.retained +=
            self.waiting.range(before..).map(|new| Delivery::weight_of(&new.message)).sum::<usize>();
        self.searches.push_front(search);
    }

    fn free_id(&mut self) -> PacketId {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if let Some(id) = PacketId::new(self.last_id).filter(|id| !self.flights.contains_key(id)) {
                return id;
            }
        }
    }
}

impl Connection {
    /// Takes up the exchanges that the last connection has left. Each row is written again, since it may not be safe yet.
    pub(super) fn take_up(&mut self, rows: Vec<(u64, Sent)>) {
        for (number, Sent { id, publish }) in rows {
            self.outbound.next_row = number + 1;
            let publish =
                publish.and_then(|SentPublish { qos, retain, subscription_ids, seconds_left, message }| {
                    let source = Source::Row(
                        number,
                        id,
                        Box::new(Manner { qos: qos.try_into().ok()?, retain, subscription_ids }),
                    );
                    Some(Waiting { message: Message::from_bytes(&message).ok()?, seconds_left, source })
                });
            match publish {
                Some(waiting) => self.outbound.waiting.push_back(waiting),
                None => {
                    self.release(id, Flight { awaits: Awaits::Complete, tag: None, row: Some((number, 0)) })
                }
            }
        }
    }

    /// Sends what waits, for as long as the client has room.
    pub(super) fn send_on(&mut self) {
        while let Some(next) = self.outbound.waiting.front() {
            let plan = self.plan(next);
            let Outbound { flights, in_rows, .. } = &self.outbound;
            let is_full =
                flights.len() >= self.terms.receive_max.min(WINDOW).into() || *in_rows >= MAX_IN_ROWS;
            if is_full && plan.as_ref().is_some_and(|(_, manner)| manner.qos != QoS::AtMostOnce) {
                break;
            }
            let next = self.outbound.waiting.pop_front().expect("it was just looked at");
            match next.source {
                Source::Queue { .. } => self.outbound.weight -= Delivery::weight_of(&next.message),
                Source::Retained(_) => self.outbound.retained -= Delivery::weight_of(&next.message),
                Source::Row(..) => {}
            }
            match plan {
                Some((topic, manner)) => self.send(next, topic, manner),
                None => self.pass_over(next.source),
            }
        }
        if self.outbound.waiting.is_empty() {
            self.outbound.waiting = VecDeque::new();
        }
        if self.outbound.retained == 0 {
            self.search_on();
        }
    }

    /// Asks for the next page of retained messages, if there is room. Returns whether one is on its way.
    pub(super) fn search_on(&mut self) -> bool {
        let Outbound { searches, searching, retained, .. } = &mut self.outbound;
        if *retained < MAX_READ_AHEAD
            && searching.is_none()
            && let Some(search) = searches.pop_front()
        {
            searches.shrink_to(2 * searches.len());
            let query = Query::In(self.terms.vhost.clone(), Lookup::Rows(searching.insert(search).scan()));
            self.requests.ask(PLAIN, RETAINED, Call::List(query));
        }
        searching.is_some()
    }

    /// None if no subscription wants it.
    fn plan(&self, Waiting { message, source, .. }: &Waiting) -> Option<(String, Manner)> {
        let (content, session, mut manner) = (Content::of(message), &self.session, None);
        let topic = content.topic()?;
        let mut widen = |subscription: &Subscription| Manner::widen(&mut manner, subscription, &content);
        match source {
            Source::Queue { shared: None, .. } => {
                topic::find(&session.subscriptions, &topic, &mut |subscription| {
                    if !(subscription.no_local && content.is_from(&session.client_id)) {
                        widen(subscription);
                    }
                })
            }
            Source::Queue { shared: Some(filter), .. } => widen(
                session
                    .get(filter)
                    .filter(|_| topic::shared(filter).is_some_and(|own| topic::matches(own, &topic)))?,
            ),
            Source::Retained(filter) => {
                widen(session.get(filter)?);
                manner.as_mut()?.retain = true;
            }
            Source::Row(_, _, stored) => manner = Some(Manner::clone(stored)),
        }
        Some((topic, manner?))
    }

    fn pass_over(&mut self, source: Source) {
        match source {
            // The client has left the group, and another member gets it.
            Source::Queue { tag, shared: Some(filter), .. } if self.session.get(&filter).is_none() => self
                .requests
                .ask(SURE, ROUTINE, Command::Settle { tag, multiple: false, verdict: Verdict::Requeue }),
            Source::Queue { tag, .. } => self.requests.ack(SURE, ROUTINE, tag),
            Source::Retained(_) => {}
            Source::Row(number, ..) => {
                self.requests.ask(PLAIN, ROUTINE, self.session.edit_sent(number, None))
            }
        }
    }

    fn send(&mut self, Waiting { message, seconds_left, source }: Waiting, topic: String, manner: Manner) {
        let (tag, resumed, dup) = match source {
            // One of QoS 2 that has been sent before is in a row.
            Source::Queue { tag, redelivered, .. } => {
                (Some(tag), None, redelivered && manner.qos == QoS::AtLeastOnce)
            }
            Source::Retained(_) => (None, None, false),
            Source::Row(number, id, _) => (None, Some((number, id)), true),
        };
        let mut outgoing = Outgoing { message, topic, manner, seconds_left, id: None, dup };
        let awaits = match outgoing.manner.qos {
            QoS::AtMostOnce => {
                tag.into_iter().for_each(|tag| self.requests.ack(SURE, ROUTINE, tag));
                return self.stage(Vec::new(), outgoing);
            }
            QoS::AtLeastOnce => Awaits::Ack,
            QoS::ExactlyOnce => Awaits::Received,
        };
        let outbound = &mut self.outbound;
        let id = *outgoing.id.insert(resumed.map_or_else(|| outbound.free_id(), |(_, id)| id));
        if !self.session.is_durable || awaits == Awaits::Ack && tag.is_some() {
            // One of QoS 2 must not go to another member of a group if this one is lost.
            let held = tag.filter(|_| awaits == Awaits::Ack);
            outbound.flights.insert(id, Flight { awaits, tag: held, row: None });
            tag.filter(|_| held.is_none()).into_iter().for_each(|tag| self.requests.ack(SURE, ROUTINE, tag));
            return self.stage(Vec::new(), outgoing);
        }

        let (number, size) =
            (resumed.map_or(outbound.next_row, |(number, _)| number), outgoing.message.as_bytes().len());
        outbound.next_row = outbound.next_row.max(number + 1);
        outbound.in_rows += size;
        outbound.flights.insert(id, Flight { awaits, tag: None, row: Some((number, size)) });
        let Manner { qos, retain, subscription_ids } = outgoing.manner.clone();
        let message = Bytes::from_owner(outgoing.message.clone());
        let publish = Some(SentPublish { qos: qos.into(), retain, subscription_ids, seconds_left, message });
        let row = self.session.edit_sent(number, Some(&Sent { id, publish })).into();
        self.stage([row].into_iter().chain(tag.map(|tag| Command::Ack(tag..tag + 1))).collect(), outgoing);
    }

    /// Writes it once the `step` is safe, and after those that were staged before.
    fn stage(&mut self, step: Vec<Command>, outgoing: Outgoing) {
        if step.is_empty() && self.outbound.staged == 0 {
            return self.write_outgoing(outgoing);
        }
        let weight = Delivery::weight_of(&outgoing.message);
        self.outbound.staged += 1;
        self.outbound.weight += weight;
        self.confirm(step, weight, Owed::Publish(Box::new(outgoing)));
    }

    pub(super) fn write_staged(&mut self, outgoing: Outgoing) {
        self.outbound.staged -= 1;
        self.outbound.weight -= Delivery::weight_of(&outgoing.message);
        self.write_outgoing(outgoing);
    }

    fn write_outgoing(&mut self, Outgoing { message, topic, manner, seconds_left, id, dup }: Outgoing) {
        let aliases = &mut self.outbound.aliases;
        let known = aliases.get(&topic).copied();
        let has_room = known.is_none() && aliases.len() < self.terms.max_aliases.min(MAX_ALIASES).into();
        let new = NonZeroU16::new(aliases.len() as u16 + 1)
            .filter(|_| has_room)
            .map(|alias| (topic.clone(), alias));
        let properties = self.codec.is_latest().then(|| PublishProperties {
            topic_alias: known.or(new.as_ref().map(|(_, alias)| *alias)),
            subscription_ids: manner.subscription_ids,
            ..Content::of(&message).properties(seconds_left)
        });
        let topic = if known.is_some() { Default::default() } else { topic.into() };
        let publish =
            Publish { dup, packet_id: id, properties, ..bare_publish(topic, manner.qos, manner.retain) };
        if self.codec.write_publish(publish, &message, &mut self.outlet) {
            aliases.extend(new);
        } else {
            // The specification wants it treated as delivered.
            tracing::debug!("a message is too large for the MQTT client {:?}", self.session.client_id);
            id.into_iter().for_each(|id| self.finish(id, |_| true));
        }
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
        } else if let Some(flight) = self.land(*id, |awaits| awaits != Awaits::Ack) {
            self.release(
                *id,
                Flight {
                    awaits: Awaits::Complete,
                    tag: None,
                    row: flight.row.map(|(number, _)| (number, 0)),
                },
            );
        }
    }

    /// The client forgets the id once it hears, so the message must be gone for good by then.
    fn release(&mut self, id: PacketId, flight: Flight) {
        let row = flight
            .row
            .map(|(number, _)| self.session.edit_sent(number, Some(&Sent { id, publish: None })).into());
        self.outbound.flights.insert(id, flight);
        self.confirm(
            row,
            0,
            Owed::Packet(Box::new(Packet::PublishRelease(second_ack(id, PublishAck2Reason::Success)))),
        );
    }

    fn finish(&mut self, id: PacketId, is_due: fn(Awaits) -> bool) {
        if let Some((number, _)) = self.land(id, is_due).and_then(|flight| flight.row) {
            self.requests.ask(PLAIN, ROUTINE, self.session.edit_sent(number, None));
        }
    }

    /// Takes a flight out, and lets go of its message. An answer that fits none may be one to the last connection.
    fn land(&mut self, id: PacketId, is_due: fn(Awaits) -> bool) -> Option<Flight> {
        let flights = &mut self.outbound.flights;
        let flight =
            flights.get(&id).is_some_and(|flight| is_due(flight.awaits)).then(|| flights.remove(&id))??;
        if flights.is_empty() {
            flights.shrink_to_fit();
        }
        flight.tag.into_iter().for_each(|tag| self.requests.ack(SURE, ROUTINE, tag));
        self.outbound.in_rows -= flight.row.map_or(0, |(_, size)| size);
        Some(flight)
    }
}
