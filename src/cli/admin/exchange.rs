//! `hutchmq exchange`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::view::{self, Column};
use super::{Common, binding};
use crate::cli::api::Route;
use crate::cli::error::Result;
use crate::cli::fields::{self, Field};
use crate::cli::values;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq exchange declare orders --type topic
  hutchmq exchange list")]
pub struct Exchanges {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Create an exchange, or check that it exists with these settings
    Declare(Declare),
    /// List exchanges
    #[command(
        after_help = "Examples:\n  hutchmq exchange list\n  hutchmq exchange list --json | jq -r '.[].name'"
    )]
    List,
    /// Show an exchange and its bindings
    #[command(after_help = "Examples:\n  hutchmq exchange show orders")]
    Show {
        /// The exchange
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Delete an exchange, its bindings and the messages that it delays
    #[command(after_help = "Examples:\n  hutchmq exchange delete orders --if-unused")]
    Delete {
        /// The exchange
        #[arg(value_parser = values::name)]
        name: String,
        /// Refuse if anything is bound to it
        #[arg(long)]
        if_unused: bool,
    },
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq exchange declare orders --type topic
  hutchmq exchange declare events --type fanout --transient
  hutchmq exchange declare shards --type x-consistent-hash --arg hash-header=user
  hutchmq exchange declare later --type x-delayed-message --arg x-delayed-type=topic")]
struct Declare {
    /// The exchange
    #[arg(value_parser = values::name)]
    name: String,
    /// How it routes: direct, fanout, topic, headers, x-consistent-hash, or x-delayed-message, which needs
    /// --arg x-delayed-type=TYPE
    #[arg(long = "type", value_name = "TYPE", default_value = "direct", value_parser = values::name)]
    kind: String,
    /// Forget it when the broker restarts
    #[arg(long)]
    transient: bool,
    /// Delete it when its last binding goes
    #[arg(long)]
    auto_delete: bool,
    /// Take messages only from other exchanges
    #[arg(long)]
    internal: bool,
    /// Any argument; repeatable. 7 and true are typed, '"7"' is text
    #[arg(long = "arg", value_name = "K=V", value_parser = fields::argument)]
    arguments: Vec<Field>,
}

const COLUMNS: &[Column] = &[
    ("Name", |exchange| view::exchange_name(&exchange["name"])),
    ("Type", |exchange| view::text(&exchange["type"])),
    ("Delayed", |exchange| view::text(&exchange["messages_delayed"])),
    ("Features", view::features),
    ("Arguments", |exchange| view::text(&exchange["arguments"])),
];

impl Exchanges {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let (api, vhost) = (common.api()?, common.vhost());
        let route = |name: &str| Route::one("exchange", vhost, name);
        match action {
            Action::Declare(Declare { name, kind, transient, auto_delete, internal, arguments }) => {
                let definition = json!({
                    "type": kind,
                    "durable": !transient,
                    "auto_delete": auto_delete,
                    "internal": internal,
                    "arguments": fields::to_map(arguments)?,
                });
                common.report(api.declare(&route(&name), &definition)?, "exchange", &name)
            }
            Action::List => common.print(&api.get(&Route::all("exchange", vhost))?, |exchanges| {
                Ok(view::table(exchanges, COLUMNS).unwrap_or_else(|| "no exchanges".to_owned()))
            }),
            Action::Show { name } => common.print(&api.get(&route(&name))?, |exchange| {
                let bindings = |end| api.get(&route(&name).join(["bindings", end])).map(binding::table);
                let sections =
                    [("Routes to", bindings("source")?), ("Receives from", bindings("destination")?)];
                Ok(view::details(exchange, COLUMNS, sections))
            }),
            Action::Delete { name, if_unused } => {
                api.delete(&route(&name).flag("if-unused", if_unused))?;
                common.report("deleted", "exchange", &name)
            }
        }
    }
}
