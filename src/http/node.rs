//! `/api/nodes` and `/api/feature-flags`: the one process, as a cluster of one.

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{process, thread};

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use rustix::process::{Resource, getrlimit};
use serde_json::{Value, json};

use super::client::Client;
use super::error::{ApiError, Result, bad};
use super::list;
use crate::broker::{Broker, node_name, open_files};
use crate::definitions::RABBITMQ_VERSION;
use crate::model::Alarm;

/// RabbitMQ's names for what clients check before they rely on it. All are always on.
const FEATURE_FLAGS: [(&str, &str); 7] = [
    ("detailed_queues_endpoint", "The route /api/queues/detailed"),
    ("drop_unroutable_metric", "A count of the unroutable messages that were dropped"),
    ("empty_basic_get_metric", "A count of the gets that found no message"),
    ("quorum_queue", "Queues of the type quorum"),
    ("stream_queue", "Queues of the type stream, and dead-lettering at least once"),
    ("user_limits", "Limits on the connections and channels of a user"),
    ("virtual_host_metadata", "A description and tags for each virtual host"),
];

/// The broker's addresses, each with RabbitMQ's word for its protocol.
pub type Listeners = Arc<[(&'static str, SocketAddr)]>;

/// It is called after the engine has served the login, and so has a fresh sample.
async fn to_json(broker: &Broker) -> Value {
    let open_files = open_files().await;
    let (quotas, vitals) = (&broker.limits().quotas, broker.vitals());
    json!({
        "name": node_name(),
        "type": "disc",
        "running": true,
        "being_drained": false,
        "partitions": [],
        "enabled_plugins": [],
        "rabbitmq_version": RABBITMQ_VERSION,
        "rates_mode": "basic",
        "os_pid": process::id().to_string(),
        "uptime": vitals.started.elapsed().as_millis() as u64,
        "processors": thread::available_parallelism().map_or(1, NonZero::get),
        "fd_used": open_files,
        "fd_total": getrlimit(Resource::Nofile).current,
        "mem_used": vitals.used_memory.load(Relaxed),
        "mem_limit": quotas.memory_watermark(),
        "mem_alarm": broker.alarm() == Some(Alarm::Memory),
        "disk_free": vitals.free_disk.load(Relaxed),
        "disk_free_limit": quotas.min_free_disk,
        "disk_free_alarm": broker.alarm() == Some(Alarm::Disk),
    })
}

/// The word for the alarm that is on, if one is.
pub fn alarm(broker: &Broker) -> Option<&'static str> {
    broker.alarm().map(|alarm| match alarm {
        Alarm::Disk => "disk",
        Alarm::Memory => "memory",
    })
}

pub async fn version() -> Json<&'static str> {
    Json(RABBITMQ_VERSION)
}

pub async fn list(client: Client) -> Result<Response> {
    list::of(&client, vec![to_json(&client.broker).await]).await
}

pub async fn show(client: Client) -> Result<Response> {
    if *client.parameter("node") != *node_name() {
        return Err(ApiError::NoSuchObject);
    }
    list::one(&client, to_json(&client.broker).await).await
}

pub async fn feature_flags(client: Client) -> Result<Response> {
    let flag = |(name, description)| {
        json!({
            "name": name,
            "desc": description,
            "doc_url": "",
            "state": "enabled",
            "stability": "required",
            "provided_by": "hutchmq",
        })
    };
    list::of(&client, FEATURE_FLAGS.map(flag).into()).await
}

pub async fn enable_feature_flag(client: Client) -> Result<StatusCode> {
    let name = client.parameter("flag");
    let is_on = FEATURE_FLAGS.iter().any(|(known, _)| **known == *name);
    if is_on { Ok(StatusCode::NO_CONTENT) } else { Err(bad("unsupported")) }
}
