//! Counts and their rates. A meter moves on only when it counts, so an idle broker has nothing to sample.

use std::array;
use std::ops::AddAssign;
use std::time::Duration;

use super::Timestamp;

/// A rate is taken over this many microseconds, as a power of two: about four seconds.
const WINDOW_BITS: u32 = 22;

/// `N` counts that share their windows.
#[derive(Clone, Copy, Debug)]
pub struct Meter<const N: usize> {
    totals: [u64; N],
    /// The low bits of each total as this window began, and what the window before it added.
    at_start: [u32; N],
    before: [u32; N],
    window: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// Since the broker started.
    pub total: u64,
    /// A second.
    pub rate: f64,
}

impl<const N: usize> Meter<N> {
    pub const ZERO: Self = Self { totals: [0; N], at_start: [0; N], before: [0; N], window: 0 };

    #[inline(always)]
    pub fn add(&mut self, which: usize, count: u64, now: Timestamp) {
        let window = (now.0 >> WINDOW_BITS) as u32;
        if window != self.window {
            self.move_to(window);
        }
        self.totals[which] += count;
    }

    /// Counts a message that a client gets in the way that `how` says.
    #[inline(always)]
    pub fn add_delivery(&mut self, how: Count, redelivered: bool, now: Timestamp) {
        self.add(how as usize, 1, now);
        self.totals[Count::Redeliver as usize] += u64::from(redelivered);
    }

    /// The same for many that go to a consumer that acks.
    pub fn add_deliveries(&mut self, count: u64, redelivered: bool, now: Timestamp) {
        self.add(Count::Deliver as usize, count, now);
        self.totals[Count::Redeliver as usize] += count * u64::from(redelivered);
    }

    #[cold]
    fn move_to(&mut self, window: u32) {
        let follows = window == self.window.wrapping_add(1);
        for (which, total) in self.totals.map(|total| total as u32).into_iter().enumerate() {
            self.before[which] = if follows { total.wrapping_sub(self.at_start[which]) } else { 0 };
            self.at_start[which] = total;
        }
        self.window = window;
    }

    /// The rates are those of a window that ends `now`, taking the one before as even.
    pub fn read(mut self, now: Timestamp) -> [Reading; N] {
        self.add(0, 0, now);
        let length = 1 << WINDOW_BITS;
        let overlap = 1.0 - (now.0 % length) as f64 / length as f64;
        array::from_fn(|which| {
            let total = self.totals[which];
            let recent = f64::from((total as u32).wrapping_sub(self.at_start[which]));
            let count = recent + f64::from(self.before[which]) * overlap;
            Reading { total, rate: count / Duration::from_micros(length).as_secs_f64() }
        })
    }
}

impl<const N: usize> Default for Meter<N> {
    fn default() -> Self {
        Self::ZERO
    }
}

impl AddAssign for Reading {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.rate += other.rate;
    }
}

/// What happens to messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// To a consumer that acks.
    Deliver,
    DeliverNoAck,
    Get,
    GetNoAck,
    GetEmpty,
    /// Also counted as one of the above.
    Redeliver,
    Ack,
    /// Sent by a client, or for a queue, taken in.
    Publish,
    /// These have no queue to be counted for.
    Confirm,
    ReturnUnroutable,
    DropUnroutable,
}

impl Count {
    pub const ALL: usize = Self::DropUnroutable as usize + 1;
}

/// A reading for each [`Count`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flow(pub [Reading; Count::ALL]);

impl Flow {
    pub fn of(&self, count: Count) -> Reading {
        self.0[count as usize]
    }
}

impl AddAssign<&Self> for Flow {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum += more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rate_follows_a_steady_flow_and_falls_to_nothing_after_it() {
        let (mut meter, start) = (Meter::<2>::ZERO, Timestamp(1_800_000_000_000_000));
        meter.add(1, u64::from(u32::MAX) - 20_000, Timestamp(0));
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        for milliseconds in (0..30_000).step_by(10) {
            meter.add(1, 10, at(milliseconds));
            let [idle, busy] = meter.read(at(milliseconds));
            assert_eq!(idle, Reading::default());
            assert!(milliseconds < 8400 || (995.0..1005.0).contains(&busy.rate), "{milliseconds}: {busy:?}");
        }
        assert_eq!(meter.read(at(38_400))[1], Reading { total: u64::from(u32::MAX) + 10_000, rate: 0.0 });
    }
}
