//! Which virtual host a connection is in, and as whom.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use super::Clients;
use crate::engine::access::Grant;
use crate::engine::host::HostId;
use crate::model::{Churn, ConnectionId, Name, Peer, Timestamp};

pub struct Seat {
    pub host: HostId,
    pub grant: Arc<Grant>,
    pub client_id: Option<Name>,
    /// The exchange that it was last found to have the right to publish to.
    pub writable: Option<Name>,
    /// With one, it is listed and counted.
    pub peer: Option<Arc<Peer>>,
    pub since: Timestamp,
}

/// The connections that have seats.
#[derive(Default)]
pub struct Seating {
    by_user: BTreeMap<Name, Party>,
    listed: BTreeSet<ConnectionId>,
    pub connections: Churn,
    pub channels: Churn,
}

/// One user's connections, with the number of those that count, and of their channels.
#[derive(Default)]
pub struct Party {
    pub members: BTreeSet<ConnectionId>,
    pub connections: usize,
    pub channels: usize,
}

impl Seating {
    pub fn party(&self, user: &Name) -> &Party {
        static NOBODY: Party = Party { members: BTreeSet::new(), connections: 0, channels: 0 };
        self.by_user.get(user).unwrap_or(&NOBODY)
    }

    /// In order, from the one that follows `after`.
    pub fn listed(&self, after: Option<ConnectionId>) -> impl Iterator<Item = ConnectionId> {
        self.listed.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)).copied()
    }
}

impl Clients {
    /// The seat of a connection that has an open channel.
    pub fn seat(&self, id: ConnectionId) -> &Seat {
        self.connections[&id].seat.as_ref().expect("a connection's channels close before it leaves its seat")
    }

    pub fn take_seat(&mut self, id: ConnectionId, seat: Seat) {
        let party = self.seating.by_user.entry(seat.grant.user.clone()).or_default();
        party.members.insert(id);
        if seat.peer.is_some() {
            party.connections += 1;
            self.seating.connections.created += 1;
            self.seating.listed.insert(id);
        }
        self.touch(id).seat = Some(seat);
    }

    pub fn leave_seat(&mut self, id: ConnectionId) -> Option<Seat> {
        let seat = self.touch(id).seat.take()?;
        let party = self.seating.by_user.get_mut(&seat.grant.user)?;
        party.members.remove(&id);
        if self.seating.listed.remove(&id) {
            party.connections -= 1;
            self.seating.connections.closed += 1;
        }
        if party.members.is_empty() {
            self.seating.by_user.remove(&seat.grant.user);
        }
        Some(seat)
    }

    /// Counts a channel that has opened, or else begun to close.
    pub fn count_channel(&mut self, id: ConnectionId, has_opened: bool) {
        let seat = self.connections[&id].seat.as_ref().filter(|seat| seat.peer.is_some());
        let Some(party) = seat.and_then(|seat| self.seating.by_user.get_mut(&seat.grant.user)) else {
            return;
        };
        if has_opened {
            party.channels += 1;
            self.seating.channels.created += 1;
        } else {
            party.channels -= 1;
            self.seating.channels.closed += 1;
        }
    }
}
