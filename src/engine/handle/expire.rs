//! Expiry. A queue's time to live ends at the front of each lane first, so only the fronts are watched.
//! A message's own can end anywhere, so those are kept in order of deadlines.

use crate::engine::queue::Death;
use crate::engine::{Engine, Phase, SLICE};
use crate::model::{Deadline, QueueId};

impl Engine {
    /// Brings one queue up to date before a request looks at it.
    pub(super) fn catch_up(&mut self, id: QueueId) {
        if self.queue(id).awake {
            self.advance(id);
        }
        self.expire_deadlines();
    }

    pub(in crate::engine) fn expire_heads(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let Some(ttl) = queue.settings.message_ttl else { return };
        let mut budget = SLICE.saturating_sub(queue.dying.len());
        for at in 0..queue.lanes().len() {
            while budget > 0
                && let Some(lease) = queue.lanes()[at].expired_front(ttl, self.now, &mut self.storage)
            {
                queue.take_and_discard(lease, Death::Expired, &mut self.storage);
                budget -= 1;
            }
            let fresh_until = queue.lanes()[at].fresh_until;
            if fresh_until > self.now {
                self.agenda.wake_by(queue, fresh_until);
            }
        }
        // With dead letters waiting, it is their move that wakes the queue.
        if budget == 0 && queue.dying.is_empty() {
            self.agenda.wake(queue);
        }
    }

    /// Returns whether more deadlines can be dealt with at once.
    pub(in crate::engine) fn expire_deadlines(&mut self) -> bool {
        if self.phase != Phase::Running {
            return false;
        }
        self.storage.deadlines.stalled = false;
        for _ in 0..SLICE {
            let Some(deadline) = self.storage.deadlines.due(self.now, &mut self.storage.reads) else {
                return false;
            };
            if !self.expire(&deadline) {
                self.storage.deadlines.stalled = true;
                return false;
            }
        }
        true
    }

    /// Deals with the earliest deadline, unless its dead letter has to wait for the disk.
    fn expire(&mut self, deadline: &Deadline) -> bool {
        let lane_id = deadline.place.lane;
        // A consumer that is waiting comes first, which a TTL of zero depends on.
        if deadline.at == self.now && self.queues.get(&lane_id.queue).is_some_and(|queue| queue.awake) {
            self.dispatch(lane_id.queue);
        }
        let queue = self.queues.get_mut(&lane_id.queue);
        let ready =
            queue.and_then(|queue| Some((queue.lane(lane_id.priority).lease_if_ready(deadline)?, queue)));
        let Some((lease, queue)) = ready else {
            // It is gone, or a consumer has it and it expires if it comes back.
            self.storage.deadlines.pop();
            return true;
        };

        let mut dead_letter = None;
        if queue.settings.dead_letter.is_some() {
            if !self.storage.is_congested() {
                dead_letter = queue.lane_of(&lease).message(&lease, &mut self.storage);
            }
            if dead_letter.is_none() {
                return false;
            }
        }
        self.storage.deadlines.pop();
        queue.lane_of(&lease).take(&lease);
        queue.lane_of(&lease).settle(&lease, &mut self.storage);
        if let Some(message) = dead_letter {
            self.publish_dead_letter(lane_id.queue, &message, Death::Expired);
        }
        true
    }
}
