//! `hutchmq queue`.

mod columns;
mod settings;

use clap::{Args, Subcommand};

use self::columns::{CONSUMER, LIST, LISTED};
pub use self::columns::{CONSUMERS, READY, SETTINGS, STATE, UNACKED};
pub use self::settings::declare;
use self::settings::{Declare, Set};
use super::message::{Export, Import, Move, Peek, Redrive};
use super::{Common, binding, view};
use crate::cli::api::Route;
use crate::cli::error::Result;
use crate::cli::values;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq queue declare billing --max-priority 9
  hutchmq queue list
  hutchmq queue peek billing")]
pub struct Queues {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Create a queue, or check that it exists with these settings
    Declare(Declare),
    /// Change a queue's arguments, and keep its messages
    Set(Set),
    /// List queues with the counts of their messages and consumers
    #[command(after_help = "Examples:\n  hutchmq queue list\n  hutchmq queue list --json | jq -r '.[].name'")]
    List,
    /// Show a queue, its bindings and its consumers
    #[command(after_help = "\
Examples:
  hutchmq queue show billing
  hutchmq queue show billing --json | jq .messages_ready")]
    Show {
        /// The queue
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Stop a queue's deliveries; it still takes messages
    #[command(after_help = "Examples:\n  hutchmq queue pause billing")]
    Pause {
        /// The queue
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Let a paused queue deliver again
    #[command(after_help = "Examples:\n  hutchmq queue resume billing")]
    Resume {
        /// The queue
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Show the messages of a queue or a delayed exchange, and leave them as they are
    Peek(Peek),
    /// Move messages to another queue
    Move(Move),
    /// Send dead letters back to the queues where they died
    Redrive(Redrive),
    /// Copy messages to a file, as a line of JSON each
    Export(Export),
    /// Add the messages of an export to a queue
    Import(Import),
    /// Discard a queue's messages; unacked ones stay
    #[command(after_help = "Examples:\n  hutchmq queue purge billing")]
    Purge {
        /// The queue
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Delete a queue with its messages and bindings
    #[command(after_help = "Examples:\n  hutchmq queue delete billing --if-empty")]
    Delete {
        /// The queue
        #[arg(value_parser = values::name)]
        name: String,
        /// Refuse if it has ready messages
        #[arg(long)]
        if_empty: bool,
        /// Refuse if it has consumers
        #[arg(long)]
        if_unused: bool,
    },
}

impl Queues {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let (api, vhost) = (common.api()?, common.vhost());
        let route = |name: &str| Route::one("queue", vhost, name);
        let switch = |name: &str, verb: &str, result: &str| {
            api.require_hutchmq("pausing a queue")?;
            api.post(&route(name).join([verb]), "{}")?;
            common.report(result, "queue", name)
        };
        match action {
            Action::Declare(declare) => declare.run(&api, &common),
            Action::Set(set) => set.run(&api, &common),
            Action::List => {
                let all = Route::all("queue", vhost);
                let queues = api.list(&if common.json { all } else { all.parameter("columns", LISTED) })?;
                common.print_list(queues, LIST, "no queues (create one with `hutchmq queue declare NAME`)")
            }
            Action::Show { name } => common.print(&api.get(&route(&name))?, |queue| {
                let bindings = binding::table(api.get(&route(&name).join(["bindings"]))?);
                let consumers = view::table(&queue["consumer_details"], CONSUMER);
                Ok(view::details(
                    queue,
                    &columns::details(),
                    [("Bindings", bindings), ("Consumers", consumers)],
                ))
            }),
            Action::Pause { name } => switch(&name, "pause", "paused"),
            Action::Resume { name } => switch(&name, "resume", "resumed"),
            Action::Peek(peek) => peek.run(&api, &common),
            Action::Move(moving) => moving.run(&api, &common),
            Action::Redrive(redrive) => redrive.run(&api, &common),
            Action::Export(export) => export.run(&api, &common),
            Action::Import(import) => import.run(&api, &common),
            Action::Purge { name } => {
                api.delete(&route(&name).join(["contents"]))?;
                common.report("purged", "queue", &name)
            }
            Action::Delete { name, if_empty, if_unused } => {
                api.delete(&route(&name).flag("if-empty", if_empty).flag("if-unused", if_unused))?;
                common.report("deleted", "queue", &name)
            }
        }
    }
}
