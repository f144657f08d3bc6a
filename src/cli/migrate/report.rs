//! What a migration tells as it goes, and at its end.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::mem;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use super::queue::Queue;
use crate::cli::admin::Imported;
use crate::cli::error::{Error, Result, error};
use crate::cli::terminal::{self, counted, messages, printable, progress_style};

/// Between lines of progress, where there is no terminal for a bar.
const LOG_EVERY: Duration = Duration::from_secs(10);
const BAR: &str = "{bar:30} {human_pos} of about {human_len} messages, {eta} to go  {wide_msg}";
const COUNTER: &str = "following: {human_pos} messages moved  {wide_msg}";

/// A virtual host and one of its queues, or all of them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Place {
    vhost: String,
    queue: Option<String>,
    #[serde(skip)]
    is_stream: bool,
}

/// Messages that stay in the old broker.
#[derive(Serialize)]
struct Left {
    #[serde(flatten)]
    place: Place,
    messages: Option<u64>,
    reason: String,
}

pub struct Report {
    json: bool,
    dry_run: bool,
    definitions: Option<Imported>,
    differences: Vec<String>,
    /// None until messages are looked at.
    moved: Option<BTreeMap<Place, u64>>,
    /// From the queue in hand, since the last line about it.
    untold: u64,
    /// Those that no run can move, and those that another run may.
    unmovable: Vec<Left>,
    stuck: BTreeMap<Place, Left>,
    /// So that following repeats nothing.
    said: HashSet<String>,
    has_streams: bool,
    is_following: bool,
    bar: ProgressBar,
    logged_at: Instant,
}

impl Report {
    pub fn new(json: bool, dry_run: bool) -> Self {
        Self {
            json,
            dry_run,
            definitions: None,
            differences: Vec::new(),
            moved: None,
            untold: 0,
            unmovable: Vec::new(),
            stuck: BTreeMap::new(),
            said: HashSet::new(),
            has_streams: false,
            is_following: false,
            bar: ProgressBar::hidden(),
            logged_at: Instant::now(),
        }
    }

    pub fn definitions(&mut self, imported: Imported, differences: Vec<String>) -> Result<()> {
        imported.warn();
        differences.iter().for_each(|text| self.note(format_args!("differs: {text}")));
        let summary = imported.summary("copied", self.dry_run);
        (self.definitions, self.differences) = (Some(imported), differences);
        self.print(&summary)
    }

    /// Takes the first listing's. A later one would count our own unacked messages.
    pub fn unmovable(&mut self, queues: &[(Queue, u64, &str)]) {
        if self.moved.is_some() {
            return;
        }
        self.moved = Some(BTreeMap::new());
        for (queue, count, reason) in queues {
            let left = Left::new(place(queue), Some(*count), reason);
            self.note(&left);
            self.unmovable.push(left);
        }
    }

    pub fn expect(&mut self, count: u64) {
        self.bar = ProgressBar::new(count).with_style(progress_style(BAR));
    }

    pub fn follow(&mut self) {
        self.note("following until Ctrl-C");
        self.is_following = true;
        self.bar.set_style(progress_style(COUNTER));
        self.bar.tick();
    }

    pub fn moved(&mut self, queue: &Queue, count: u64) {
        if count == 0 {
            return;
        }
        self.has_streams |= queue.is_stream;
        *self.moved.get_or_insert_default().entry(place(queue)).or_default() += count;
        self.untold += count;
        self.bar.set_length(self.bar.length().unwrap_or(0).max(self.bar.position() + count));
        self.bar.set_message(printable(&queue.name));
        self.bar.inc(count);
        if self.bar.is_hidden() && self.logged_at.elapsed() >= LOG_EVERY && !self.dry_run {
            terminal::note(format_args!("{} moved so far", messages(self.bar.position())));
            self.logged_at = Instant::now();
        }
    }

    /// `left` says how many messages stay, if that is known, and why.
    pub fn visited(&mut self, queue: &Queue, left: Option<(Option<u64>, String)>) -> Result<()> {
        self.has_streams |= queue.is_stream;
        let count = mem::take(&mut self.untold);
        if count > 0 && !self.is_following {
            self.print(&format!("{}: {} {}", place(queue), messages(count), self.verb(queue.is_stream)))?;
        }
        self.stuck.remove(&whole(&queue.vhost));
        match left {
            Some((count, reason)) => self.strand(place(queue), count, reason),
            None => drop(self.stuck.remove(&place(queue))),
        }
        Ok(())
    }

