//! `hutchmq cluster`.

use std::thread;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use humantime::format_duration;
use indicatif::ProgressBar;
use serde_json::{Value as Json, json};

use super::Common;
use super::detach::Detach;
use super::view::{self, Column};
use crate::cli::api::{Api, Route, items};
use crate::cli::error::{Error, Result, error};
use crate::cli::terminal::{self};
use crate::cli::values;
use crate::model::NodeNumber;

/// The pause between two looks at a cluster that is changing.
const POLL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = "\
Any node takes these commands, and passes them on to the leader.

Examples:
  hutchmq cluster status
  hutchmq cluster add 4 mq4.internal:25672
  hutchmq cluster transfer-leader 4
  hutchmq cluster remove 1")]
pub struct Cluster {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Show the leader, and each node's role and lag
    #[command(
        after_help = "Examples:\n  hutchmq cluster status\n  hutchmq cluster status --json | jq .leader"
    )]
    Status,
    /// Add a node, or give a member another address, and wait until it votes
    #[command(after_help = "\
First start the node with an empty data folder, and with --peers that lists the members and itself.

Examples:
  hutchmq cluster add 4 mq4.internal:25672
  hutchmq cluster add 4 10.0.0.4:25672 --no-wait")]
    Add {
        /// Its --node-id
        id: NodeNumber,
        /// Where the other nodes reach its --cluster listener, as HOST:PORT
        address: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// Take a node out of the cluster, whether or not it runs
    #[command(after_help = "Examples:\n  hutchmq cluster remove 3")]
    Remove {
        /// Its --node-id
        id: NodeNumber,
    },
    /// Let another node lead, and wait until it serves
    #[command(after_help = "\
Every client's connection is closed. What they had not acked is delivered again, and that does not
count towards x-delivery-limit.

Examples:
  hutchmq cluster transfer-leader
  hutchmq cluster transfer-leader 2")]
    TransferLeader {
        /// The node that is to lead; without it, the leader chooses
        id: Option<NodeNumber>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Make a stopped node's data folder a single broker's, after the loss of a majority
    #[command(after_help = "\
Run it with --dry-run on every node that is left, and detach the one with the highest term, and of
those the highest index. What was confirmed and had not reached that node is lost.

Examples:
  hutchmq cluster detach --data-dir /var/lib/hutchmq --dry-run
  hutchmq cluster detach --data-dir /var/lib/hutchmq")]
    Detach(Detach),
}

#[derive(Args)]
struct Wait {
    /// Return as soon as the leader has taken the request
    #[arg(long)]
    no_wait: bool,
    /// Give up waiting when the node has not answered for this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    #[arg(conflicts_with = "no_wait")]
    timeout: Duration,
}

const DETAILS: &[Column] = &[
    ("Cluster", |cluster| view::text(&cluster["id"])),
    ("Leader", |cluster| view::text(&cluster["leader"])),
    ("Term", |cluster| view::text(&cluster["term"])),
    ("Committed", |cluster| view::text(&cluster["committed"])),
];

const COLUMNS: &[Column] = &[
    ("Id", |node| view::text(&node["id"])),
    ("Address", |node| view::text(&node["address"])),
    ("Role", |node| view::text(&node["role"])),
    ("Reachable", |node| view::text(&node["reachable"])),
    ("Lag", |node| view::text(&node["lag"])),
];

/// The line of `hutchmq status`, which a single broker does not have.
pub const SUMMARY: Column = ("Nodes", |overview| {
    let node = |node: &Json| {
        let trouble = if node["reachable"] == true { "" } else { " (unreachable)" };
        format!("{} {}{trouble}", node["id"], view::text(&node["role"]))
    };
    Vec::from_iter(items(&overview["cluster"]["nodes"]).iter().map(node)).join(", ")
});

impl Cluster {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        common.refuse_vhost("a cluster")?;
        let route = |id: NodeNumber| Route::at("cluster/nodes").join([&id.to_string()]);
        let report = |id, result| common.report_on(json!({ "node": id }), &format!("node {id}"), result);
        match action {
            Action::Status => common.print(&ask(&common.api()?, status)?, |cluster| {
                Ok(view::details(cluster, DETAILS, [("Nodes", view::table(&cluster["nodes"], COLUMNS))]))
            }),
            Action::Add { id, address, wait } => {
                let api = common.api()?;
                ask(&api, |api| api.put(&route(id), &json!({ "address": address })))?;
                if wait.no_wait {
                    return report(id, "added");
                }
                wait_for_vote(&api, id, &address, wait.timeout)?;
                report(id, "votes")
            }
            Action::Remove { id } => {
                ask(&common.api()?, |api| api.delete(&route(id)))?;
                report(id, "removed")
            }
            Action::TransferLeader { id, wait } => {
                let (api, body) = (common.api()?, json!({ "to": id }).to_string());
                let mut answer = ask(&api, |api| api.post(&Route::at("cluster/transfer-leader"), body))?;
                let id = serde_json::from_value(answer["to"].take())
                    .map_err(|cause| error!("the broker's answer is odd: {cause}"))?;
                if wait.no_wait {
                    return report(id, "chosen");
                }
                wait_for_lead(&api, id, wait.timeout)?;
                report(id, "leads")
            }
            Action::Detach(detach) => detach.run(&common),
        }
    }
}

