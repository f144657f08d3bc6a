//! SUBSCRIBE and UNSUBSCRIBE, a filter at a time, since the engine may refuse any one of them.

use std::collections::VecDeque;

use rmqtt_codec::v5::{
    Packet, RetainHandling, Subscribe, SubscribeAck, SubscribeAckReason, Unsubscribe, UnsubscribeAck,
    UnsubscribeAckReason,
};

use super::codec::PacketId;
use super::connection::Connection;
use super::fault::Fault;
use super::flights::WINDOW;
use super::session::{self, Subscription};
use super::{CHANGED, CONSUMING, PLAIN, ROUTINE, SURE, TENTATIVE, topic};
use crate::model::{
    self, Call, Command, Control, Label, Name, PrefetchScope, Refusal, Request, Scanned, TableBuf, Topology,
};

/// The most that one member of a shared subscription takes ahead of the others.
const SHARED_WINDOW: u16 = 64;
/// So many are always taken in one packet.
const MAX_FILTERS: usize = 1000;

pub struct Change {
    asked: Asked,
    /// The first is under way.
    wishes: VecDeque<Wish>,
    failure: Option<Fault>,
    /// A reason code for each that is done, and the text of the first that failed.
    codes: Vec<u8>,
    text: Option<bytestring::ByteString>,
}

enum Asked {
    Subscribe(PacketId),
    Unsubscribe(PacketId),
    /// For the shared subscriptions of a session that goes on.
    Rejoin,
}

struct Wish {
    filter: Name,
    /// None ends it.
    subscription: Option<Subscription>,
    retained: RetainHandling,
}

fn tentative(command: impl Into<Command>) -> Request {
    Request::new(PLAIN, TENTATIVE, command)
}

fn consume(queue: Name, tag: Name, exclusive: bool, count: u16, label: Label) -> [Request; 2] {
    let arguments = TableBuf::default();
    let subscription =
        model::Subscription { queue, tag, no_ack: false, exclusive, creates_queue: false, arguments };
    [
        Request::new(SURE, ROUTINE, Control::SetPrefetch { count, scope: PrefetchScope::NewConsumers }),
        Request::new(SURE, label, Call::Subscribe(subscription)),
    ]
}

impl Connection {
    pub(super) fn consume_own(&self) -> [Request; 2] {
        consume(self.session.queue.clone(), self.session.client_id.clone(), true, WINDOW, CONSUMING)
    }

    pub(super) fn subscribe(
        &mut self,
        Subscribe { packet_id, id, topic_filters, .. }: Subscribe,
    ) -> Result<(), Fault> {
        if topic_filters.iter().any(|(filter, options)| options.no_local && topic::shared(filter).is_some()) {
            return Err(Fault::protocol("a shared subscription cannot have No Local"));
        }
        self.check_count(topic_filters.len())?;
        let wishes = topic_filters.into_iter().map(|(filter, options)| Wish {
            filter: Name::from(&*filter),
            subscription: Some(Subscription::new(&filter, options, id)),
            retained: options.retain_handling,
        });
        self.start_change(Asked::Subscribe(packet_id), wishes.collect());
        Ok(())
    }

    pub(super) fn unsubscribe(
        &mut self,
        Unsubscribe { packet_id, topic_filters, .. }: Unsubscribe,
    ) -> Result<(), Fault> {
        self.check_count(topic_filters.len())?;
        let wish = |filter: &str| Wish {
            filter: filter.into(),
            subscription: None,
            retained: RetainHandling::NoAtSubscribe,
        };
        self.start_change(
            Asked::Unsubscribe(packet_id),
            topic_filters.iter().map(|filter| wish(filter)).collect(),
        );
        Ok(())
    }

    /// No packet has a use for more filters than a session may have, but a few too many get their reason codes.
    fn check_count(&self, filters: usize) -> Result<(), Fault> {
        let limit = self.terms.max_subscriptions.max(MAX_FILTERS);
        if filters <= limit {
            Ok(())
        } else {
            Err(Fault::from(&Refusal::LimitReached { setting: "max_consumers", limit }))
        }
    }

    pub(super) fn rejoin(&mut self, memberships: Vec<(Name, Subscription)>) {
        let wish =
            |(filter, own)| Wish { filter, subscription: Some(own), retained: RetainHandling::NoAtSubscribe };
        self.start_change(Asked::Rejoin, memberships.into_iter().map(wish).collect());
    }

    fn start_change(&mut self, asked: Asked, wishes: VecDeque<Wish>) {
        self.advance(Box::new(Change { asked, wishes, failure: None, codes: Vec::new(), text: None }));
    }

