//! Measures what the broker needs at size, and holds each figure against its bound.
//!
//! `docs/performance.md` gives the method. A lost, repeated, damaged or misplaced message is a panic, which
//! fails its case.

mod body;
mod broker;
mod bystander;
mod cases;
mod client;
mod measure;
mod report;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use cases::CASES;
use report::Report;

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
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| PossibleValue::new(case.name).help(case.about))))]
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
    for case in CASES.iter().filter(|case| cases.is_empty() || cases.iter().any(|name| name == case.name)) {
        bench.report.begin(case.name, case.about, scale);
        let start = Instant::now();
        if catch_unwind(AssertUnwindSafe(|| (case.run)(&bench))).is_err() {
            bench.report.miss("the case did not finish");
        }
        bench.report.note("the case took", start.elapsed());
    }
    bench.report.end()
}