    pub fn strand_vhost(&mut self, vhost: &str, cause: Error) {
        self.strand(whole(vhost), None, cause);
    }

    fn strand(&mut self, place: Place, count: Option<u64>, reason: impl Display) {
        let left = Left::new(place.clone(), count, reason);
        if self.said.insert(format!("{place} {}", left.reason)) {
            self.note(&left);
        }
        self.stuck.insert(place, left);
    }

    /// Says something about a queue, once.
    pub fn warn(&mut self, queue: &Queue, text: &str) {
        let warning = format!("warning: {} {text}", place(queue));
        if self.said.insert(warning.clone()) {
            self.note(warning);
        }
    }

    pub fn note(&self, text: impl Display) {
        self.bar.suspend(|| terminal::note(text));
    }

    fn print(&self, text: &str) -> Result<()> {
        if self.json { Ok(()) } else { self.bar.suspend(|| terminal::print(&printable(text))) }
    }

    fn verb(&self, is_stream: bool) -> String {
        format!("{}{}", if self.dry_run { "would be " } else { "" }, done(is_stream))
    }

    /// The streams or else the queues that have given messages, and how many each.
    fn counts(&self, is_stream: bool) -> impl Iterator<Item = (&Place, u64)> {
        let all = self.moved.iter().flatten().map(|(place, count)| (place, *count));
        all.filter(move |(place, _)| place.is_stream == is_stream)
    }

    fn sum_up(&self, is_stream: bool) -> Result<()> {
        let total = self.counts(is_stream).map(|(_, count)| count).sum();
        let places = counted(self.counts(is_stream).count() as u64, noun(is_stream));
        terminal::print(&format!("{} {} from {places}", messages(total), self.verb(is_stream)))
    }

    /// Of the messages moved and copied.
    pub fn total(&self) -> u64 {
        self.moved.iter().flat_map(BTreeMap::values).sum()
    }

    pub fn check_complete(&self) -> Result<()> {
        if self.stuck.is_empty() {
            return Ok(());
        }
        if self.dry_run {
            return Err(error!("not all would be moved (see to what is named above)"));
        }
        Err(error!("not all was moved (see to what is named above, and run it again with --no-definitions)"))
    }

    /// Sums up, also after a failure.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        self.bar.finish_and_clear();
        if self.json {
            let list = |is_stream| -> Vec<_> {
                let entry = |(place, count): (&Place, u64)| json!({ "vhost": place.vhost, "queue": place.queue, "messages": count });
                self.counts(is_stream).map(entry).collect()
            };
            let json = json!({
                "definitions": self.definitions,
                "differences": self.differences,
                "messages": self.total(),
                "moved": list(false),
                "copied": list(true),
                "left": self.unmovable.iter().chain(self.stuck.values()).collect::<Vec<_>>(),
                "error": outcome.as_ref().err().map(ToString::to_string),
            });
            terminal::print(&terminal::printable_json(&format!("{json:#}")))?;
        } else if self.moved.is_some() {
            self.sum_up(false)?;
            if self.has_streams {
                self.sum_up(true)?;
            }
        }
        outcome
    }
}

impl Left {
    fn new(place: Place, messages: Option<u64>, reason: impl Display) -> Self {
        Self { place, messages, reason: reason.to_string() }
    }
}

impl Display for Left {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let count = self
            .messages
            .filter(|count| *count > 0)
            .map(|count| format!("{} of ", messages(count)))
            .unwrap_or_default();
        write!(f, "not {}: {count}{}: {}", done(self.place.is_stream), self.place, self.reason)
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(name) = &self.queue {
            write!(f, "{} '{name}' in ", noun(self.is_stream))?;
        }
        write!(f, "vhost '{}'", self.vhost)
    }
}

fn place(queue: &Queue) -> Place {
    Place { vhost: queue.vhost.clone(), queue: Some(queue.name.clone()), is_stream: queue.is_stream }
}

fn whole(vhost: &str) -> Place {
    Place { vhost: vhost.to_owned(), queue: None, is_stream: false }
}

fn noun(is_stream: bool) -> &'static str {
    if is_stream { "stream" } else { "queue" }
}

fn done(is_stream: bool) -> &'static str {
    if is_stream { "copied" } else { "moved" }
}
