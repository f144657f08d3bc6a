//! The messages of one priority in one queue: which of them are ready, and in what order.
//!
//! A cursor stands where other brokers keep an index. Every message from the cursor on is ready, unless
//! it has died. One behind it has been taken, unless it was returned, which puts it ahead of all younger ones,
//! or set aside.

mod aside;
mod buffer;
mod merge;
mod notes;
mod shelf;
mod spilled;
mod stored;
mod tally;
mod walk;

use std::borrow::Cow;
use std::mem;
use std::ops::Range;
use std::time::Duration;

use notes::Notes;
use shelf::Shelf;
pub use shelf::{Access, Fetched, Keeps};
use tally::Tally;
pub use walk::Step;

use super::Front;
use crate::engine::delivery::Lease;
use crate::engine::sparse::Sparse;
use crate::engine::storage::Storage;
use crate::model::{
    AT_ONCE, Condemned, Deadline, Death, Horizon, Index, LaneId, Load, Marks, Message, Place, Queued, Record,
    Sequence, Timestamp,
};

impl Lease {
    #[inline]
    fn tally(&self) -> Tally {
        Tally::of(Load::of(self.body_size), self.durable)
    }

    #[inline]
    fn range(&self) -> Range<Sequence> {
        self.place.sequence..self.place.sequence + 1
    }
}

/// Which of the ready messages count in finding the front.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Among {
    All,
    /// Those that have not been set aside.
    Deliverable,
    /// Those of them that are behind the cursor.
    Returned,
}

pub struct Lane {
    shelf: Shelf,
    horizon: Horizon,
    cursor: Sequence,
    delivered_below: Sequence,
    notes: Sparse<Notes>,
    /// The queue's time to live ends for nothing here before this, so the front need not be read till then.
    pub fresh_until: Timestamp,
    /// When the message that was last seen at the front arrived.
    front_arrived: Timestamp,
    ready: Tally,
    taken: Tally,
}

// There may be very many, and the allocator's next size is 256.
const _: () = assert!(size_of::<Lane>() <= 224);

impl Lane {
    pub fn new(id: LaneId, keeps: Keeps) -> Self {
        Self {
            shelf: Shelf::new(id, keeps),
            horizon: Horizon::default(),
            cursor: Sequence(0),
            delivered_below: Sequence(0),
            notes: Sparse::default(),
            fresh_until: Timestamp::default(),
            front_arrived: Timestamp::default(),
            ready: Tally::default(),
            taken: Tally::default(),
        }
    }

    pub fn id(&self) -> LaneId {
        self.shelf.lane
    }

    pub fn ready(&self) -> Load {
        self.ready.all
    }

    pub fn taken(&self) -> Load {
        self.taken.all
    }

    /// When the oldest ready message arrived. If that one is on disk, the one before it may stand in for it.
    pub fn oldest(&self) -> Option<Timestamp> {
        let (buffer, front) = (&self.shelf.buffer, self.first_behind(Among::All).unwrap_or(self.cursor));
        let in_memory = self.shelf.first_from(front).and_then(|sequence| buffer.get(sequence));
        let arrived = in_memory.map_or(self.front_arrived, |queued| queued.arrived);
        (self.ready.all.count > 0 && arrived != Timestamp::default()).then_some(arrived)
    }

    /// When the message that was last seen at the front arrived.
    pub fn front_arrived(&self) -> Timestamp {
        self.front_arrived
    }

    /// Whether a message here survives a restart.
    pub fn keeps(&self, persistent: bool) -> bool {
        self.shelf.keeps(persistent)
    }

    /// The place that `message` will get, if the journal must record that.
    #[inline]
    pub fn durable_back(&self, message: &Message) -> Option<Place> {
        self.keeps(message.is_persistent()).then(|| self.back())
    }

    fn place(&self, sequence: Sequence) -> Place {
        Place { lane: self.id(), sequence }
    }

    #[inline]
    fn lease(&self, sequence: Sequence, deadline: Timestamp, message: &Message) -> Lease {
        let (body_size, durable) = (message.body_size(), self.keeps(message.is_persistent()));
        Lease { place: self.place(sequence), deadline, body_size, durable }
    }

    #[inline]
    fn touch(&mut self, storage: &mut Storage) {
        if !mem::replace(&mut self.shelf.dirty, true) {
            storage.dirty.insert(self.id());
        }
    }

    #[inline(always)]
    pub fn push(&mut self, queued: Queued, storage: &mut Storage) {
        self.insert(self.shelf.buffer.next, queued, storage);
    }

