//! `hutchmq stream`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};
use tokio::runtime;

use super::view::{self, Column, NAME};
use super::{Common, binding, group, queue};
use crate::cli::api::{Api, Route, items};
use crate::cli::consume::Tail;
use crate::cli::error::Result;
use crate::cli::fields::{self, Field};
use crate::cli::{block_on, values};
use crate::model::{COMPACT, MAX_AGE, MAX_PARTITIONS, PARTITIONS, SEGMENT_SIZE, TOMBSTONE_TTL};

#[derive(Args)]
#[command(after_help = "\
A stream is a queue of the type stream: `hutchmq bind`, `publish`, `queue set` and `queue pause`
work on it, and `hutchmq group` has its consumer groups.

Examples:
  hutchmq stream declare events --partitions 3 --max-age 7d
  hutchmq publish --key events --header x-message-key=ann 'signed up'
  hutchmq stream tail events --to-end
  hutchmq stream show events")]
pub struct Streams {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Create a stream, give it more partitions, or check that it exists with these settings
    Declare(Declare),
    /// List streams with their sizes
    #[command(
        after_help = "Examples:\n  hutchmq stream list\n  hutchmq stream list --json | jq -r '.[].name'"
    )]
    List,
    /// Show a stream's partitions, groups and bindings
    #[command(after_help = "\
Examples:
  hutchmq stream show events
  hutchmq stream show events --json | jq '.partitions[].next_offset'")]
    Show {
        /// The stream
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Print a stream's messages with their partitions, offsets and keys
    Tail(Box<Tail>),
    /// Delete a stream with its messages, groups and bindings
    #[command(after_help = "Examples:\n  hutchmq stream delete events")]
    Delete {
        /// The stream
        #[arg(value_parser = values::name)]
        name: String,
    },
}

#[derive(Args)]
#[command(after_help = "\
Without --max-age, --max-length-bytes or --compact, it keeps every message for ever.
Declaring it again with more partitions adds them, and a key's later messages may then go to another partition.

Examples:
  hutchmq stream declare events --partitions 3 --max-age 7d --max-length-bytes 10GiB
  hutchmq stream declare accounts --compact --tombstone-ttl 1h
  hutchmq stream declare payments --arg x-deduplication-window=10m")]
struct Declare {
    /// The stream
    #[arg(value_parser = values::name)]
    name: String,
    /// Split it into N ordered logs, up to 1,024. The header x-message-key chooses among them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_PARTITIONS as i64))]
    partitions: Option<u16>,
    /// Drop messages older than this, such as 12h or 7d
    #[arg(long, value_name = "DURATION", value_parser = values::interval)]
    max_age: Option<String>,
    /// Drop the oldest messages of a partition that is larger than this, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    max_length_bytes: Option<i64>,
    /// The most in one file, which is how much is dropped at a time
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    segment_size: Option<i64>,
    /// Drop a message once a later one has its key. An empty body deletes the key
    #[arg(long)]
    compact: bool,
    /// How long a compacted stream keeps a message with an empty body [default: 24h]
    #[arg(long, value_name = "DURATION", requires = "compact", value_parser = values::ttl)]
    tombstone_ttl: Option<i64>,
    /// Any argument; repeatable. 7 and true are typed, '"7"' is text
    #[arg(long = "arg", value_name = "K=V", value_parser = fields::argument)]
    others: Vec<Field>,
}

const MESSAGES: Column = ("Messages", |object| view::text(&object["messages"]));
const SIZE: Column = ("Size", |object| view::size(&object["bytes"]));

const LIST: &[Column] = &[
    NAME,
    ("Partitions", |stream| items(&stream["partitions"]).len().to_string()),
    MESSAGES,
    SIZE,
    queue::CONSUMERS,
    ("Groups", |stream| items(&stream["groups"]).len().to_string()),
];
/// What those columns read.
const LISTED: &str = "name,partitions.partition,messages,bytes,consumers,groups.name";

const PARTITION: &[Column] = &[
    group::PARTITION,
    ("First offset", |partition| view::text(&partition["first_offset"])),
    group::NEXT_OFFSET,
    MESSAGES,
    SIZE,
    ("Segments", |partition| view::text(&partition["segments"])),
    ("Oldest", |partition| view::time(&partition["oldest"])),
    ("Newest", |partition| view::time(&partition["newest"])),
];

impl Streams {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        match action {
            Action::Declare(declare) => declare.run(&common),
            Action::List => {
                let (api, all) = (common.api()?, Route::all("stream", common.vhost()));
                api.require_hutchmq("listing streams")?;
                let streams = api.list(&if common.json { all } else { all.parameter("columns", LISTED) })?;
                common.print_list(streams, LIST, "no streams (create one with `hutchmq stream declare NAME`)")
            }
            Action::Show { name } => {
                let api = common.api()?;
                common.print(&api.stream(common.vhost(), &name, None)?, |stream| {
                    show(&api, common.vhost(), &name, stream)
                })
            }
            Action::Tail(tail) => block_on(runtime::Builder::new_current_thread(), tail.run(&common)),
            Action::Delete { name } => {
                let api = common.api()?;
                api.stream(common.vhost(), &name, Some("name"))?;
                api.delete(&Route::one("queue", common.vhost(), &name))?;
                common.report("deleted", "stream", &name)
            }
        }
    }
}

/// Its settings and its bindings are those of its queue.
fn show(api: &Api, vhost: &str, name: &str, stream: &Json) -> Result<String> {
    let route = || Route::one("queue", vhost, name);
    let mut queue = api.get(&route())?;
    for total in ["messages", "bytes"] {
        queue[total] = stream[total].clone();
    }
    let columns = [&[NAME, queue::STATE], queue::SETTINGS, &[MESSAGES, SIZE, queue::CONSUMERS]].concat();
    let sections = [
        ("Partitions", view::table(&stream["partitions"], PARTITION)),
        ("Groups", view::table(&stream["groups"], group::TOTALS)),
        ("Bindings", binding::table(api.get(&route().join(["bindings"]))?)),
    ];
    Ok(view::details(&queue, &columns, sections))
}

impl Declare {
    fn run(self, common: &Common) -> Result<()> {
        let flags = fields::given([
            ("x-queue-type", json!("stream")),
            (PARTITIONS, json!(self.partitions)),
            (MAX_AGE, json!(self.max_age)),
            ("x-max-length-bytes", json!(self.max_length_bytes)),
            (SEGMENT_SIZE, json!(self.segment_size)),
            (COMPACT, json!(self.compact.then_some(true))),
            (TOMBSTONE_TTL, json!(self.tombstone_ttl)),
        ]);
        let definition = json!({ "durable": true, "arguments": fields::to_map(flags.chain(self.others))? });
        let result = queue::declare(&common.api()?, common.vhost(), &self.name, &definition)?;
        common.report(result, "stream", &self.name)
    }
}
