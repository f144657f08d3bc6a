//! Connections and channels come and go.

use std::collections::BTreeSet;

use super::Origin;
use crate::engine::Engine;
use crate::model::{ConnectionId, Refusal, Reply};

impl Engine {
    pub fn handle_connected(&mut self, connection: ConnectionId) {
        self.clients.connect(connection);
    }

    /// The client is gone. It gets nothing more, but the requests that it sent before still count.
    pub fn handle_abandoned(&mut self, connection: ConnectionId) {
        self.clients.touch(connection).outbox.abandoned = true;
    }

    /// The connection's last request has been served.
    pub fn handle_disconnected(&mut self, connection: ConnectionId) {
        self.close_connection(connection);
        self.clients.remove(connection);
    }

    pub(super) fn open_channel(&mut self, origin: Origin) {
        self.clients.touch(origin.connection).channels.entry(origin.channel).or_default();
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
        let Origin { connection, channel } = origin;
        let client = self.clients.touch(connection);
        if !client.channels.contains_key(&channel) {
            return;
        }
        client.confirm(self.storage.journal.committed());
        client.roll_back(channel);
        // The consumers go first, so that nothing that follows can be delivered to them.
        let consumers: Vec<_> = client.channel(channel).tags.values().copied().collect();
        let queues: BTreeSet<_> = consumers.into_iter().map(|who| self.remove_consumer(who).queue).collect();
        self.requeue_all(origin);
        self.clients.remove_channel(connection, channel);
        queues.into_iter().for_each(|queue| self.after_consumer_left(queue));
    }

    pub(super) fn close_connection(&mut self, connection: ConnectionId) {
        let mut channels: Vec<_> = self.clients.touch(connection).channels.keys().copied().collect();
        channels.sort_unstable();
        channels.into_iter().for_each(|channel| self.close_channel(Origin { connection, channel }));
        while let Some(queue) = self.clients.touch(connection).exclusive_queues.pop_first() {
            self.retire(queue);
        }
    }
}