    /// Journals and pushes a message that joins no other lane. It is safe once the returned index has committed.
    pub fn append(&mut self, queued: Queued, storage: &mut Storage) -> Index {
        let place = self.durable_back(&queued.message);
        let safe_at = place.map_or(AT_ONCE, |place| storage.journal.enqueue(&[place], &queued));
        self.push_alone(queued, storage);
        safe_at
    }

    /// The same for one that has been journalled.
    pub fn push_alone(&mut self, queued: Queued, storage: &mut Storage) {
        storage.admit(&queued.message, 1);
        self.push(queued, storage);
    }

    /// A message that has come since the last checkpoint, which a replay therefore has in memory too.
    pub fn buffered(&self, sequence: Sequence) -> Option<&Message> {
        let buffer = &self.shelf.buffer;
        (sequence >= buffer.start).then(|| buffer.get(sequence)).flatten().map(|queued| &queued.message)
    }

    /// Adds a message at the back, or in replay past the gap that transient ones left.
    #[inline(always)]
    fn insert(&mut self, sequence: Sequence, queued: Queued, storage: &mut Storage) {
        self.touch(storage);
        if self.ready.all.count == 0 {
            self.front_arrived = queued.arrived;
        }
        self.ready.add(self.lease(sequence, Timestamp::NEVER, &queued.message).tally());
        if let Some(deadline) = Deadline::of(self.place(sequence), &queued) {
            storage.deadlines.push(deadline);
        }
        self.shelf.buffer.push(sequence, queued, &mut storage.buffer);
    }

    #[inline(always)]
    pub fn has(&self, among: Among) -> bool {
        match among {
            Among::All => self.ready.all.count > 0,
            Among::Deliverable => self.ready.all.count > self.notes.aside.count(),
            Among::Returned => !self.notes.returned.is_empty(),
        }
    }

    /// The first ready message behind the cursor.
    #[inline(always)]
    fn first_behind(&self, among: Among) -> Option<Sequence> {
        let aside = if among == Among::All { self.notes.aside.first() } else { None };
        self.notes.returned.first().into_iter().chain(aside.filter(|first| *first < self.cursor)).min()
    }

    /// Whether a message that is here has been taken.
    fn is_taken(&self, sequence: Sequence) -> bool {
        sequence < self.cursor && !self.notes.is_ready(sequence)
    }

    #[inline(always)]
    fn hides(&self, sequence: Sequence, queued: &Queued) -> bool {
        self.horizon.hides(sequence, queued.deadline(self.id()), queued.message.is_persistent())
    }

    /// The first sequence that may have a ready message.
    #[inline(always)]
    fn first_ready(&mut self, among: Among) -> Option<Sequence> {
        if let Some(behind) = self.first_behind(among) {
            return Some(behind);
        }
        loop {
            self.cursor = self.shelf.first_from(self.cursor)?;
            if !self.notes.condemned.contains_key(&self.cursor) {
                return Some(self.cursor);
            }
            self.cursor = self.cursor + 1;
        }
    }

    #[inline(always)]
    pub fn front(&mut self, among: Among, queue_ttl: Option<Duration>, storage: &mut Storage) -> Front {
        while let Some(sequence) = self.first_ready(among) {
            let gone = match self.fetch_ready(sequence, storage) {
                Fetched::Loading => return Front::Loading,
                Fetched::NoneBefore(next) => sequence..next,
                Fetched::Here(queued) if self.hides(sequence, &queued) => sequence..sequence + 1,
                Fetched::Here(Queued { message, arrived }) => {
                    self.front_arrived = arrived;
                    let ends = |ttl: Option<Duration>| ttl.map_or(Timestamp::NEVER, |ttl| arrived + ttl);
                    let deadline = ends(message.ttl()).min(ends(queue_ttl));
                    return Front::Message(self.lease(sequence, deadline, &message), message);
                }
            };
            self.touch(storage);
            self.forget(&gone);
            self.shelf.skip(gone, storage);
        }
        Front::Empty
    }

    /// The front message, if it has expired.
    pub fn expired_front(
        &mut self,
        queue_ttl: Duration,
        now: Timestamp,
        storage: &mut Storage,
    ) -> Option<(Lease, Message)> {
        if self.fresh_until > now || self.ready.all.count == 0 {
            return None;
        }
        let Front::Message(lease, message) = self.front(Among::All, Some(queue_ttl), storage) else {
            return None;
        };
        self.fresh_until = lease.deadline;
        (lease.deadline <= now).then_some((lease, message))
    }

