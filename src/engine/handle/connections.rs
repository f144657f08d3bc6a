//! Connections and channels come and go.

use std::collections::BTreeSet;
use std::mem;

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Chore, Connection};
use crate::model::{ConnectionId, LimitKind, Refusal, Reply, Verdict};

/// A connection gets these even when memory is exhausted, since it may have come to drain a queue.
const FEW_CHANNELS: usize = 8;

impl Engine {
    pub fn handle_connected(&mut self, connection: ConnectionId) {
        self.clients.connect(connection, Connection::new(&self.quotas, self.max_unacked()));
    }

    /// The client is gone. It gets nothing more, but the requests that it sent before still count.
    pub fn handle_abandoned(&mut self, connection: ConnectionId) {
        self.clients.touch(connection).outbox.abandoned = true;
    }

    /// The connection's last request has been served.
    pub fn handle_disconnected(&mut self, connection: ConnectionId) {
        self.close_connection(connection);
        self.searches.remove(&connection);
        self.start_chore(connection, Chore::RemoveConnection);
    }

    pub(super) fn open_channel(&mut self, origin: Origin) -> Result<(), Refusal> {
        let client = self.clients.get(origin.connection).ok_or(Refusal::NotEntered)?;
        let seat = client.seat.as_ref().ok_or(Refusal::NotEntered)?;
        if client.channels.contains_key(&origin.channel) {
            return Ok(());
        }
        if let Some(alarm) =
            self.storage.alarms.exhausted(false).filter(|_| client.channels.len() >= FEW_CHANNELS)
        {
            return Err(Refusal::Exhausted(alarm));
        }
        let user = &seat.grant.user;
        let reached =
            self.registry.reached(user, LimitKind::UserChannels, self.clients.seating.party(user).channels);
        if let Some(limit) = reached.filter(|_| seat.peer.is_some()) {
            return Err(Refusal::ChannelLimit { user: user.clone(), limit });
        }
        self.clients.touch(origin.connection).channels.insert(origin.channel, Box::default());
        self.clients.count_channel(origin.connection, true);
        Ok(())
    }

    pub(super) fn enable_confirms(&mut self, origin: Origin) -> Result<Reply, Refusal> {
        let channel = self.channel(origin);
        if channel.transaction.is_some() {
            return Err(Refusal::TransactionsAreOn);
        }
        channel.confirms.get_or_insert_default();
        Ok(Reply::Done)
    }

    pub(super) fn close_channel(&mut self, origin: Origin) {
        self.begin_closing(origin);
        self.start_chores(origin.connection);
    }

    /// Cancels a channel's consumers, and leaves the rest as chores.
    fn begin_closing(&mut self, origin: Origin) {
        let Origin { connection, channel } = origin;
        let client = self.clients.touch(connection);
        if client.channels.get(&channel).is_none_or(|open| open.is_closing) {
            return;
        }
        client.confirm(self.storage.journal.committed(), self.now);
        client.roll_back(channel);
        let closing = client.channel(channel);
        (closing.is_closing, closing.confirms) = (true, None);
        // The consumers go first, so that nothing that follows can be delivered to them.
        let consumers: Vec<_> = closing.consumers.values().map(|consumer| consumer.who).collect();
        let queues: BTreeSet<_> = consumers.into_iter().map(|who| self.remove_consumer(who).queue).collect();
        self.clients.count_channel(connection, false);
        let client = self.clients.touch(connection);
        let requeue =
            Chore::Settle { channel, last: client.channel(channel).last_tag, verdict: Verdict::Fail };
        client.chores.extend([requeue, Chore::RemoveChannel(channel)]);
        client.chores.extend(queues.into_iter().map(Chore::LeaveQueue));
    }

    pub(super) fn close_connection(&mut self, connection: ConnectionId) {
        let mut channels: Vec<_> = self.clients.touch(connection).channels.keys().copied().collect();
        channels.sort_unstable();
        channels.into_iter().for_each(|channel| self.begin_closing(Origin { connection, channel }));
        self.leave(connection);
        let client = self.clients.touch(connection);
        client.chores.extend(mem::take(&mut client.exclusive_queues).into_iter().map(Chore::RetireQueue));
        self.start_chores(connection);
    }
}
