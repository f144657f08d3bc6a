//! Connections, channels and consumers: who has room for a message, and what each is still owed.

mod channel;
mod chunk;
mod confirms;
mod connection;
mod consumers;
mod outbox;
mod seat;
mod transaction;
mod unacked;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::num::NonZeroU32;
use std::time::Duration;

pub use channel::{Channel, Consumer, Prefetch};
pub use confirms::Outcome;
pub use connection::{Chore, Connection};
pub use consumers::Consumers;
pub use seat::Seat;
use seat::Seating;
pub use transaction::{Publish, Transaction};
pub use unacked::Unacked;

use super::roster::Roster;
use crate::engine::host::Hosts;
use crate::model::{
    ChannelNumber, ConnectionId, Count, Event, Holder, Index, LARGE, Place, QueueId, Timestamp, Weight,
};

/// The channel that a request came on.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub connection: ConnectionId,
    pub channel: ChannelNumber,
}

/// All that it takes to settle or return a message. It holds no body, so unacked messages can spill.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub place: Place,
    /// When it expires, by its own time to live or its queue's.
    pub deadline: Timestamp,
    pub body_size: u32,
    /// It is in the journal.
    pub durable: bool,
}

/// How much more a consumer can take. One message may go beyond the weight.
#[derive(Clone, Copy)]
pub struct Room {
    pub count: usize,
    pub weight: usize,
    /// All that it takes at once. Zero is no limit.
    pub prefetch: u16,
}

/// A channel does not reuse one for billions of consumers, so a late ack gives no credit to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId(NonZeroU32);

/// Sorts by priority, highest first, then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConsumerRef {
    pub priority: Reverse<i64>,
    arrival: u64,
    pub id: ConsumerId,
    pub connection: ConnectionId,
    pub channel: ChannelNumber,
}

impl ConsumerId {
    pub const FIRST: Self = Self(NonZeroU32::MIN);
}

impl ConsumerRef {
    /// Sorts before every consumer.
    pub const FIRST: Self = Self {
        priority: Reverse(i64::MAX),
        arrival: 0,
        id: ConsumerId::FIRST,
        connection: ConnectionId(0),
        channel: 0,
    };
}

/// A limit that several consumers share. Those that it stops wait in line, so that none starves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SharedLimit {
    Output(ConnectionId),
    Unacked(ConnectionId),
    Prefetch(ConnectionId, ChannelNumber),
}

#[derive(Default)]
pub struct Clients {
    connections: Roster<ConnectionId, Connection>,
    /// The connections that may have events to hand over, now and once an index has committed.
    touched: VecDeque<ConnectionId>,
    waiting: BTreeSet<(Index, ConnectionId)>,
    /// Limits with consumers in line that may have room again.
    pub eased: Vec<SharedLimit>,
    /// When to look whether a channel has held a delivery for too long.
    timers: BTreeSet<(Timestamp, ConnectionId, ChannelNumber)>,
    consumers_made: u64,
    pub seating: Seating,
}

impl Clients {
    pub fn connect(&mut self, id: ConnectionId, connection: Connection) {
        self.connections.insert(id, connection);
    }