    /// Asks the engine for the next wish, or else answers the client.
    fn advance(&mut self, mut change: Box<Change>) {
        let Some(wish) = change.wishes.front() else {
            // What is published after the SUBACK must not replace or overtake what was retained before it.
            match matches!(change.asked, Asked::Subscribe(_)) && self.search_on() {
                true => self.change = Some(change),
                false => self.answer(*change),
            }
            return;
        };
        match self.requests_for(wish) {
            Ok(steps) => steps.into_iter().for_each(|step| self.requests.push(step, 0)),
            Err(fault) => change.failure = Some(fault),
        }
        self.requests.ask(PLAIN, ROUTINE, Control::OpenChannel);
        self.requests.ask(PLAIN, CHANGED, Control::Flush);
        self.change = Some(change);
    }

    fn requests_for(&self, Wish { filter, subscription, .. }: &Wish) -> Result<Vec<Request>, Fault> {
        topic::check_filter(filter)?;
        let (session, new, old) = (&self.session, subscription.as_ref(), self.session.get(filter));
        let limit = self.terms.max_subscriptions;
        if old.is_none() && new.is_some() && session.subscriptions.len() + session.memberships.len() >= limit
        {
            Err(&Refusal::LimitReached { setting: "max_consumers", limit })?;
        }
        let mut steps = Vec::new();
        if new.is_some() && !session.has_queue {
            steps.push(Request::together(
                [tentative(session.transient_declaration())].into_iter().chain(self.consume_own()),
            ));
        }
        let mut step = Vec::new();
        match (topic::shared(filter), new, old) {
            (_, None, None) => {}
            // The same one is bound again, so that its permission is checked before retained messages are read.
            (None, ..) => {
                step.extend(new.map(|new| tentative(Topology::Bind(session.binding(filter, new)))));
                step.extend(
                    old.filter(|_| old != new)
                        .map(|old| tentative(Topology::Unbind(session.binding(filter, old)))),
                );
            }
            (Some(own), Some(_), _) => {
                let queue = session::shared_queue(filter);
                step.push(tentative(session::declare_shared(queue.clone())));
                step.push(tentative(Topology::Bind(session::binding(&queue, own, TableBuf::default()))));
                let window = self.terms.receive_max.min(SHARED_WINDOW);
                step.extend(
                    consume(queue, filter.clone(), false, window, ROUTINE)
                        .into_iter()
                        .filter(|_| old.is_none()),
                );
                step.push(tentative(session.edit_membership(filter, new)));
            }
            (Some(_), None, Some(_)) => {
                step.push(tentative(session.edit_membership(filter, None)));
                step.push(Request::new(SURE, ROUTINE, Call::Cancel { tag: filter.clone() }));
            }
        }
        steps.push(Request::together(step));
        Ok(steps)
    }

    pub(super) fn finish_page(&mut self, page: &[Scanned]) {
        self.outbound.take_retained(page);
        if let Some(change) = self.change.take_if(|change| change.wishes.is_empty()) {
            self.advance(change);
        }
    }

    pub(super) fn fail_wish(&mut self, fault: Fault) {
        if let Some(change) = &mut self.change {
            change.failure.get_or_insert(fault);
        }
    }

    pub(super) fn finish_wish(&mut self) {
        let Some(mut change) = self.change.take() else { return };
        let Wish { filter, subscription, retained } =
            change.wishes.pop_front().expect("a change has a wish under way");
        if let Some(fault) = change.failure.take() {
            tracing::info!(
                "refusing the MQTT client {:?} the filter {filter:?}: {fault}",
                self.session.client_id
            );
            change.codes.push(fault.code);
            change.text.get_or_insert(fault.text());
            if let Asked::Rejoin = change.asked {
                self.requests.ask(PLAIN, ROUTINE, self.session.edit_membership(&filter, None));
            }
            return self.advance(change);
        }
        let granted = subscription.as_ref().map(|subscription| u8::from(subscription.qos));
        let is_new = self.session.set(filter.clone(), subscription).is_none();
        let ended =
            if is_new { UnsubscribeAckReason::NoSubscriptionExisted } else { UnsubscribeAckReason::Success };
        change.codes.push(granted.unwrap_or(ended.into()));
        let wants_retained =
            retained == RetainHandling::AtSubscribe || retained == RetainHandling::AtSubscribeNew && is_new;
        if wants_retained && topic::shared(&filter).is_none() {
            self.outbound.search(filter);
        }
        self.advance(change);
    }

    fn answer(&mut self, Change { asked, codes, text: reason_string, .. }: Change) {
        let (codes, properties) = (codes.into_iter(), Vec::new());
        match asked {
            Asked::Subscribe(packet_id) => {
                let status = codes
                    .map(|code| code.try_into().unwrap_or(SubscribeAckReason::UnspecifiedError))
                    .collect();
                self.write(Packet::SubscribeAck(SubscribeAck {
                    packet_id,
                    properties,
                    reason_string,
                    status,
                }));
            }
            Asked::Unsubscribe(packet_id) => {
                let status = codes
                    .map(|code| code.try_into().unwrap_or(UnsubscribeAckReason::UnspecifiedError))
                    .collect();
                self.write(Packet::UnsubscribeAck(UnsubscribeAck {
                    packet_id,
                    properties,
                    reason_string,
                    status,
                }));
            }
            Asked::Rejoin => {}
        }
    }
}
