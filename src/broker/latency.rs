//! How long the journal keeps clients waiting. It is measured for each batch, never for each message.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::model::{Batch, Index, Timestamp};

#[derive(Default)]
pub struct Histogram {
    /// The last is for what is past all bounds.
    buckets: [AtomicU64; Self::BOUNDS.len() + 1],
    microseconds: AtomicU64,
}

impl Histogram {
    /// The longest time of each bucket, in microseconds.
    const BOUNDS: [u64; 16] = [
        100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
        2_500_000, 5_000_000, 10_000_000,
    ];

    pub fn record(&self, time: Duration) {
        let time = time.as_micros() as u64;
        self.buckets[Self::BOUNDS.partition_point(|bound| *bound < time)].fetch_add(1, Ordering::Relaxed);
        self.microseconds.fetch_add(time, Ordering::Relaxed);
    }

    /// Each bound, and how many times were within it. The last has no bound, and counts them all.
    pub fn counts(&self) -> impl Iterator<Item = (Option<Duration>, u64)> {
        self.buckets.iter().enumerate().scan(0, |count, (at, bucket)| {
            *count += bucket.load(Ordering::Relaxed);
            Some((Self::BOUNDS.get(at).copied().map(Duration::from_micros), *count))
        })
    }

    pub fn sum(&self) -> Duration {
        Duration::from_micros(self.microseconds.load(Ordering::Relaxed))
    }
}

/// The batches whose commit somebody waits for, and since when.
#[derive(Default)]
pub struct Awaited(VecDeque<(Index, Timestamp)>);

impl Awaited {
    pub fn add(&mut self, batch: &Batch, now: Timestamp) {
        self.0.extend(batch.awaited.then_some((batch.index, now)));
    }

    pub fn commit(&mut self, index: Index, now: Timestamp, histogram: &Histogram) {
        while let Some((_, since)) = self.0.pop_front_if(|(last, _)| *last <= index) {
            histogram.record(now.since(since));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_awaited_batch_counts_once_from_its_own_turn() {
        let (mut awaited, histogram) = (Awaited::default(), Histogram::default());
        for (index, is_awaited, at) in [(1, true, 0), (2, false, 100), (3, true, 900), (4, true, 950)] {
            let batch = Batch {
                index: Index(index),
                records: Default::default(),
                awaited: is_awaited,
                urgent: false,
            };
            awaited.add(&batch, Timestamp(at));
        }
        awaited.commit(Index(3), Timestamp(1000), &histogram);
        awaited.commit(Index(4), Timestamp(60_000_950), &histogram);

        let counts: Vec<_> = histogram.counts().map(|(_, count)| count).collect();
        assert_eq!((&counts[..4], &counts[15..]), (&[1, 1, 1, 2][..], &[2, 3][..]));
        assert_eq!(histogram.sum(), Duration::from_micros(60_001_100));
    }
}
