//! `hutchmq definitions`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Common;
use crate::cli::api::{Api, Route};
use crate::cli::error::{Context, Result};
use crate::cli::{files, terminal};

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq definitions export definitions.json
  hutchmq definitions import definitions.json --dry-run")]
pub struct Definitions {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Write vhosts, users, permissions, policies, exchanges, queues and bindings as JSON
    #[command(after_help = "\
The whole broker's definitions hold password hashes. With --vhost there are no users.

Examples:
  hutchmq definitions export definitions.json
  hutchmq definitions export --vhost shop | jq .queues")]
    Export {
        /// Where to; stdout if it is - or left out
        file: Option<PathBuf>,
    },
    /// Add all that a file defines, or nothing; it deletes nothing
    #[command(after_help = "\
Examples:
  hutchmq definitions import definitions.json --dry-run
  hutchmq definitions import definitions.json --skip-unsupported
  hutchmq definitions export --vhost shop | hutchmq definitions import - --vhost staging")]
    Import {
        /// An export of HutchMQ or RabbitMQ; - is stdin
        file: PathBuf,
        /// Only say what would happen
        #[arg(long)]
        dry_run: bool,
        /// Name and leave out what cannot be honoured, and import the rest
        #[arg(long)]
        skip_unsupported: bool,
    },
}

/// What the broker says of an import.
#[derive(Default, Deserialize, Serialize)]
pub struct Imported {
    /// Not told of a plain import that has nothing to warn of.
    pub created: Option<u64>,
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

impl Imported {
    pub fn request(api: &Api, vhost: Option<&str>, file: &[u8], dry_run: bool, skip: bool) -> Result<Self> {
        let route =
            Route::at("definitions").within(vhost).flag("dry-run", dry_run).flag("skip-unsupported", skip);
        let answer: Option<Self> =
            serde_json::from_value(api.post(&route, file)?).context("the broker's answer is odd")?;
        Ok(answer.unwrap_or_default())
    }

    /// Names on stderr all that did not go as the file says.
    pub fn warn(&self) {
        self.skipped.iter().for_each(|text| terminal::note(format_args!("skipped: {text}")));
        self.warnings.iter().for_each(|text| terminal::note(format_args!("warning: {text}")));
    }

    /// `done` is a verb such as "imported".
    pub fn summary(&self, done: &str, dry_run: bool) -> String {
        let counts = self.created.map(|created| format!(": {created} new, {} skipped", self.skipped.len()));
        format!("definitions {}{done}{}", if dry_run { "would be " } else { "" }, counts.unwrap_or_default())
    }
}

impl Definitions {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let api = common.api()?;
        match action {
            Action::Export { file } => {
                let definitions = api.get(&Route::at("definitions").within(common.scope()))?;
                let text = terminal::printable_json(&format!("{definitions:#}"));
                let Some(path) = file.filter(|path| path != "-") else { return terminal::print(&text) };
                let written = files::create_private(&path).and_then(|mut file| writeln!(file, "{text}"));
                written.context(format_args!("cannot write {}", path.display()))?;
                let path = path.to_string_lossy();
                common.report_on(json!({ "file": path }), &path, "written")
            }
            Action::Import { file, dry_run, skip_unsupported } => {
                let bytes = read(&file).context(format_args!("cannot read {}", file.display()))?;
                if dry_run || skip_unsupported {
                    api.require_hutchmq(if dry_run { "--dry-run" } else { "--skip-unsupported" })?;
                }
                let imported = Imported::request(&api, common.scope(), &bytes, dry_run, skip_unsupported)?;
                imported.warn();
                let mut json = json!(imported);
                json["result"] = if dry_run { "unchanged" } else { "imported" }.into();
                common.print(&json, |_| Ok(imported.summary("imported", dry_run)))
            }
        }
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    files::open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}
