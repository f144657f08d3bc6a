//! `hutchmq limit`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};

use super::Common;
use super::view::{self, Column, NAME, USER, VHOST};
use crate::cli::api::{Api, Route};
use crate::cli::error::{Result, error};
use crate::cli::values;
use crate::model::LimitKind;

const EXAMPLES: &str = "\
Examples:
  hutchmq limit set max-queues 1000 --vhost shop
  hutchmq limit set max-connections 20 --user billing";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Limits {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
    /// The limits of this user, and not of a virtual host
    #[arg(long, global = true, value_parser = values::name)]
    user: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// Set a limit of a virtual host or a user
    #[command(after_help = EXAMPLES)]
    Set {
        #[command(flatten)]
        limit: Named,
        /// How many there may be
        #[arg(value_name = "N")]
        value: u32,
    },
    /// List the limits of virtual hosts and users
    #[command(after_help = "Examples:\n  hutchmq limit list")]
    List,
    /// Lift a limit
    #[command(after_help = "Examples:\n  hutchmq limit delete max-queues --vhost shop")]
    Delete(Named),
}

#[derive(Args)]
struct Named {
    /// Queues are limited for a virtual host, channels for a user, and connections for either
    #[arg(value_parser = ["max-connections", "max-queues", "max-channels"])]
    name: String,
}

const COLUMNS: &[Column] = &[VHOST, USER, NAME, ("Value", |limit| view::text(&limit["value"]))];

impl Limits {
    pub fn run(self) -> Result<()> {
        if self.user.is_some() {
            self.common.refuse_vhost("a user's limit")?;
        }
        let api = self.common.api()?;
        let (kind, holder) =
            self.user.as_deref().map_or(("vhost", self.common.vhost()), |user| ("user", user));
        let route = |name: &str| Route::at(&format!("{kind}-limits")).about(kind, holder).join([name]);
        let words = |name: &str| format!("limit {name} of {kind} '{holder}'");
        let report = |name: &str, result| {
            self.common.report_on(json!({ kind: holder, "name": name }), &words(name), result)
        };
        match &self.action {
            Action::Set { limit: Named { name }, value } => {
                let is_it = |limit: &LimitKind| {
                    limit.as_str() == name && limit.is_for_vhosts() == self.user.is_none()
                };
                if !LimitKind::ALL.iter().any(is_it) {
                    return Err(error!(
                        "a {kind} has no {name} (max-queues goes with --vhost, and max-channels with --user)"
                    ));
                }
                api.get(&Route::global(kind, holder))?;
                api.put(&route(name), &json!({ "value": value }))?;
                report(name, "set")
            }
            Action::List => {
                let limits = match (&self.user, self.common.scope()) {
                    (None, None) => [list(&api, "vhost", None)?, list(&api, "user", None)?].concat(),
                    _ => list(&api, kind, Some(holder))?,
                };
                self.common.print_list(limits, COLUMNS, "no limits (set one with `hutchmq limit set`)")
            }
            Action::Delete(Named { name }) => {
                if !list(&api, kind, Some(holder))?.iter().any(|limit| limit["name"] == **name) {
                    return Err(error!("no {} (`hutchmq limit list` shows what there is)", words(name)));
                }
                api.delete(&route(name))?;
                report(name, "deleted")
            }
        }
    }
}

/// An object for each limit, where the API has one for each holder.
fn list(api: &Api, kind: &str, only: Option<&str>) -> Result<Vec<Json>> {
    let holders = api.list(&Route::at(&format!("{kind}-limits")))?;
    let chosen = holders.iter().filter(|holder| only.is_none_or(|name| holder[kind] == name));
    let limits = chosen.flat_map(|holder| {
        let values = holder["value"].as_object().into_iter().flatten();
        values.map(|(name, value)| json!({ kind: holder[kind], "name": name, "value": value }))
    });
    Ok(limits.collect())
}
