//! `hutchmq check` and `hutchmq repair`, which work on a stopped broker's data folder.

use super::config::Paths;
use super::error::{Result, error};
use super::terminal::{self, counted, messages, printable};
use crate::broker::offline::{self, Checked};

pub const CHECK_EXAMPLES: &str = "\
It reads every message, changes nothing, and exits with 1 if anything is damaged.

Examples:
  hutchmq check
  hutchmq check --data-dir /var/lib/hutchmq
  hutchmq check --config /etc/hutchmq.toml";

pub const REPAIR_EXAMPLES: &str = "\
It copies every message that can be saved, so it needs as much free disk as they take.
The old files move to damaged-N in the data folder. A sound folder is left as it is.

Examples:
  hutchmq repair
  hutchmq repair --data-dir /var/lib/hutchmq
  hutchmq repair --config /etc/hutchmq.toml";

pub fn check(paths: Paths) -> Result<()> {
    let (data_dir, _) = paths.resolve()?;
    let checked = offline::check(&data_dir)?;
    let folder = data_dir.display();
    match print_findings(&checked)? {
        0 => print(&format!("{folder} is sound: {}", contents(&checked))),
        faults => Err(error!(
            "{folder} has {} (`hutchmq repair` saves what can be saved)",
            counted(faults, "fault")
        )),
    }
}

pub fn repair(paths: Paths) -> Result<()> {
    let (data_dir, _) = paths.resolve()?;
    let folder = data_dir.display();
    match offline::repair(&data_dir)? {
        None => print(&format!("{folder} is sound, and nothing was changed")),
        Some(report) => {
            report.iter().try_for_each(|line| print(line))?;
            print(&format!("{folder} is repaired"))
        }
    }
}

/// Returns the number of faults.
fn print_findings(Checked { findings, .. }: &Checked) -> Result<u64> {
    findings.faults.iter().try_for_each(|fault| print(&fault.to_string()))?;
    findings.notes.iter().try_for_each(|note| print(&format!("note: {note}")))?;
    Ok(findings.faults.len() as u64)
}

pub fn contents(checked: &Checked) -> String {
    format!("{} in {}", messages(checked.messages), counted(checked.queues, "queue"))
}

fn print(line: &str) -> Result<()> {
    terminal::print(&printable(line))
}
