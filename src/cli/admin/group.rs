//! `hutchmq group`.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::Common;
use super::view::{self, Column, NAME, USER};
use crate::cli::api::{Route, items};
use crate::cli::error::Result;
use crate::cli::values;
use crate::model::{PartitionNumber, Start};

#[derive(Args)]
#[command(after_help = "\
A group begins when a consumer of a stream names it in x-consumer-group, or when it is reset.

Examples:
  hutchmq group list
  hutchmq group show events billing
  hutchmq group reset events billing --to 1h")]
pub struct Groups {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// List consumer groups with their members and lag
    #[command(
        after_help = "Examples:\n  hutchmq group list\n  hutchmq group list events --json | jq '.[].lag'"
    )]
    List {
        /// Only those of this stream
        #[arg(value_parser = values::name)]
        stream: Option<String>,
    },
    /// Show a group's members, and its offset and lag in each partition
    #[command(after_help = "Examples:\n  hutchmq group show events billing")]
    Show(Named),
    /// Move a group's offsets, or create it there. Its consumers must have stopped
    #[command(after_help = "\
Examples:
  hutchmq group reset events billing --to first                  # read it all again
  hutchmq group reset events billing --to next                   # skip all that is there
  hutchmq group reset events billing --to 1h                     # from an hour ago
  hutchmq group reset events billing --to 2031-05-17T09:30:00Z
  hutchmq group reset events billing --partition 2 --to 1041")]
    Reset {
        #[command(flatten)]
        named: Named,
        /// The next message to read: first, last, next, an offset, how long ago or a time
        #[arg(long, value_name = "START", value_parser = values::start)]
        to: Start,
        /// Only in this partition, counting from 0
        #[arg(long, value_name = "N", value_parser = values::partition)]
        partition: Option<PartitionNumber>,
    },
    /// Forget a group's offsets. Its consumers must have stopped
    #[command(after_help = "Examples:\n  hutchmq group delete events billing")]
    Delete(Named),
}

#[derive(Args)]
struct Named {
    /// The stream
    #[arg(value_parser = values::name)]
    stream: String,
    /// The consumer group
    #[arg(value_parser = values::name)]
    group: String,
}

pub const PARTITION: Column = ("Partition", |object| view::text(&object["partition"]));
pub const NEXT_OFFSET: Column = ("Next offset", |object| view::text(&object["next_offset"]));
const STREAM: Column = ("Stream", |group| view::text(&group["stream"]));
const MEMBERS: Column = ("Members", |group| items(&group["members"]).len().to_string());
const LAG: Column = ("Lag", |object| view::text(&object["lag"]));
const UNACKED: Column = ("Unacked", |object| view::text(&object["unacked"]));
const CONSUMER: Column = ("Consumer", |object| view::text(&object["consumer_tag"]));

pub const TOTALS: &[Column] = &[NAME, MEMBERS, LAG, UNACKED];
const LIST: &[Column] = &[STREAM, NAME, MEMBERS, LAG, UNACKED];
/// What those columns read.
const LISTED: &str = "stream,name,members.channel,lag,unacked";

const CURSOR: &[Column] = &[
    PARTITION,
    ("Offset", |cursor| view::text(&cursor["offset"])),
    NEXT_OFFSET,
    LAG,
    UNACKED,
    ("Consumer", |cursor| match &cursor["moving_to"] {
        Value::Null => view::text(&cursor["consumer_tag"]),
        next => format!("{}, moving to {}", view::text(&cursor["consumer_tag"]), view::text(next)),
    }),
];

const MEMBER: &[Column] = &[
    CONSUMER,
    ("Connection", |member| view::text(&member["connection_name"])),
    ("Channel", |member| view::text(&member["channel"])),
    USER,
    ("Partitions", |member| match items(&member["partitions"]) {
        [] => "standing by".into(),
        _ => view::words(&member["partitions"]),
    }),
];

impl Groups {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let (api, vhost) = (common.api()?, common.vhost());
        // The API's 404 does not say which of the two is missing.
        let check = |stream: &str| api.stream(vhost, stream, Some("name"));
        let route =
            |Named { stream, group }: &Named| check(stream).map(|_| Route::group(vhost, stream, group));
        let report = |Named { stream, group }: &Named, result: &str| {
            let words = format!("group '{group}' of stream '{stream}'");
            common.report_on(json!({ "stream": stream, "group": group }), &words, result)
        };
        match action {
            Action::List { stream } => {
                let all = Route::all("group", vhost);
                let all = match stream {
                    Some(stream) => check(&stream).map(|_| all.about("stream", &stream))?,
                    None => api.require_hutchmq("listing consumer groups").map(|_| all)?,
                };
                let groups = api.list(&if common.json { all } else { all.parameter("columns", LISTED) })?;
                common.print_list(
                    groups,
                    LIST,
                    "no consumer groups (`hutchmq group --help` says how one begins)",
                )
            }
            Action::Show(named) => common.print(&api.get(&route(&named)?)?, |group| {
                let sections = [
                    ("Partitions", view::table(&group["partitions"], CURSOR)),
                    ("Members", view::table(&group["members"], MEMBER)),
                ];
                Ok(view::details(group, LIST, sections))
            }),
            Action::Reset { named, to, partition } => {
                let mut request = json!({ "to": values::spell_start(to) });
                if let Some(partition) = partition {
                    request["partition"] = partition.into();
                }
                let is_new = api.post_creates(&route(&named)?.join(["reset"]), &request)?;
                report(&named, if is_new { "created" } else { "reset" })
            }
            Action::Delete(named) => {
                api.delete(&route(&named)?)?;
                report(&named, "deleted")
            }
        }
    }
}
