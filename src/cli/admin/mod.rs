//! The commands that set up and inspect a broker through its HTTP API.

mod backup;
mod binding;
mod clients;
mod cluster;
mod definitions;
mod detach;
mod exchange;
mod group;
mod limit;
mod message;
mod permission;
mod policy;
mod queue;
mod status;
mod stream;
mod top;
mod trace;
mod user;
mod vhost;
mod view;

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value as Json, json};

pub use self::backup::Backup;
pub use self::binding::{BIND_EXAMPLES, Binding, Bindings, UNBIND_EXAMPLES};
pub use self::clients::{Channels, Connections, Consumers};
pub use self::cluster::Cluster;
pub use self::definitions::{Definitions, Imported};
pub use self::exchange::Exchanges;
pub use self::group::Groups;
pub use self::limit::Limits;
pub use self::message::Messages;
pub use self::permission::Permissions;
pub use self::policy::Policies;
pub use self::queue::Queues;
pub use self::status::Status;
pub use self::stream::Streams;
pub use self::top::Top;
pub use self::trace::Trace;
pub use self::user::Users;
pub use self::vhost::Vhosts;
use self::view::Column;
use super::api::{Api, HTTP};
use super::error::{Result, error};
use super::url::Url;
use super::{terminal, values};
use crate::model::DEFAULT_VHOST;

/// The flags that all of these commands share.
#[derive(Args)]
pub struct Common {
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,

    /// The virtual host; without it /, or all of them for a command that can span them
    #[arg(long, global = true, display_order = 100, value_parser = values::name)]
    vhost: Option<String>,

    /// The broker's HTTP API, as http[s]://USER:PASSWORD@HOST:PORT; the user is guest unless given
    #[arg(long, global = true, display_order = 100, env = "HUTCHMQ_URL", hide_env_values = true)]
    #[arg(default_value = "http://127.0.0.1:15672")]
    url: String,

    /// For TLS, trust the authorities in this PEM file, and not the system's
    #[arg(long, global = true, value_name = "FILE", display_order = 100, env = "HUTCHMQ_CA_FILE")]
    pub ca_file: Option<PathBuf>,
}

impl Common {
    pub fn api(&self) -> Result<Api> {
        Api::new(Url::parse(&self.url, &HTTP)?, self.ca_file.as_deref())
    }

    /// For a command that acts in one virtual host.
    fn vhost(&self) -> &str {
        self.scope().unwrap_or(DEFAULT_VHOST)
    }

    /// For a command that spans all virtual hosts unless it is told one.
    pub fn scope(&self) -> Option<&str> {
        self.vhost.as_deref()
    }

    /// For a command that would do more than someone who names a virtual host expects.
    fn refuse_vhost(&self, what: &str) -> Result<()> {
        match self.vhost {
            Some(_) => Err(error!("{what} is for the whole broker, not for one vhost (leave out --vhost)")),
            None => Ok(()),
        }
    }

    /// Prints `json`, or the printable text that `for_people` makes of it.
    pub fn print(&self, json: &Json, for_people: impl FnOnce(&Json) -> Result<String>) -> Result<()> {
        let text = if self.json { terminal::printable_json(&format!("{json:#}")) } else { for_people(json)? };
        terminal::print(&text)
    }

    fn print_list(&self, list: Vec<Json>, columns: &[Column], if_empty: &str) -> Result<()> {
        self.print(&list.into(), |list| Ok(view::table(list, columns).unwrap_or_else(|| if_empty.to_owned())))
    }

    /// Reports what became of something that has a name.
    fn report(&self, result: &str, kind: &str, name: &str) -> Result<()> {
        self.report_on(json!({ kind: name }), &format!("{kind} '{name}'"), result)
    }

    /// The same for what takes several fields, or words, to name.
    fn report_on(&self, mut fields: Json, words: &str, result: &str) -> Result<()> {
        fields["result"] = result.into();
        self.print(&fields, |_| Ok(terminal::printable(&format!("{words} {result}"))))
    }
}
