//! The cases of a benchmark, and choosing among them.

use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::report::Report;

pub struct Case<Bench> {
    name: &'static str,
    about: &'static str,
    run: fn(&Bench),
}

pub const fn case<Bench>(name: &'static str, about: &'static str, run: fn(&Bench)) -> Case<Bench> {
    Case { name, about, run }
}

pub fn names<Bench>(cases: &[Case<Bench>]) -> PossibleValuesParser {
    PossibleValuesParser::new(cases.iter().map(|case| PossibleValue::new(case.name).help(case.about)))
}

/// Runs the `chosen` cases, or with none, all. `remark` follows each name in its heading.
pub fn run<Bench>(bench: &Bench, report: &Report, cases: &[Case<Bench>], chosen: &[String], remark: &str) {
    for case in cases.iter().filter(|case| chosen.is_empty() || chosen.iter().any(|name| name == case.name)) {
        // Or this case would wait for the disk to delete what the last one left.
        rustix::fs::sync();
        println!("\n{}{remark}: {}", case.name, case.about);
        report.run(case.name, || (case.run)(bench));
    }
}
