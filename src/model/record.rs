//! Journal records. Each states an outcome, so replay needs no routing and no clock.
//!
//! These types are stored: see `docs/storage.md` before changing one.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Cursor, Definition, DefinitionKey, Frontier, Index, LaneId, Load, Malformed, Marks, Members, Message,
    Name, Place, QueueId, Queued, Rope, Row, RowKey, RunId, Sequence, Timestamp,
};

/// The most record bytes in one journal entry. A larger batch takes several.
pub const MAX_ENTRY: usize = 1 << 20;

/// Their places among the variants of [`Record`].
const ENQUEUE: u8 = 0;
const MEMBERS: u8 = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record<'a> {
    /// One message joins these places. Its `size` bytes follow the record.
    Enqueue {
        places: Cow<'a, [Place]>,
        arrived: Timestamp,
        size: usize,
    },
    /// Some neighbouring messages, one at each sequence, are gone for good. `bytes` is the sum of their body
    /// sizes, which replay could not look up.
    Settle {
        lane: LaneId,
        range: Range<Sequence>,
        bytes: u64,
    },
    /// Some neighbouring messages went back to their places, each for the `count`th time. They rest `until`
    /// then, or if that is zero, not at all.
    Requeue {
        lane: LaneId,
        range: Range<Sequence>,
        count: u32,
        until: Timestamp,
    },
    /// The message has died. It stays in its place, out of sight, until it has been dead-lettered.
    Condemn(Place, Condemned),
    Define(Cow<'a, Definition>),
    Undefine(Cow<'a, DefinitionKey>),
    /// The message has expired or fallen due beyond its lane's cursor, and the lane's horizon has moved past it.
    Lapse {
        place: Place,
        deadline: Timestamp,
        body_size: u32,
    },
    /// Whatever stands at these sequences is gone. `load` is that of the durable messages among it.
    Purge {
        lane: LaneId,
        sequences: Cow<'a, Marks>,
        load: Load,
    },
    /// The clock has come this far, and no restart may set it back before what follows from that.
    Time(Timestamp),
    /// As an `Enqueue` of a scheduled message that has fallen due, if its own came after the last checkpoint.
    Release {
        from: Place,
        to: Place,
        arrived: Timestamp,
    },
    /// The partition's next message begins this segment.
    Roll(LaneId, RunId),
    /// Retention has dropped the segments that end here or before.
    Trim(Place),
    /// The messages before this offset in another broker's stream have been copied to the partition, whose next
    /// message gets `next` or a later one.
    Copied {
        below: Place,
        next: Sequence,
    },
    /// The group starts anew from here.
    Reset(Name, Place),
    /// The group has taken all before `next`, and has `settled` these since its last record.
    Advance {
        group: Name,
        next: Place,
        settled: Marks,
    },
    /// The stream's group is deleted.
    Disband(QueueId, Name),
    /// A cluster's members are these from here on. It has a batch to itself.
    Members(Cow<'a, Members>),
    /// A leader has frozen a checkpoint here.
    Frontier(Cow<'a, Frontier>),
    /// The row is this from now on, or is gone.
    Row(RowKey, Option<Row>),
}

/// Why a message is dead-lettered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Death {
    Rejected,
    Expired,
    Overflow,
    DeliveryLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condemned {
    pub death: Death,
    pub body_size: u32,
}

impl Record<'_> {
    #[inline]
    pub fn write(&self, out: &mut Rope) {
        put_encoded(out.tail(), self);
    }

    /// Writes an `Enqueue` and its message. There is one for each publish, so it is spelled out.
    #[inline]
    pub fn write_enqueue(places: &[Place], Queued { message, arrived }: &Queued, out: &mut Rope) {
        let tail = out.tail();
        tail.push(ENQUEUE);
        put_number(tail, places.len() as u64);
        for Place { lane, sequence } in places {
            put_number(tail, lane.to_bits());
            put_number(tail, sequence.0);
        }
        put_number(tail, arrived.0);
        put_number(tail, message.as_bytes().len() as u64);
        out.share(message, message.as_bytes());
    }

    pub fn batch_of_members(members: &Members) -> Bytes {
        let mut batch = Vec::new();
        put_encoded(&mut batch, &Record::Members(Cow::Borrowed(members)));
        batch.into()
    }

    /// The members that a batch names, if it is such a one.
    pub fn members_in(batch: &[u8]) -> Option<Members> {
        take_encoded(&mut Cursor(batch.strip_prefix(&[MEMBERS])?)).ok().filter(Members::is_sound)
    }

    /// Makes this record say what `next` says too, if it can.
    #[inline]
    pub fn absorb(&mut self, next: &Self) -> bool {
        match (self, next) {
            (Self::Settle { lane, range, bytes }, Self::Settle { lane: same, range: more, bytes: size })
                if lane == same && range.end == more.start =>
            {
                (range.end, *bytes) = (more.end, *bytes + size);
            }
            (
                Self::Requeue { lane, range, count, until },
                Self::Requeue { lane: same, range: more, count: times, until: end },
            ) if lane == same && range.end == more.start && count == times && until == end => {
                range.end = more.end;
            }
            _ => return false,
        }
        true
    }

    /// Reads the next record, and the message that follows an `Enqueue`.
    pub fn read(input: &mut Cursor<'_>) -> Result<(Record<'static>, Option<Message>), Malformed> {
        let record = take_encoded(input)?;
        let Record::Enqueue { size, .. } = record else { return Ok((record, None)) };
        Ok((record, Some(Message::from_bytes(input.take(size)?)?)))
    }
}

/// Records that survive a crash together or not at all.
#[derive(Debug)]
pub struct Batch {
    pub index: Index,
    pub records: Rope,
    /// Somebody waits for this batch to commit. Other batches ride on the next sync.
    pub awaited: bool,
    /// They may be able to do nothing else until then.
    pub urgent: bool,
}

impl Batch {
    /// What a batch takes in the journal beside its records.
    pub const OVERHEAD: usize = 48;
}

/// Appends `value` in postcard's encoding.
#[inline]
pub fn put_encoded(out: &mut Vec<u8>, value: &impl Serialize) {
    *out = postcard::to_extend(value, mem::take(out)).expect("stored types always serialize");
}

/// As postcard writes an integer, at a third of the cost.
#[inline(always)]
fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Reads a value in postcard's encoding.
#[inline]
pub fn take_encoded<'a, T: Deserialize<'a>>(input: &mut Cursor<'a>) -> Result<T, Malformed> {
    let (value, rest) =
        postcard::take_from_bytes(input.0).map_err(|_| Malformed("a value cannot be decoded"))?;
    input.0 = rest;
    Ok(value)
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;
    use crate::model::{Properties, QueueId};

    #[test]
    fn enqueue_reads_back_whatever_the_size_of_its_numbers() {
        for number in (0..64).flat_map(|bits| [1 << bits, u64::MAX >> bits]) {
            let places =
                [Place { lane: LaneId::new(QueueId(number >> 9), 7), sequence: Sequence(number) }; 130];
            let message = Message::for_test("", "key", Properties::default(), &[1; 200]);
            let (arrived, size, mut rope) = (Timestamp(number), message.as_bytes().len(), Rope::default());
            Record::write_enqueue(&places, &Queued { message: message.clone(), arrived }, &mut rope);
            let record = Record::Enqueue { places: places[..].into(), arrived, size };
            assert_eq!(Record::read(&mut Cursor(rope.chunk())), Ok((record, Some(message))));
        }
    }
}
