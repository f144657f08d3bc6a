//! Short rounds taken in turns, so that a noisy machine troubles every load alike.

use std::array;
use std::time::{Duration, Instant};

const ROUNDS: usize = 3;
pub const ROUND: Duration = Duration::from_millis(700);

/// For each figure that a round gives, the median of each load.
pub fn in_turns<L, const N: usize>(
    loads: &mut [L],
    mut round: impl FnMut(&mut L) -> [f64; N],
) -> [Vec<f64>; N] {
    let rounds = [(); ROUNDS].map(|()| Vec::from_iter(loads.iter_mut().map(&mut round)));
    let median = |load: usize, figure: usize| {
        let mut samples = rounds.each_ref().map(|round| round[load][figure]);
        samples.sort_by(f64::total_cmp);
        samples[ROUNDS / 2]
    };
    array::from_fn(|figure| (0..loads.len()).map(|load| median(load, figure)).collect())
}

/// How many things a second `work` does, given their number.
pub fn rate(work: impl FnOnce() -> u64) -> f64 {
    let start = Instant::now();
    work() as f64 / start.elapsed().as_secs_f64()
}

/// Takes numbered steps for a round, and returns how many.
pub fn repeat(step: impl FnMut(u64)) -> u64 {
    let start = Instant::now();
    (0..).take_while(|_| start.elapsed() < ROUND).map(step).count() as u64
}
