//! The commands that take messages out: `queue move`, `queue redrive` and `message delete`.

use clap::Args;
use serde_json::json;

use super::filter::Filter;
use super::source::Source;
use super::walk::{Totals, Walk};
use crate::cli::admin::Common;
use crate::cli::api::{self, Api, Route};
use crate::cli::error::{Result, error};
use crate::cli::terminal::{self, messages};
use crate::cli::values;

#[derive(Args)]
#[command(after_help = "\
Without a filter it moves them all. A message is always in one queue or the other, even after a crash.
It fails if a chosen message has to stay, as an unacked one does.

Examples:
  hutchmq queue move billing --to billing.v2
  hutchmq queue move billing --to parked --header customer=ann --state ready,retrying")]
pub struct Move {
    /// The queue that has the messages
    #[arg(value_parser = values::name)]
    queue: String,
    /// The queue that gets them
    #[arg(long, value_name = "QUEUE", value_parser = values::name)]
    to: String,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
#[command(after_help = "\
Without a filter it sends them all. Each arrives as it first did, with no attempts counted and no x-death.
It fails if a chosen message has to stay, as one that never died does.

Examples:
  hutchmq queue redrive failed
  hutchmq queue redrive failed --header x-last-death-queue=billing --count 100")]
pub struct Redrive {
    /// The queue that has the dead letters
    #[arg(value_parser = values::name)]
    queue: String,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
#[command(after_help = "\
`hutchmq queue peek` with the same filters shows what would go. Nothing is dead-lettered.
It fails if a chosen message has to stay, as an unacked one does.

Examples:
  hutchmq message delete reminders --id order-7
  hutchmq message delete --exchange later --id order-7
  hutchmq message delete billing --state scheduled --key order.eu.paid
  hutchmq message delete billing --all")]
pub struct Delete {
    #[command(flatten)]
    source: Source,
    /// Delete every message; needed if there is no filter
    #[arg(long, conflicts_with = "Filter")]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Move {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let source = Source::queue(self.queue);
        let mut walk = Walk::new(api, common.vhost(), &source, &self.filter, ("move", "moved"))?;
        if api.lacks(&Route::one("queue", common.vhost(), &self.to)) {
            api.get(&source.route(common.vhost()))?;
            return Err(api::missing("queue", &self.to, common.scope()));
        }
        let why = format!("unacked, or queue '{}' is full or closed to this user", self.to);
        walk.set("to", self.to);
        take(walk, common, &source, "moved", &why)
    }
}

impl Redrive {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let source = Source::queue(self.queue);
        let walk = Walk::new(api, common.vhost(), &source, &self.filter, ("redrive", "redriven"))?;
        let why = "unacked, not a dead letter, or from a queue that is gone, full or closed to this user";
        take(walk, common, &source, "redriven", why)
    }
}

impl Delete {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let Self { source, all, filter } = self;
        if filter.is_empty() && !all {
            return Err(error!(
                "this would delete every message in {source} (choose some with a filter such as --id, or give --all)"
            ));
        }
        let mut walk = Walk::new(api, common.vhost(), &source, &filter, ("delete", "deleted"))?;
        walk.set("all", all);
        take(walk, common, &source, "deleted", "unacked")
    }
}

/// Walks to the end and reports. A skipped message is a failure, so that a script does not go on to delete the
/// queue that still has it.
fn take(mut walk: Walk<'_>, common: &Common, source: &Source, done: &str, why_skipped: &str) -> Result<()> {
    let outcome = walk.run(|_| Ok(true));
    let Totals { count, skipped, scanned } = walk.totals;
    match outcome {
        Err(error) if scanned == 0 => return Err(error),
        Err(error) => return Err(error!("{error}; at least {} {done}", messages(count))),
        Ok(()) => {}
    }
    let json = json!({ source.kind(): source.name(), "result": done, "count": count, "skipped": skipped });
    common.print(&json, |_| Ok(terminal::printable(&format!("{} {done} from {source}", messages(count)))))?;
    if skipped > 0 {
        return Err(error!(
            "{} skipped: {why_skipped} (`hutchmq queue peek` shows what is left)",
            messages(skipped)
        ));
    }
    Ok(())
}
