//! `hutchmq queue`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};

use super::view::{self, Column, NAME, STATE};
use super::{Common, binding};
use crate::cli::api::{Api, Route};
use crate::cli::error::Result;
use crate::cli::fields::{self, Field};
use crate::cli::{terminal, values};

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
  hutchmq queue declare scratch --transient --max-priority 9 --message-ttl 1h
  hutchmq queue declare ledger --arg x-queue-type=quorum
  hutchmq queue declare inbox --arg x-max-length=1000 --arg x-overflow=reject-publish

  # Keep what fails in 'billing' in the queue 'failed':
  hutchmq exchange declare dead --type fanout
  hutchmq queue declare failed
  hutchmq bind dead failed
  hutchmq queue declare billing --dead-letter-exchange dead --arg x-delivery-limit=5")]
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
    /// Send rejected and expired messages to this exchange, which needs a queue bound to it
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

/// Warns of a queue whose dead letters have no route. The broker allows that, because one may come later.
fn check_dead_letter_route(api: &Api, vhost: &str, arguments: &Json) {
    let Some(exchange) = arguments["x-dead-letter-exchange"].as_str() else { return };
    let route = || Route::one("exchange", vhost, exchange);
    let is_dead_end = || {
        api.get(&route().join(["bindings", "source"])).is_ok_and(|bindings| bindings == json!([]))
            && api.get(&route()).is_ok_and(|found| found["arguments"]["alternate-exchange"].is_null())
    };
    let (fault, advice) = match (exchange, arguments["x-dead-letter-routing-key"].as_str()) {
        ("", Some(key)) if api.lacks(&Route::one("queue", vhost, key)) => {
            (format!("there is no queue '{key}'"), "create it with `hutchmq queue declare`")
        }
        ("", _) => return,
        _ if api.lacks(&route()) => (
            format!("there is no exchange '{exchange}'"),
            "create it with `hutchmq exchange declare --type fanout`, then give it a queue with `hutchmq bind`",
        ),
        _ if is_dead_end() => {
            (format!("nothing is bound to exchange '{exchange}'"), "give it a queue with `hutchmq bind`")
        }
        _ => return,
    };
    terminal::note(format_args!("warning: {fault}, so rejected and expired messages can be lost ({advice})"));
}

pub const READY: Column = ("Ready", |queue| view::text(&queue["messages_ready"]));
pub const UNACKED: Column = ("Unacked", |queue| view::text(&queue["messages_unacknowledged"]));
pub const CONSUMERS: Column = ("Consumers", |queue| view::text(&queue["consumers"]));
const FEATURES: Column = ("Features", view::features);

const TYPE: Column = ("Type", |queue| view::text(&queue["type"]));
const POLICY: Column = ("Policy", |queue| view::text(&queue["policy"]));

const LIST: &[Column] = &[NAME, READY, UNACKED, CONSUMERS, TYPE, FEATURES, POLICY];
/// What those columns read. A queue's whole object is ten times the size.
const LISTED: &str =
    "name,messages_ready,messages_unacknowledged,consumers,type,durable,auto_delete,exclusive,policy";

const DETAILS: &[Column] = &[
    NAME,
    TYPE,
    STATE,
    FEATURES,
    ("Arguments", |queue| view::text(&queue["arguments"])),
    POLICY,
    ("Operator policy", |queue| view::text(&queue["operator_policy"])),
    ("Set by policy", |queue| view::text(&queue["effective_policy_definition"])),
    READY,
    UNACKED,
    ("Dead letters waiting", |queue| {
        if queue["messages_dlx"] == 0 { String::new() } else { view::text(&queue["messages_dlx"]) }
    }),
    ("Size", |queue| view::size(&queue["message_bytes"])),
    CONSUMERS,
];

const CONSUMER: &[Column] = &[
    ("Tag", |consumer| view::text(&consumer["consumer_tag"])),
    ("Prefetch", |consumer| view::text(&consumer["prefetch_count"])),
    ("Acks", |consumer| view::text(&consumer["ack_required"])),
    ("Exclusive", |consumer| view::text(&consumer["exclusive"])),
    ("Active", |consumer| view::text(&consumer["active"])),
];

impl Queues {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let (api, vhost) = (common.api()?, common.vhost());
        let route = |name: &str| Route::one("queue", vhost, name);
        match action {
            Action::Declare(queue) => {
                let definition = queue.definition()?;
                let result = api.declare(&route(&queue.name), &definition)?;
                check_dead_letter_route(&api, vhost, &definition["arguments"]);
                common.report(result, "queue", &queue.name)
            }
            Action::List => {
                let all = Route::all("queue", vhost);
                let queues = api.list(&if common.json { all } else { all.parameter("columns", LISTED) })?;
                common.print_list(queues, LIST, "no queues (create one with `hutchmq queue declare NAME`)")
            }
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
