//! A lane on its way to the catalog and back. Every message is ready until the engine starts.

use std::ops::Range;
use std::sync::Arc;

use super::shelf::Keeps;
use super::spilled::{Spilled, Stored};
use super::{Lane, Tally};
use crate::engine::delivery::Lease;
use crate::engine::storage::Storage;
use crate::model::{
    Bits, Condemned, Death, Extent, Item, ItemKey, LaneState, Load, Malformed, Marks, Page, Place, Queued,
    RunId, Sequence, Timestamp,
};

const CONTRADICTION: Malformed = Malformed("what is said of a queue's messages does not add up");

fn require(holds: bool) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(CONTRADICTION) }
}

impl Lane {
    /// Moves the write buffer to `run`, and notes what the catalog must now say of the lane.
    pub fn checkpoint(&mut self, run: RunId, seals: bool, storage: &mut Storage) -> Option<Arc<Page>> {
        // Replay leaves this out, and a follower's goes on for good.
        self.tidy_if_empty(storage);
        (self.shelf.dirty, self.front_arrived) = (false, self.oldest().unwrap_or(self.front_arrived));
        let page = self.shelf.spill(run, self.cursor, storage);
        storage.merges.is_fragmented |= !self.fragments(|_| true, storage).is_empty();
        if self.shelf.keeps != Keeps::Nothing {
            let mut load = self.ready.durable;
            load.add(self.taken.durable);
            let condemned = self.notes.condemned.iter().filter(|(_, (_, durable))| *durable);
            let state = LaneState {
                next: self.shelf.buffer.next,
                delivered_below: self.delivered_below,
                expired_before: self.horizon.expired_before,
                front_arrived: self.front_arrived,
                load,
                thinned: self.shelf.checkpoint(storage),
                requeues: self.notes.requeues.clone(),
                condemned: condemned.map(|(sequence, (condemned, _))| (*sequence, *condemned)).collect(),
                rests: self.notes.rests.durable(),
                unseen: if seals { self.notes.unseen.clone() } else { Bits::new() },
            };
            storage.changes.put(Item::Lane(self.id(), state));
        }
        page
    }

    /// Whether a seal has more to say of the lane than a checkpoint has.
    pub fn has_unseen(&self) -> bool {
        !self.notes.unseen.is_empty()
    }

    /// Lets go of everything, as the queue is deleted.
    pub fn delete(&mut self, storage: &mut Storage) {
        while !self.shelf.spilled.is_empty() {
            self.shelf.take_spilled(0, storage);
        }
        self.shelf.buffer.drain(&mut storage.buffer);
        storage.dirty.remove(&self.id());
        if self.shelf.keeps != Keeps::Nothing {
            storage.changes.delete(ItemKey::Lane(self.id()));
        }
    }

    pub fn restore_extent(&mut self, extent: Extent, storage: &mut Storage) -> Result<(), Malformed> {
        let mut spilled = Spilled::new(extent.run, extent.sequences, Tally::of(extent.load, true));
        spilled.remove_all(&extent.holes);
        spilled.stored = Stored::Same;
        require(!spilled.is_empty() && storage.runs.is_written(extent.run))?;
        self.shelf.put_spilled(spilled, storage);
        Ok(())
    }

    /// Follows the lane's extents.
    pub fn restore(&mut self, mut state: LaneState, storage: &mut Storage) -> Result<(), Malformed> {
        let bounds =
            self.shelf.spilled.iter().flat_map(|spilled| [spilled.sequences.start, spilled.sequences.end]);
        require(bounds.chain([state.next, Sequence::LAST]).is_sorted())?;
        (self.shelf.buffer.start, self.shelf.buffer.next) = (state.next, state.next);
        if self.shelf.keeps == Keeps::Persistent {
            self.horizon.restarted_at = state.next;
        }
        (self.delivered_below, self.horizon.expired_before) = (state.delivered_below, state.expired_before);
        (self.ready, self.front_arrived) = (Tally::of(state.load, true), state.front_arrived);

        for (end, load) in state.thinned {
            let at = self.shelf.spilled.binary_search_by_key(&end, |spilled| spilled.sequences.end);
            let spilled = &mut self.shelf.spilled[at.map_err(|_| CONTRADICTION)?];
            let mut gone = spilled.left.all;
            gone.subtract(load);
            storage.runs.lighten(spilled.run, spilled.left.subtract(Tally::of(gone, true)).all);
            spilled.stored = Stored::Thinned;
        }
        if !state.requeues.is_empty() {
            self.notes.requeues = state.requeues;
        }
        for (sequence, condemned) in state.condemned {
            require(self.shelf.contains(sequence))?;
            self.notes.condemned.insert(sequence, (condemned, true));
        }
        // Some of them were transient.
        state.unseen.remove_where(Sequence(0)..state.next, |sequence| !self.shelf.contains(sequence));
        if !state.unseen.is_empty() {
            self.notes.unseen = state.unseen;
        }
        if state.rests.count() > 0 {
            let are_there =
                state.rests.sequences_from(Sequence(0)).all(|sequence| self.shelf.contains(sequence));
            require(are_there && state.rests.count() <= self.ready.all.count)?;
            self.notes.rests = state.rests;
        }
        Ok(())
    }

