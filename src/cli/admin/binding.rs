//! `hutchmq bind`, `hutchmq unbind` and `hutchmq binding`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};

use super::Common;
use super::view::{self, Column};
use crate::cli::api::Route;
use crate::cli::error::{Result, error};
use crate::cli::fields::{self, Field};
use crate::cli::{terminal, values};

pub const BIND_EXAMPLES: &str = "\
Examples:
  hutchmq bind orders billing --key 'order.*.paid'
  hutchmq bind amq.headers reports --arg x-match=all --arg format=pdf
  hutchmq bind orders audit --to-exchange --key '#'";

pub const UNBIND_EXAMPLES: &str = "\
Examples:
  hutchmq unbind orders billing --key 'order.*.paid'
  hutchmq unbind amq.headers reports --arg x-match=all --arg format=pdf";

const LIST_EXAMPLES: &str = "Examples:\n  hutchmq binding list\n  hutchmq binding list --json";

#[derive(Args)]
pub struct Binding {
    /// The exchange that messages come from
    #[arg(value_parser = values::name)]
    exchange: String,
    /// The queue that they go to
    #[arg(value_parser = values::name)]
    destination: String,
    /// The routing key. In a topic exchange, * is one word and # is any number of words. In an
    /// x-consistent-hash exchange it is a weight, such as 1
    #[arg(long, default_value = "", hide_default_value = true, value_parser = values::short)]
    key: String,
    /// The destination is an exchange, not a queue
    #[arg(long)]
    to_exchange: bool,
    /// Any argument; repeatable. 7 and true are typed, '"7"' is text
    #[arg(long = "arg", value_name = "K=V", value_parser = fields::argument)]
    arguments: Vec<Field>,
    #[command(flatten)]
    common: Common,
}

impl Binding {
    pub fn bind(self) -> Result<()> {
        let binding = self.to_json()?;
        let body = json!({ "routing_key": binding["routing_key"], "arguments": binding["arguments"] });
        self.common.api()?.post(&self.route(), body.to_string())?;
        self.report(binding, "bound", "to")
    }

    pub fn unbind(self) -> Result<()> {
        let (api, binding) = (self.common.api()?, self.to_json()?);
        let listed = api.get(&self.route())?;
        // The API deletes a binding by a key of its own making, which only its listing gives.
        let found = listed.as_array().into_iter().flatten().find(|other| {
            other["routing_key"] == binding["routing_key"] && other["arguments"] == binding["arguments"]
        });
        let Some(properties_key) = found.and_then(|found| found["properties_key"].as_str()) else {
            return Err(error!(
                "{} (give --key and every --arg as `hutchmq binding list` shows them)",
                self.describe(&binding, "is not bound to")
            ));
        };
        api.delete(&self.route().join([properties_key]))?;
        self.report(binding, "unbound", "from")
    }

    fn destination_type(&self) -> &'static str {
        if self.to_exchange { "exchange" } else { "queue" }
    }

    fn route(&self) -> Route {
        Route::all("binding", self.common.vhost()).join([
            "e",
            &self.exchange,
            &self.destination_type()[..1],
            &self.destination,
        ])
    }

    fn to_json(&self) -> Result<Json> {
        Ok(json!({
            "source": self.exchange,
            "destination": self.destination,
            "destination_type": self.destination_type(),
            "routing_key": self.key,
            "arguments": fields::to_map(self.arguments.clone())?,
        }))
    }

    fn describe(&self, binding: &Json, relation: &str) -> String {
        let Self { exchange, destination, key, .. } = self;
        let arguments = fields::spell(&binding["arguments"]);
        let and = if arguments.is_empty() { "" } else { " and " };
        let kind = self.destination_type();
        format!("{kind} '{destination}' {relation} exchange '{exchange}' with key '{key}'{and}{arguments}")
    }

    fn report(&self, mut binding: Json, result: &str, preposition: &str) -> Result<()> {
        binding["result"] = result.into();
        let relation = format!("{result} {preposition}");
        self.common.print(&binding, |binding| Ok(terminal::printable(&self.describe(binding, &relation))))
    }
}

#[derive(Args)]
#[command(after_help = LIST_EXAMPLES)]
pub struct Bindings {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// List bindings, other than the one that every queue has to the default exchange
    #[command(after_help = LIST_EXAMPLES)]
    List,
}

impl Bindings {
    pub fn run(self) -> Result<()> {
        let Self { action: Action::List, common } = self;
        common.print(&explicit(common.api()?.get(&Route::all("binding", common.vhost()))?), |bindings| {
            let none = || "no bindings (make one with `hutchmq bind EXCHANGE QUEUE`)".to_owned();
            Ok(view::table(bindings, COLUMNS).unwrap_or_else(none))
        })
    }
}

const COLUMNS: &[Column] = &[
    ("Exchange", |binding| view::text(&binding["source"])),
    ("Destination", |binding| view::text(&binding["destination"])),
    ("Type", |binding| view::text(&binding["destination_type"])),
    ("Key", |binding| view::text(&binding["routing_key"])),
    ("Arguments", |binding| view::text(&binding["arguments"])),
];

pub(super) fn table(bindings: Json) -> Option<String> {
    view::table(&explicit(bindings), COLUMNS)
}

/// Leaves out the default exchange's bindings, which nobody makes and nobody can remove.
fn explicit(mut bindings: Json) -> Json {
    if let Some(bindings) = bindings.as_array_mut() {
        bindings.retain(|binding| binding["source"] != "");
    }
    bindings
}
