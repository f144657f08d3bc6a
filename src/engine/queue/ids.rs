//! Deduplication: the ids that a queue has accepted, and the headers of the messages that are in it.
//!
//! Both are known by a hash of 128 bits. Accepted ids are packed into messages of a side lane, in the journal
//! batch of their publishes, and that lane's time to live is the window. So they need no storage of their own,
//! and their order of expiry takes no memory. After a restart the ids and headers are *recalled* from the lanes.

use std::mem;

use xxhash_rust::xxh3::xxh3_128;

use super::shards::Shards;
use super::{Queue, Step};
use crate::engine::SLICE;
use crate::engine::storage::Storage;
use crate::model::{LaneId, Message, Parts, Place, Queued, Sequence, Side, Timestamp};

const HEADER: &str = "x-deduplication-header";

/// The most that one pack holds, in bytes.
const PACK_SIZE: usize = if cfg!(test) { 64 } else { 4 << 10 };

type Hash = [u8; 16];

#[derive(Default)]
pub struct Ids {
    accepted: Shards<Hash, ()>,
    /// Those that are in no pack yet: of transient messages, and of durable ones.
    unpacked: [Vec<Hash>; 2],
    /// How many messages have each header, and the header of each.
    present: Shards<Hash, u32>,
    headers: Shards<Place, Hash>,
    /// The next message to recall. Publishes wait while there is one.
    recall: Option<Place>,
}

/// What a queue makes of a publish.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Screened {
    New,
    /// It has had the message. That is as good as taking it.
    Repeated,
    Refused,
}

fn hash(bytes: &[u8]) -> Hash {
    xxh3_128(bytes).to_be_bytes()
}

fn header_of(message: &Message) -> Option<Hash> {
    message.key(HEADER).map(|key| hash(&key))
}

fn id_of(message: &Message) -> Option<Hash> {
    message.properties().message_id.filter(|id| !id.is_empty()).map(hash)
}

fn unpack(pack: &Message) -> &[Hash] {
    pack.parts().body.as_chunks().0
}

impl Ids {
    pub fn count(&self) -> usize {
        self.accepted.count() + self.headers.count()
    }

    pub fn is_recalling(&self) -> bool {
        self.recall.is_some()
    }

    #[inline]
    pub fn has_headers(&self) -> bool {
        self.headers.count() > 0
    }

    pub fn note_header(&mut self, place: Place, message: &Message) {
        header_of(message).into_iter().for_each(|header| self.add_header(place, header));
    }

    fn add_header(&mut self, place: Place, header: Hash) {
        if self.headers.try_insert(place, header).is_none() {
            self.present.try_insert(header, 1).into_iter().for_each(|count| *count += 1);
        }
    }

    pub fn forget_header(&mut self, place: Place) {
        let Some(header) = self.headers.remove(&place) else { return };
        let count = self.present.get_mut(&header).expect("each header is counted");
        *count -= 1;
        if *count == 0 {
            self.present.remove(&header);
        }
    }

    /// Forgets the headers of all other messages.
    pub fn keep_headers_of(&mut self, places: impl IntoIterator<Item = Place>) {
        if !self.has_headers() {
            return;
        }
        let mut all = mem::take(&mut self.headers);
        self.present = Shards::default();
        for place in places {
            all.remove(&place).into_iter().for_each(|header| self.add_header(place, header));
        }
    }
}

impl Queue {
    /// Whether the message's header is in the queue, or there is no room to remember it.
    #[inline]
    pub fn screens_out(&mut self, message: &Message, most_ids: usize) -> bool {
        let Some(jobs) = &mut self.jobs else { return false };
        let header = if self.settings.deduplicates_headers { header_of(message) } else { None };
        let has_id = || self.settings.deduplication_window.is_some() && id_of(message).is_some();
        header.is_some_and(|header| jobs.ids.present.get_mut(&header).is_some())
            || jobs.ids.count() >= most_ids && (header.is_some() || has_id())
    }

    /// Looks at a publish, and remembers its id if the queue `has_room` and will take it.
    pub fn screen(
        &mut self,
        message: &Message,
        has_room: bool,
        most_ids: usize,
        now: Timestamp,
        storage: &mut Storage,
    ) -> Screened {
        self.forget_ids(now, storage);
        let id = self.settings.deduplication_window.and_then(|_| id_of(message));
        let (is_durable, is_refused) =
            (self.keeps().message(message.is_persistent()), self.screens_out(message, most_ids));
        let ids = &mut self.jobs.get_or_insert_default().ids;
        let verdict = if is_refused { Screened::Refused } else { Screened::New };
        let Some(id) = id else { return verdict };
        if is_refused || !has_room {
            return if ids.accepted.get_mut(&id).is_some() { Screened::Repeated } else { verdict };
        }
        if ids.accepted.try_insert(id, ()).is_some() {
            return Screened::Repeated;
        }
        if ids.unpacked.iter().all(Vec::is_empty) {
            storage.unpacked.push(self.id);
        }
        ids.unpacked[usize::from(is_durable)].push(id);
        verdict
    }

