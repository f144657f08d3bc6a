//! What a message's body holds: a stamp that names it, then filler that follows from the stamp.

use bytes::Bytes;

pub const STAMP_BYTES: usize = 16;
const SEQUENCE_BITS: u32 = 48;
/// Microseconds in this many bits wrap after 12 days, which is longer than any latency.
const TIME_BITS: u32 = 40;
pub const MAX_LATENCY_US: u64 = (1 << TIME_BITS) - 1;
/// Neighbouring messages take their filler from different places, so that a body spliced from two shows.
const FILLER_SHIFTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub publisher: usize,
    /// Counts that publisher's messages from 0.
    pub sequence: u64,
    /// Since the start of the run.
    pub due_us: u64,
}

impl Stamp {
    /// No other message of the run has it.
    #[inline]
    pub fn name(self) -> u64 {
        (self.publisher as u64) << SEQUENCE_BITS | self.sequence
    }

    /// Whether it belongs to a share of the messages. Steps of the golden ratio fall evenly on every queue,
    /// priority and key, however many of those there are.
    #[inline]
    pub fn is_among(self, percent: u8) -> bool {
        let step = (self.sequence + self.publisher as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (u128::from(step) * 100) >> 64 < percent.into()
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; STAMP_BYTES] {
        let name = self.name();
        let time = self.due_us & MAX_LATENCY_US;
        let check = !mix(mix(name) ^ time) & !MAX_LATENCY_US;
        (u128::from(name) << 64 | u128::from(check | time)).to_le_bytes()
    }

    #[inline]
    fn parse(bytes: [u8; STAMP_BYTES]) -> Option<Self> {
        let whole = u128::from_le_bytes(bytes);
        let name = (whole >> 64) as u64;
        let stamp = Self {
            publisher: (name >> SEQUENCE_BITS) as usize,
            sequence: name & ((1 << SEQUENCE_BITS) - 1),
            due_us: whole as u64 & MAX_LATENCY_US,
        };
        (stamp.to_bytes() == bytes).then_some(stamp)
    }

    pub fn latency_us(self, now_us: u64) -> u64 {
        now_us.wrapping_sub(self.due_us) & MAX_LATENCY_US
    }
}

/// The high bits of a product depend on all the bits of its factors.
#[inline]
fn mix(word: u64) -> u64 {
    (word ^ word >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

/// Bytes that follow from a seed, and that no broker or disk can compress within a message.
pub struct Filler(pub Bytes);

impl Filler {
    pub fn new(body_bytes: usize, seed: u64) -> Self {
        let mut pool = vec![0; body_bytes - STAMP_BYTES + FILLER_SHIFTS];
        for (number, word) in (0..).zip(pool.chunks_mut(8)) {
            word.copy_from_slice(&mix(mix(mix(seed ^ number))).to_be_bytes()[..word.len()]);
        }
        Self(pool.into())
    }

    #[inline]
    pub fn after(&self, stamp: Stamp) -> &[u8] {
        let shift = (stamp.sequence as usize).wrapping_add(stamp.publisher) % FILLER_SHIFTS;
        &self.0[shift..][..self.0.len() - FILLER_SHIFTS]
    }
}

/// Checks every byte of a body as its frames go by, wherever the broker has cut it.
#[derive(Default)]
pub struct Inspection<'a> {
    start: [u8; STAMP_BYTES],
    start_bytes: usize,
    /// The stamp and the filler still to come, once the stamp is read and for as long as all is well.
    sound: Option<(Stamp, &'a [u8])>,
}

impl<'a> Inspection<'a> {
    #[inline]
    pub fn feed(&mut self, mut part: &[u8], filler: &'a Filler) {
        if self.start_bytes < STAMP_BYTES {
            let start;
            (start, part) = part.split_at(part.len().min(STAMP_BYTES - self.start_bytes));
            self.start[self.start_bytes..][..start.len()].copy_from_slice(start);
            self.start_bytes += start.len();
            if self.start_bytes == STAMP_BYTES {
                self.sound = Stamp::parse(self.start).map(|stamp| (stamp, filler.after(stamp)));
            }
        }
        if !part.is_empty() {
            self.sound = self.sound.and_then(|(stamp, rest)| Some((stamp, rest.strip_prefix(part)?)));
        }
    }

    /// `None` if the body is damaged.
    #[inline]
    pub fn finish(&self) -> Option<Stamp> {
        self.sound.filter(|(_, rest)| rest.is_empty()).map(|(stamp, _)| stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp = Stamp { publisher: 9999, sequence: 1 << 40, due_us: 123_456 };

    fn inspect(body: &[u8], frame_bytes: usize, filler: &Filler) -> Option<Stamp> {
        let mut inspection = Inspection::default();
        body.chunks(frame_bytes).for_each(|part| inspection.feed(part, filler));
        inspection.finish()
    }

    #[test]
    fn any_flipped_bit_and_any_other_length_is_damage_wherever_frames_end() {
        let filler = Filler::new(40, 7);
        let body = [&STAMP.to_bytes(), filler.after(STAMP)].concat();
        for frame_bytes in [1, 7, 16, 17, 100] {
            assert_eq!(inspect(&body, frame_bytes, &filler), Some(STAMP));
            for bit in 0..body.len() * 8 {
                let mut flipped = body.clone();
                flipped[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(inspect(&flipped, frame_bytes, &filler), None, "bit {bit}");
                assert_eq!(inspect(&body[..bit / 8], frame_bytes, &filler), None);
            }
            assert_eq!(inspect(&[&body[..], &[0]].concat(), frame_bytes, &filler), None);
        }
        assert_eq!(Stamp::parse([0; STAMP_BYTES]), None);
    }

    #[test]
    fn latency_is_right_when_the_stamps_time_has_wrapped() {
        let due_us = 3 * MAX_LATENCY_US;
        let stamp = Stamp::parse(Stamp { due_us, ..STAMP }.to_bytes()).unwrap();
        assert_eq!(stamp.latency_us(due_us + 50), 50);
    }
}
