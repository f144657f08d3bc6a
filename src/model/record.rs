//! Journal records. Each states an outcome, so replay needs no routing and no clock.
//!
//! These types are stored: see `docs/storage.md` before changing one.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::{
    Cursor, Definition, DefinitionKey, Index, LaneId, Load, Malformed, Message, Place, Rope, Sequence,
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
    Settle(Settled),
    /// The message went back to its place for the `count`th time.
    Requeue {
        place: Place,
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
    /// Whatever stands in these ranges is gone. `load` is that of the durable messages among it.
    Purge {
        lane: LaneId,
        ranges: Cow<'a, [Range<Sequence>]>,
        load: Load,
    },
    /// The clock has come this far, and no restart may set it back before what follows from that.
    Time(Timestamp),
}

/// Some neighbouring messages, one at each sequence, are gone for good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub lane: LaneId,
    pub range: Range<Sequence>,
    /// The sum of their body sizes, which replay could not look up.
    pub bytes: u64,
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
