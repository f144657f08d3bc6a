//! A timer finer than tokio's, whose whole milliseconds would count as the broker's latency.

use std::io;
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// At a high rate, messages that are due this close together share a write.
const SHORTEST: Duration = Duration::from_micros(50);

pub struct Timer {
    /// A timerfd, which reads like a pipe. tokio's `AsyncFd` would take `unsafe`.
    file: pipe::Receiver,
    set_for_us: Option<u64>,
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        let file = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        Ok(Self { file: pipe::Receiver::from_owned_fd_unchecked(file)?, set_for_us: None })
    }

    /// Cancel safe, and waiting again for the same time costs no system call.
    pub async fn wait(&mut self, now_us: u64, until_us: u64) -> io::Result<()> {
        if self.set_for_us.replace(until_us) != Some(until_us) {
            let wait = Duration::from_micros(until_us - now_us).max(SHORTEST);
            let it_value = Timespec::try_from(wait).map_err(io::Error::other)?;
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.file, TimerfdTimerFlags::empty(), &once)?;
        }
        let _expirations = self.file.read_u64().await?;
        self.set_for_us = None;
        Ok(())
    }
}
