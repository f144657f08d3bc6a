//! Publishes to the client: what waits, which subscriptions want it, and writing it.
//!
//! A queue routes by keys, so each delivery is held against the subscriptions again, which gives its QoS too.

use std::collections::VecDeque;
use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use foldhash::HashMap;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::PublishProperties;
use tokio::time::Instant;

use super::codec::{PacketId, bare_publish};
use super::connection::{Connection, Owed};
use super::content::Content;
use super::retained::Search;
use super::session::Subscription;
use super::{PLAIN, RETAINED, ROUTINE, SURE, topic};
use crate::model::{Call, Command, Delivery, DeliveryTag, Lookup, Message, Name, Query, Scanned, Verdict};

/// A SUBACK waits for no more retained messages once those that have been read weigh this much.
const MAX_READ_AHEAD: usize = 1 << 20;
const MAX_ALIASES: u16 = 256;

#[derive(Default)]
pub struct Outbound {
    waiting: VecDeque<Waiting>,
    /// The weight of the deliveries among those, and of all that wait for a confirm.
    weight: usize,
    staged: usize,
    aliases: HashMap<String, NonZeroU16>,
    searches: VecDeque<Search>,
    /// The search that has asked for a page, and the weight of the retained messages that wait.
    searching: Option<Box<Search>>,
    retained: usize,
}

struct Waiting {
    message: Message,
    expires: Expiry,
    source: Source,
}

pub enum Source {
    Session {
        tag: DeliveryTag,
        redelivered: bool,
    },
    /// With the subscription's filter.
    Shared {
        tag: DeliveryTag,
        redelivered: bool,
        filter: Name,
    },
    Retained(Name),
    /// It was under way, with this id, when the last connection ended.
    Row(PacketId),
}

/// Only a message with a time to live of its own has one, so no other costs a look at the clock.
#[derive(Clone, Copy)]
pub struct Expiry(Option<Instant>);

/// How a message is sent.
#[derive(Clone)]
pub struct Manner {
    pub qos: QoS,
    pub retain: bool,
    pub subscription_ids: Vec<NonZeroU32>,
}

pub struct Outgoing {
    pub message: Message,
    topic: String,
    pub manner: Manner,
    pub expires: Expiry,
    pub id: Option<PacketId>,
    pub dup: bool,
}

impl Expiry {
    fn new(message: &Message, seconds_left: u32) -> Self {
        Self(message.ttl().map(|_| Instant::now() + Duration::from_secs(seconds_left.into())))
    }

    /// Rounded up.
    pub fn seconds_left(self) -> u32 {
        self.0.map_or(u32::MAX, |end| (end - Instant::now()).as_millis().div_ceil(1000) as u32)
    }
}

impl Source {
    pub fn tag(&self) -> Option<DeliveryTag> {
        if let Self::Session { tag, .. } | Self::Shared { tag, .. } = self { Some(*tag) } else { None }
    }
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

    pub fn push(&mut self, message: Message, seconds_left: u32, source: Source) {
        self.weight_of(&source).into_iter().for_each(|sum| *sum += Delivery::weight_of(&message));
        self.waiting.push_back(Waiting { expires: Expiry::new(&message, seconds_left), message, source });
    }

    fn weight_of(&mut self, source: &Source) -> Option<&mut usize> {
        match source {
            Source::Session { .. } | Source::Shared { .. } => Some(&mut self.weight),
            Source::Retained(_) => Some(&mut self.retained),
            Source::Row(_) => None,
        }
    }

    /// A shared subscription's consumer has its filter for a tag.
    pub fn queue_up(&mut self, consumer: &Name, deliveries: Vec<Delivery>) {
        let is_shared = topic::shared(consumer).is_some();
        self.waiting.reserve(deliveries.len());
        for Delivery { tag, redelivered, seconds_left, message } in deliveries {
            let source = match is_shared {
                true => Source::Shared { tag, redelivered, filter: consumer.clone() },
                false => Source::Session { tag, redelivered },
            };
            self.push(message, seconds_left, source);
        }
    }

    pub fn search(&mut self, filter: Name) {
        self.searches.retain(|search| search.filter != filter);
        self.searches.push_back(Search::new(filter));
    }

    pub fn take_retained(&mut self, page: &[Scanned]) {
        let Some(mut search) = self.searching.take().filter(|_| !page.is_empty()) else { return };
        let filter = search.filter.clone();
        search
            .take(page)
            .for_each(|(message, left)| self.push(message, left, Source::Retained(filter.clone())));
        self.searches.push_front(*search);
    }
}

