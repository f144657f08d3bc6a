//! The commands for messages that stay in the broker: `hutchmq message`, and those under `hutchmq queue`.

mod export;
mod filter;
mod import;
mod interruption;
mod peek;
mod progress;
mod source;
mod take;
mod walk;

use clap::{Args, Subcommand};

pub use self::export::Export;
pub use self::import::Import;
pub use self::peek::Peek;
use self::take::Delete;
pub use self::take::{Move, Redrive};
use super::Common;
use crate::cli::error::Result;

#[derive(Args)]
#[command(after_help = "\
`hutchmq queue` has the commands that show, move, redrive, export and import messages.

Examples:
  hutchmq message delete reminders --id order-7")]
pub struct Messages {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Delete messages from a queue or a delayed exchange, which cancels scheduled ones
    Delete(Delete),
}

impl Messages {
    pub fn run(self) -> Result<()> {
        let Action::Delete(delete) = self.action;
        delete.run(&self.common.api()?, &self.common)
    }
}
