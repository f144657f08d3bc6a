//! `hutchmq queue declare` and `hutchmq queue set`.

use clap::Args;
use serde_json::{Map, Value as Json, json};

use crate::cli::admin::Common;
use crate::cli::api::{Api, Route, items};
use crate::cli::error::{Result, error};
use crate::cli::fields::{self, Field};
use crate::cli::{terminal, values};
use crate::model::{COMPACT, PARTITIONS};

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq queue declare scratch --transient --max-priority 9 --message-ttl 1h
  hutchmq queue declare ledger --arg x-queue-type=quorum
  hutchmq queue declare events --arg x-queue-type=stream      # or `hutchmq stream declare`
  hutchmq queue declare inbox --arg x-max-length=1000 --arg x-overflow=reject-publish
  hutchmq queue declare mail --arg x-delayed-retry-min=1s --arg x-delayed-retry-multiplier=2
  hutchmq queue declare accounts --arg x-ordered-by-key=true --arg x-deduplication-window=10m

  # Keep what fails in 'billing' in the queue 'failed':
  hutchmq exchange declare dead --type fanout
  hutchmq queue declare failed
  hutchmq bind dead failed
  hutchmq queue declare billing --dead-letter-exchange dead --arg x-delivery-limit=5")]
pub struct Declare {
    /// The queue
    #[arg(value_parser = values::name)]
    name: String,
    /// Deliver higher priorities first, from 0 up to N (at most 255)
    #[arg(long, value_name = "N")]
    max_priority: Option<u8>,
    #[command(flatten)]
    arguments: Arguments,
    /// Forget the queue and its messages when the broker restarts
    #[arg(long)]
    transient: bool,
    /// Delete it when its last consumer leaves
    #[arg(long)]
    auto_delete: bool,
}

#[derive(Args)]
#[command(after_help = "\
It changes the arguments that a policy can set. Clients may go on declaring the queue with their old values.

Examples:
  hutchmq queue set billing --message-ttl 2h --arg x-max-length=100000
  hutchmq queue set billing --arg x-max-delivery-rate=50
  hutchmq queue set billing --remove x-max-delivery-rate")]
pub struct Set {
    /// The queue
    #[arg(value_parser = values::name)]
    name: String,
    #[command(flatten)]
    arguments: Arguments,
    /// Take away an argument, such as x-message-ttl; repeatable
    #[arg(long, value_name = "K", value_parser = values::name)]
    remove: Vec<String>,
}

#[derive(Args)]
struct Arguments {
    /// Expire messages that have waited this long, such as 30s or 1h
    #[arg(long, value_name = "DURATION", value_parser = values::ttl)]
    message_ttl: Option<i64>,
    /// Send rejected and expired messages to this exchange, which needs a queue bound to it
    #[arg(long, value_name = "EXCHANGE", value_parser = values::target_exchange)]
    dead_letter_exchange: Option<String>,
    /// Send them with this routing key instead of their own
    #[arg(long, value_name = "KEY", value_parser = values::short)]
    dead_letter_routing_key: Option<String>,
    /// Any argument; repeatable. 7 and true are typed, '"7"' is text
    #[arg(long = "arg", value_name = "K=V", value_parser = fields::argument)]
    others: Vec<Field>,
}

impl Arguments {
    fn with(self, more: impl IntoIterator<Item = Field>) -> Result<Map<String, Json>> {
        let flags = [
            ("x-message-ttl", json!(self.message_ttl)),
            ("x-dead-letter-exchange", json!(self.dead_letter_exchange)),
            ("x-dead-letter-routing-key", json!(self.dead_letter_routing_key)),
        ];
        fields::to_map(fields::given(flags).chain(self.others).chain(more))
    }
}

impl Declare {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let arguments =
            self.arguments.with(self.max_priority.map(|most| ("x-max-priority".into(), most.into())))?;
        let definition =
            json!({ "durable": !self.transient, "auto_delete": self.auto_delete, "arguments": arguments });
        let result = declare(api, common.vhost(), &self.name, &definition)?;
        check_dead_letter_route(api, common.vhost(), &definition["arguments"]);
        common.report(result, "queue", &self.name)
    }
}

/// Declares a queue of any type, and says what became of it.
pub fn declare(api: &Api, vhost: &str, name: &str, definition: &Json) -> Result<&'static str> {
    let arguments = &definition["arguments"];
    if let Some(key) = [PARTITIONS, COMPACT].into_iter().find(|key| arguments.get(key).is_some()) {
        api.require_hutchmq(key)?;
    }
    let grows = arguments[PARTITIONS].as_u64().is_some_and(|wanted| {
        let stream = api.get(&Route::one("stream", vhost, name).parameter("columns", "partitions.partition"));
        stream.is_ok_and(|stream| wanted > items(&stream["partitions"]).len() as u64)
    });
    let result = api.declare(&Route::one("queue", vhost, name), definition)?;
    Ok(if grows { "grown" } else { result })
}

impl Set {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let changes = self.arguments.with(self.remove.into_iter().map(|key| (key, Json::Null)))?;
        if changes.is_empty() {
            return Err(error!("there is nothing to change (give --arg K=V, or --remove K)"));
        }
        api.require_hutchmq("changing a queue")?;
        let route = Route::one("queue", common.vhost(), &self.name);
        api.patch(&route, &json!({ "arguments": changes }))?;
        if changes.keys().any(|key| key.starts_with("x-dead-letter-"))
            && let Ok(queue) = api.get(&route)
        {
            check_dead_letter_route(api, common.vhost(), &queue["arguments"]);
        }
        common.report("updated", "queue", &self.name)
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
