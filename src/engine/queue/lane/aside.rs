//! Ready messages that cannot be delivered yet. They keep their places, so they expire and overflow like any other.

use std::mem;

use super::{Lane, Lease};
use crate::engine::storage::Storage;
use crate::model::{Sequence, Timestamp};

impl Lane {
    #[inline]
    pub fn resting(&self) -> u64 {
        self.notes.rests.count()
    }

    /// How many wait for their key.
    pub fn behind_keys(&self) -> u64 {
        self.notes.aside.count() - self.resting()
    }

    #[inline]
    pub fn rests_until(&self, sequence: Sequence) -> Option<Timestamp> {
        self.notes.rests.end_of(sequence)
    }

    /// Whether a message that the cursor has passed is still ready.
    pub fn still_has(&self, sequence: Sequence) -> bool {
        self.notes.is_ready(sequence)
    }

    /// Steps over the next message.
    pub fn set_aside(&mut self, lease: &Lease) {
        let sequence = lease.place.sequence;
        self.cursor = self.cursor.max(sequence + 1);
        self.notes.returned.remove(sequence);
        self.notes.aside.insert(sequence);
        if sequence >= self.delivered_below {
            self.notes.unseen.insert(sequence);
        }
    }

    /// Lets a message that was set aside go next, unless it rests.
    pub fn bring_back(&mut self, sequence: Sequence) {
        if self.rests_until(sequence).is_none() && self.notes.aside.remove(sequence) && sequence < self.cursor
        {
            self.notes.returned.insert(sequence);
        }
    }

    /// Brings back all that wait for their key.
    pub fn bring_all_back(&mut self) {
        self.edit_notes(|notes| {
            let mut waiting = mem::take(&mut notes.aside);
            for sequence in notes.rests.sequences() {
                waiting.remove(sequence);
                notes.aside.insert(sequence);
            }
            notes.returned.add(&waiting);
        });
    }

    /// Ends up to `most` of the rests that are over, and returns when the next one is.
    pub fn end_rests(&mut self, now: Timestamp, most: usize, storage: &mut Storage) -> Timestamp {
        for _ in 0..most {
            let Some((_, sequence)) = self.notes.rests.first().filter(|(until, _)| *until <= now) else {
                break;
            };
            self.touch(storage);
            self.notes.rests.remove(sequence);
            self.bring_back(sequence);
        }
        self.notes.rests.first().map_or(Timestamp::NEVER, |(until, _)| until)
    }
}
