//! Connections, channels and consumers: who has room for a message, and what each is still owed.

mod channel;
mod confirms;
mod connection;
mod outbox;
mod unacked;

use std::collections::{BTreeSet, VecDeque};
use std::mem;

pub use channel::{Channel, Consumer, Prefetch};
pub use connection::Connection;
pub use unacked::Unacked;

use super::IdMap;
use crate::model::{ChannelNumber, ConnectionId, Event, Index, Weight};

/// Never reused, so a late ack cannot give credit to another consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConsumerRef {
    pub id: ConsumerId,
    pub connection: ConnectionId,
    pub channel: ChannelNumber,
}

/// A limit that several consumers share. Those that it stops wait in line, so that none starves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SharedLimit {
    Output(ConnectionId),
    Prefetch(ConnectionId, ChannelNumber),
}

#[derive(Default)]
pub struct Clients {
    connections: IdMap<ConnectionId, Connection>,
    /// The connections that may have events to hand over, now and once an index has committed.
    touched: VecDeque<ConnectionId>,
    waiting: BTreeSet<(Index, ConnectionId)>,
    /// Limits with consumers in line that may have room again.
    pub eased: Vec<SharedLimit>,
    consumers_made: u64,
}

impl Clients {
    pub fn connect(&mut self, id: ConnectionId) {
        self.connections.insert(id, Connection::default());
    }

    pub fn remove(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
    }

    pub fn new_consumer_id(&mut self) -> ConsumerId {
        self.consumers_made += 1;
        ConsumerId(self.consumers_made)
    }

    /// A connection that is known to be there. Whatever is put in its outbox will be handed over.
    #[inline]
    pub fn touch(&mut self, id: ConnectionId) -> &mut Connection {
        let connection = self.connections.get_mut(&id).expect("nothing refers to a connection that is gone");
        if !mem::replace(&mut connection.touched, true) {
            self.touched.push_back(id);
        }
        connection
    }

    pub fn consumer(&self, who: ConsumerRef) -> &Consumer {
        &self.connections[&who.connection].channels[&who.channel].consumers[&who.id]
    }

    pub fn taken(&mut self, id: ConnectionId, weight: Weight) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.outbox.taken(weight);
            self.eased.extend((!connection.parked.is_empty()).then_some(SharedLimit::Output(id)));
        }
    }

    /// The next consumer in line at `limit`, if there is room for it.
    pub fn next_in_line(&mut self, limit: SharedLimit) -> Option<ConsumerRef> {
        match limit {
            SharedLimit::Output(id) => {
                let connection = self.connections.get_mut(&id)?;
                connection.parked.pop_front_if(|_| connection.outbox.has_room_for_deliveries())
            }
            SharedLimit::Prefetch(id, number) => {
                let channel = self.connections.get_mut(&id)?.channels.get_mut(&number)?;
                channel.parked.pop_front_if(|_| channel.prefetch.has_room())
            }
        }
    }

    pub fn committed(&mut self, index: Index) {
        while let Some((_, id)) = self.waiting.first().copied().filter(|(awaited, _)| *awaited <= index) {
            self.waiting.pop_first();
            if self.connections.contains_key(&id) {
                self.touch(id);
            }
        }
    }

    pub fn poll_events(&mut self, committed: Index) -> Option<(ConnectionId, Vec<Event>)> {
        loop {
            let id = self.touched.pop_front()?;
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            connection.touched = false;
            let (events, awaited) = connection.release(committed);
            self.waiting.extend(awaited.map(|index| (index, id)));
            if !events.is_empty() {
                return Some((id, events));
            }
        }
    }
}
