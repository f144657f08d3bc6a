//! The figures of a run, for a person or as JSON.

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::json;

use indicatif::HumanCount;

use super::run::Run;
use super::tally::Counts;
use crate::cli::error::{Error, error};
use crate::cli::terminal;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    counts: Counts,
    missing: u64,
    unconfirmed: u64,
    out_of_order: Option<u64>,
    seconds: f64,
    publish_rate: u64,
    receive_rate: u64,
    latency_us: Option<Latency>,
    /// The flags that read what a fill has left.
    pub replay: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
struct Latency {
    p50: u64,
    p90: u64,
    p99: u64,
    p999: u64,
    max: u64,
}

impl Report {
    pub fn new(run: &Run) -> Self {
        let mut state = run.state();
        state.gather_latency();
        let counts = state.tally.counts;
        // At a fixed rate, the last message's turn lasts until the next would be due.
        let scheduled = run.load.rate.map_or(0.0, |rate| counts.published as f64 / rate as f64);
        let seconds = scheduled.max(state.last_answer_us as f64 / 1e6);
        let rate = |count: u64| if seconds > 0.0 { (count as f64 / seconds).round() as u64 } else { 0 };
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| state.latency.value_at_quantile(quantile));
        Self {
            counts,
            missing: state.tally.outstanding(),
            unconfirmed: run.unconfirmed(counts),
            out_of_order: run.out_of_order(counts),
            seconds,
            publish_rate: rate(counts.published),
            receive_rate: rate(counts.received),
            latency_us: (!state.latency.is_empty()).then_some(Latency { p50, p90, p99, p999, max }),
            replay: None,
        }
    }

    pub fn has_figures(&self) -> bool {
        self.counts.published + self.counts.received + self.counts.damaged > 0
    }

    /// What went wrong with the messages, if anything did.
    pub fn fault(&self) -> Option<Error> {
        let faults = [
            (self.missing, "missing"),
            (self.counts.repeated, "repeated"),
            (self.counts.damaged, "damaged"),
            (self.out_of_order.unwrap_or(0), "out of order"),
            (self.counts.nacked, "nacked"),
            (self.unconfirmed, "unconfirmed (missing too, unless they arrived)"),
        ];
        let faults = faults.into_iter().filter(|(count, _)| *count > 0);
        let faults: Vec<_> = faults.map(|(count, fault)| format!("{} {fault}", HumanCount(count))).collect();
        (!faults.is_empty()).then(|| error!("{}", faults.join(", ")))
    }

    pub fn to_json(&self, failure: Option<&str>) -> String {
        let mut json = json!(self);
        json["error"] = failure.into();
        terminal::printable_json(&format!("{json:#}"))
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counts { published, confirmed, received, requeued, .. } = self.counts;
        writeln!(out, "time       {:.3} s", self.seconds)?;
        if published > 0 {
            writeln!(out, "published  {} ({}/s)", HumanCount(published), HumanCount(self.publish_rate))?;
        }
        if confirmed > 0 {
            writeln!(out, "confirmed  {}", HumanCount(confirmed))?;
        }
        if let Some(flags) = &self.replay {
            return write!(out, "replay     hutchmq bench {flags}");
        }
        writeln!(out, "received   {} ({}/s)", HumanCount(received), HumanCount(self.receive_rate))?;
        if requeued > 0 {
            writeln!(out, "requeued   {}", HumanCount(requeued))?;
        }
        if let Some(Latency { p50, p90, p99, p999, max }) = self.latency_us {
            let [p50, p90, p99, p999, max] = [p50, p90, p99, p999, max].map(milliseconds);
            writeln!(out, "latency    p50 {p50}, p90 {p90}, p99 {p99}, p99.9 {p999}, max {max}")?;
        }
        match (self.fault(), self.out_of_order) {
            (Some(fault), _) => write!(out, "check      {fault}"),
            (None, _) if received == 0 => write!(out, "check      no message was read"),
            (None, Some(_)) => write!(out, "check      every message arrived once, whole and in order"),
            (None, None) => write!(out, "check      every message arrived once and whole"),
        }
    }
}

pub fn milliseconds(microseconds: u64) -> String {
    format!("{:.2} ms", microseconds as f64 / 1e3)
}
