//! The messages of one priority in one queue: which of them are ready, and in what order.
//!
//! A cursor stands where other brokers keep an index. Every message from the cursor on is ready, unless
//! it has died. One behind it has been taken, unless it was returned, which puts it ahead of all younger ones.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Front;
use super::shelf::{Keeps, Shelf};
use super::tally::Tally;
use crate::engine::storage::Storage;
use crate::model::{
    Condemned, Deadline, Death, Extent, Item, ItemKey, LaneId, LaneState, Message, Page, Place, Queued,
    Record, RunId, Sequence, Settled, Timestamp,
};

/// All that it takes to settle or return a message. It holds no body, so unacked messages can spill.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub place: Place,
    /// When it expires, by its own time to live or its queue's.
    pub deadline: Timestamp,
    pub body_size: u32,
    /// It is in the journal.
    pub durable: bool,
}

pub struct Lane {
    shelf: Shelf,
    cursor: Sequence,
    returned: BTreeSet<Sequence>,
    delivered_below: Sequence,
    /// Each with whether the message is durable.
    requeues: BTreeMap<Sequence, (u32, bool)>,
    condemned: BTreeMap<Sequence, (Condemned, bool)>,
    /// The queue's time to live ends for nothing here before this, so the front need not be read till then.
    pub fresh_until: Timestamp,
    ready: Tally,
    taken: Tally,
    /// It is in the storage's set of changed lanes.
    dirty: bool,
}

impl Lane {
    pub fn new(id: LaneId, keeps: Keeps) -> Self {
        Self {
            shelf: Shelf::new(id, keeps),
            cursor: Sequence(0),
            returned: BTreeSet::new(),
            delivered_below: Sequence(0),
            requeues: BTreeMap::new(),
            condemned: BTreeMap::new(),
            fresh_until: Timestamp::default(),
            ready: Tally::default(),
            taken: Tally::default(),
            dirty: false,
        }
    }

    pub fn id(&self) -> LaneId {
        self.shelf.lane
    }

    pub fn ready(&self) -> Tally {
        self.ready
    }

    pub fn taken(&self) -> Tally {
        self.taken
    }

    /// Whether a message here survives a restart.
    pub fn keeps(&self, persistent: bool) -> bool {
        self.shelf.keeps(persistent)
    }

    /// The place that the next message will get.
    pub fn back(&self) -> Place {
        self.place(self.shelf.next())
    }

    fn place(&self, sequence: Sequence) -> Place {
        Place { lane: self.id(), sequence }
    }

    #[inline]
    fn touch(&mut self, storage: &mut Storage) {
        if !mem::replace(&mut self.dirty, true) {
            storage.dirty.insert(self.id());
        }
    }

    /// Adds a message at [`back`](Self::back), or in replay past the gap that transient ones left.
    #[inline]
    pub fn insert(&mut self, sequence: Sequence, queued: Queued, storage: &mut Storage) {
        self.touch(storage);
        self.ready.add(Tally::of(queued.message.body_size(), self.keeps(queued.message.is_persistent())));
        if let Some(deadline) = Deadline::of(self.place(sequence), &queued) {
            storage.deadlines.push(deadline);
        }
        self.shelf.insert(sequence, queued, storage);
    }

    #[inline]
    pub fn front(&mut self, queue_ttl: Option<Duration>, storage: &mut Storage) -> Front {
        let sequence = match self.returned.first() {
            Some(returned) => *returned,
            None => loop {
                let Some(first) = self.shelf.first_from(self.cursor) else { return Front::Empty };
                if !self.condemned.contains_key(&first) {
                    self.cursor = first;
                    break first;
                }
                self.cursor = first + 1;
            },
        };
        let Some(Queued { message, arrived }) = self.shelf.fetch(sequence, storage) else {
            return Front::Loading;
        };
        let ttl = message.ttl().into_iter().chain(queue_ttl).min();
        let lease = Lease {
            place: self.place(sequence),
            deadline: ttl.map_or(Timestamp::NEVER, |ttl| arrived + ttl),
            body_size: message.body_size(),
            durable: self.keeps(message.is_persistent()),
        };
        Front::Message(lease, message)
    }

    /// The front message, if it has expired.
    pub fn expired_front(
        &mut self,
        queue_ttl: Duration,
        now: Timestamp,
        storage: &mut Storage,
    ) -> Option<Lease> {
        if self.fresh_until > now || self.ready.count == 0 {
            return None;
        }
        let Front::Message(lease, _) = self.front(Some(queue_ttl), storage) else { return None };
        self.fresh_until = lease.deadline;
        (lease.deadline <= now).then_some(lease)
    }