/// RabbitMQ has none of these routes, which would pass for its having no API.
fn ask<T>(api: &Api, request: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
    request(api).or_else(|failure| {
        if api.lacks(&Route::at("cluster")) {
            api.require_hutchmq("`hutchmq cluster`")?;
        }
        Err(failure)
    })
}

fn status(api: &Api) -> Result<Json> {
    api.get(&Route::at("cluster"))
}

/// A snapshot may take any time, so only a silence counts against `patience`.
fn wait_for_vote(api: &Api, id: NodeNumber, address: &str, patience: Duration) -> Result<()> {
    let line = ProgressBar::no_length().with_style(terminal::progress_style("{msg}"));
    let mut heard = Instant::now();
    let outcome = loop {
        let trouble = match status(api) {
            Ok(cluster) => {
                // A node that replaces another is listed beside it, until that one is dropped.
                let selves = items(&cluster["nodes"]).iter().filter(|node| node["id"] == id);
                match selves.max_by_key(|node| node["role"] == "learner") {
                    None => break Err(error!("node {id} is no longer in the cluster (was it removed?)")),
                    Some(node) if node["reachable"] != true => {
                        line.set_message(format!("waiting for node {id} to answer"));
                        Some(unreachable(id, address, patience))
                    }
                    Some(node) if node["role"] == "learner" => {
                        line.set_message(format!("node {id} is catching up, with a lag of {}", node["lag"]));
                        None
                    }
                    Some(_) => break Ok(()),
                }
            }
            Err(failure) => Some(error!("node {id} is added, but may not vote yet: {failure}")),
        };
        match trouble {
            Some(trouble) if heard.elapsed() >= patience => break Err(trouble),
            Some(_) => {}
            None => heard = Instant::now(),
        }
        thread::sleep(POLL);
    };
    line.finish_and_clear();
    outcome
}

fn unreachable(id: NodeNumber, address: &str, patience: Duration) -> Error {
    error!(
        "node {id} is added, but has not answered at {address} for {} (see its log, or take it out with \
         `hutchmq cluster remove {id}`)",
        format_duration(patience)
    )
}

/// Requests fail in between. Only a leader that serves answers one.
fn wait_for_lead(api: &Api, id: NodeNumber, patience: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let trouble = match status(api) {
            Ok(cluster) if cluster["leader"] == id => return Ok(()),
            Ok(cluster) => {
                error!("node {} leads (`hutchmq cluster status` shows each node's lag)", cluster["leader"])
            }
            Err(failure) => failure,
        };
        if start.elapsed() >= patience {
            return Err(error!("node {id} has not taken over in {}: {trouble}", format_duration(patience)));
        }
        thread::sleep(POLL);
    }
}
