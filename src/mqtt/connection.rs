//! One connection's state. It sends each packet and each event to the part that deals with it.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use bytes::BytesMut;
use rmqtt_codec::types::QoS;
use rmqtt_codec::v5::{ConnectAck, Disconnect, Packet};

use super::codec::Codec;
use super::content::Sizes;
use super::fault::{Fault, Reason};
use super::flights::Flights;
use super::inbound::{Inbound, Taken};
use super::outbound::{Outbound, Outgoing};
use super::session::{Resumed, Session};
use super::subscribing::Change;
use super::will::Will;
use super::{ACCEPTED, CHANGED, CLOSED, CONSUMING, PLAIN, RETAINED, ROUTINE, SURE, TENTATIVE, WILL};
use crate::conversation::{Conversation, Outlet, Pace, Requests};
use crate::model::{
    Alarm, Call, Command, Control, Event, EventKind, Name, Peer, PublishTag, Reply, Request, Rope, Topology,
};

/// A client that leaves this many answers unread is read no further.
const MAX_OWED: usize = 1 << 16;

/// What was settled by CONNECT.
pub struct Terms {
    pub peer: Arc<Peer>,
    pub vhost: Name,
    pub sizes: Sizes,
    pub max_subscriptions: usize,
    /// The client's limits.
    pub receive_max: u16,
    pub max_aliases: u16,
    pub may_set_expiry: bool,
}

enum Phase {
    /// The client gets this once the engine has set its session up.
    Opening(Box<ConnectAck>),
    Open,
    Closed,
}

/// What the client is sent once the engine has confirmed something.
pub(super) enum Owed {
    Ack(Taken),
    Packet(Box<Packet>),
    Publish(Box<Outgoing>),
    Nothing,
}

pub struct Connection {
    pub(super) terms: Terms,
    phase: Phase,
    pub(super) codec: Codec,
    pub(super) outlet: Outlet,
    pub(super) requests: Requests,
    pub(super) session: Session,
    pub(super) inbound: Inbound,
    pub(super) outbound: Outbound,
    pub(super) flights: Flights,
    /// The SUBSCRIBE or UNSUBSCRIBE in hand. Nothing else is read or delivered meanwhile.
    pub(super) change: Option<Box<Change>>,
    /// In order, each with the last confirm that it waits for.
    pub(super) owed: VecDeque<(PublishTag, Owed)>,
    last_tag: PublishTag,
    confirmed: PublishTag,
    /// A queue has turned away the publish that the first of those is for.
    is_turned_away: bool,
    will: Option<Box<Will>>,
    pub is_will_revoked: bool,
    is_held: bool,
    is_starved: bool,
}

impl Connection {
    pub fn new(terms: Terms, codec: Codec, outlet: Outlet, session: Session, will: Option<Will>) -> Self {
        Self {
            terms,
            phase: Phase::Closed,
            codec,
            outlet,
            requests: Requests::default(),
            session,
            inbound: Inbound::default(),
            outbound: Outbound::default(),
            flights: Flights::default(),
            change: None,
            owed: VecDeque::new(),
            last_tag: PublishTag(0),
            confirmed: PublishTag(0),
            is_turned_away: false,
            will: will.map(Box::new),
            is_will_revoked: false,
            is_held: false,
            is_starved: false,
        }
    }

    /// Asks the engine for all that comes before the `answer`.
    pub fn begin(&mut self, resumed: Option<Resumed>, answer: Box<ConnectAck>) {
        self.phase = Phase::Opening(answer);
        for channel in [PLAIN, SURE] {
            self.requests.ask(channel, ROUTINE, Control::OpenChannel);
        }
        self.requests.ask(SURE, ROUTINE, Call::EnableConfirms);
        if self.session.has_queue {
            self.consume_own().into_iter().for_each(|request| self.requests.push(request, 0));
        }
        let Resumed { sent, memberships, stale } = resumed.unwrap_or_default();
        for change in self.session.store_expiry().into_iter().chain(stale.into_iter().map(Topology::Unbind)) {
            self.requests.ask(PLAIN, ROUTINE, change);
        }
        if let Some(will) = &self.will {
            self.requests.ask(PLAIN, WILL, will.storing());
            self.requests.ask(PLAIN, ROUTINE, Control::OpenChannel);
        }
        self.requests.ask(PLAIN, ACCEPTED, Control::Flush);
        self.take_up(sent);
        self.rejoin(memberships);
    }

