//! Journal records. Each states an outcome, so replay needs no routing and no clock.
//!
//! These types are stored: see `docs/storage.md` before changing one.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::{
    Cursor, Definition, DefinitionKey, Index, LaneId, Load, Malformed, Marks, Message, Place, Rope, Sequence,
    Timestamp,
};

/// The most record bytes in one journal entry.
pub const MAX_ENTRY: usize = 1 << 20;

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
    /// Some neighbouring messages went back to their places, each for the `count`th time.
    Requeue {
        lane: LaneId,
        range: Range<Sequence>,
        count: u32,
    },
    /// The message has died. It stays in its place, out of sight, until it has been dead-lettered.
    Condemn(Place, Condemned),
    Define(Cow<'a, Definition>),
    Undefine(Cow<'a, DefinitionKey>),
    /// The message has expired beyond its lane's cursor, and the lane's horizon has moved past it.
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
                Self::Requeue { lane, range, count },
                Self::Requeue { lane: same, range: more, count: times },
            ) if lane == same && range.end == more.start && count == times => {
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
        Ok((record, Some(Message::from_bytes(Bytes::copy_from_slice(input.take(size)?))?)))
    }
}

/// Records that survive a crash together or not at all.
#[derive(Debug)]
pub struct Batch {
    /// The index of the batch's first entry.
    pub first: Index,
    pub records: Rope,
    /// Somebody waits for this batch to commit. Other batches ride on the next sync.
    pub awaited: bool,
}

impl Batch {
    /// What a batch takes in the journal beside its records.
    pub const OVERHEAD: usize = 48;

    /// The index of the batch's last entry.
    pub fn last(&self) -> Index {
        self.first + (self.records.remaining().saturating_sub(1) / MAX_ENTRY) as u64
    }
}

/// Appends `value` in postcard's encoding.
#[inline]
pub fn put_encoded(out: &mut Vec<u8>, value: &impl Serialize) {
    *out = postcard::to_extend(value, mem::take(out)).expect("stored types always serialize");
}

/// Reads a value in postcard's encoding.
#[inline]
pub fn take_encoded<'a, T: Deserialize<'a>>(input: &mut Cursor<'a>) -> Result<T, Malformed> {
    let (value, rest) =
        postcard::take_from_bytes(input.0).map_err(|_| Malformed("a value cannot be decoded"))?;
    input.0 = rest;
    Ok(value)
}
