//! Some unacked deliveries in order of tags, which take a sixth of the memory while they are not in use.

use std::array;
use std::collections::VecDeque;
use std::num::NonZeroU32;

use super::{ConsumerId, Unacked};
use crate::engine::queue::Lease;
use crate::model::{Cursor, DeliveryTag, LaneId, Place, Sequence, Timestamp, put_encoded, take_encoded};

/// It is never empty.
pub enum Chunk {
    Open(VecDeque<Unacked>),
    /// The first tag, and each delivery's numbers as differences from those of the one before.
    Packed(DeliveryTag, Box<[u8]>),
}

type Numbers = [u64; 7];

fn to_numbers(Unacked { tag, lease, consumer, unix_seconds }: &Unacked) -> Numbers {
    let Lease { place, deadline, body_size, durable } = *lease;
    let (size, consumer) =
        (u64::from(body_size) << 1 | u64::from(durable), consumer.map_or(0, |id| id.0.get()));
    [
        tag.0,
        place.lane.to_bits(),
        place.sequence.0,
        deadline.0,
        size,
        consumer.into(),
        u64::from(*unix_seconds),
    ]
}

fn from_numbers([tag, lane, sequence, deadline, size, consumer, unix_seconds]: Numbers) -> Unacked {
    let place = Place { lane: LaneId::from_bits(lane), sequence: Sequence(sequence) };
    Unacked {
        tag: DeliveryTag(tag),
        lease: Lease {
            place,
            deadline: Timestamp(deadline),
            body_size: (size >> 1) as u32,
            durable: size & 1 == 1,
        },
        consumer: NonZeroU32::new(consumer as u32).map(ConsumerId),
        unix_seconds: unix_seconds as u32,
    }
}

impl Chunk {
    #[inline]
    pub fn first_tag(&self) -> DeliveryTag {
        match self {
            Self::Open(deliveries) => deliveries[0].tag,
            Self::Packed(first, _) => *first,
        }
    }

    #[inline(always)]
    pub fn open(&mut self) -> &mut VecDeque<Unacked> {
        if let Self::Packed(..) = self {
            *self = Self::Open(self.to_deliveries());
        }
        let Self::Open(deliveries) = self else { unreachable!("it was just opened") };
        deliveries
    }

    pub fn pack(&mut self) {
        let Self::Open(deliveries) = self else { return };
        let (mut bytes, mut last) = (Vec::new(), Numbers::default());
        for numbers in deliveries.iter().map(to_numbers) {
            let steps: [i64; 7] = array::from_fn(|at| numbers[at].wrapping_sub(last[at]).cast_signed());
            put_encoded(&mut bytes, &steps);
            last = numbers;
        }
        *self = Self::Packed(self.first_tag(), bytes[..].into());
    }

    #[cold]
    pub fn to_deliveries(&self) -> VecDeque<Unacked> {
        let mut input = match self {
            Self::Open(deliveries) => return deliveries.clone(),
            Self::Packed(_, bytes) => Cursor(bytes),
        };
        let (mut deliveries, mut last) = (VecDeque::new(), Numbers::default());
        while let Ok(steps) = take_encoded::<[i64; 7]>(&mut input) {
            last = array::from_fn(|at| last[at].wrapping_add_signed(steps[at]));
            deliveries.push_back(from_numbers(last));
        }
        deliveries
    }
}
