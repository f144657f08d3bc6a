//! The processor time of another process.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;

/// Parses the id of a process that can be watched.
pub fn process(text: &str) -> Result<u32, &'static str> {
    let is_there = |pid: &u32| fs::metadata(format!("/proc/{pid}/schedstat")).is_ok();
    text.parse().ok().filter(is_there).ok_or("no such process on this machine")
}

pub struct Meter {
    pid: u32,
    before: HashMap<OsString, u64>,
}

impl Meter {
    pub fn start(pid: u32) -> Self {
        Self { pid, before: nanos_by_thread(pid) }
    }

    /// Since the start, in the threads that are still there.
    pub fn micros_for_each(self, messages: u64) -> f64 {
        let after = nanos_by_thread(self.pid);
        let spent = after.iter().map(|(thread, nanos)| nanos - self.before.get(thread).unwrap_or(&0));
        spent.sum::<u64>() as f64 / 1000.0 / messages as f64
    }
}

/// The total in `stat` moves in steps of 10 ms, which is too coarse for a light load.
fn nanos_by_thread(pid: u32) -> HashMap<OsString, u64> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("the broker is gone").flatten();
    let times = threads.filter_map(|thread| {
        let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        Some((thread.file_name(), figures.split(' ').next()?.parse().ok()?))
    });
    times.collect()
}
