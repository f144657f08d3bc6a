//! `hutchmq queue peek`.

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use serde_json::Value as Json;

use super::filter::Filter;
use super::source::Source;
use super::walk::{MAX_PEEKED, Walk};
use crate::cli::admin::Common;
use crate::cli::admin::view::{self, Column, STATE};
use crate::cli::api::{Api, items};
use crate::cli::error::{Context, Result, error};
use crate::cli::terminal;

const DEFAULT_COUNT: u64 = 20;
/// What a table shows of a body.
const PREVIEW_BYTES: u64 = 48;

#[derive(Args)]
#[command(after_help = "\
It shows 20 messages unless --count says otherwise: the highest priority first, the oldest first, and the
scheduled last.

Examples:
  hutchmq queue peek billing
  hutchmq queue peek billing --state unacked          # who has them, and since when
  hutchmq queue peek failed --contains 'order 7' --full
  hutchmq queue peek --exchange later --count 100 --json")]
pub struct Peek {
    #[command(flatten)]
    source: Source,
    /// Show each message's properties, headers and whole body, as --json does
    #[arg(long)]
    full: bool,
    /// Go on from where an earlier peek stopped, which it says on stderr
    #[arg(long)]
    cursor: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

const POSITION: Column = ("Position", |message| view::text(&message["position"]));
const ARRIVED: Column = ("Arrived", |message| view::time(&message["arrived"]));
const DUE: Column = ("Due", |message| view::time(&message["due"]));
const ATTEMPTS: Column = ("Attempts", |message| view::unless_zero(&message["attempts"]));
const CONSUMER: Column = ("Consumer", |message| consumer(&message["consumer"]));
const SINCE: Column = ("Since", |message| view::time(&message["consumer"]["since"]));
const KEY: Column = ("Key", |message| view::text(&message["routing_key"]));

const TABLE: &[Column] = &[
    POSITION,
    STATE,
    ARRIVED,
    DUE,
    ATTEMPTS,
    CONSUMER,
    SINCE,
    ("Id", |message| view::text(&message["properties"]["message_id"])),
    KEY,
    ("Body", preview),
];

const DETAILS: &[Column] = &[
    POSITION,
    STATE,
    ARRIVED,
    DUE,
    ATTEMPTS,
    CONSUMER,
    SINCE,
    ("Exchange", |message| view::exchange_name(&message["exchange"])),
    KEY,
    ("Properties", |message| {
        let mut properties = message["properties"].clone();
        properties.as_object_mut().map(|properties| properties.remove("headers"));
        view::text(&properties)
    }),
    ("Headers", |message| view::text(&message["properties"]["headers"])),
    ("Size", |message| view::size(&message["payload_bytes"])),
];

impl Peek {
    pub fn run(self, api: &Api, common: &Common) -> Result<()> {
        let Self { source, full, cursor, filter } = self;
        if filter.count > Some(MAX_PEEKED) {
            return Err(error!(
                "a peek shows at most {MAX_PEEKED} messages (`hutchmq queue export` has no limit)"
            ));
        }
        let mut walk = Walk::new(api, common.vhost(), &source, &filter, ("peek", "found"))?;
        (walk.limit, walk.cursor) = (filter.count.or(Some(DEFAULT_COUNT)), cursor);
        if !full && !common.json {
            walk.set("truncate", PREVIEW_BYTES);
        }
        let mut found = Vec::<Json>::new();
        walk.run(|page| {
            for message in page {
                found.push(message.get().parse().context("the broker's answer is odd")?);
            }
            Ok(true)
        })?;
        common.print(&found.into(), |found| {
            let shown = if full { details(items(found)) } else { table(found) };
            Ok(shown.unwrap_or_else(|| "no messages".to_owned()))
        })?;
        if let Some(cursor) = walk.cursor {
            terminal::note(format_args!("there may be more (go on with --cursor {cursor})"));
        }
        Ok(())
    }
}

/// Without the columns that none of these messages has anything for.
fn table(messages: &Json) -> Option<String> {
    let is_used = |(_, cell): &Column| items(messages).iter().any(|message| !cell(message).is_empty());
    view::table(messages, &TABLE.iter().copied().filter(is_used).collect::<Vec<_>>())
}

fn details(messages: &[Json]) -> Option<String> {
    let each = messages.iter().map(|message| {
        format!("{}\n\n{}", view::details(message, DETAILS, []), terminal::printable_body(&body(message)))
    });
    (!messages.is_empty()).then(|| each.collect::<Vec<_>>().join("\n\n"))
}

fn consumer(consumer: &Json) -> String {
    if consumer.is_null() {
        return String::new();
    }
    let connection =
        consumer["connection_name"].as_str().map(|name| format!(" on {name}")).unwrap_or_default();
    format!(
        "{} of {}{connection}",
        consumer["consumer_tag"].as_str().unwrap_or("a get"),
        view::text(&consumer["user"])
    )
}

fn body(message: &Json) -> Vec<u8> {
    let payload = message["payload"].as_str().unwrap_or_default();
    let decoded = (message["payload_encoding"] == "base64").then(|| BASE64_STANDARD.decode(payload).ok());
    decoded.flatten().unwrap_or_else(|| payload.into())
}

fn preview(message: &Json) -> String {
    let body = body(message);
    let is_cut = message["payload_bytes"].as_u64() > Some(body.len() as u64);
    terminal::printable_body(&body) + if is_cut { "…" } else { "" }
}
