//! Timing and sampling.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Takes samples on another thread, with a pause between them, for as long as `event` lasts.
pub fn highest_during<T: Ord + Send>(
    pause: Duration,
    mut sample: impl FnMut() -> T + Send,
    event: impl FnOnce(),
) -> T {
    thread::scope(|scope| {
        let (lasting, ended) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || {
            let mut highest = sample();
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                highest = highest.max(sample());
            }
            highest
        });
        event();
        drop(lasting);
        sampler.join().unwrap()
    })
}

pub fn sleep_until(moment: Instant) {
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}

/// The 99th percentile and the maximum.
pub fn tail(mut times: Vec<Duration>) -> (Duration, Duration) {
    times.sort_unstable();
    (times[times.len() * 99 / 100], times[times.len() - 1])
}