    pub fn pack_ids(&mut self, now: Timestamp, storage: &mut Storage) {
        let unpacked = mem::take(&mut self.jobs.get_or_insert_default().ids.unpacked);
        for (ids, durable) in unpacked.iter().zip([false, true]) {
            for body in ids.as_flattened().chunks(PACK_SIZE) {
                let pack = Message::restored(
                    Parts { properties: &[0; 2], body, ..Parts::default() },
                    durable,
                    false,
                );
                let queued = Queued { message: pack.expect("a pack has no properties"), arrived: now };
                self.side(Side::Ids).append(queued, storage);
            }
        }
    }

    /// Forgets a slice of the ids whose window has ended, and returns when there are more to forget.
    pub fn forget_ids(&mut self, now: Timestamp, storage: &mut Storage) -> Timestamp {
        let Some(jobs) = self.jobs.as_deref_mut() else { return Timestamp::NEVER };
        let Some(lane) = jobs.lanes.iter_mut().find(|lane| lane.id().side() == Some(Side::Ids)) else {
            return Timestamp::NEVER;
        };
        // Without a window, whatever is left from one has ended.
        let (window, mut forgotten) = (self.settings.deduplication_window.unwrap_or_default(), 0);
        while let Some((lease, pack)) = lane.expired_front(window, now, storage) {
            unpack(&pack).iter().for_each(|id| _ = jobs.ids.accepted.remove(id));
            lane.take(&lease);
            lane.settle(&lease, storage);
            forgotten += unpack(&pack).len();
            if forgotten >= 4 * SLICE {
                return now;
            }
        }
        // It is being read if it is not fresh.
        Some(lane.fresh_until).filter(|until| *until > now).unwrap_or(Timestamp::NEVER)
    }

    /// Whether it may remember ids whose window has ended.
    pub fn has_stale_ids(&self, now: Timestamp) -> bool {
        let mut lanes = self.jobs.iter().flat_map(|jobs| &jobs.lanes);
        lanes.any(|lane| {
            lane.id().side() == Some(Side::Ids) && lane.ready().count > 0 && lane.fresh_until <= now
        })
    }

    /// Whether it cannot tell yet if this message is a duplicate.
    pub fn is_unsure_of(&mut self, message: &Message, now: Timestamp) -> bool {
        let is_known = |ids: &mut Ids| id_of(message).is_some_and(|id| ids.accepted.get_mut(&id).is_some());
        self.is_recalling()
            || self.has_stale_ids(now) && self.jobs.as_mut().is_some_and(|jobs| is_known(&mut jobs.ids))
    }

    /// Starts to read back what the queue deduplicates by.
    pub fn begin_recall(&mut self) {
        let lane = match self.settings.deduplicates_headers {
            true => LaneId::new(self.id, 0),
            false => LaneId::beside(self.id, Side::Ids),
        };
        if self.all_lanes().any(|other| other.id() >= lane) {
            self.jobs.get_or_insert_default().ids.recall = Some(Place { lane, sequence: Sequence(0) });
        }
    }

    /// Recalls a slice, and returns whether there is more to do at once.
    pub fn recall(&mut self, storage: &mut Storage) -> bool {
        let mut effort = 0;
        while let Some(from) = self.jobs.as_ref().and_then(|jobs| jobs.ids.recall) {
            if effort >= SLICE {
                return true;
            }
            let lane = self.all_lanes().filter(|lane| lane.id() >= from.lane).min_by_key(|lane| lane.id());
            let step = lane.map(|lane| {
                (
                    lane.id(),
                    lane.step(if lane.id() == from.lane { from.sequence } else { Sequence(0) }, storage),
                )
            });
            let ids = &mut self.jobs.get_or_insert_default().ids;
            effort += 1;
            ids.recall = match step {
                None => None,
                Some((_, Step::Loading)) => return false,
                Some((lane, Step::End)) => {
                    Some(Place { lane: LaneId::from_bits(lane.to_bits() + 1), sequence: Sequence(0) })
                }
                Some((lane, Step::Skip(sequence))) => Some(Place { lane, sequence }),
                Some((lane, Step::Found(lease, Queued { message, .. }))) => {
                    if lane.side() == Some(Side::Ids) {
                        unpack(&message).iter().for_each(|id| _ = ids.accepted.try_insert(*id, ()));
                        effort += unpack(&message).len() / 4;
                    } else if self.settings.deduplicates_headers {
                        ids.note_header(lease.place, &message);
                    }
                    Some(lease.place + 1)
                }
            };
        }
        false
    }
}