    /// The last requests, unless they would only be held, and the will.
    pub fn leave(&mut self) -> (Option<Vec<Request>>, Option<Will>) {
        self.phase = Phase::Closed;
        self.requests.ask(PLAIN, ROUTINE, Control::OpenChannel);
        let is_over = self.session.is_durable && self.session.expiry == 0;
        let change = if is_over { Some(self.session.deletion()) } else { self.session.store_expiry() };
        change.into_iter().for_each(|change| self.requests.ask(PLAIN, ROUTINE, change));
        self.requests.ask(PLAIN, ROUTINE, Control::CloseConnection);
        // It is served once every delivery is back in its place.
        self.requests.ask(PLAIN, CLOSED, Control::Ping);
        (
            (!self.is_held).then(|| self.requests.take().0),
            self.will.take().map(|will| will.within(self.session.expiry)),
        )
    }

    /// Closes the connection from the broker's side.
    pub fn dismiss(&mut self, fault: &Fault) {
        let Self { terms, session, .. } = self;
        let (peer, id) = (terms.peer.address, &session.client_id);
        match self.phase {
            Phase::Closed => {}
            _ if fault.is_news() => {
                tracing::warn!("closing the MQTT connection of {id:?} from {peer}: {fault}")
            }
            _ => tracing::debug!("closing the MQTT connection of {id:?} from {peer}: {fault}"),
        }
        self.close(fault);
    }

    fn close(&mut self, fault: &Fault) {
        match mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Opening(_) => {
                self.is_will_revoked = true;
                self.write(fault.to_connack());
            }
            Phase::Open => self.write(fault.to_disconnect()),
            Phase::Closed => {}
        }
    }

    pub(super) fn write(&mut self, packet: Packet) {
        self.codec.write(packet, &mut self.outlet);
    }

    /// Makes one step of the `commands`, and deals with `owed` once that is safe.
    pub(super) fn confirm(&mut self, commands: impl IntoIterator<Item = Command>, size: usize, owed: Owed) {
        let mut step = commands.into_iter().map(|command| {
            self.last_tag.0 += u64::from(matches!(command, Command::Publish { .. } | Command::Edit(_)));
            Request::new(SURE, ROUTINE, command)
        });
        // A message that is turned away comes again, so with QoS 2 no other queue may have taken it.
        let needs_room = matches!(&owed, Owed::Ack(taken) if taken.qos == QoS::ExactlyOnce);
        match (step.next(), step.next()) {
            (None, _) => {}
            (Some(only), None) if !needs_room => self.requests.push(only, size),
            (Some(first), second) => {
                let requests = [first].into_iter().chain(second).chain(step).collect();
                self.requests
                    .push(Request::new(SURE, ROUTINE, Command::Together { requests, needs_room }), size)
            }
        }
        if self.last_tag == self.confirmed {
            return self.pay(owed, false);
        }
        self.owed.push_back((self.last_tag, owed));
    }

    fn confirmed(&mut self, up_to: PublishTag, accepted: bool) {
        self.is_turned_away |= !accepted;
        while let Some((tag, owed)) = self.owed.pop_front_if(|(tag, _)| *tag <= up_to) {
            let is_turned_away = mem::replace(&mut self.is_turned_away, !accepted && tag < up_to);
            self.pay(owed, is_turned_away);
        }
        self.confirmed = up_to;
        if self.owed.is_empty() {
            self.owed = VecDeque::new();
        }
    }

    fn pay(&mut self, owed: Owed, is_turned_away: bool) {
        match owed {
            _ if !self.is_open() => {}
            Owed::Ack(taken) => self.acknowledge(taken, is_turned_away),
            Owed::Packet(packet) => self.write(*packet),
            Owed::Publish(outgoing) => self.write_staged(*outgoing),
            Owed::Nothing => {}
        }
    }

    fn handle_packet(&mut self, packet: Packet) -> Result<(), Fault> {
        match packet {
            Packet::Publish(publish) => self.take_publish(*publish)?,
            Packet::PublishRelease(ack) => self.take_release(ack.packet_id),
            Packet::PublishAck(ack) => self.take_ack(ack.packet_id),
            Packet::PublishReceived(ack) => self.take_received(&ack),
            Packet::PublishComplete(ack) => self.take_complete(ack.packet_id),
            Packet::Subscribe(subscribe) => self.subscribe(subscribe)?,
            Packet::Unsubscribe(unsubscribe) => self.unsubscribe(unsubscribe)?,
            Packet::PingRequest => self.write(Packet::PingResponse),
            Packet::Disconnect(disconnect) => self.take_disconnect(&disconnect)?,
            Packet::Auth(_) => {
                return Err(Fault::new(
                    Reason::BadAuthenticationMethod,
                    "there are no authentication methods",
                ));
            }
            Packet::Connect(_) => return Err(Fault::protocol("a second CONNECT has come")),
            _ => return Err(Fault::protocol("a packet has come that a client does not send here")),
        }
        Ok(())
    }

    fn take_disconnect(&mut self, disconnect: &Disconnect) -> Result<(), Fault> {
        match disconnect.session_expiry_interval_secs {
            Some(1..) if !self.terms.may_set_expiry => {
                return Err(Fault::protocol("DISCONNECT cannot prolong a session that CONNECT did not"));
            }
            Some(expiry) if self.session.is_durable => self.session.expiry = expiry,
            _ => {}
        }
        (self.phase, self.is_will_revoked) =
            (Phase::Closed, disconnect.reason_code == Reason::NormalDisconnection);
        Ok(())
    }

    fn handle_event(&mut self, kind: EventKind) {
        match kind {
            EventKind::Delivered { consumer, deliveries, .. } => {
                self.outbound.queue_up(&consumer, deliveries)
            }
            EventKind::Confirmed { tag, accepted, .. } => self.confirmed(tag, accepted),
            EventKind::Returned(message) => self.inbound.note_returned(&message),
            EventKind::Held(alarm) => self.is_held = alarm.is_some(),
            EventKind::Replied(ACCEPTED, _) => {
                if let Phase::Opening(answer) = mem::replace(&mut self.phase, Phase::Open) {
                    self.write(Packet::ConnectAck(answer));
                }
            }
            EventKind::Replied(CONSUMING, _) => self.session.has_queue = true,
            EventKind::Replied(CHANGED, _) => self.finish_wish(),
            EventKind::Replied(RETAINED, reply) => {
                if let Reply::Listing(page) = *reply {
                    self.finish_page(&page.rows());
                }
            }
            EventKind::Replied(..) => {}
            EventKind::Refused(TENTATIVE, refusal) => self.fail_wish(Fault::from(&*refusal)),
            EventKind::Refused(WILL, refusal) => {
                tracing::warn!(
                    "the will of the MQTT client {:?} would not survive a crash: {refusal}",
                    self.session.client_id
                )
            }
            EventKind::Refused(_, refusal) => self.dismiss(&Fault::from(&*refusal)),
            EventKind::Evicted(reason) => self.dismiss(&Fault::new(Reason::AdministrativeAction, reason)),
            EventKind::Cancelled { .. } | EventKind::Streamed(_) => self.dismiss(&Fault::new(
                Reason::AdministrativeAction,
                "the queue of a subscription has been deleted",
            )),
        }
    }
}

