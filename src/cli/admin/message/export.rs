//! `hutchmq queue export`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use serde_json::value::RawValue;

use super::filter::Filter;
use super::source::Source;
use super::walk::Walk;
use crate::cli::admin::Common;
use crate::cli::api::Api;
use crate::cli::error::{Context, Result, error};
use crate::cli::terminal::{self, messages};
use crate::cli::{files, values};

#[derive(Args)]
#[command(after_help = "\
The messages stay in the queue. `hutchmq queue import` reads the lines back without loss.

Examples:
  hutchmq queue export billing billing.jsonl
  hutchmq queue export failed --header x-last-death-reason=rejected | jq -r .payload")]
pub struct Export {
    /// The queue
    #[arg(value_parser = values::name)]
    queue: String,
    /// Where to; stdout if it is - or left out
    file: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

impl Export {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let source = Source::queue(self.queue);
        let mut walk = Walk::new(api, common.vhost(), &source, &self.filter, ("peek", "exported"))?;
        let Some(path) = self.file.filter(|path| path != "-") else {
            return walk
                .run(|page| Ok(page.is_empty() || terminal::print_while_read(lines(&page).trim_end())?));
        };
        write_file(&mut walk, &path)?;
        let (count, path) = (walk.totals.count, path.to_string_lossy());
        let fields = json!({ "queue": source.name(), "file": path, "result": "exported", "count": count });
        common.print(&fields, |_| Ok(terminal::printable(&format!("{} exported to {path}", messages(count)))))
    }
}

fn write_file(walk: &mut Walk<'_>, path: &Path) -> Result<()> {
    let unwritable = format!("cannot write {}", path.display());
    // It is opened with the first page in hand, so that a refusal leaves an earlier export as it is.
    let mut opened: Option<File> = None;
    let outcome = walk.run(|page| {
        let file = match &mut opened {
            Some(file) => file,
            None => opened.insert(files::create_private(path).context(&unwritable)?),
        };
        file.write_all(lines(&page).as_bytes()).context(&unwritable).map(|()| true)
    });
    let Some(file) = opened else { return outcome };
    outcome.map_err(|error| error!("{error}; the export is incomplete"))?;
    // The queue may be purged next. A pipe or a device has nothing to sync.
    if file.metadata().is_ok_and(|file| file.is_file()) {
        file.sync_all().context(&unwritable)?;
    }
    Ok(())
}

fn lines(messages: &[Box<RawValue>]) -> String {
    messages.iter().map(|message| terminal::printable_json(message.get()) + "\n").collect()
}
