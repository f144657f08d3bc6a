//! `hutchmq route`.

use clap::Args;
use serde_json::{Value as Json, json};

use super::{Common, view};
use crate::cli::api::{Route, items};
use crate::cli::error::{Result, error};
use crate::cli::fields::{self, Field};
use crate::cli::terminal::{counted, printable};
use crate::cli::values;
use crate::model::DEFAULT_EXCHANGE;

#[derive(Args)]
#[command(after_help = "\
Nothing is published. The exit status is 1 if the message would reach no queue.

Examples:
  hutchmq route --exchange orders --key order.eu.paid
  hutchmq route --exchange amq.headers --header format=pdf --json | jq .queues")]
pub struct Trace {
    /// The exchange. The default one routes to the queue that --key names
    #[arg(long, value_parser = values::target_exchange, required_unless_present = "key")]
    exchange: Option<String>,
    /// The routing key
    #[arg(long, value_parser = values::short)]
    key: Option<String>,
    /// A header; repeatable. 7 and true are typed, '"7"' is text
    #[arg(long = "header", value_name = "K=V", value_parser = fields::header)]
    headers: Vec<Field>,
    #[command(flatten)]
    common: Common,
}

impl Trace {
    pub fn run(self) -> Result<()> {
        let Self { exchange, key, headers, common } = self;
        let api = common.api()?;
        api.require_hutchmq("`hutchmq route`")?;
        let exchange = exchange.as_deref().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_EXCHANGE);
        let properties = json!({ "headers": fields::to_map(headers)? });
        let message = json!({ "routing_key": key.unwrap_or_default(), "properties": properties });
        let route =
            Route::at("exchanges").within(Some(common.vhost())).about("exchange", exchange).join(["route"]);
        let trace = api.post(&route, message.to_string())?;
        common.print(&trace, |trace| Ok(explain(trace)))?;
        if items(&trace["queues"]).is_empty() {
            return Err(error!("the message would reach no queue (`hutchmq binding list` shows the routes)"));
        }
        Ok(())
    }
}

fn explain(trace: &Json) -> String {
    let mut lines = Vec::new();
    for step in items(&trace["steps"]) {
        lines.push(format!(
            "exchange '{}' ({})",
            view::exchange_name(&step["exchange"]),
            view::text(&step["type"])
        ));
        let bindings = items(&step["bindings"]);
        lines.extend(bindings.iter().map(hop));
        match step["alternate"].as_str() {
            Some(alternate) => {
                lines.push(format!("  -> exchange '{alternate}', its alternate, as no binding matches"))
            }
            None if bindings.is_empty() => lines.push("  no binding matches".to_owned()),
            None => {}
        }
    }
    let queues: Vec<_> = items(&trace["queues"]).iter().map(view::text).collect();
    if !queues.is_empty() {
        lines.push(format!("reaches {}: {}", counted(queues.len() as u64, "queue"), queues.join(", ")));
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn hop(binding: &Json) -> String {
    let [kind, destination, key, arguments] = ["destination_type", "destination", "routing_key", "arguments"]
        .map(|field| view::text(&binding[field]));
    let and = if arguments.is_empty() { "" } else { " and " };
    format!("  -> {kind} '{destination}', bound with key '{key}'{and}{arguments}")
}