impl Connection {
    /// Sends what waits, for as long as the client has room.
    pub(super) fn send_on(&mut self) {
        while let Some(next) = self.outbound.waiting.pop_front() {
            let content = Content::of(&next.message);
            let unfinished = self.flights.find_unfinished(&next.source, &content);
            let topic = content.topic();
            let manner = match (unfinished, &topic) {
                (Some((_, manner)), _) => Some(manner.clone()),
                (None, Some(topic)) if next.expires.seconds_left() > 0 => {
                    self.manner_for(&next.source, &content, topic)
                }
                _ => None,
            };
            let id = unfinished.map(|(id, _)| id);
            if manner.as_ref().is_some_and(|manner| manner.qos != QoS::AtMostOnce) && self.is_window_full() {
                self.outbound.waiting.push_front(next);
                break;
            }
            self.outbound
                .weight_of(&next.source)
                .into_iter()
                .for_each(|sum| *sum -= Delivery::weight_of(&next.message));
            match topic.zip(manner) {
                Some((topic, manner)) => {
                    let Waiting { message, expires, source } = next;
                    self.launch(Outgoing { message, topic, manner, expires, id, dup: id.is_some() }, &source);
                }
                None => self.pass_over(&next),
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
            let query =
                Query::In(self.terms.vhost.clone(), Lookup::Rows(searching.insert(search.into()).scan()));
            self.requests.ask(PLAIN, RETAINED, Call::List(query));
        }
        searching.is_some()
    }

    /// None if no subscription wants it.
    fn manner_for(&self, source: &Source, content: &Content<'_>, topic: &str) -> Option<Manner> {
        let (session, mut manner) = (&self.session, None);
        let mut widen = |subscription: &Subscription| Manner::widen(&mut manner, subscription, content);
        match source {
            Source::Session { .. } => topic::find(&session.subscriptions, topic, &mut |subscription| {
                if !(subscription.no_local && content.is_from(&session.client_id)) {
                    widen(subscription);
                }
            }),
            Source::Shared { filter, .. }
                if topic::shared(filter).is_some_and(|own| topic::matches(own, topic)) =>
            {
                widen(session.get(filter)?)
            }
            Source::Retained(filter) => {
                widen(session.get(filter)?);
                manner.as_mut()?.retain = true;
            }
            Source::Shared { .. } | Source::Row(_) => {}
        }
        manner
    }

    fn pass_over(&mut self, Waiting { expires, source, .. }: &Waiting) {
        let Some(tag) = source.tag() else { return };
        let has_left_group =
            matches!(source, Source::Shared { filter, .. } if self.session.get(filter).is_none());
        // Then its queue gives it to another member, or to its dead-letter exchange.
        if has_left_group || expires.seconds_left() == 0 {
            self.requests.ask(
                SURE,
                ROUTINE,
                Command::Settle { tag, multiple: false, verdict: Verdict::Requeue },
            );
        } else {
            self.requests.ack(SURE, ROUTINE, tag);
        }
    }

    /// Writes it once the `step` is safe, and after those that were staged before.
    pub(super) fn stage(&mut self, step: Vec<Command>, outgoing: Outgoing) {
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

    fn write_outgoing(&mut self, Outgoing { message, topic, manner, expires, id, dup }: Outgoing) {
        let aliases = &mut self.outbound.aliases;
        let known = aliases.get(&topic).copied();
        let has_room = known.is_none() && aliases.len() < self.terms.max_aliases.min(MAX_ALIASES).into();
        let new = NonZeroU16::new(aliases.len() as u16 + 1)
            .filter(|_| has_room)
            .map(|alias| (topic.clone(), alias));
        let properties = self.codec.is_latest().then(|| PublishProperties {
            topic_alias: known.or(new.as_ref().map(|(_, alias)| *alias)),
            subscription_ids: manner.subscription_ids,
            ..Content::of(&message).properties(expires.seconds_left())
        });
        let topic = if known.is_some() { Default::default() } else { topic.into() };
        let publish =
            Publish { dup, packet_id: id, properties, ..bare_publish(topic, manner.qos, manner.retain) };
        if self.codec.write_publish(publish, &message, &mut self.outlet) {
            aliases.extend(new);
        } else {
            // The specification wants it treated as delivered.
            tracing::debug!("a message is too large for the MQTT client {:?}", self.session.client_id);
            id.into_iter().for_each(|id| self.abandon(id));
        }
    }
}
