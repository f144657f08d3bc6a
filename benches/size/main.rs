//! Measures what the broker needs at size, and holds each figure against its bound.
//!
//! `docs/performance.md` gives the method. A lost, repeated, damaged or misplaced message is a panic, which
//! fails its case.

mod bystander;
mod cases;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use cases::CASES;
use report::Report;
use support::{body, broker, case, client, measure, report};

/// Measures memory, disk, restarts and stalls under deep backlogs. The data goes to $TMPDIR.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench size --")]
struct Options {
    /// The share of the full size to run at
    #[arg(long, default_value = "1", value_parser = scale)]
    scale: f64,
    /// The broker to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_hutchmq"))]
    binary: PathBuf,
    /// What to run [default: all]
    #[arg(value_name = "CASE")]
    #[arg(value_parser = case::names(CASES))]
    cases: Vec<String>,
    #[arg(long, hide = true)]
    bench: bool,
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.01..=10.0).contains(scale)).ok_or("give a number from 0.01 to 10")
}

/// What a case is given.
pub struct Bench {
    scale: f64,
    binary: PathBuf,
    report: Report,
}

impl Bench {
    fn scaled(&self, full: u64) -> u64 {
        (full as f64 * self.scale).round() as u64
    }
}

fn main() -> ExitCode {
    // `cargo test --all-targets` starts benchmarks too, but without this flag.
    if !std::env::args_os().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let Options { scale, binary, cases, .. } = Options::parse();
    let bench = Bench { scale, binary, report: Report::default() };
    case::run(&bench, &bench.report, CASES, &cases, &format!(", at scale {scale}"));
    bench.report.end()
}
