//! Going through a lane's messages without taking them.

use std::iter;

use super::{Access, Fetched, Lane};
use crate::engine::delivery::Lease;
use crate::engine::storage::Storage;
use crate::model::{Place, Queued, Sequence, State, Timestamp};

pub enum Step {
    /// With a lease for removing it.
    Found(Lease, Queued),
    /// There is nothing before this sequence.
    Skip(Sequence),
    /// The queue is woken when the message has been read.
    Loading,
    End,
}

impl Lane {
    /// The first message from a sequence on that is alive, or that a client has.
    pub fn step(&self, from: Sequence, storage: &mut Storage) -> Step {
        let Some(sequence) = self.shelf.first_from(from) else { return Step::End };
        match self.shelf.fetch(sequence, Access::InOrder, storage) {
            Fetched::Loading => Step::Loading,
            Fetched::NoneBefore(next) => Step::Skip(next),
            Fetched::Here(queued)
                if (self.hides(sequence, &queued) || self.notes.condemned.contains_key(&sequence))
                    && !self.notes.overdue.contains(sequence) =>
            {
                Step::Skip(sequence + 1)
            }
            Fetched::Here(queued) => {
                Step::Found(self.lease(sequence, Timestamp::NEVER, &queued.message), queued)
            }
        }
    }

    /// All that may have a message.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        iter::successors(self.shelf.first_from(Sequence(0)), |last| self.shelf.first_from(*last + 1))
            .map(|sequence| self.place(sequence))
    }

    /// Of a living message.
    pub fn state(&self, sequence: Sequence) -> State {
        if self.id().holds_until_due() {
            State::Scheduled
        } else if self.rests_until(sequence).is_some() {
            State::Retrying
        } else if self.is_taken(sequence) {
            State::Unacked
        } else {
            State::Ready
        }
    }

    /// No message from this sequence on is in this state.
    pub fn end_of(&self, state: State) -> Sequence {
        match state {
            _ if self.id().holds_until_due() != (state == State::Scheduled) => Sequence(0),
            State::Unacked if self.taken.all.count == 0 => Sequence(0),
            State::Unacked => self.cursor,
            State::Retrying => self.notes.rests.end(),
            State::Ready | State::Scheduled => self.shelf.buffer.next,
        }
    }
}