    fn replay_rests(&mut self, range: Range<Sequence>, until: Timestamp) -> Result<(), Malformed> {
        require(range.end.0.saturating_sub(range.start.0) <= self.ready.all.count)?;
        (range.start.0..range.end.0).map(Sequence).try_for_each(|sequence| {
            require(self.shelf.contains(sequence)).map(|()| self.notes.rests.insert(sequence, until, true))
        })
    }

    pub fn replay_enqueue(
        &mut self,
        sequence: Sequence,
        queued: Queued,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        let is_kept = self.keeps(queued.message.is_persistent());
        require(is_kept && (self.shelf.buffer.next..Sequence::LAST).contains(&sequence))?;
        self.insert(sequence, queued, storage);
        Ok(())
    }

    /// The place of the next message, if transient ones may have moved that with no record of it.
    pub fn mixed_back(&self) -> Option<Place> {
        (self.shelf.keeps == Keeps::Persistent).then(|| self.back())
    }

    pub fn replay_back(&mut self, next: Sequence, storage: &mut Storage) -> Result<(), Malformed> {
        require((self.shelf.buffer.next..Sequence::LAST).contains(&next))?;
        self.touch(storage);
        self.shelf.buffer.next = next;
        Ok(())
    }

    /// Counts messages as gone.
    fn replay_loss(&mut self, load: Load, storage: &mut Storage) -> Result<Tally, Malformed> {
        self.touch(storage);
        let gone = self.ready.subtract(Tally::of(load, true));
        require(gone.all == load).map(|()| gone)
    }

    pub fn replay_settle(
        &mut self,
        range: Range<Sequence>,
        bytes: u64,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        require(!range.is_empty())?;
        let gone = self.replay_loss(Load { count: range.end.0 - range.start.0, bytes }, storage)?;
        self.forget(&range);
        self.shelf.settle(range, gone, storage);
        Ok(())
    }

    pub fn replay_lapse(
        &mut self,
        sequence: Sequence,
        deadline: Timestamp,
        body_size: u32,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        require(self.shelf.contains(sequence))?;
        let gone = self.replay_loss(Load::of(body_size), storage)?;
        self.lapse(deadline, sequence, gone, storage);
        Ok(())
    }

    pub fn replay_purge(
        &mut self,
        sequences: &Marks,
        load: Load,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        self.replay_loss(load, storage).map(|_| self.remove_all(sequences, storage))
    }

    pub fn replay_requeue(
        &mut self,
        range: Range<Sequence>,
        count: u32,
        until: Timestamp,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        require(self.shelf.contains(range.start) && range.end <= self.shelf.buffer.next)?;
        self.touch(storage);
        self.notes.requeues.set(&range, count);
        if until == Timestamp::default() {
            self.notes.rests.remove_where(range, |_| true);
            return Ok(());
        }
        self.replay_rests(range, until)
    }

    pub fn replay_condemn(
        &mut self,
        sequence: Sequence,
        condemned: Condemned,
        storage: &mut Storage,
    ) -> Result<(), Malformed> {
        require(self.shelf.contains(sequence))?;
        self.touch(storage);
        self.notes.condemned.insert(sequence, (condemned, true));
        Ok(())
    }

    /// Ends recovery, and takes the messages that had died, for them to go on with their move.
    pub fn recovered(&mut self, sealed: bool, storage: &mut Storage) -> Vec<(Lease, Death)> {
        let next = self.shelf.buffer.next;
        // Deliveries are not journalled, so after a crash any message may have had one.
        if !sealed && self.ready.all.count > 0 && self.delivered_below < next {
            self.delivered_below = next;
            storage.marked_by_crash.push(self.id());
        }
        if !sealed && self.has_unseen() {
            self.touch(storage);
            self.notes.unseen = Bits::new();
        }
        self.edit_notes(|notes| {
            notes.rests.sequences_from(Sequence(0)).for_each(|sequence| notes.aside.insert(sequence))
        });
        self.tidy_if_empty(storage);
        // Some of the counts are of transient messages.
        if !self.notes.requeues.is_empty() {
            let mut gone = Marks::from(Sequence(0)..self.shelf.buffer.start);
            self.shelf.spilled.iter().for_each(|spilled| gone.remove(&spilled.sequences));
            self.edit_notes(|notes| notes.requeues.clear(&gone));
        }

        let lease = |(&sequence, &(Condemned { death, body_size }, durable))| {
            (Lease { place: self.place(sequence), deadline: Timestamp::NEVER, body_size, durable }, death)
        };
        let condemned: Vec<_> = self.notes.condemned.iter().map(lease).collect();
        condemned.iter().for_each(|(lease, _)| _ = self.take(lease));
        condemned
    }
}
