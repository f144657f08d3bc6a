//! A turn: the bounded part of all that is due which the engine does between two inputs.

use crate::engine::storage::Role;
use crate::engine::{Engine, Phase};
use crate::model::QueueId;

impl Engine {
    /// Delivers, expires and dead-letters. Returns whether there is more to do at once.
    pub fn work(&mut self) -> bool {
        if self.phase != Phase::Running {
            self.checkpoint_if_due();
            return false;
        }
        self.storage.journal.handle_time(self.now);
        if self.storage.role == Role::Follower {
            return self.follow();
        }
        self.close_overdue_channels();
        self.do_chores();
        self.run_errands();
        if !self.storage.is_full() && !self.storage.alarms.holds_letters {
            while let Some(queue) = self.agenda.on_room.pop_first() {
                self.wake(queue);
            }
        }
        self.advance_queues();
        let more_deadlines = self.expire_deadlines();
        // Dead letters reach waiting consumers at this same instant, which a TTL of zero depends on.
        self.advance_queues();
        let more_to_plan = self.tend_storage();
        more_deadlines || more_to_plan || self.agenda.has_work() || !self.clients.eased.is_empty()
    }

    /// Ends a turn. Returns whether there is more to do at once.
    pub(super) fn tend_storage(&mut self) -> bool {
        // Only now, so that a page is used by whoever asked for it, however large it is.
        self.storage.cache.trim();
        self.tend_rows();
        let more_to_plan = self.plan_merge();
        self.plan_compaction();
        self.checkpoint_if_due();
        more_to_plan
    }

    pub(super) fn advance_queues(&mut self) {
        self.agenda.is_behind = false;
        self.resume_consumers();
        for _ in 0..self.agenda.now.len() {
            let Some(id) = self.agenda.now.pop_front() else { return };
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.awake = false;
                self.advance(id);
                self.drop_if_due(id);
            }
        }
    }

    /// Gives one queue a turn. Whatever is left over, it wakes itself for.
    pub(super) fn advance(&mut self, id: QueueId) {
        if self.streams.contains_key(&id) {
            self.advance_stream(id);
            return self.tend_ids(id);
        }
        self.end_waits(id);
        self.dispatch(id);
        self.expire_heads(id);
        self.drop_heads(id);
        self.move_dead_letters(id);
        self.tend_ids(id);
    }
}
