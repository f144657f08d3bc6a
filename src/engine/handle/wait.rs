//! Whether a request can be served now. One that cannot is handed back, and its connection waits behind it.

use super::Origin;
use crate::engine::Engine;
use crate::model::{Call, Command, ConnectionId, Request, Topology, TransactionStep};

impl Engine {
    #[inline(always)]
    pub(super) fn admits(&mut self, connection: ConnectionId, request: &Request) -> bool {
        let origin = Origin { connection, channel: request.channel };
        match &request.command {
            // A call finds done what the requests before it set off, as if they had come one by one.
            Command::Call(call)
                if self.agenda.is_behind && (call.needs_channel() || matches!(**call, Call::List(_))) =>
            {
                self.advance_queues()
            }
            Command::Call(_) => {}
            _ => self.agenda.is_behind = true,
        }
        let client = self.clients.touch(connection);
        if !client.chores.is_empty() {
            return false;
        }
        let is_open = client.channels.get_mut(&origin.channel).is_some();
        let (may_ask, was_held) = (client.outbox.has_room_for_answers(), client.is_held);
        let is_admitted = match &request.command {
            Command::Publish { message, .. } => {
                may_ask
                    && (!is_open
                        || self.admits_publish(origin, message, was_held)
                            && !self.storage.is_congested()
                            && !self.awaits_recall(origin, message))
            }
            Command::Settle { .. } | Command::Ack(_) => true,
            Command::Edit(_) => may_ask && !self.storage.is_catching_up(),
            Command::Together { requests, .. } => return self.admits_together(connection, requests),
            Command::Call(call) => may_ask && !self.call_waits(origin, call, is_open),
        };
        // The channel of what was held may have been closed meanwhile.
        if is_admitted && was_held {
            self.hold(connection, None);
        }
        is_admitted
    }

    /// Gets ready for a call, and returns whether it must wait.
    #[inline(never)]
    fn call_waits(&mut self, origin: Origin, call: &Call, is_open: bool) -> bool {
        if let Call::Admin(_) = call {
            return !self.agenda.errands.is_empty() || self.storage.is_catching_up();
        }
        if !is_open || self.authorize(origin, call).is_err() {
            return false;
        }
        let named =
            call.queue().and_then(|name| self.hosts[self.host_of(origin.connection)].router.queue(name).ok());
        let is_retired = named.is_some_and(|id| self.queue(id).lifespan.retired_at.is_some());
        match (call, named) {
            (Call::Topology(Topology::DeleteQueue { .. }), Some(id)) => {
                self.catch_up(id);
                // Dead letters that wait for free disk go with their queue, which is how disk is freed.
                let can_move = !self.storage.alarms.holds_letters && self.storage.alarms.spare_disk() > 0;
                (is_retired || self.queue(id).dead_letters.has_due()) && can_move
                    || self.storage.is_catching_up()
            }
            _ if is_retired => true,
            (Call::Subscribe(_) | Call::ChangeGroup { .. }, Some(id)) if self.streams.contains_key(&id) => {
                self.awaits_offsets(origin.connection, id, call)
            }
            (Call::Get { queue, .. }, _) => self.get_waits(origin, queue),
            (Call::Browse(browse), _) => self.browse_waits(origin, browse),
            (Call::ImportMessages { messages, .. }, _) => !self.admits_import(origin, messages),
            (Call::Topology(_), _) => self.storage.is_catching_up(),
            (Call::Transaction(TransactionStep::Commit), _) => {
                !self.admits_commit(origin)
                    || self.storage.is_congested()
                    || self.commit_awaits_recall(origin)
            }
            _ => false,
        }
    }
}
