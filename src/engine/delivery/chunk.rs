//! Some unacked deliveries in order of tags, which take a sixth of the memory while they are not in use.

use std::array;
use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use super::{ConsumerId, Lease, Unacked};
use crate::model::{Cursor, DeliveryTag, LaneId, Place, Sequence, Timestamp, put_encoded, take_encoded};

/// It is never empty.
pub enum Chunk {
    Open(VecDeque<Unacked>),
    Packed(Box<Packed>),
}

pub struct Packed {
    first_tag: DeliveryTag,
    /// From the lowest to the highest.
    places: RangeInclusive<Place>,
    /// Each delivery's numbers, as differences from those of the one before.
    steps: Box<[u8]>,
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
            Self::Packed(packed) => packed.first_tag,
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
        let places = || deliveries.iter().map(|unacked| unacked.lease.place);
        let (lowest, highest) = places().min().zip(places().max()).expect("a chunk is never empty");
        let packed =
            Packed { first_tag: self.first_tag(), places: lowest..=highest, steps: bytes[..].into() };
        *self = Self::Packed(packed.into());
    }

    /// The deliveries of some messages, which are in order.
    pub fn find(&self, places: &[Place]) -> Vec<Unacked> {
        let has_any = |span: &RangeInclusive<Place>| {
            places
                .get(places.partition_point(|place| place < span.start()))
                .is_some_and(|at| at <= span.end())
        };
        let is_wanted = |Unacked { lease: Lease { place, .. }, .. }: &&Unacked| {
            places.first() <= Some(place)
                && Some(place) <= places.last()
                && places.binary_search(place).is_ok()
        };
        match self {
            Self::Open(deliveries) => deliveries.iter().filter(is_wanted).copied().collect(),
            Self::Packed(packed) if has_any(&packed.places) => Self::Open(self.to_deliveries()).find(places),
            Self::Packed(_) => Vec::new(),
        }
    }

    #[cold]
    pub fn to_deliveries(&self) -> VecDeque<Unacked> {
        let mut input = match self {
            Self::Open(deliveries) => return deliveries.clone(),
            Self::Packed(packed) => Cursor(&packed.steps),
        };
        let (mut deliveries, mut last) = (VecDeque::new(), Numbers::default());
        while let Ok(steps) = take_encoded::<[i64; 7]>(&mut input) {
            last = array::from_fn(|at| last[at].wrapping_add_signed(steps[at]));
            deliveries.push_back(from_numbers(last));
        }
        deliveries
    }
}