    /// The lease on the message that `deadline` is about, if that message is ready. One that a client has is
    /// condemned instead, since the horizon may pass it now. It dies if it comes back, or at a restart.
    pub fn meet(&mut self, deadline: &Deadline, storage: &mut Storage) -> Option<Lease> {
        let Deadline { at, place: place @ Place { sequence, .. }, body_size, persistent } = *deadline;
        if self.horizon.hides(sequence, Some(at), persistent)
            || self.notes.condemned.contains_key(&sequence)
            || !self.shelf.contains(sequence)
        {
            return None;
        }
        let lease = Lease { place, deadline: at, body_size, durable: self.keeps(persistent) };
        if self.is_taken(sequence) {
            self.journal(&lease, Record::Time(at), storage);
            self.condemn(&lease, Death::Expired, storage);
            self.notes.overdue.insert(sequence);
            return None;
        }
        Some(lease)
    }

    /// The place of the next message to be inserted.
    pub fn back(&self) -> Place {
        self.place(self.shelf.buffer.next)
    }

    /// The lease on `message`, which was the last to be inserted.
    pub fn lease_on_newest(&self, message: &Message) -> Lease {
        self.lease(Sequence(self.shelf.buffer.next.0 - 1), Timestamp::NEVER, message)
    }

    pub fn fetch(&self, lease: &Lease, access: Access, storage: &mut Storage) -> Fetched {
        self.shelf.fetch(lease.place.sequence, access, storage)
    }

    /// Asks for a message that will be fetched soon.
    pub fn read_ahead(&self, lease: &Lease, storage: &mut Storage) {
        self.shelf.read(lease.place.sequence, Access::Random, storage);
    }

    /// Takes a ready message, and returns whether it may have been delivered before. Unless it is the front
    /// one, it must be settled or condemned next.
    #[inline(always)]
    pub fn take(&mut self, lease: &Lease) -> bool {
        let sequence = lease.place.sequence;
        if sequence == self.cursor {
            self.cursor = self.cursor + 1;
        }
        self.taken.add(self.ready.subtract(lease.tally()));
        if self.notes.is_empty() {
            return sequence < self.delivered_below;
        }
        // A message that has been imported may have had its deliveries elsewhere.
        !self.notes.take(sequence) && sequence < self.delivered_below || self.requeues(lease) > 0
    }

    /// Takes the front message for a consumer, and returns whether it may have been delivered before.
    #[inline(always)]
    pub fn deliver(&mut self, lease: &Lease, storage: &mut Storage) -> bool {
        self.touch(storage);
        let redelivered = self.take(lease);
        self.delivered_below = self.delivered_below.max(lease.place.sequence + 1);
        redelivered
    }

    /// Puts a taken message back in its place, where it may have to rest `until` some time.
    pub fn requeue(&mut self, lease: &Lease, until: Option<Timestamp>, storage: &mut Storage) {
        let sequence = lease.place.sequence;
        self.ready.add(self.taken.subtract(lease.tally()));
        if let Some(until) = until {
            self.notes.aside.insert(sequence);
            self.notes.rests.insert(sequence, until, lease.durable);
        } else {
            self.notes.returned.insert(sequence);
        }
        self.fresh_until = self.fresh_until.min(lease.deadline);
        self.count_requeues(lease, self.requeues(lease).saturating_add(1), storage);
    }

    /// Leaves it to the front to find out whether a message that comes back has outlived the queue's time to live.
    pub fn doubt_deadline(&mut self, lease: &mut Lease) {
        self.fresh_until = Timestamp::default();
        if !self.notes.overdue.contains(lease.place.sequence) {
            lease.deadline = Timestamp::NEVER;
        }
    }

    pub fn count_requeues(&mut self, lease: &Lease, count: u32, storage: &mut Storage) {
        let (range, until) = (lease.range(), self.rests_until(lease.place.sequence).unwrap_or_default());
        self.notes.requeues.set(&range, count);
        self.journal(lease, Record::Requeue { lane: self.id(), range, count, until }, storage);
    }

    /// How often a message has been requeued.
    pub fn requeues(&self, lease: &Lease) -> u32 {
        self.notes.requeues.get(lease.place.sequence)
    }

    /// Notes that a taken message has died, so that not even a restart delivers it again.
    pub fn condemn(&mut self, lease: &Lease, death: Death, storage: &mut Storage) {
        let condemned = Condemned { death, body_size: lease.body_size };
        self.notes.condemned.insert(lease.place.sequence, (condemned, lease.durable));
        self.notes.overdue.remove(lease.place.sequence);
        self.journal(lease, Record::Condemn(lease.place, condemned), storage);
    }