    /// The lease on the message that `deadline` is about, if that message is ready.
    pub fn lease_if_ready(&self, deadline: &Deadline) -> Option<Lease> {
        let Deadline { at, place, body_size, persistent } = *deadline;
        let ready = match place.sequence {
            ahead if ahead >= self.cursor => {
                self.shelf.contains(ahead) && !self.condemned.contains_key(&ahead)
            }
            behind => self.returned.contains(&behind),
        };
        ready.then(|| Lease { place, deadline: at, body_size, durable: self.keeps(persistent) })
    }

    /// The lease on `message`, which was the last to be inserted.
    pub fn lease_on_newest(&self, message: &Message) -> Lease {
        let place = self.place(Sequence(self.shelf.next().0 - 1));
        Lease {
            place,
            deadline: Timestamp::NEVER,
            body_size: message.body_size(),
            durable: self.keeps(message.is_persistent()),
        }
    }

    /// The leased message, or `None` while it is being read from disk.
    pub fn message(&self, lease: &Lease, storage: &mut Storage) -> Option<Message> {
        self.shelf.fetch(lease.place.sequence, storage).map(|queued| queued.message)
    }

    /// Takes a ready message. Unless that is the front one, it must be settled or condemned next.
    #[inline]
    pub fn take(&mut self, lease: &Lease) {
        let sequence = lease.place.sequence;
        if sequence == self.cursor {
            self.cursor = sequence + 1;
        } else {
            self.returned.remove(&sequence);
        }
        self.ready.subtract(Tally::of(lease.body_size, lease.durable));
        self.taken.add(Tally::of(lease.body_size, lease.durable));
    }

    /// Takes the front message for a consumer, and returns whether it may have been delivered before.
    #[inline]
    pub fn deliver(&mut self, lease: &Lease, storage: &mut Storage) -> bool {
        self.touch(storage);
        self.take(lease);
        let redelivered = lease.place.sequence < self.delivered_below;
        self.delivered_below = self.delivered_below.max(lease.place.sequence + 1);
        redelivered
    }

    /// Puts a taken message back in its place.
    pub fn requeue(&mut self, lease: &Lease, storage: &mut Storage) {
        let sequence = lease.place.sequence;
        self.taken.subtract(Tally::of(lease.body_size, lease.durable));
        self.ready.add(Tally::of(lease.body_size, lease.durable));
        self.returned.insert(sequence);
        self.fresh_until = self.fresh_until.min(lease.deadline);
        let count = self.requeues(lease).saturating_add(1);
        self.requeues.insert(sequence, (count, lease.durable));
        self.journal(lease, &Record::Requeue { place: lease.place, count }, storage);
    }

    /// How often a message has been requeued.
    pub fn requeues(&self, lease: &Lease) -> u32 {
        self.requeues.get(&lease.place.sequence).map_or(0, |(count, _)| *count)
    }

    /// Notes that a taken message has died, so that not even a restart delivers it again.
    pub fn condemn(&mut self, lease: &Lease, death: Death, storage: &mut Storage) {
        let condemned = Condemned { death, body_size: lease.body_size };
        self.condemned.insert(lease.place.sequence, (condemned, lease.durable));
        self.journal(lease, &Record::Condemn(lease.place, condemned), storage);
    }

    fn journal(&mut self, lease: &Lease, record: &Record<'_>, storage: &mut Storage) {
        if lease.durable {
            self.touch(storage);
            storage.journal.write(record);
        }
    }

    /// Removes a taken message for good.
    #[inline]
    pub fn settle(&mut self, lease: &Lease, storage: &mut Storage) {
        let range = lease.place.sequence..lease.place.sequence + 1;
        self.taken.subtract(Tally::of(lease.body_size, lease.durable));
        if lease.durable {
            storage.journal.settle(Settled {
                lane: self.id(),
                range: range.clone(),
                bytes: lease.body_size.into(),
            });
        }
        self.remove(range, storage);
    }

