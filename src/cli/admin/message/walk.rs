//! Goes through the messages that a filter chooses. The broker answers a page at a time, so that no request holds
//! it up for long.

use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::filter::Filter;
use super::progress::Progress;
use super::source::Source;
use crate::cli::api::{Api, Route};
use crate::cli::error::{Context, Result};
use crate::cli::terminal;

/// The most messages that the API shows at once.
pub const MAX_PEEKED: u64 = 10_000;

pub struct Walk<'a> {
    api: &'a Api,
    route: Route,
    request: Json,
    max_page: Option<u64>,
    pub limit: Option<u64>,
    /// Where the next page starts. After a page, `None` is the end.
    pub cursor: Option<String>,
    pub totals: Totals,
    progress: Progress,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// Shown, deleted or moved.
    pub count: u64,
    /// Chosen, but left where they are.
    pub skipped: u64,
    pub scanned: u64,
}

#[derive(Deserialize)]
struct Page {
    /// As the broker wrote them, because a double may not survive being read and written again.
    #[serde(default)]
    messages: Vec<Box<RawValue>>,
    count: u64,
    skipped: u64,
    scanned: u64,
    cursor: Option<String>,
}

impl<'a> Walk<'a> {
    /// `action` ends the route, and `done` is the word for a message that has been through it.
    pub fn new(
        api: &'a Api,
        vhost: &str,
        source: &Source,
        filter: &Filter,
        (action, done): (&str, &'static str),
    ) -> Result<Self> {
        let request = filter.to_json()?;
        api.require_hutchmq("looking into a queue")?;
        let held = || {
            let holder = api.get(&source.route(vhost)).ok()?;
            holder["messages"].as_u64().or(holder["messages_delayed"].as_u64())
        };
        Ok(Self {
            api,
            route: source.route(vhost).join(["messages", action]),
            request,
            max_page: (action == "peek").then_some(MAX_PEEKED),
            limit: filter.count,
            cursor: None,
            totals: Totals::default(),
            progress: Progress::new(done, held),
        })
    }

    /// Adds a field to every request.
    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        self.request[key] = value.into();
    }

    /// Hands each page's messages to `take`, for as long as it wants more.
    pub fn run(&mut self, take: impl FnMut(Vec<Box<RawValue>>) -> Result<bool>) -> Result<()> {
        let outcome = self.pages(take);
        self.progress.clear();
        outcome
    }

    fn pages(&mut self, mut take: impl FnMut(Vec<Box<RawValue>>) -> Result<bool>) -> Result<()> {
        let interruption = self.progress.watch_signals()?;
        loop {
            let mut report = interruption.hold();
            let messages = self.page()?;
            *report = format!("{} {}", terminal::messages(self.totals.count), self.progress.done);
            drop(report);
            let wants_more = self.progress.aside(|| take(messages))?;
            if !wants_more || self.cursor.is_none() || self.left() == Some(0) {
                return Ok(());
            }
            self.progress.show(self.totals.scanned, self.totals.count);
        }
    }

    fn page(&mut self) -> Result<Vec<Box<RawValue>>> {
        if let Some(count) = self.left().into_iter().chain(self.max_page).min() {
            self.set("count", count);
        }
        if let Some(cursor) = self.cursor.take() {
            self.set("cursor", cursor);
        }
        let answer = self.api.submit(&self.route, self.request.to_string().as_bytes())?;
        let Page { messages, count, skipped, scanned, cursor } = answer.context("the broker refused")?;
        self.totals.count += count;
        self.totals.skipped += skipped;
        self.totals.scanned += scanned;
        self.cursor = cursor;
        Ok(messages)
    }

    fn left(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_sub(self.totals.count))
    }
}
