//! One connection's state, and its receipts. A receipt says that its frame and all before it are safe.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use bytes::{Buf, BytesMut};

use super::codec::{Decoder, Frame, Head, Version, heartbeats};
use super::consuming::Consuming;
use super::fault::Fault;
use super::sending::Sending;
use super::{MAIN, content};
use crate::broker::Limits;
use crate::conversation::{Conversation, Outlet, Pace, Requests};
use crate::model::{
    Alarm, Call, Command, Control, Event, EventKind, Label, Name, Peer, Refusal, Reply, Resource, Rope,
    Verdict,
};

/// Any other label is the number of a frame.
const FLUSHED: Label = Label(u32::MAX);

/// A client that leaves this many unread is read no further.
const MAX_RECEIPTS: usize = 1 << 14;

/// What was settled by CONNECT.
pub struct Terms {
    pub peer: Arc<Peer>,
    pub version: Version,
    pub vhost: Name,
    pub session: Name,
    /// The user, unless it may speak for others.
    pub sender: Option<Name>,
    pub pace: Pace,
}

enum Phase {
    Open,
    /// It closes, perhaps with an ERROR, once all that came before is safe.
    Leaving(Option<Fault>),
    Closed,
}

/// How many publishes, and how many flushes.
#[derive(Clone, Copy, Default)]
struct Progress {
    confirms: u64,
    flushes: u64,
}

struct Receipt {
    /// None for the end of the connection.
    id: Option<String>,
    frame: Label,
    after: Progress,
}

pub struct Connection {
    pub(super) terms: Terms,
    phase: Phase,
    decoder: Decoder,
    pub(super) outlet: Outlet,
    pub(super) requests: Requests,
    pub(super) sending: Sending,
    pub(super) consuming: Consuming,
    /// The frame in hand.
    pub(super) label: Label,
    receipts: VecDeque<Receipt>,
    asked: Progress,
    done: Progress,
    /// It has asked for more than publishes since the last flush.
    needs_flush: bool,
    is_held: bool,
    is_starved: bool,
}

impl Connection {
    pub fn new(terms: Terms, outlet: Outlet, limits: &Limits) -> Self {
        let mut requests = Requests::default();
        requests.ask(MAIN, Label(0), Control::OpenChannel);
        requests.ask(MAIN, Label(0), Call::EnableConfirms);
        Self {
            decoder: Decoder::new(terms.version, limits.frame, limits.message),
            terms,
            phase: Phase::Open,
            outlet,
            requests,
            sending: Sending::new(limits),
            consuming: Consuming::default(),
            label: Label(0),
            receipts: VecDeque::new(),
            asked: Progress::default(),
            done: Progress::default(),
            needs_flush: false,
            is_held: false,
            is_starved: false,
        }
    }

    /// For anything on the main channel but a publish.
    pub(super) fn ask(&mut self, command: impl Into<Command>) {
        self.needs_flush = true;
        self.requests.ask(MAIN, self.label, command);
    }

    pub(super) fn expect_confirm(&mut self) {
        self.asked.confirms += 1;
    }

    fn handle_frame(&mut self, frame: &Frame<'_>) {
        self.label = Label(self.label.0 % (FLUSHED.0 - 1) + 1);
        self.needs_flush |= frame.command != "SEND" || frame.get("transaction").is_some();
        if let Err(fault) = content::short(frame, "receipt") {
            return self.leave(Some(fault));
        }
        let receipt = frame.get("receipt").map(String::from);
        let handled = match frame.command {
            "SEND" => self.send(frame),
            "SUBSCRIBE" => self.subscribe(frame),
            "UNSUBSCRIBE" => self.unsubscribe(frame),
            "ACK" => self.settle(frame, Verdict::Ack),
            "NACK" => frame.flag("requeue").and_then(|requeue| {
                self.settle(frame, if requeue == Some(false) { Verdict::Reject } else { Verdict::Requeue })
            }),
            "BEGIN" => self.begin(frame),
            "COMMIT" => self.commit(frame),
            "ABORT" => self.abort(frame),
            "DISCONNECT" => Ok(()),
            other => Err(Fault::new(
                "Illegal command",
                format_args!("a client that is connected cannot send '{other}'"),
            )),
        };
        match handled {
            Err(fault) => self.leave(Some(fault.of(receipt))),
            Ok(()) => {
                receipt.into_iter().for_each(|id| self.owe(Some(id)));
                if frame.command == "DISCONNECT" {
                    self.leave(None);
                }
            }
        }
    }

    fn owe(&mut self, id: Option<String>) {
        if mem::take(&mut self.needs_flush) {
            self.asked.flushes += 1;
            self.requests.ask(MAIN, FLUSHED, Control::Flush);
        }
        self.receipts.push_back(Receipt { id, frame: self.label, after: self.asked });
    }