    /// Removes every ready message, and returns how many there were.
    pub fn purge(&mut self, storage: &mut Storage) -> u64 {
        let Tally { count, mut durable_bytes, .. } = mem::take(&mut self.ready);
        let returned = mem::take(&mut self.returned).into_iter().map(|sequence| sequence..sequence + 1);
        let dead: Vec<_> = self.condemned.range(self.cursor..).map(|(sequence, _)| *sequence).collect();
        let starts = [self.cursor].into_iter().chain(dead.iter().map(|sequence| *sequence + 1));
        let between_the_dead =
            starts.zip(dead.iter().copied().chain([self.shelf.next()])).map(|(start, end)| start..end);
        for range in returned.chain(between_the_dead).filter(|range| !range.is_empty()) {
            if self.keeps(true) {
                // The records share a batch, so one of them can carry the bytes of all.
                let bytes = mem::take(&mut durable_bytes);
                storage.journal.settle(Settled { lane: self.id(), range: range.clone(), bytes });
            }
            self.remove(range, storage);
        }
        count
    }

    #[inline]
    fn remove(&mut self, range: Range<Sequence>, storage: &mut Storage) -> u64 {
        self.touch(storage);
        if !self.requeues.is_empty() {
            self.requeues.extract_if(range.clone(), |_, _| true).for_each(drop);
        }
        if !self.condemned.is_empty() {
            self.condemned.extract_if(range.clone(), |_, _| true).for_each(drop);
        }
        self.shelf.remove(range, storage)
    }

    /// Lets go of everything, as the queue is deleted.
    pub fn delete(&mut self, storage: &mut Storage) {
        self.shelf.delete(storage);
        storage.dirty.remove(&self.id());
        if self.keeps(true) {
            storage.changes.insert(ItemKey::Lane(self.id()), None);
        }
    }

    /// Moves the write buffer to `run`, and notes what the catalog must now say of the lane.
    pub fn checkpoint(&mut self, run: RunId, storage: &mut Storage) -> Option<Arc<Page>> {
        self.dirty = false;
        if self.keeps(true) {
            let state = LaneState {
                next: self.shelf.next(),
                delivered_below: self.delivered_below,
                bytes: self.ready.durable_bytes + self.taken.durable_bytes,
                requeues: durable_only(&self.requeues),
                condemned: durable_only(&self.condemned),
            };
            storage.changes.insert(ItemKey::Lane(self.id()), Some(Item::Lane(self.id(), state)));
        }
        self.shelf.checkpoint(run, storage)
    }
}

fn durable_only<T: Copy>(notes: &BTreeMap<Sequence, (T, bool)>) -> BTreeMap<Sequence, T> {
    notes
        .iter()
        .filter(|(_, (_, durable))| *durable)
        .map(|(sequence, (note, _))| (*sequence, *note))
        .collect()
}

/// Recovery. Every message is ready until the engine starts.
impl Lane {
    pub fn restore(&mut self, state: LaneState) {
        self.shelf.skip_to(state.next);
        self.delivered_below = state.delivered_below;
        self.requeues.extend(state.requeues.into_iter().map(|(sequence, count)| (sequence, (count, true))));
        self.condemned
            .extend(state.condemned.into_iter().map(|(sequence, condemned)| (sequence, (condemned, true))));
        self.ready.add(Tally::durable(0, state.bytes));
    }

    pub fn restore_extent(&mut self, extent: Extent, storage: &mut Storage) {
        self.ready.add(Tally::durable(extent.alive.len(), 0));
        self.shelf.restore(extent, storage);
    }

    pub fn replay_settled(&mut self, settled: Settled, storage: &mut Storage) {
        let count = self.remove(settled.range, storage);
        self.ready.subtract(Tally::durable(count, settled.bytes));
    }

    pub fn replay_requeue(&mut self, sequence: Sequence, count: u32, storage: &mut Storage) {
        self.touch(storage);
        self.requeues.insert(sequence, (count, true));
    }

    pub fn replay_condemned(&mut self, sequence: Sequence, condemned: Condemned, storage: &mut Storage) {
        self.touch(storage);
        self.condemned.insert(sequence, (condemned, true));
    }

    /// Takes the messages that had died, for them to go on with their move.
    pub fn take_condemned(&mut self) -> Vec<(Lease, Death)> {
        let lease = |(&sequence, &(Condemned { death, body_size }, durable))| {
            (Lease { place: self.place(sequence), deadline: Timestamp::NEVER, body_size, durable }, death)
        };
        let condemned: Vec<_> = self.condemned.iter().map(lease).collect();
        condemned.iter().for_each(|(lease, _)| self.take(lease));
        condemned
    }

    /// Deliveries are not journalled, so after a crash any message may have had one.
    pub fn mark_all_delivered(&mut self, storage: &mut Storage) {
        if self.ready.count > 0 && self.delivered_below < self.shelf.next() {
            self.delivered_below = self.shelf.next();
            self.touch(storage);
        }
    }
}
