//! Looking through a queue's messages without consuming them, and deleting or moving those that are chosen.

use std::collections::BTreeSet;
use std::sync::Arc;

use memchr::memmem;

use super::words::words;
use super::{ChannelNumber, Message, Name, Peer, Place, Resource, Sequence, Timestamp};

/// One bounded step of a walk through the messages that a queue or a delayed exchange had when it began.
#[derive(Clone, Debug)]
pub struct Browse {
    pub source: Resource,
    pub filter: Arc<Filter>,
    pub action: Action,
    /// None for the first step.
    pub from: Option<Bookmark>,
    /// The most messages to act on.
    pub limit: u64,
}

/// Whatever changes a message passes over one that is unacked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Peek,
    Delete,
    Move(Name),
    /// Moves a dead letter back to the queue where it died last.
    Redrive,
}

impl Action {
    pub fn moves(&self) -> bool {
        matches!(self, Self::Move(_) | Self::Redrive)
    }
}

/// What is left of a walk. It is in the last of these legs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bookmark(pub Vec<Leg>);

impl Bookmark {
    pub fn skip_to(&mut self, sequence: Sequence) {
        self.0.last_mut().into_iter().for_each(|leg| leg.next.sequence = sequence);
    }
}

/// A part of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leg {
    pub next: Place,
    pub end: Sequence,
    /// It is for the messages that have fallen due since the walk began, and passes over all others.
    pub is_for_latecomers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Retrying,
    Scheduled,
    Unacked,
}

words!(State { Ready: "ready", Retrying: "retrying", Scheduled: "scheduled", Unacked: "unacked" });

/// A message must pass all that is given.
#[derive(Debug, Default, PartialEq)]
pub struct Filter {
    pub states: Option<Vec<State>>,
    pub places: Option<BTreeSet<Place>>,
    pub message_id: Option<String>,
    pub routing_key: Option<String>,
    /// Each with its value as text.
    pub headers: Vec<(String, String)>,
    pub in_body: Option<String>,
}

impl Filter {
    pub fn allows(&self, state: State) -> bool {
        self.states.as_ref().is_none_or(|states| states.contains(&state))
    }

    pub fn passes(&self, Peeked { place, state, message, .. }: &Peeked) -> bool {
        let has_header = |(name, wanted): &(String, String)| {
            message.headers().get(name).is_some_and(|value| value.to_key() == wanted.as_bytes())
        };
        let parts = message.parts();
        self.allows(*state)
            && self.places.as_ref().is_none_or(|places| places.contains(place))
            && self.routing_key.as_ref().is_none_or(|key| parts.routing_key == key.as_bytes())
            && self
                .message_id
                .as_ref()
                .is_none_or(|id| message.properties().message_id == Some(id.as_bytes()))
            && self.headers.iter().all(has_header)
            && self.in_body.as_ref().is_none_or(|text| memmem::find(parts.body, text.as_bytes()).is_some())
    }
}

/// What one step has done.
#[derive(Debug, Default)]
pub struct Browsed {
    /// The matches, for a peek.
    pub peeked: Vec<Peeked>,
    /// The messages that were looked at, the matches that were acted on, and those that could not be.
    pub scanned: u64,
    pub count: u64,
    pub skipped: u64,
    /// None at the end.
    pub next: Option<Bookmark>,
}

impl Browsed {
    /// Takes in the step that follows.
    pub fn add(&mut self, step: Self) {
        self.peeked.extend(step.peeked);
        self.scanned += step.scanned;
        self.count += step.count;
        self.skipped += step.skipped;
        self.next = step.next;
    }
}

#[derive(Debug)]
pub struct Peeked {
    pub place: Place,
    pub state: State,
    pub message: Message,
    pub arrived: Timestamp,
    /// How often it has been requeued.
    pub attempts: u32,
    /// For one that is scheduled or retrying.
    pub due: Option<Timestamp>,
    pub holder: Option<Holder>,
}

/// Who has an unacked message.
#[derive(Clone, Debug)]
pub struct Holder {
    pub peer: Option<Arc<Peer>>,
    pub user: Name,
    pub channel: ChannelNumber,
    /// None after a get, or once the consumer has been cancelled.
    pub consumer: Option<Name>,
    /// In whole seconds.
    pub since: Timestamp,
}

/// A message that has been exported, on its way back.
#[derive(Debug)]
pub struct Exported {
    pub message: Message,
    pub attempts: u32,
}
