//! Ready messages that cannot be delivered yet. They keep their places, so they expire and overflow like any other.

use std::mem;

use super::{Access, Fetched, Lane};
use crate::engine::storage::Storage;
use crate::model::{Place, Sequence, Timestamp};

/// This many of the messages that have come back are read at once, as a page if they are this near each other.
const READ_AHEAD: usize = 8;
const NEAR: u64 = 256;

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

    /// Whether a message that was set aside or taken is still ready in this lane, or with a client.
    pub fn still_has(&self, Place { lane, sequence }: Place) -> bool {
        let is_alive =
            || !self.notes.condemned.contains_key(&sequence) || self.notes.overdue.contains(sequence);
        lane == self.id()
            && (self.notes.is_ready(sequence)
                || sequence < self.cursor && self.shelf.contains(sequence) && is_alive())
    }

    /// Whether a message that is here has been taken, or rests.
    pub fn is_out(&self, sequence: Sequence) -> bool {
        self.is_taken(sequence) || self.rests_until(sequence).is_some()
    }

    /// No message is out from a sequence up to the returned one.
    pub fn first_out(&self, from: Sequence) -> Option<Sequence> {
        let taken =
            self.shelf.first_from(from).filter(|first| self.taken.all.count > 0 && *first < self.cursor);
        taken.or_else(|| self.notes.rests.sequences_from(from).next())
    }

    /// Rests end in no order, and a page for each message would push all others out of the cache.
    #[inline(always)]
    pub(super) fn fetch_ready(&self, sequence: Sequence, storage: &mut Storage) -> Fetched {
        let upcoming = || self.notes.returned.iter().take(READ_AHEAD);
        let is_scattered = self.resting() > 0
            && sequence < self.cursor.min(self.shelf.buffer.start)
            && upcoming().filter(|next| *next < sequence + NEAR).count() < READ_AHEAD;
        let fetched =
            self.shelf.fetch(sequence, if is_scattered { Access::Random } else { Access::InOrder }, storage);
        if is_scattered && matches!(fetched, Fetched::Loading) {
            upcoming().for_each(|next| self.shelf.read(next, Access::Random, storage));
        }
        fetched
    }

    /// Steps over the next message.
    pub fn set_aside(&mut self, sequence: Sequence) {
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
            for sequence in notes.rests.sequences_from(Sequence(0)) {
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
