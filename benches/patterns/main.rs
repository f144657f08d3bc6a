//! Measures the ways in which applications use a broker, alone or in turns with another broker.
//!
//! `docs/performance.md` gives the method. A lost, repeated, damaged or misplaced message is a panic, which
//! fails its case.

mod cases;
mod cpu;
mod crowd;
mod rounds;
mod side;
mod stream;
#[path = "../support/mod.rs"]
mod support;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use cases::CASES;
use report::{Figure, Micros, Report, Times};
use side::Side;
use support::{body, broker, case, client, measure, report, requests};

/// Measures the patterns of real clients, and how the cost of a message grows. The data goes to $TMPDIR.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench patterns --")]
struct Options {
    /// The broker to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_hutchmq"))]
    binary: PathBuf,
    /// A running broker that must not be faster, as IP:PORT. It has to let guest log in
    #[arg(long, value_name = "ADDRESS")]
    peer: Option<SocketAddr>,
    /// The peer's process, to compare processor time too
    #[arg(long, value_name = "PID", requires = "peer", value_parser = cpu::process)]
    peer_pid: Option<u32>,
    /// What to run [default: all]
    #[arg(value_name = "CASE")]
    #[arg(value_parser = case::names(CASES))]
    cases: Vec<String>,
    #[arg(long, hide = true)]
    bench: bool,
}

/// What a case is given.
pub struct Bench {
    options: Options,
    report: Report,
}

impl Bench {
    /// A new broker of ours, and then the peer if there is one. Figures come in the same order.
    fn sides(&self) -> Vec<Side> {
        let Options { binary, peer, peer_pid, .. } = &self.options;
        let peer = peer.map(|address| Side::peer(address, *peer_pid));
        [Side::start(binary)].into_iter().chain(peer).collect()
    }

    fn compare_rates<F: Figure>(&self, what: &str, unit: fn(f64) -> F, rates: &[f64]) {
        self.report.note(what, unit(rates[0]));
        if let [ours, theirs] = *rates {
            self.report.note("  the peer", unit(theirs));
            self.report.at_least(&format!("  {what}, against the peer"), Times(ours / theirs), Times(1.0));
        }
    }

    fn compare_times(&self, what: &str, micros: &[f64]) {
        self.report.note(what, Micros(micros[0]));
        if let [ours, theirs] = *micros {
            self.report.note("  the peer", Micros(theirs));
            self.report.at_most(&format!("  {what}, against the peer"), Times(ours / theirs), Times(1.0));
        }
    }
}

fn main() -> ExitCode {
    // `cargo test --all-targets` starts benchmarks too, but without this flag.
    if !std::env::args_os().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();

    let bench = Bench { options: Options::parse(), report: Report::default() };
    case::run(&bench, &bench.report, CASES, &bench.options.cases, "");
    bench.report.end()
}
