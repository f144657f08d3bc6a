//! `hutchmq queue import`. It stops at the first line that it cannot import, with every line before that one
//! imported, so that the rest of the file is what remains to do.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use clap::Args;
use serde::de::IgnoredAny;
use serde_json::json;

use super::progress::Progress;
use crate::cli::admin::Common;
use crate::cli::api::{Api, Rejection, Route};
use crate::cli::error::{Context, Result, error};
use crate::cli::files::{self, Lines, NOT_UTF_8};
use crate::cli::terminal::{self, messages};
use crate::cli::values;

/// The most that the API takes at once.
const BATCH_MESSAGES: usize = 1000;
/// A longer line goes by itself.
const BATCH_BYTES: usize = 1 << 20;
/// Room for the largest body that a broker can be set to take, in base64.
const MAX_LINE_BYTES: usize = 700 << 20;

#[derive(Args)]
#[command(after_help = "\
Each line is a message as `hutchmq queue export` writes it, of which only \"payload\" is needed.
At a line that cannot be imported it stops and names it, with all before that line imported.

Examples:
  hutchmq queue import billing billing.jsonl
  hutchmq queue export billing | hutchmq queue import billing --vhost staging
  tail -n +5001 billing.jsonl | hutchmq queue import billing      # go on from line 5001")]
pub struct Import {
    /// The queue
    #[arg(value_parser = values::name)]
    queue: String,
    /// The messages, in JSON Lines; stdin if it is - or left out
    #[arg(default_value = "-", hide_default_value = true)]
    file: PathBuf,
}

/// A JSON object, and the number of its line.
type Line = (u64, Vec<u8>);

struct Importer<'a> {
    api: &'a Api,
    route: Route,
    /// The file, as errors name it.
    origin: String,
    imported: u64,
}

impl Import {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let Self { queue, file } = self;
        let is_stdin = file.as_os_str() == "-";
        let origin = if is_stdin { "stdin".to_owned() } else { file.display().to_string() };
        let source = files::open(&file).context(format_args!("cannot read {origin}"))?;
        api.require_hutchmq("importing messages")?;
        let route = Route::one("queue", common.vhost(), &queue);
        api.get(&route)?;
        if is_stdin && io::stdin().is_terminal() {
            terminal::note("Type a message per line, as JSON. Ctrl-D ends.");
        }

        let size = || file.metadata().ok().filter(|file| !is_stdin && file.is_file()).map(|file| file.len());
        let progress = Progress::new("imported", size);
        let mut importer = Importer { api, route: route.join(["messages", "import"]), origin, imported: 0 };
        let outcome = importer.import(Lines::new(source, MAX_LINE_BYTES), &progress);
        progress.clear();

        let count = importer.imported;
        outcome.map_err(|error| error!("{error}; {} imported before it", messages(count)))?;
        let fields = json!({ "queue": queue, "result": "imported", "count": count });
        common.print(&fields, |_| {
            Ok(terminal::printable(&format!("{} imported into queue '{queue}'", messages(count))))
        })
    }
}

impl Importer<'_> {
    fn import(&mut self, mut lines: Lines<impl Read>, progress: &Progress) -> Result<()> {
        let (mut batch, mut bytes, interruption) = (Vec::new(), 0, progress.watch_signals()?);
        loop {
            let (number, line) = match self.read(&mut lines) {
                Ok(Some(line)) => line,
                end => {
                    let mut report = interruption.hold();
                    let outcome = self.send(&batch).and(end.map(drop));
                    *report = format!("{} imported", messages(self.imported));
                    return outcome;
                }
            };
            if batch.len() == BATCH_MESSAGES || bytes + line.len() > BATCH_BYTES {
                let mut report = interruption.hold();
                self.send(&batch)?;
                *report = format!("{} imported (go on from line {number})", messages(self.imported));
                progress.show(lines.bytes_read, self.imported);
                (batch, bytes) = (Vec::new(), 0);
            }
            bytes += line.len();
            batch.push((number, line));
        }
    }

    /// The next line that is not blank.
    fn read(&self, lines: &mut Lines<impl Read>) -> Result<Option<Line>> {
        let origin = &self.origin;
        while let Some((number, line)) = lines.read().context(format_args!("cannot read {origin}"))? {
            if !line.trim_ascii().is_empty() {
                check(line).map_err(|fault| error!("line {number} of {origin} {fault}"))?;
                return Ok(Some((number, line.to_vec())));
            }
        }
        Ok(None)
    }

    /// The broker takes all of a batch or none, so after a refusal the part before the fault goes again.
    fn send(&mut self, batch: &[Line]) -> Result<()> {
        let Some((first, _)) = batch.first() else { return Ok(()) };
        let answer = self.api.submit::<IgnoredAny>(&self.route, &request(batch));
        let rejection = match answer.context(format_args!("from line {first} of {}", self.origin))? {
            Ok(_) => {
                self.imported += batch.len() as u64;
                return Ok(());
            }
            Err(rejection) => rejection,
        };
        if matches!(rejection, Rejection::TooLarge) && batch.len() > 1 {
            let (front, back) = batch.split_at(batch.len() / 2);
            return self.send(front).and_then(|()| self.send(back));
        }
        let reason = rejection.to_string();
        let (place, reason) =
            blamed(&reason).filter(|(place, _)| *place < batch.len()).unwrap_or((0, &reason));
        self.send(&batch[..place])?;
        Err(error!("the broker refused line {} of {}: {reason}", batch[place].0, self.origin))
    }
}

/// Refuses what is not one JSON object, which would spoil the request around it.
fn check(line: &[u8]) -> Result<()> {
    if line.len() > MAX_LINE_BYTES {
        return Err(error!("is over the limit of {} MiB", MAX_LINE_BYTES >> 20));
    }
    if line.contains(&0) {
        return Err(error!("{NOT_UTF_8} (save it as UTF-8)"));
    }
    let text = str::from_utf8(line).map_err(|_| error!("is not UTF-8 (save it as UTF-8)"))?;
    if !text.trim_start().starts_with('{') {
        return Err(error!(
            "is not a JSON object (write each message on one line, as {{\"payload\": \"text\"}})"
        ));
    }
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|cause| {
        let cause = cause.to_string().replace(" at line 1 column", " at column");
        error!("is not JSON: {cause} (write each message on one line)")
    })
}

fn request(batch: &[Line]) -> Vec<u8> {
    let mut body = br#"{"messages":["#.to_vec();
    for (_, line) in batch {
        body.extend_from_slice(line);
        body.push(b',');
    }
    body.pop();
    body.extend_from_slice(b"]}");
    body
}

/// Splits `message N: reason` into that message's place in its batch and the reason.
fn blamed(reason: &str) -> Option<(usize, &str)> {
    let (number, reason) = reason.strip_prefix("message ")?.split_once(": ")?;
    Some((number.parse::<usize>().ok()?.checked_sub(1)?, reason))
}