    #[inline]
    fn journal(&mut self, lease: &Lease, record: Record<'static>, storage: &mut Storage) {
        if lease.durable {
            self.touch(storage);
            storage.journal.extend(record);
        }
    }

    /// Removes a taken message for good.
    #[inline]
    pub fn settle(&mut self, lease: &Lease, storage: &mut Storage) {
        let Lease { place, deadline, body_size, .. } = *lease;
        // Only `meet` gives a lease with a deadline from beyond the cursor.
        if place.sequence < self.cursor || deadline == Timestamp::NEVER {
            return self.settle_from(lease, Load::of(body_size), storage);
        }
        self.touch(storage);
        self.taken.subtract(lease.tally());
        self.journal(lease, Record::Lapse { place, deadline, body_size }, storage);
        self.lapse(deadline, place.sequence, lease.tally(), storage);
        self.tidy_if_empty(storage);
    }

    /// Removes taken messages that follow each other, and are all as durable as the first.
    #[inline]
    pub fn settle_from(&mut self, first: &Lease, load: Load, storage: &mut Storage) {
        let (range, tally) =
            (first.place.sequence..first.place.sequence + load.count, Tally::of(load, first.durable));
        self.touch(storage);
        self.taken.subtract(tally);
        self.journal(
            first,
            Record::Settle { lane: self.id(), range: range.clone(), bytes: load.bytes },
            storage,
        );
        self.forget(&range);
        self.shelf.settle(range, tally, storage);
        self.tidy_if_empty(storage);
    }

    /// Moves the horizon past a message. Deadlines are met in order, so all before it are gone or condemned.
    fn lapse(&mut self, deadline: Timestamp, sequence: Sequence, message: Tally, storage: &mut Storage) {
        self.horizon.expired_before = self.horizon.expired_before.max((deadline, sequence + 1));
        self.forget(&(sequence..sequence + 1));
        self.shelf.lapse(sequence, message, storage);
    }

    /// Removes every ready message, and returns how many there were.
    pub fn purge(&mut self, storage: &mut Storage) -> u64 {
        let (ready, purged) = (self.take_ready_sequences(), mem::take(&mut self.ready));
        self.touch(storage);
        if self.shelf.keeps != Keeps::Nothing {
            let sequences = Cow::Borrowed(&ready);
            storage.journal.write(&Record::Purge { lane: self.id(), sequences, load: purged.durable });
        }
        self.remove_all(&ready, storage);
        self.tidy_if_empty(storage);
        purged.all.count
    }

    /// Sequences that cover the ready messages and no others.
    fn take_ready_sequences(&mut self) -> Marks {
        if self.taken.all.count == 0 {
            (self.notes, self.cursor) = (Sparse::default(), Sequence(0));
        }
        let mut ready = Marks::from(self.cursor..self.shelf.buffer.next);
        self.edit_notes(|notes| {
            notes.condemned.keys().for_each(|dead| ready.remove(&(*dead..*dead + 1)));
            ready.add_bits(&mem::take(&mut notes.returned));
            ready.add_bits(&mem::take(&mut notes.aside));
            (notes.rests, notes.unseen) = Default::default();
        });
        ready
    }

    fn remove_all(&mut self, sequences: &Marks, storage: &mut Storage) {
        self.edit_notes(|notes| notes.forget_all(sequences));
        self.shelf.purge(sequences, storage);
    }

    /// Drops the notes on messages that are gone.
    #[inline(always)]
    fn forget(&mut self, range: &Range<Sequence>) {
        self.edit_notes(|notes| notes.forget(range));
    }

    /// Takes something out of the notes, if there are any, and frees them if that was all.
    #[inline(always)]
    fn edit_notes(&mut self, edit: impl FnOnce(&mut Notes)) {
        if !self.notes.is_empty() {
            edit(&mut self.notes);
            if self.notes.is_empty() {
                self.notes = Sparse::default();
            }
        }
    }

    /// After a purge and a restart an extent's count may be too high. The lane's own is always exact.
    #[inline]
    fn tidy_if_empty(&mut self, storage: &mut Storage) {
        while !self.shelf.spilled.is_empty() && self.ready.all.count == 0 && self.taken.all.count == 0 {
            self.touch(storage);
            self.shelf.drop_spilled(0, storage);
        }
    }
}
