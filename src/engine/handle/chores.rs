//! What a request leaves to do, if that may be too much for one turn. Nobody else waits for it.

use super::Origin;
use crate::engine::delivery::Chore;
use crate::engine::{Engine, SLICE};
use crate::model::ConnectionId;

/// Deleting a queue is about as much work as settling this many deliveries.
const QUEUE_COST: usize = 32;

impl Engine {
    /// Does a first slice of the chores that a connection has just been given, which is usually all of them.
    #[inline]
    pub(super) fn start_chores(&mut self, connection: ConnectionId) {
        if !self.agenda.chores.contains(&connection) && !self.do_chores_of(connection) {
            self.agenda.chores.push_back(connection);
        }
    }

    #[inline]
    pub(super) fn start_chore(&mut self, connection: ConnectionId, chore: Chore) {
        self.clients.touch(connection).chores.push_back(chore);
        self.start_chores(connection);
    }

    pub(in crate::engine) fn do_chores(&mut self) {
        if let Some(connection) = self.agenda.chores.pop_front()
            && !self.do_chores_of(connection)
        {
            self.agenda.chores.push_back(connection);
        }
    }

    /// Does a slice of a connection's chores, and returns whether that was all.
    fn do_chores_of(&mut self, connection: ConnectionId) -> bool {
        let mut budget = SLICE;
        while let Some(chore) = self.clients.touch(connection).chores.pop_front() {
            match chore {
                _ if budget == 0 => {
                    self.clients.touch(connection).chores.push_front(chore);
                    return false;
                }
                Chore::Settle { channel, last, verdict } => {
                    let origin = Origin { connection, channel };
                    while budget > 0
                        && let Some(count) = self.settle_oldest(origin, last, verdict)
                    {
                        budget = budget.saturating_sub(count);
                    }
                    if budget == 0 {
                        self.clients.touch(connection).chores.push_front(chore);
                    }
                }
                Chore::RemoveChannel(channel) => self.clients.remove_channel(connection, channel),
                Chore::LeaveQueue(queue) => {
                    self.after_consumer_left(queue);
                    budget = budget.saturating_sub(QUEUE_COST);
                }
                Chore::RetireQueue(queue) => {
                    self.retire(queue);
                    budget = budget.saturating_sub(QUEUE_COST);
                }
                Chore::RemoveConnection => {
                    self.clients.remove(connection);
                    break;
                }
            }
        }
        true
    }
}
