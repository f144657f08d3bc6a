//! `hutchmq permission`.

use clap::{ArgGroup, Args, Subcommand};
use serde_json::{Value as Json, json};

use super::Common;
use super::view::{self, Column, USER, VHOST};
use crate::cli::api::{Api, Route};
use crate::cli::error::{Result, error};
use crate::cli::values;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq permission set billing --vhost shop --all
  hutchmq permission list")]
pub struct Permissions {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Give a user access to a virtual host, or replace what they may do there
    Set(Set),
    /// List permissions, topic permissions among them
    #[command(
        after_help = "Examples:\n  hutchmq permission list --vhost shop\n  hutchmq permission list --user ann"
    )]
    List {
        /// Only this user's
        #[arg(long, value_parser = values::name)]
        user: Option<String>,
    },
    /// Take a user's access to a virtual host away, or lift a topic permission
    #[command(after_help = "\
Examples:
  hutchmq permission delete billing --vhost shop
  hutchmq permission delete sensor --topic-exchange amq.topic")]
    Delete(Holder),
}

#[derive(Args)]
struct Holder {
    /// The user
    #[arg(value_parser = values::name)]
    user: String,
    /// The permission is for the routing keys of this topic exchange
    #[arg(long, value_name = "EXCHANGE", value_parser = values::name)]
    topic_exchange: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("rights").args(["all", "configure", "write", "read"]).multiple(true).required(true)))]
#[command(after_help = "\
A pattern is a regular expression, which may match anywhere in a name. What is left out allows nothing.

Examples:
  hutchmq permission set ann --all
  hutchmq permission set billing --vhost shop --read '^billing\\.' --write '^orders$'
  hutchmq permission set sensor --topic-exchange amq.topic --write '^sensors\\.{username}\\.'")]
struct Set {
    #[command(flatten)]
    holder: Holder,
    /// Allow everything that no pattern narrows
    #[arg(long)]
    all: bool,
    /// The queues and exchanges that the user may declare and delete
    #[arg(long, value_name = "PATTERN", conflicts_with = "topic_exchange")]
    configure: Option<String>,
    /// The exchanges that they may publish to and the queues that they may bind; with --topic-exchange, the keys
    #[arg(long, value_name = "PATTERN")]
    write: Option<String>,
    /// The queues that they may consume and the exchanges that they may bind to; with --topic-exchange, the keys
    #[arg(long, value_name = "PATTERN")]
    read: Option<String>,
}

pub const COLUMNS: &[Column] = &[
    VHOST,
    USER,
    ("Topic", |permission| view::text(&permission["exchange"])),
    ("Configure", |permission| view::text(&permission["configure"])),
    ("Write", |permission| view::text(&permission["write"])),
    ("Read", |permission| view::text(&permission["read"])),
];

/// Those of both kinds. A topic permission has an `exchange`.
pub fn list(api: &Api, vhost: Option<&str>, user: Option<&str>) -> Result<Vec<Json>> {
    let mut all = api.list(&Route::under(vhost, "permissions"))?;
    all.extend(api.list(&Route::under(vhost, "topic-permissions"))?);
    all.retain(|permission| user.is_none_or(|user| permission["user"] == user));
    all.sort_by_cached_key(|permission| {
        ["vhost", "user", "exchange"].map(|key| view::text(&permission[key]))
    });
    Ok(all)
}

impl Holder {
    fn route(&self, vhost: &str) -> Route {
        Route::all(if self.topic_exchange.is_some() { "topic-permission" } else { "permission" }, vhost)
            .join([&self.user])
    }

    fn describe(&self, vhost: &str) -> String {
        let topic = self.topic_exchange.as_ref().map(|exchange| format!(" for topic exchange '{exchange}'"));
        format!("permission of user '{}'{} in vhost '{vhost}'", self.user, topic.unwrap_or_default())
    }

    fn report(&self, common: &Common, result: &str) -> Result<()> {
        let fields = json!({ "user": self.user, "vhost": common.vhost(), "exchange": self.topic_exchange });
        common.report_on(fields, &self.describe(common.vhost()), result)
    }
}

impl Permissions {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let (api, vhost) = (common.api()?, common.vhost());
        match action {
            Action::Set(Set { holder, all, configure, write, read }) => {
                // The API's refusal does not say which of the two is missing.
                api.get(&Route::global("user", &holder.user))?;
                api.get(&Route::global("vhost", vhost))?;
                let otherwise = if all { ".*" } else { "" };
                let [configure, write, read] =
                    [&configure, &write, &read].map(|given| given.as_deref().unwrap_or(otherwise));
                let body = match &holder.topic_exchange {
                    Some(exchange) => json!({ "exchange": exchange, "write": write, "read": read }),
                    None => json!({ "configure": configure, "write": write, "read": read }),
                };
                api.put(&holder.route(vhost), &body)?;
                holder.report(&common, "set")
            }
            Action::List { user } => {
                let none = "no permissions (give one with `hutchmq permission set USER`)";
                common.print_list(list(&api, common.scope(), user.as_deref())?, COLUMNS, none)
            }
            Action::Delete(holder) => {
                let held = list(&api, Some(vhost), Some(&holder.user))?;
                if !held
                    .iter()
                    .any(|permission| permission["exchange"].as_str() == holder.topic_exchange.as_deref())
                {
                    return Err(error!(
                        "no {} (`hutchmq permission list` shows what there is)",
                        holder.describe(vhost)
                    ));
                }
                let route = holder.route(vhost);
                api.delete(&match &holder.topic_exchange {
                    Some(exchange) => route.join([exchange]),
                    None => route,
                })?;
                holder.report(&common, "deleted")
            }
        }
    }
}
