//! Connections enter virtual hosts, and are put out when their users lose the right to be there.

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::Seat;
use crate::model::{AT_ONCE, ConnectionId, EntityKey, Entry, EventKind, LimitKind, Name, Refusal, Reply};

impl Engine {
    pub(super) fn enter(
        &mut self,
        connection: ConnectionId,
        Entry { vhost, user, client_id, peer }: Entry,
    ) -> Result<Reply, Refusal> {
        self.close_connection(connection);
        let host = self.hosts.id(&vhost)?;
        let Some(grant) = self.registry.grant(&user, &vhost, client_id.as_deref()) else {
            return Err(Refusal::VhostRefused { vhost, user });
        };
        if peer.is_some() {
            let (in_vhost, of_user) =
                (self.hosts[host].connections, self.clients.seating.party(&user).connections);
            if let Some(limit) = self.registry.reached(&vhost, LimitKind::VhostConnections, in_vhost) {
                return Err(Refusal::ConnectionLimit { vhost: Some(vhost), user, limit });
            }
            if let Some(limit) = self.registry.reached(&user, LimitKind::UserConnections, of_user) {
                return Err(Refusal::ConnectionLimit { vhost: None, user, limit });
            }
            self.hosts[host].connections += 1;
        }
        self.clients
            .take_seat(connection, Seat { host, grant, client_id, writable: None, peer, since: self.now });
        Ok(Reply::Done)
    }

    pub(super) fn leave(&mut self, connection: ConnectionId) {
        if let Some(Seat { host, peer: Some(_), .. }) = self.clients.leave_seat(connection) {
            self.hosts[host].connections -= 1;
        }
    }

    /// One that has left is no error.
    pub(super) fn evict(&mut self, connection: ConnectionId, reason: &str) {
        if self.clients.get(connection).is_some_and(|client| client.seat.is_some()) {
            self.close_connection(connection);
            self.send(Origin { connection, channel: 0 }, AT_ONCE, EventKind::Evicted(reason.into()));
        }
    }

    /// Holds a user's connections to what the user may do now, after a change to `cause`.
    pub(super) fn review(&mut self, user: &Name, cause: &EntityKey) {
        for connection in self.clients.seating.party(user).members.clone() {
            let seat = self.clients.touch(connection).seat.as_mut().expect("a party's members have seats");
            let vhost = self.hosts[seat.host].name.clone();
            match self.registry.grant(user, &vhost, seat.client_id.as_deref()) {
                None if matches!(cause, EntityKey::User(_) | EntityKey::Vhost(_)) => {
                    self.evict(connection, &format!("{cause} is deleted"))
                }
                None => {
                    self.evict(connection, &Refusal::VhostRefused { vhost, user: user.clone() }.to_string())
                }
                // A front end reads this tag only once.
                Some(grant) if seat.grant.is_impersonator && !grant.is_impersonator => {
                    self.evict(connection, &format!("user '{user}' is no longer an impersonator"))
                }
                Some(grant) => {
                    (seat.grant, seat.writable) = (grant, None);
                    self.review_channels(connection);
                }
            }
        }
    }

    fn review_channels(&mut self, connection: ConnectionId) {
        let open = self.clients.touch(connection).channels.iter().filter(|(_, channel)| !channel.is_closing);
        for origin in open.map(|(&channel, _)| Origin { connection, channel }).collect::<Vec<_>>() {
            if let Err(refusal) = self.reauthorize(origin) {
                self.refuse(origin, Default::default(), refusal);
            }
        }
    }

    /// Connects a client that may do anything in the default virtual host, and stores nothing for that.
    #[cfg(any(test, fuzzing))]
    pub fn connect_for_test(&mut self, connection: ConnectionId) {
        use crate::model::{DEFAULT_VHOST, Entity, Permission, User};

        let (user, vhost, all) = (Name::from("tester"), Name::from(DEFAULT_VHOST), || ".*".to_owned());
        let tags = vec![User::ADMINISTRATOR.into()];
        self.install_entity(Entity::User(User { name: user.clone(), password: None, tags }));
        let permission = Permission {
            user: user.clone(),
            vhost: vhost.clone(),
            configure: all(),
            write: all(),
            read: all(),
        };
        self.install_entity(Entity::Permission(permission));
        self.handle_connected(connection);
        self.enter(connection, Entry { vhost, user, client_id: None, peer: None })
            .expect("it has a permission");
    }
}
