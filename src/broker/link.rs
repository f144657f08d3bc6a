//! One connection's way to the engine: batches of requests in, batches of events out.

use std::sync::Arc;

use futures_channel::mpsc;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::intake::Charge;
use super::{Broker, Input};
use crate::model::{
    Call, ConnectionId, Control, Event, EventKind, Label, Listing, Query, Refusal, Reply, Request, Weight,
};

/// How many batches a connection may have on the way. Beyond that it is TCP that holds its client back.
const BATCHES_IN_FLIGHT: u32 = 4;

/// The engine hears what has been taken once it is this much, which spares it a wake-up for each reply.
const REPORT_FROM: usize = 128 << 10;

/// tokio's channel would take 1.3 KiB more for each connection.
pub type EventSender = mpsc::UnboundedSender<Vec<Event>>;

/// Dropping it disconnects, after the requests already sent.
pub struct Link {
    broker: Broker,
    id: ConnectionId,
    pub permits: Permits,
    events: mpsc::UnboundedReceiver<Vec<Event>>,
    unreported: Weight,
    /// The weight of the deliveries that the front end cannot send on yet. The engine counts them as unread.
    pub backlog: usize,
}

/// Hands out the right to send batches on one link.
#[derive(Clone)]
pub struct Permits(Arc<Semaphore>, Broker);

impl Permits {
    /// Waits until the engine has room for another batch. While the intake is spent, that is one at a time.
    pub async fn acquire(&self) -> OwnedSemaphorePermit {
        let count = if self.1.0.intake.is_spent() { BATCHES_IN_FLIGHT } else { 1 };
        self.0.clone().acquire_many_owned(count).await.expect("it is never closed")
    }

    /// Whether any but the one `in_hand` are out, with batches that have not been served.
    pub fn are_in_use(&self, in_hand: Option<&OwnedSemaphorePermit>) -> bool {
        self.0.available_permits() + in_hand.map_or(0, OwnedSemaphorePermit::num_permits)
            < BATCHES_IN_FLIGHT as usize
    }
}

/// What a batch holds until the last of its requests has been served.
pub struct Ticket {
    _permit: OwnedSemaphorePermit,
    _charge: Option<Charge>,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Refused(Box<Refusal>),
    #[error("the broker is stopping")]
    Stopped,
}

impl Link {
    pub(super) fn new(broker: Broker, id: ConnectionId) -> Self {
        let (sender, events) = mpsc::unbounded();
        broker.send(Input::Connected(id, sender));
        Self {
            permits: Permits(Arc::new(Semaphore::new(BATCHES_IN_FLIGHT as usize)), broker.clone()),
            broker,
            id,
            events,
            unreported: Weight::default(),
            backlog: 0,
        }
    }

    pub fn send(&self, requests: Vec<Request>, permit: OwnedSemaphorePermit, charge: Option<Charge>) {
        self.broker.send(Input::Requests(self.id, requests, Ticket { _permit: permit, _charge: charge }));
    }

    /// The next events, or `None` once the broker is stopping. Take them only when there is room to send
    /// them on: the engine makes more as these are taken. Cancel-safe.
    pub async fn events(&mut self) -> Option<Vec<Event>> {
        self.report();
        let events = self.events.next().await?;
        events.iter().for_each(|event| self.unreported += event.weight());
        // The engine makes the next events while these are written, unless that would take much memory.
        if !events.iter().any(Event::is_large) {
            self.report();
        }
        Some(events)
    }

    fn report(&mut self) {
        let deliveries = self.unreported.deliveries.saturating_sub(self.backlog);
        let taken = Weight { deliveries, ..self.unreported };
        if taken.total() >= REPORT_FROM {
            self.unreported -= taken;
            self.broker.send(Input::Taken(self.id, taken));
        }
    }

    /// Makes one call on a channel of its own, for a front end that has no other use for the link.
    pub async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        const CALL: Label = Label(1);
        let request = |label, call: Call| Request { channel: 1, label, command: call.into() };
        let open = call.needs_channel().then(|| request(Label(0), Control::OpenChannel.into()));
        self.send(
            open.into_iter().chain([request(CALL, call)]).collect(),
            self.permits.acquire().await,
            None,
        );
        loop {
            for event in self.events().await.ok_or(CallError::Stopped)? {
                match event.kind {
                    EventKind::Replied(CALL, reply) => return Ok(*reply),
                    // If it is for the channel, the call is dropped.
                    EventKind::Refused(_, refusal) => return Err(CallError::Refused(refusal)),
                    _ => {}
                }
            }
        }
    }

    pub async fn list(&mut self, query: Query) -> Result<Listing, CallError> {
        match self.call(Call::List(query)).await? {
            Reply::Listing(listing) => Ok(listing),
            other => unreachable!("{other:?} does not answer a query"),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.broker.send(Input::Disconnected(self.id));
    }
}
