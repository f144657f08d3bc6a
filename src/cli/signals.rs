//! Ctrl-C, SIGTERM and SIGHUP, as requests to stop.

use std::fs;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::error::{Context, Result};

pub struct Signals {
    interrupt: Signal,
    terminate: Option<Signal>,
    hangup: Option<Signal>,
}

impl Signals {
    /// From here on, none of them ends the process by itself.
    pub fn install() -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        // Listening would undo `nohup`, for this process and for those that it starts.
        let hangup = Some(SignalKind::hangup()).filter(|kind| is_ignored(*kind) == Some(false));
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: Some(listen(SignalKind::terminate())?),
            hangup: hangup.map(listen).transpose()?,
        })
    }

    /// Waits for any of them. Cancel safe.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            // `timeout` sends two, to the command and to its group.
            Some(()) = async { self.terminate.as_mut()?.recv().await } => self.terminate = None,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
        // A closing terminal sends two, by way of the shell and of the kernel, and neither means "hurry".
        self.hangup = None;
    }
}

/// `None` where there is no `/proc` to ask. The only other way, `sigaction`, is unsafe.
fn is_ignored(kind: SignalKind) -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u128::from_str_radix(mask.trim(), 16).ok()? >> (kind.as_raw_value() - 1) & 1 == 1)
}
