//! What leaves a queue by itself: messages that expire or overflow.
//!
//! A queue's time to live ends at the front of each lane first, so only the fronts are watched. A
//! message's own can end anywhere, so those are kept in order of deadlines.

use crate::engine::delivery::Lease;
use crate::engine::queue::{Among, Front, Queue};
use crate::engine::storage::Storage;
use crate::engine::{Agenda, Engine, SLICE};
use crate::model::{Deadline, Death, QueueId};

fn discard_front(queue: &mut Queue, lease: Lease, death: Death, storage: &mut Storage, agenda: &mut Agenda) {
    queue.take_and_discard(lease, death, storage);
    // If it was set aside, it may have held up others that a consumer waits for.
    if queue.consumers.next().is_some() {
        agenda.wake(queue);
    }
}

impl Engine {
    /// Brings one queue up to date before a request looks at it.
    pub(super) fn catch_up(&mut self, id: QueueId) {
        self.expire_deadlines();
        if self.queue(id).awake {
            self.advance(id);
        }
    }

    pub(in crate::engine) fn expire_heads(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let Some(ttl) = queue.settings.message_ttl else { return };
        let mut budget = queue.dead_letters.room().min(SLICE);
        for at in 0..queue.lanes().len() {
            while budget > 0
                && let Some((lease, _)) = queue.lanes()[at].expired_front(ttl, self.now, &mut self.storage)
            {
                discard_front(queue, lease, Death::Expired, &mut self.storage, &mut self.agenda);
                budget -= 1;
            }
            let fresh_until = queue.lanes()[at].fresh_until;
            if fresh_until > self.now {
                self.agenda.wake_by(queue, fresh_until);
            }
        }
        // With dead letters waiting, it is their move that wakes the queue.
        if budget == 0 && !queue.dead_letters.has_due() {
            self.agenda.wake(queue);
        }
    }

    pub(in crate::engine) fn drop_heads(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        for _ in 0..queue.dead_letters.room().min(SLICE) {
            // A consumer that is still in line has room, and gets the front at the queue's next turn.
            let is_taken_next = || {
                queue.consumers.next().is_some()
                    && queue.has(queue.reach(&self.quotas))
                    && queue.held_until(self.now).is_none()
            };
            if !queue.must_drop_head() || is_taken_next() {
                return;
            }
            let Front::Message(lease, _) = queue.front(Among::All, &mut self.storage) else { return };
            discard_front(queue, lease, Death::Overflow, &mut self.storage, &mut self.agenda);
        }
        if !queue.dead_letters.has_due() {
            self.agenda.wake(queue);
        }
    }

    /// Returns whether more deadlines can be dealt with at once.
    pub(in crate::engine) fn expire_deadlines(&mut self) -> bool {
        self.storage.deadlines.stalled = false;
        for _ in 0..SLICE {
            let Some(deadline) = self.storage.deadlines.due(self.now, &mut self.storage.reads) else {
                return false;
            };
            if !self.expire(&deadline) {
                self.storage.deadlines.stalled = true;
                return false;
            }
            self.storage.deadlines.pop(deadline);
        }
        true
    }

    /// Deals with one deadline, unless that has to wait for the disk or for dead letters.
    fn expire(&mut self, deadline: &Deadline) -> bool {
        let lane = deadline.place.lane;
        // A consumer that is waiting comes first, which a TTL of zero depends on.
        if deadline.at == self.now && self.queues.get(&lane.queue()).is_some_and(|queue| queue.awake) {
            self.dispatch(lane.queue());
        }
        let Some(queue) = self.queues.get_mut(&lane.queue()) else { return true };
        let Some(lease) = queue.lane(lane).meet(deadline, &mut self.storage) else { return true };
        if lane.holds_until_due() {
            return self.fall_due(&lease, deadline);
        }
        if queue.dead_letters.room() == 0 {
            return false;
        }
        queue.take_and_discard(lease, Death::Expired, &mut self.storage);
        self.agenda.wake(queue);
        true
    }
}