    fn leave(&mut self, fault: Option<Fault>) {
        (self.phase, self.needs_flush) = (Phase::Leaving(fault), true);
        self.owe(None);
    }

    fn write_receipts(&mut self) {
        let done = self.done;
        let is_due = |Receipt { after, .. }: &mut Receipt| {
            after.confirms <= done.confirms && after.flushes <= done.flushes
        };
        while let Some(Receipt { id, .. }) = self.receipts.pop_front_if(is_due) {
            let Some(id) = id else {
                if let Phase::Leaving(Some(fault)) = mem::replace(&mut self.phase, Phase::Closed) {
                    self.dismiss(&fault);
                }
                return;
            };
            let mut head = Head::new("RECEIPT", self.terms.version);
            head.put("receipt-id", id);
            self.outlet.send_text(&head.finish(), None, "\0");
        }
    }

    fn dismiss(&mut self, fault: &Fault) {
        tracing::warn!("closing the STOMP connection from {}: {fault}", self.terms.peer.address);
        self.close(fault);
    }

    fn close(&mut self, fault: &Fault) {
        self.phase = Phase::Closed;
        fault.write(self.terms.version, &mut self.outlet);
    }

    fn handle_event(&mut self, kind: EventKind) {
        match kind {
            EventKind::Delivered { consumer, deliveries, .. } => self.deliver(&consumer, &deliveries),
            EventKind::Streamed(streamed) => self.stream(&streamed),
            EventKind::Confirmed { tag, accepted: true, .. } => self.done.confirms = tag.0,
            EventKind::Confirmed { .. } => {
                let receipt =
                    self.receipts.front_mut().filter(|next| next.after.confirms == self.done.confirms + 1);
                let receipt = receipt.and_then(|receipt| receipt.id.take());
                self.dismiss(
                    &Fault::new("Message refused", "a queue that the message is for is full").of(receipt),
                );
            }
            EventKind::Replied(FLUSHED, _) => self.done.flushes += 1,
            EventKind::Replied(_, reply) => {
                if let Reply::Consumer(consumer) = *reply {
                    self.consuming.note_answer(&consumer);
                }
            }
            EventKind::Returned(message) => {
                let queue = Resource::Queue(String::from_utf8_lossy(message.parts().routing_key).into());
                self.dismiss(&Fault::refused(&Refusal::NotFound(queue), &self.terms.vhost));
            }
            EventKind::Refused(label, refusal) => {
                let receipt = self
                    .receipts
                    .iter_mut()
                    .find(|receipt| receipt.frame == label)
                    .and_then(|receipt| receipt.id.take());
                self.dismiss(&Fault::refused(&refusal, &self.terms.vhost).of(receipt));
            }
            EventKind::Cancelled { consumer } => self.dismiss(&Fault::new(
                "Server cancelled subscription",
                format_args!("the queue of '{consumer}' has been deleted"),
            )),
            EventKind::Held(alarm) => self.is_held = alarm.is_some(),
            EventKind::Evicted(reason) => self.dismiss(&Fault::forced(&reason)),
        }
    }
}

impl Conversation for Connection {
    fn peer(&self) -> &Peer {
        &self.terms.peer
    }

    fn pace(&self) -> Pace {
        self.terms.pace
    }

    fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Closed)
    }

    fn is_paused(&self) -> bool {
        !matches!(self.phase, Phase::Open) || self.receipts.len() >= MAX_RECEIPTS
    }

    fn handle_input(&mut self, input: &mut BytesMut) -> bool {
        let mut has_news = false;
        while !self.is_paused() {
            input.advance(heartbeats(input));
            let (frame, size) = match self.decoder.decode(input) {
                Ok(Some(whole)) => whole,
                Ok(None) => break,
                Err(fault) => {
                    self.leave(Some(fault));
                    break;
                }
            };
            self.handle_frame(&frame);
            input.advance(size);
            has_news = true;
        }
        has_news
    }

    fn handle_events(&mut self, events: Vec<Event>) {
        for event in events {
            if self.is_open() {
                self.handle_event(event.kind);
            }
            if self.is_open() {
                self.write_receipts();
            }
        }
    }

    fn handle_stop(&mut self) {
        self.close(&Fault::shutdown());
    }

    fn handle_timeout(&mut self, why: &str) {
        self.close(&Fault::new("Timeout", why));
    }

    fn requests(&mut self) -> &mut Requests {
        &mut self.requests
    }

    fn output(&mut self) -> &mut Rope {
        &mut self.outlet.buffer
    }

    fn beat(&mut self) {
        self.outlet.send_text("\n", None, "");
    }

    fn is_blocked(&self) -> bool {
        self.is_held || self.is_starved
    }

    fn starve(&mut self, alarm: Option<Alarm>) {
        self.is_starved = alarm.is_some();
    }
}
