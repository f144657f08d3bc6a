//! `hutchmq queue`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};

use super::api::Route;
use super::view::{self, Column};
use super::{Common, binding};
use crate::cli::error::Result;
use crate::cli::fields::{self, Field};
use crate::cli::values;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq queue declare billing --max-priority 9
  hutchmq queue list")]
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
    /// List queues with their ready and unacked messages and their consumers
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
    /// Discard a queue's ready messages; unacked ones stay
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

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq queue declare billing --max-priority 9 --message-ttl 1h --dead-letter-exchange dead
  hutchmq queue declare scratch --transient --arg x-message-ttl=5000")]
struct Declare {
    /// The queue
    #[arg(value_parser = values::name)]
    name: String,
    /// Deliver higher priorities first, from 0 up to N (at most 255)
    #[arg(long, value_name = "N")]
    max_priority: Option<u8>,
    /// Expire messages that have waited this long, such as 30s or 1h
    #[arg(long, value_name = "DURATION", value_parser = values::ttl)]
    message_ttl: Option<i64>,
    /// Send rejected and expired messages to this exchange
    #[arg(long, value_name = "EXCHANGE", value_parser = values::target_exchange)]
    dead_letter_exchange: Option<String>,
    /// Send them with this routing key instead of their own
    #[arg(long, value_name = "KEY", value_parser = values::short)]
    dead_letter_routing_key: Option<String>,
    /// Forget the queue and its messages when the broker restarts
    #[arg(long)]
    transient: bool,
    /// Delete it when its last consumer leaves
    #[arg(long)]
    auto_delete: bool,
    /// Any argument; repeatable. 7 and true are typed, '"7"' is text
    #[arg(long = "arg", value_name = "K=V", value_parser = fields::argument)]
    arguments: Vec<Field>,
}

impl Declare {
    fn definition(&self) -> Result<Json> {
        let flags = [
            ("x-max-priority", json!(self.max_priority)),
            ("x-message-ttl", json!(self.message_ttl)),
            ("x-dead-letter-exchange", json!(self.dead_letter_exchange)),
            ("x-dead-letter-routing-key", json!(self.dead_letter_routing_key)),
        ];
        let given = flags.into_iter().filter(|(_, value)| !value.is_null());
        let arguments = given.map(|(key, value)| (key.to_owned(), value)).chain(self.arguments.clone());
        let arguments = fields::to_map(arguments)?;
        Ok(json!({ "durable": !self.transient, "auto_delete": self.auto_delete, "arguments": arguments }))
    }
}

const NAME: Column = ("Name", |queue| view::text(&queue["name"]));
const READY: Column = ("Ready", |queue| view::text(&queue["messages_ready"]));
const UNACKED: Column = ("Unacked", |queue| view::text(&queue["messages_unacknowledged"]));
const CONSUMERS: Column = ("Consumers", |queue| view::text(&queue["consumers"]));
const FEATURES: Column = ("Features", view::features);

const LIST: &[Column] = &[NAME, READY, UNACKED, CONSUMERS, FEATURES];

const DETAILS: &[Column] = &[
    NAME,
    ("Type", |queue| view::text(&queue["type"])),
    ("State", |queue| view::text(&queue["state"])),
    FEATURES,
    ("Arguments", |queue| view::text(&queue["arguments"])),
    READY,
    UNACKED,
    ("Size", |queue| view::size(&queue["message_bytes"])),
    CONSUMERS,
];

const CONSUMER: &[Column] = &[
    ("Tag", |consumer| view::text(&consumer["consumer_tag"])),
    ("Prefetch", |consumer| view::text(&consumer["prefetch_count"])),
    ("Acks", |consumer| view::text(&consumer["ack_required"])),
    ("Exclusive", |consumer| view::text(&consumer["exclusive"])),
];

impl Queues {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let api = common.api()?;
        let route = |name: &str| Route::one("queue", name);
        match action {
            Action::Declare(queue) => {
                common.report(api.declare(&route(&queue.name), &queue.definition()?)?, "queue", &queue.name)
            }
            Action::List => common.print(&api.get(&Route::all("queue"))?, |queues| {
                let none = || "no queues (create one with `hutchmq queue declare NAME`)".to_owned();
                Ok(view::table(queues, LIST).unwrap_or_else(none))
            }),
            Action::Show { name } => common.print(&api.get(&route(&name))?, |queue| {
                let bindings = binding::table(api.get(&route(&name).join(["bindings"]))?);
                let consumers = view::table(&queue["consumer_details"], CONSUMER);
                Ok(view::details(queue, DETAILS, [("Bindings", bindings), ("Consumers", consumers)]))
            }),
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
