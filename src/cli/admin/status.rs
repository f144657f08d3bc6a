//! `hutchmq status`.

use std::time::Duration;

use clap::Args;
use serde_json::{Value as Json, json};

use super::view::{self, Column};
use super::{Common, cluster};
use crate::cli::api::{Api, Route, items};
use crate::cli::error::{Result, error};

#[derive(Args)]
#[command(after_help = "\
The exit status is 1 if the broker does not answer, or if an alarm holds up publishers.

Examples:
  hutchmq status
  hutchmq status --vhost shop
  hutchmq status --json | jq .queue_totals.messages")]
pub struct Status {
    #[command(flatten)]
    common: Common,
}

const DETAILS: &[Column] = &[
    ("Broker", |status| {
        format!("{} {}", view::text(&status["product_name"]), view::text(&status["product_version"]))
    }),
    ("Name", |status| view::text(&status["cluster_name"])),
    cluster::SUMMARY,
    ("Up for", |status| {
        let uptime = status["nodes"][0]["uptime"]
            .as_u64()
            .map(|milliseconds| Duration::from_secs(milliseconds / 1000));
        uptime.map(|uptime| humantime::format_duration(uptime).to_string()).unwrap_or_default()
    }),
    ("Listening", |status| items(&status["listeners"]).iter().map(listener).collect::<Vec<_>>().join(", ")),
    ("Alarms", |status| {
        Some(view::words(&status["alarms"])).filter(|alarms| !alarms.is_empty()).unwrap_or("none".into())
    }),
    ("Memory", |status| against_limit(status, "mem_used", "mem_limit")),
    ("Free disk", |status| against_limit(status, "disk_free", "disk_free_limit")),
    view::VHOST,
    ("Connections", |status| view::text(&status["object_totals"]["connections"])),
    ("Channels", |status| view::text(&status["object_totals"]["channels"])),
    ("Consumers", |status| view::text(&status["object_totals"]["consumers"])),
    ("Exchanges", |status| view::text(&status["object_totals"]["exchanges"])),
    ("Queues", |status| view::text(&status["object_totals"]["queues"])),
    ("Ready", |status| view::text(&status["queue_totals"]["messages_ready"])),
    ("Unacked", |status| view::text(&status["queue_totals"]["messages_unacknowledged"])),
    ("In/s", |status| view::rate(status, "publish")),
    ("Out/s", |status| view::rate(status, "deliver_get")),
];

fn listener(listener: &Json) -> String {
    let [protocol, address, port] = ["protocol", "ip_address", "port"].map(|key| view::text(&listener[key]));
    if address.contains(':') {
        format!("{protocol} [{address}]:{port}")
    } else {
        format!("{protocol} {address}:{port}")
    }
}

fn against_limit(status: &Json, amount: &str, limit: &str) -> String {
    let [amount, limit] = [amount, limit].map(|key| view::size(&status["nodes"][0][key]));
    if amount.is_empty() { amount } else { format!("{amount} (publishers wait at {limit})") }
}

impl Status {
    pub fn run(self) -> Result<()> {
        let api = self.common.api()?;
        let mut status = api.overview()?;
        // A user without the tag `monitoring` gets the rest.
        let nodes = api.list(&Route::at("nodes")).unwrap_or_default();
        if status["alarms"].is_null() {
            let alarms = [("disk_free_alarm", "disk"), ("mem_alarm", "memory")].into_iter();
            let raised = alarms.filter(|(key, _)| nodes.iter().any(|node| node[key] == true));
            status["alarms"] = raised.map(|(_, alarm)| alarm).collect();
        }
        status["nodes"] = nodes.into();
        if let Some(vhost) = self.common.scope() {
            narrow(&api, &mut status, vhost)?;
        }
        self.common.print(&status, |status| Ok(view::details(status, DETAILS, [])))?;
        match view::words(&status["alarms"]).as_str() {
            "" => Ok(()),
            alarms => Err(error!("publishers wait for {alarms} (consume or purge messages, or make room)")),
        }
    }
}

/// Replaces the broker's totals with those of one virtual host.
fn narrow(api: &Api, status: &mut Json, vhost: &str) -> Result<()> {
    let count = |route: Route| api.list(&route.parameter("columns", "vhost")).map(|list| list.len());
    status["object_totals"] = json!({
        "connections": count(Route::under(Some(vhost), "connections"))?,
        "channels": count(Route::under(Some(vhost), "channels"))?,
        "consumers": count(Route::all("consumer", vhost))?,
        "exchanges": count(Route::all("exchange", vhost))?,
        "queues": count(Route::all("queue", vhost))?,
    });
    let own =
        api.list(&Route::at("vhosts"))?.into_iter().find(|other| other["name"] == vhost).unwrap_or_default();
    let totals = ["messages", "messages_ready", "messages_unacknowledged"];
    status["queue_totals"] = totals.into_iter().map(|key| (key, own[key].clone())).collect();
    status["message_stats"] = own["message_stats"].clone();
    status["vhost"] = vhost.into();
    Ok(())
}
