//! The commands that set up and inspect a broker through its HTTP API.

mod api;
mod backup;
mod binding;
mod exchange;
mod queue;
mod view;

use clap::Args;
use serde_json::Value as Json;

use self::api::Api;
pub use self::backup::Backup;
pub use self::binding::{BIND_EXAMPLES, Binding, Bindings, UNBIND_EXAMPLES};
pub use self::exchange::Exchanges;
pub use self::queue::Queues;
use super::error::Result;
use super::terminal;

/// The flags that all of these commands share.
#[derive(Args)]
struct Common {
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 100)]
    json: bool,

    /// The broker's HTTP API, as http://USER:PASSWORD@HOST:PORT; the user is guest unless given
    #[arg(long, global = true, display_order = 100, env = "HUTCHMQ_URL", hide_env_values = true)]
    #[arg(default_value = "http://127.0.0.1:15672")]
    url: String,
}

impl Common {
    fn api(&self) -> Result<Api> {
        Api::new(&self.url)
    }

    /// Prints `json`, or the printable text that `for_people` makes of it.
    fn print(&self, json: &Json, for_people: impl FnOnce(&Json) -> Result<String>) -> Result<()> {
        let text = if self.json { terminal::printable_json(&format!("{json:#}")) } else { for_people(json)? };
        terminal::print(&text)
    }

    /// Reports what became of a queue or an exchange.
    fn report(&self, result: &str, kind: &str, name: &str) -> Result<()> {
        let json = serde_json::json!({ kind: name, "result": result });
        self.print(&json, |_| Ok(terminal::printable(&format!("{kind} '{name}' {result}"))))
    }
}
