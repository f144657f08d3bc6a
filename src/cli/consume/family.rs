//! A handler's process together with its descendants.
//!
//! A process group of their own would be simpler to kill, but would cut them off from the terminal: they
//! could not prompt, and Ctrl-C and Ctrl-Z would miss them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;

/// Killed when dropped, unless the child has been waited for.
pub struct Family(pub Child);

impl Drop for Family {
    fn drop(&mut self) {
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill(pid);
        }
    }
}

/// A stopped parent starts no more children and reaps none, so their ids stay theirs.
fn kill(pid: Pid) {
    if kill_process(pid, Signal::STOP).is_ok() {
        children(pid).into_iter().for_each(kill);
        let _ = kill_process(pid, Signal::KILL);
    }
}

/// Empty where there is no `/proc`.
fn children(parent: Pid) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    processes.filter(|pid| parent_of(*pid) == Some(parent)).collect()
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let status = fs::read(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
    // The process's name is in there too, and need not be UTF-8.
    let status = String::from_utf8_lossy(&status);
    Pid::from_raw(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?)
}
