//! Messages that die: each is dropped, or condemned and then read back as a dead letter.

use std::mem;

use super::{Access, Fetched, Lane, Letter, Queue};
use crate::engine::delivery::Lease;
use crate::engine::settings::Overflow;
use crate::engine::storage::Storage;
use crate::model::{Death, Message, Timestamp};

/// Larger dead letters are read one at a time, so that those read ahead stay in the cache.
const SMALL_LETTER: u32 = 32 << 10;

impl Queue {
    /// Dead-letters a message that has been taken, or drops it if the queue has nowhere to send it.
    pub fn discard(&mut self, lease: Lease, death: Death, storage: &mut Storage) {
        if self.settings.dead_letter.is_some() {
            storage.deaths.dead_lettered[death as usize] += 1;
            self.lane_of(&lease).condemn(&lease, death, storage);
            self.dead_letters.push(lease, death);
            self.note_departures(lease.place, 1);
        } else {
            storage.deaths.dropped[death as usize] += 1;
            self.settle(&lease, storage);
        }
    }

    /// Discards a message that is ready.
    pub fn take_and_discard(&mut self, lease: Lease, death: Death, storage: &mut Storage) {
        self.lane_of(&lease).take(&lease);
        self.discard(lease, death, storage);
    }

    /// Discards `message`, which has just been pushed.
    pub fn discard_newest(&mut self, message: &Message, now: Timestamp, storage: &mut Storage) {
        let lease = self.lane(self.lane_for(message, now)).lease_on_newest(message);
        self.take_and_discard(lease, Death::Overflow, storage);
    }

    /// Whether a message that it turns away is dead-lettered.
    pub fn dead_letters_the_refused(&self) -> bool {
        self.settings.overflow == Overflow::RefuseAndDeadLetter && self.settings.dead_letter.is_some()
    }

    /// Whether anything has died here, or should have by `now`, that has not had its chance to leave.
    pub fn owes_dead_letters(&self, now: Timestamp, own_deadlines_met: bool) -> bool {
        let may_be_overdue = |lane: &Lane| {
            !own_deadlines_met || self.settings.message_ttl.is_some() && lane.fresh_until <= now
        };
        let overdue = self.lanes.iter().any(|lane| lane.ready().count > 0 && may_be_overdue(lane));
        self.settings.dead_letter.is_some()
            && (self.dead_letters.has_due() || self.must_drop_head() || overdue)
    }

    pub fn fetch(&mut self, letter: &Letter, storage: &mut Storage) -> Fetched {
        let access = if self.dead_letters.are_scattered() { Access::Random } else { Access::InOrder };
        let fetched = self.lane_of(&letter.lease).fetch(&letter.lease, access, storage);
        // A disk serves many small reads at once faster than one by one.
        if access == Access::Random && matches!(fetched, Fetched::Loading) && storage.reads.is_prompt() {
            for lease in self.dead_letters.upcoming().filter(|lease| lease.body_size < SMALL_LETTER) {
                let lane = self.message_lanes().find(|lane| lane.id() == lease.place.lane);
                lane.expect("a lane stays with its queue").read_ahead(lease, storage);
            }
        }
        fetched
    }

    /// Removes the dead letter that was picked.
    pub fn let_go(&mut self, lease: &Lease, storage: &mut Storage) {
        self.dead_letters.moved();
        self.lane_of(lease).settle(lease, storage);
    }

    /// This is usually a mistake in the topology, and it can cost every message that dies here.
    pub fn warn_of_unroutable_letters(&mut self) {
        let Some(target) =
            self.settings.dead_letter.as_ref().filter(|_| !mem::replace(&mut self.warned, true))
        else {
            return;
        };
        tracing::warn!(
            "queue {:?} {} dead letters that exchange {:?} routes nowhere, or only in a circle (logged once)",
            self.definition.name,
            if target.at_least_once { "holds" } else { "drops" },
            target.exchange,
        );
    }
}