    pub fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.connections.get(&id)
    }

    pub fn is_held(&self, id: ConnectionId) -> bool {
        self.connections[&id].is_held
    }

    pub fn any_has_large_unread(&self) -> bool {
        self.connections.values().any(|connection| connection.outbox.unread() >= LARGE)
    }

    /// Changes every connection's limit on unacked deliveries.
    pub fn limit_unacked(&mut self, most: usize) {
        for (id, connection) in self.connections.iter_mut() {
            (connection.max_unacked, connection.credit) = (most, 0);
            self.eased.extend(connection.is_saturated().then_some(SharedLimit::Unacked(*id)));
        }
    }

    pub fn remove(&mut self, id: ConnectionId) {
        self.connections.swap_remove(&id);
    }

    /// Forgets an exclusive queue, whose owner may be gone already.
    pub fn disown(&mut self, owner: ConnectionId, queue: QueueId) {
        self.connections
            .get_mut(&owner)
            .into_iter()
            .for_each(|owner| _ = owner.exclusive_queues.remove(&queue));
    }

    pub fn new_consumer(
        &mut self,
        connection: ConnectionId,
        channel: ChannelNumber,
        priority: i64,
    ) -> ConsumerRef {
        self.consumers_made += 1;
        let id = self.touch(connection).channel(channel).new_consumer_id();
        ConsumerRef { priority: Reverse(priority), arrival: self.consumers_made, id, connection, channel }
    }

    /// Who has each of some messages, which are in order. This asks every channel.
    pub fn holders(&self, places: &[Place]) -> BTreeMap<Place, Holder> {
        let mut holders = BTreeMap::new();
        for (client, seat) in
            self.connections.values().filter_map(|client| Some((client, client.seat.as_ref()?)))
        {
            for (number, channel) in client.channels.iter() {
                for held in channel.unacked.find(places) {
                    let consumer = held.consumer.and_then(|id| channel.consumers.get(&id));
                    let holder = Holder {
                        peer: seat.peer.clone(),
                        user: seat.grant.user.clone(),
                        channel: *number,
                        consumer: consumer.map(|consumer| consumer.tag.clone()),
                        since: held.since(),
                    };
                    holders.insert(held.lease.place, holder);
                }
            }
        }
        holders
    }

    /// A connection that is known to be there. Whatever is put in its outbox will be handed over.
    #[inline(always)]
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
            SharedLimit::Unacked(id) => {
                let connection = self.connections.get_mut(&id)?;
                connection.has_credit().then(|| connection.saturated.pop_front())?
            }
            SharedLimit::Prefetch(id, number) => {
                let channel = self.connections.get_mut(&id)?.channels.get_mut(&number)?;
                channel.parked.pop_front_if(|_| channel.prefetch.has_room())
            }
        }
    }

    pub fn remove_channel(&mut self, id: ConnectionId, number: ChannelNumber) {
        if let Some(timer) = self.touch(id).channels.swap_remove(&number).and_then(|channel| channel.timer) {
            self.timers.remove(&(timer, id, number));
        }
    }

    /// Looks at a channel by `due`, when one of its deliveries runs out of time.
    pub fn watch(&mut self, id: ConnectionId, number: ChannelNumber, due: Timestamp) {
        let timer = &mut self.touch(id).channel(number).timer;
        if due < timer.unwrap_or(Timestamp::NEVER) {
            if let Some(later) = timer.replace(due) {
                self.timers.remove(&(later, id, number));
            }
            self.timers.insert((due, id, number));
        }
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, ..)| *time)
    }

    /// A channel that has held a delivery for too long, with the time that it had.
    pub fn poll_overdue(&mut self, now: Timestamp) -> Option<(ConnectionId, ChannelNumber, Duration)> {
        while self.wake_at()? <= now {
            let (_, id, number) = self.timers.pop_first()?;
            let channel = self.touch(id).channel(number);
            channel.timer = None;
            let Some((due, timeout)) =
                channel.timeouts.values().min().copied().filter(|_| !channel.is_closing)
            else {
                continue;
            };
            if due <= now {
                return Some((id, number, timeout));
            }
            self.watch(id, number, due);
        }
        None
    }

    pub fn committed(&mut self, index: Index) {
        while let Some((_, id)) = self.waiting.first().copied().filter(|(awaited, _)| *awaited <= index) {
            self.waiting.pop_first();
            if self.connections.contains_key(&id) {
                self.touch(id);
            }
        }
    }

    pub fn poll_events(
        &mut self,
        committed: Index,
        now: Timestamp,
        hosts: &mut Hosts,
    ) -> Option<(ConnectionId, Vec<Event>)> {
        loop {
            let id = self.touched.pop_front()?;
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            connection.touched = false;
            let (events, awaited) = connection.take_events(committed, now);
            if let (Some(seat), confirmed @ 1..) = (&connection.seat, mem::take(&mut connection.confirmed)) {
                hosts[seat.host].flow.add(Count::Confirm as usize, confirmed, now);
            }
            self.waiting.extend(awaited.map(|index| (index, id)));
            if !events.is_empty() {
                return Some((id, events));
            }
        }
    }
}
