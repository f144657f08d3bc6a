//! What `queue list` and `queue show` say of a queue.

use crate::cli::admin::view::{self, Column, NAME};

pub const READY: Column = ("Ready", |queue| view::text(&queue["messages_ready"]));
pub const UNACKED: Column = ("Unacked", |queue| view::text(&queue["messages_unacknowledged"]));
pub const CONSUMERS: Column = ("Consumers", |queue| view::text(&queue["consumers"]));
const SCHEDULED: Column = ("Scheduled", |queue| view::text(&queue["messages_scheduled"]));
const RETRYING: Column = ("Retrying", |queue| view::text(&queue["messages_retrying"]));
pub const STATE: Column =
    ("State", |queue| if queue["paused"] == true { "paused".into() } else { view::text(&queue["state"]) });
const FEATURES: Column = ("Features", view::features);

const TYPE: Column = ("Type", |queue| view::text(&queue["type"]));
const POLICY: Column = ("Policy", |queue| view::text(&queue["policy"]));

pub const LIST: &[Column] =
    &[NAME, READY, UNACKED, SCHEDULED, RETRYING, CONSUMERS, STATE, TYPE, FEATURES, POLICY];
/// What those columns read. A queue's whole object is ten times the size.
pub const LISTED: &str = "name,messages_ready,messages_unacknowledged,messages_scheduled,messages_retrying,\
                          consumers,state,paused,type,durable,auto_delete,exclusive,policy";

pub const SETTINGS: &[Column] = &[
    ("Arguments", |queue| view::text(&queue["arguments"])),
    POLICY,
    ("Operator policy", |queue| view::text(&queue["operator_policy"])),
    ("Set by policy", |queue| view::text(&queue["effective_policy_definition"])),
];

const COUNTS: &[Column] = &[
    READY,
    UNACKED,
    SCHEDULED,
    RETRYING,
    ("Dead letters waiting", |queue| view::unless_zero(&queue["messages_dlx"])),
    ("Deduplication ids", |queue| view::unless_zero(&queue["deduplication_ids"])),
    ("Size", |queue| view::size(&queue["message_bytes"])),
    CONSUMERS,
];

pub fn details() -> Vec<Column> {
    [&[NAME, TYPE, STATE, FEATURES], SETTINGS, COUNTS].concat()
}

pub const CONSUMER: &[Column] = &[
    ("Tag", |consumer| view::text(&consumer["consumer_tag"])),
    ("Prefetch", |consumer| view::text(&consumer["prefetch_count"])),
    ("Acks", |consumer| view::text(&consumer["ack_required"])),
    ("Exclusive", |consumer| view::text(&consumer["exclusive"])),
    ("Active", |consumer| view::text(&consumer["active"])),
];
