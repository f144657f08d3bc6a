//! `hutchmq policy`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::Common;
use super::view::{self, Column, NAME, VHOST};
use crate::cli::api::Route;
use crate::cli::error::Result;
use crate::cli::fields::{self, Field};
use crate::cli::values;
use crate::model::ApplyTo;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq policy set bounded '^jobs\\.' max-length=10000 overflow=reject-publish
  hutchmq policy list")]
pub struct Policies {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Create or replace a policy, which applies at once
    Set(Set),
    /// List policies, operator policies among them
    #[command(after_help = "Examples:\n  hutchmq policy list\n  hutchmq policy list --vhost shop")]
    List,
    /// Delete a policy
    #[command(
        after_help = "Examples:\n  hutchmq policy delete bounded\n  hutchmq policy delete ceiling --operator"
    )]
    Delete(Named),
}

#[derive(Args)]
struct Named {
    /// The policy
    #[arg(value_parser = values::name)]
    name: String,
    /// An operator policy, which caps what arguments and other policies ask for
    #[arg(long)]
    operator: bool,
}

#[derive(Args)]
#[command(after_help = "\
Of the policies that match a name, only the one with the highest priority applies, and one operator policy.

Examples:
  hutchmq policy set bounded '^jobs\\.' max-length=10000 overflow=reject-publish
  hutchmq policy set retry '.*' message-ttl=1h dead-letter-exchange=dead --apply-to queues --priority 1
  hutchmq policy set ceiling '.*' max-length-bytes=1000000000 --operator --vhost shop")]
struct Set {
    #[command(flatten)]
    policy: Named,
    /// A regular expression, which may match anywhere in a name
    pattern: String,
    /// The settings, which are arguments without their x-
    #[arg(required = true, value_name = "K=V", value_parser = fields::argument)]
    definition: Vec<Field>,
    /// What it is for; all, or queues for an operator policy, unless given
    #[arg(long, value_name = "KIND", value_parser = ApplyTo::WORDS.to_vec())]
    apply_to: Option<String>,
    /// The highest wins
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i64,
}

const COLUMNS: &[Column] = &[
    VHOST,
    NAME,
    ("Operator", |policy| view::text(&policy["operator"])),
    ("Pattern", |policy| view::text(&policy["pattern"])),
    ("Applies to", |policy| view::text(&policy["apply-to"])),
    ("Priority", |policy| view::text(&policy["priority"])),
    ("Definition", |policy| view::text(&policy["definition"])),
];

fn collection(operator: bool, vhost: Option<&str>) -> Route {
    Route::at(if operator { "operator-policies" } else { "policies" }).within(vhost)
}

impl Policies {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let api = common.api()?;
        let route =
            |policy: &Named| collection(policy.operator, Some(common.vhost())).about("policy", &policy.name);
        match action {
            Action::Set(Set { policy, pattern, definition, apply_to, priority }) => {
                let body = json!({
                    "pattern": pattern,
                    "definition": fields::to_map(definition)?,
                    "apply-to": apply_to.as_deref().unwrap_or(if policy.operator { "queues" } else { "all" }),
                    "priority": priority,
                });
                let is_new = api.put(&route(&policy), &body)?;
                common.report(if is_new { "created" } else { "updated" }, "policy", &policy.name)
            }
            Action::List => {
                let mut policies = Vec::new();
                for operator in [false, true] {
                    for mut policy in api.list(&collection(operator, common.scope()))? {
                        policy
                            .as_object_mut()
                            .map(|fields| fields.insert("operator".into(), operator.into()));
                        policies.push(policy);
                    }
                }
                common.print_list(policies, COLUMNS, "no policies (create one with `hutchmq policy set`)")
            }
            Action::Delete(policy) => {
                api.delete(&route(&policy))?;
                common.report("deleted", "policy", &policy.name)
            }
        }
    }
}
