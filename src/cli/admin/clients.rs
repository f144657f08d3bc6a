//! `hutchmq connection`, `hutchmq channel` and `hutchmq consumer`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};

use super::Common;
use super::queue::UNACKED;
use super::view::{self, Column, NAME, STATE, USER, VHOST};
use crate::cli::api::Route;
use crate::cli::error::{Result, error};
use crate::cli::terminal::counted;
use crate::cli::values;

const CHANNEL_EXAMPLES: &str =
    "Examples:\n  hutchmq channel list\n  hutchmq channel list --vhost shop --json";
const CONSUMER_EXAMPLES: &str =
    "Examples:\n  hutchmq consumer list\n  hutchmq consumer list --vhost shop --queue billing";

#[derive(Args)]
#[command(after_help = "Examples:\n  hutchmq connection list\n  hutchmq connection close --user billing")]
pub struct Connections {
    #[command(subcommand)]
    action: ConnectionAction,
    #[command(flatten)]
    common: Common,
    /// Only this user's
    #[arg(long, global = true, value_parser = values::name)]
    user: Option<String>,
}

#[derive(Subcommand)]
enum ConnectionAction {
    /// List connections
    #[command(after_help = "Examples:\n  hutchmq connection list\n  hutchmq connection list --vhost shop")]
    List,
    /// Close one connection, or all of a user or a virtual host; their unacked messages are requeued
    #[command(after_help = "\
Examples:
  hutchmq connection close 10.0.0.7:51234
  hutchmq connection close --user billing --reason 'new password'
  hutchmq connection close --all --vhost staging")]
    Close {
        /// The connection's name, or the client's address that it starts with
        name: Option<String>,
        /// Every connection, or with --vhost every one there
        #[arg(long, conflicts_with = "name")]
        all: bool,
        /// What the client is told
        #[arg(long, value_name = "TEXT", default_value = "closed by an operator", value_parser = values::name)]
        reason: String,
    },
}

const CONNECTION: &[Column] = &[
    NAME,
    VHOST,
    USER,
    STATE,
    ("Channels", |connection| view::text(&connection["channels"])),
    ("Protocol", |connection| view::text(&connection["protocol"])),
    ("TLS", |connection| view::text(&connection["ssl"])),
    ("Client", |connection| {
        let said = &connection["client_properties"];
        view::text(said.get("connection_name").or(said.get("client_id")).unwrap_or(&said["product"]))
    }),
];

impl Connections {
    pub fn run(self) -> Result<()> {
        let Self { action, common, user } = self;
        let api = common.api()?;
        let mut connections = api.list(&Route::under(common.scope(), "connections"))?;
        connections.retain(|connection| user.as_deref().is_none_or(|user| connection["user"] == user));
        let ConnectionAction::Close { name, all, reason } = action else {
            return common.print_list(connections, CONNECTION, "no connections");
        };
        let mut names: Vec<_> =
            connections.iter().filter_map(|connection| connection["name"].as_str()).collect();
        if let Some(name) = &name {
            names.retain(|whole| whole == name || whole.split(" -> ").next() == Some(name));
            if names.is_empty() {
                return Err(error!("no connection '{name}' (`hutchmq connection list` shows what there is)"));
            }
        } else if !all && user.is_none() {
            return Err(error!("no connection is named (give its name, --user or --all)"));
        }
        for name in &names {
            let route = Route::global("connection", name);
            // It may have left by itself since the listing.
            api.delete(&Route::global("connection", name).parameter("reason", &reason))
                .or_else(|error| if api.lacks(&route) { Ok(()) } else { Err(error) })?;
        }
        common.report_on(
            json!({ "connections": names }),
            &counted(names.len() as u64, "connection"),
            "closed",
        )
    }
}

#[derive(Args)]
#[command(after_help = CHANNEL_EXAMPLES)]
pub struct Channels {
    #[command(subcommand)]
    action: ChannelAction,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum ChannelAction {
    /// List channels with their unacked messages and their rates
    #[command(after_help = CHANNEL_EXAMPLES)]
    List,
}

const CHANNEL: &[Column] = &[
    NAME,
    VHOST,
    USER,
    ("Mode", |channel| {
        ["confirm", "transactional"].into_iter().filter(|mode| channel[mode] == true).collect()
    }),
    ("Consumers", |channel| view::text(&channel["consumer_count"])),
    ("Prefetch", |channel| view::text(&channel["prefetch_count"])),
    UNACKED,
    ("In/s", |channel| view::rate(channel, "publish")),
    ("Out/s", |channel| view::rate(channel, "deliver_get")),
];

impl Channels {
    pub fn run(self) -> Result<()> {
        let Self { action: ChannelAction::List, common } = self;
        common.print_list(
            common.api()?.list(&Route::under(common.scope(), "channels"))?,
            CHANNEL,
            "no channels",
        )
    }
}

#[derive(Args)]
#[command(after_help = CONSUMER_EXAMPLES)]
pub struct Consumers {
    #[command(subcommand)]
    action: ConsumerAction,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum ConsumerAction {
    /// List consumers
    #[command(after_help = CONSUMER_EXAMPLES)]
    List {
        /// Only this queue's
        #[arg(long, value_parser = values::name)]
        queue: Option<String>,
    },
}

const CONSUMER: &[Column] = &[
    ("Vhost", |consumer| view::text(&consumer["queue"]["vhost"])),
    ("Queue", |consumer| view::text(&consumer["queue"]["name"])),
    ("Tag", |consumer| view::text(&consumer["consumer_tag"])),
    ("Channel", |consumer| view::text(&consumer["channel_details"]["name"])),
    ("Prefetch", |consumer| view::text(&consumer["prefetch_count"])),
    ("Acks", |consumer| view::text(&consumer["ack_required"])),
    ("Active", |consumer| view::text(&consumer["active"])),
];

impl Consumers {
    pub fn run(self) -> Result<()> {
        let Self { action: ConsumerAction::List { queue }, common } = self;
        let mut consumers: Vec<Json> = common.api()?.list(&Route::at("consumers").within(common.scope()))?;
        consumers.retain(|consumer| queue.as_deref().is_none_or(|name| consumer["queue"]["name"] == name));
        common.print_list(consumers, CONSUMER, "no consumers")
    }
}
