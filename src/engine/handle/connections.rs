//! Connections and channels come and go.

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::ConsumerRef;
use crate::model::{ConnectionId, Verdict};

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

    pub(super) fn close_channel(&mut self, origin: Origin) {
        let Origin { connection, channel } = origin;
        let client = self.clients.touch(connection);
        if !client.channels.contains_key(&channel) {
            return;
        }
        client.confirm(self.storage.journal.committed());
        self.settle_all(origin, Verdict::Requeue);
        while let Some((_, &id)) = self.channel(origin).tags.first_key_value() {
            self.unsubscribe(ConsumerRef { id, connection, channel });
        }
        self.clients.touch(connection).channels.remove(&channel);
    }

    pub(super) fn close_connection(&mut self, connection: ConnectionId) {
        let mut channels: Vec<_> = self.clients.touch(connection).channels.keys().copied().collect();
        channels.sort_unstable();
        channels.into_iter().for_each(|channel| self.close_channel(Origin { connection, channel }));
        while let Some(queue) = self.clients.touch(connection).exclusive_queues.pop_first() {
            self.drop_queue(queue);
        }
    }
}
