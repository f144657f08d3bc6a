//! `hutchmq vhost`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};

use super::Common;
use super::queue::{READY, UNACKED};
use super::view::{self, Column, NAME, TAGS};
use crate::cli::api::Route;
use crate::cli::error::{Result, error};
use crate::cli::values;
use crate::model::QueueKind;

#[derive(Args)]
#[command(after_help = "Examples:\n  hutchmq vhost add shop\n  hutchmq vhost list")]
pub struct Vhosts {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Create a virtual host, in which its creator may do everything
    #[command(after_help = "Examples:\n  hutchmq vhost add shop --default-queue-type quorum")]
    Add(Settings),
    /// Change the given settings of a virtual host
    #[command(
        after_help = "Examples:\n  hutchmq vhost set shop --description 'The web shop' --tag production"
    )]
    Set(Settings),
    /// List virtual hosts
    #[command(after_help = "Examples:\n  hutchmq vhost list")]
    List,
    /// Delete a virtual host with all its queues and messages, and close its connections
    #[command(after_help = "Examples:\n  hutchmq vhost delete staging")]
    Delete(Named),
}

#[derive(Args)]
struct Named {
    /// The virtual host, unless --vhost names it
    #[arg(value_parser = values::name)]
    name: Option<String>,
}

#[derive(Args)]
struct Settings {
    #[command(flatten)]
    vhost: Named,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A label; repeatable. Together they replace the ones it has
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',', value_parser = values::short)]
    tags: Option<Vec<String>>,
    /// The type of a queue that is declared without one
    #[arg(long, value_name = "TYPE", value_parser = QueueKind::WORDS.to_vec())]
    default_queue_type: Option<String>,
}

impl Named {
    fn name<'a>(&'a self, common: &'a Common) -> Result<&'a str> {
        match (self.name.as_deref(), common.scope()) {
            (Some(name), Some(other)) if name != other => {
                Err(error!("both '{name}' and '{other}' are given as the vhost (leave out --vhost)"))
            }
            (name, other) => name.or(other).ok_or_else(|| error!("no vhost is named (give its name)")),
        }
    }
}

impl Settings {
    /// The body of a request that changes only what was given.
    fn over(&self, old: &Json) -> Json {
        let tags =
            self.tags.as_ref().map(|tags| tags.iter().filter(|tag| !tag.is_empty()).collect::<Vec<_>>());
        let given = [
            ("description", json!(self.description)),
            ("tags", json!(tags)),
            ("default_queue_type", json!(self.default_queue_type)),
        ];
        let merged = given.map(|(key, value)| (key, if value.is_null() { old[key].clone() } else { value }));
        merged.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

const COLUMNS: &[Column] = &[
    NAME,
    READY,
    UNACKED,
    ("Queue type", |vhost| view::text(&vhost["default_queue_type"])),
    TAGS,
    ("Description", |vhost| view::text(&vhost["description"])),
];

impl Vhosts {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let api = common.api()?;
        let route = |name: &str| Route::global("vhost", name);
        match action {
            Action::Add(settings) => {
                let name = settings.vhost.name(&common)?;
                if !api.lacks(&route(name)) {
                    api.get(&route(name))?;
                    return Err(error!("vhost '{name}' exists (change it with `hutchmq vhost set`)"));
                }
                api.put(&route(name), &settings.over(&Json::Null))?;
                common.report("created", "vhost", name)
            }
            Action::Set(settings) => {
                let name = settings.vhost.name(&common)?;
                api.put(&route(name), &settings.over(&api.get(&route(name))?))?;
                common.report("updated", "vhost", name)
            }
            Action::List => {
                let mut vhosts = api.list(&Route::at("vhosts"))?;
                vhosts.retain(|vhost| common.scope().is_none_or(|name| vhost["name"] == name));
                common.print_list(vhosts, COLUMNS, "no vhosts (create one with `hutchmq vhost add NAME`)")
            }
            Action::Delete(vhost) => {
                let name = vhost.name(&common)?;
                api.delete(&route(name))?;
                common.report("deleted", "vhost", name)
            }
        }
    }
}