impl Conversation for Connection {
    fn peer(&self) -> &Peer {
        &self.terms.peer
    }

    fn pace(&self) -> Pace {
        Pace { patience: self.terms.peer.heartbeat * 3 / 2, ..Pace::default() }
    }

    fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Closed)
    }

    fn is_paused(&self) -> bool {
        !matches!(self.phase, Phase::Open) || self.change.is_some() || self.owed.len() >= MAX_OWED
    }

    fn handle_input(&mut self, input: &mut BytesMut) -> bool {
        let before = input.len();
        while !self.is_paused()
            && let Some(packet) = self.codec.read(input).transpose()
        {
            if let Err(fault) = packet.and_then(|packet| self.handle_packet(packet)) {
                self.dismiss(&fault);
            }
        }
        input.len() < before
    }

    fn handle_events(&mut self, events: Vec<Event>) {
        for event in events {
            if self.is_open() {
                self.handle_event(event.kind);
            }
        }
    }

    fn handle_stop(&mut self) {
        self.close(&Fault::shutdown());
    }

    fn handle_timeout(&mut self, why: &str) {
        self.close(&Fault::new(Reason::KeepAliveTimeout, why));
    }

    fn resume(&mut self) -> usize {
        if !self.is_paused() {
            self.send_on();
        }
        self.outbound.backlog()
    }

    fn requests(&mut self) -> &mut Requests {
        &mut self.requests
    }

    fn output(&mut self) -> &mut Rope {
        &mut self.outlet.buffer
    }

    fn beat(&mut self) {}

    fn is_blocked(&self) -> bool {
        self.is_held || self.is_starved
    }

    fn starve(&mut self, alarm: Option<Alarm>) {
        self.is_starved = alarm.is_some();
    }
}
