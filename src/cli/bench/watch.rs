//! Starts the run, shows its progress, and decides when it is over.

use std::io::{self, IsTerminal};
use std::time::Duration;

use humantime::format_duration;
use tokio::time::{MissedTickBehavior, interval};

use indicatif::HumanCount;

use super::Clients;
use super::interrupts::Interrupts;
use super::report::milliseconds;
use super::run::{Run, State};
use super::tally::Counts;
use crate::cli::error::{Context, Result, error};
use crate::cli::terminal::{self, messages};

const TICK: Duration = Duration::from_millis(50);
const PROGRESS_US: u64 = 1_000_000;

/// Succeeds once the broker owes nothing for all that is to be published.
pub async fn until_done(run: &Run, interrupts: &Interrupts, clients: &mut Clients) -> Result<()> {
    let load = &run.load;
    let mut progress = io::stderr().is_terminal().then(Progress::default);
    run.start();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    // Counted in ticks, so that a process that was suspended does not blame the broker.
    let (mut silence, mut answers) = (Duration::ZERO, 0);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Some(ended) = clients.join_next() => return ended.context("a client failed")?,
        }
        let (mut state, now_us) = (run.state(), run.now_us());
        let counts = state.tally.counts;
        if let Some(progress) = &mut progress {
            progress.show(&mut state, now_us);
        }

        state.stopping |= counts.published == load.message_limit()
            || load.time_limit().is_some_and(|limit| Duration::from_micros(now_us) >= limit)
            || counts.repeated + counts.damaged + run.out_of_order(counts).unwrap_or(0) > 0
            || interrupts.check().is_err();
        let is_owed = state.tally.outstanding() + run.unconfirmed(counts) > 0;
        if state.stopping && !is_owed {
            return match load.count.filter(|count| load.replay.is_none() && counts.published < *count) {
                Some(count) => Err(error!("stopped after {} of {}", counts.published, messages(count))),
                None => Ok(()),
            };
        }

        let answers_now = counts.received + counts.confirmed + counts.nacked;
        silence = if is_owed && answers_now == answers { silence + TICK } else { Duration::ZERO };
        answers = answers_now;
        if silence > load.timeout {
            let cause = if state.paused > 0 { "the broker has paused publishers, and " } else { "" };
            return Err(error!(
                "{cause}nothing has come for {} (see --timeout)",
                format_duration(load.timeout)
            ));
        }
    }
}

/// How things stood at the last line of progress.
#[derive(Default)]
struct Progress {
    at_us: u64,
    counts: Counts,
}

impl Progress {
    fn show(&mut self, state: &mut State, now_us: u64) {
        if now_us / PROGRESS_US == self.at_us / PROGRESS_US {
            return;
        }
        let (counts, latency) = (state.tally.counts, &state.recent_latency);
        let rate = |now: u64, before: u64| HumanCount((now - before) * 1_000_000 / (now_us - self.at_us));
        let p99 = if latency.is_empty() { "-".into() } else { milliseconds(latency.value_at_quantile(0.99)) };
        terminal::note(format_args!(
            "{:>4} s  published {:>9}/s  received {:>9}/s  outstanding {:>6}  p99 {p99}",
            now_us / 1_000_000,
            rate(counts.published, self.counts.published),
            rate(counts.received, self.counts.received),
            HumanCount(state.tally.outstanding()),
        ));
        state.gather_latency();
        *self = Self { at_us: now_us, counts };
    }
}
