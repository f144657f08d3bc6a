//! Keeping a publish from the queues that have had it.

use std::mem;

use super::Origin;
use super::publish::TAKEN;
use crate::engine::Engine;
use crate::engine::delivery::{Outcome, Publish};
use crate::engine::queue::Screened;
use crate::model::{Message, QueueId};

impl Engine {
    /// Takes the queues that will not have `message` again out of the current route, and out of the `full`
    /// ones. The others remember it, so it must be offered to them next.
    pub(super) fn deduplicate(
        &mut self,
        message: &Message,
        full: &mut Vec<QueueId>,
        most_ids: usize,
    ) -> Outcome {
        let mut outcome = TAKEN;
        self.route.retain(|id| {
            let queue = self.queues.get_mut(id).expect("a route names only queues that are there");
            if !queue.settings.deduplicates() {
                return true;
            }
            let has_room = full.binary_search(id).is_err();
            match queue.screen(message, has_room, most_ids, self.now, &mut self.storage) {
                Screened::New => return true,
                // The original may not have been synced yet.
                Screened::Repeated if queue.definition.durable => {
                    outcome.safe_at = self.storage.journal.sync()
                }
                Screened::Repeated => {}
                Screened::Refused => outcome.accepted = false,
            }
            full.retain(|other| other != id);
            false
        });
        outcome
    }

    /// Journals the ids that have been accepted. This comes before each batch ends, so that a crash finds a
    /// message and its id together.
    pub(in crate::engine) fn pack_ids(&mut self) {
        for id in mem::take(&mut self.storage.unpacked) {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            queue.pack_ids(self.now, &mut self.storage);
            let next = queue.forget_ids(self.now, &mut self.storage);
            self.agenda.wake_by(queue, next);
        }
    }

    /// Forgets the ids whose window has ended, and recalls more of those from before a restart.
    pub(in crate::engine) fn tend_ids(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let next = queue.forget_ids(self.now, &mut self.storage);
        self.agenda.wake_by(queue, next);
        let has_more = queue.is_recalling() && queue.recall(&mut self.storage);
        let is_sure = !queue.is_recalling() && !queue.has_stale_ids(self.now);
        // Once it is sure, it takes a turn in which to serve whatever has waited.
        if has_more || is_sure && self.agenda.unsure.remove(&id) {
            self.agenda.wake(queue);
        }
    }

    /// Whether a publish must wait, because one of its queues cannot tell a duplicate yet.
    #[inline]
    pub(super) fn awaits_recall(&mut self, origin: Origin, message: &Message) -> bool {
        !self.agenda.unsure.is_empty() && {
            let host = self.host_of(origin.connection);
            self.hosts[host].router.route(message, &mut self.route);
            self.route_awaits_recall(message)
        }
    }

    pub(super) fn route_awaits_recall(&mut self, message: &Message) -> bool {
        let Self { route, queues, agenda, now, .. } = self;
        route
            .iter()
            .filter(|id| agenda.unsure.contains(id))
            .any(|id| queues.get_mut(id).is_some_and(|queue| queue.is_unsure_of(message, *now)))
    }

    pub(super) fn commit_awaits_recall(&mut self, origin: Origin) -> bool {
        let transaction = &self.clients.touch(origin.connection).channel(origin.channel).transaction;
        let is_unsure = |Publish { message, route, .. }: &Publish| {
            route
                .iter()
                .any(|id| self.queues.get_mut(id).is_some_and(|queue| queue.is_unsure_of(message, self.now)))
        };
        !self.agenda.unsure.is_empty() && transaction.iter().flat_map(|open| &open.publishes).any(is_unsure)
    }
}
