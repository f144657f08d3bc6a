//! `hutchmq cluster detach`, which works on a stopped node's data folder.

use clap::Args;
use serde_json::json;

use super::Common;
use crate::broker::offline;
use crate::cli::config::Paths;
use crate::cli::error::Result;
use crate::cli::terminal::{self, printable};

#[derive(Args)]
pub struct Detach {
    #[command(flatten)]
    paths: Paths,
    /// Only say where its journal ends
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
}

impl Detach {
    pub fn run(self, common: &Common) -> Result<()> {
        let (data_dir, _) = self.paths.resolve()?;
        let folder = data_dir.to_string_lossy();
        if !self.dry_run && !self.yes {
            let last = offline::detach(&data_dir, true)?;
            terminal::confirm(&format!(
                "{folder} ends at term {}, index {}. Whatever the cluster confirmed after that will be lost, \
                 and the folder cannot rejoin it. Detach it?",
                last.term, last.index.0
            ))?;
        }
        let last = offline::detach(&data_dir, self.dry_run)?;
        let (term, index) = (last.term, last.index.0);
        let (result, words) = match self.dry_run {
            true => ("unchanged", "nothing was changed"),
            false => ("detached", "it is a single broker's now"),
        };
        let json = json!({ "data_dir": folder, "term": term, "index": index, "result": result });
        common
            .print(&json, |_| Ok(printable(&format!("{folder} ends at term {term}, index {index}; {words}"))))
    }
}
