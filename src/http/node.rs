//! `/api/nodes` and `/api/feature-flags`: a single broker is a cluster of one here.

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
use crate::broker::{Broker, member_name, node_name, open_files};
use crate::cluster::{NodeStatus, Role};
use crate::model::{Alarm, RABBITMQ_VERSION};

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
pub type Protocols = Arc<[(&'static str, SocketAddr)]>;

/// What is known of any node.
fn outline(name: &str, is_running: bool) -> Value {
    json!({
        "name": name,
        "type": "disc",
        "running": is_running,
        "being_drained": false,
        "partitions": [],
        "enabled_plugins": [],
        "rabbitmq_version": RABBITMQ_VERSION,
        "rates_mode": "basic",
    })
}

/// It is called after the engine has served the login, and so has a fresh sample.
async fn figures(broker: &Broker) -> Value {
    let open_files = open_files().await;
    let (quotas, vitals) = (&broker.limits().quotas, broker.vitals());
    json!({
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

/// Each node's outline and the rest of its fields. This node is first, under the name that its queues and
/// connections give, and it alone has figures.
async fn all(broker: &Broker) -> Vec<(Value, Value)> {
    let mut nodes = vec![(outline(node_name(), true), figures(broker).await)];
    let Some(mut status) = broker.cluster().map(|cluster| cluster.status()) else { return nodes };
    // An emptied node is there twice for a moment, and the learner is the one that runs.
    status.nodes.sort_by_key(|node| (node.number, node.role != Role::Learner));
    status.nodes.dedup_by_key(|node| node.number);
    nodes[0].1["id"] = status.own.into();
    let other = |NodeStatus { number, address, is_reachable, .. }| {
        (outline(&member_name(number, &address), is_reachable), json!({ "id": number }))
    };
    nodes.extend(status.nodes.into_iter().filter(|node| node.number != status.own).map(other));
    nodes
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
    list::of(&client, all(&client.broker).await).await
}

pub async fn show(client: Client) -> Result<Response> {
    let name = client.parameter("node");
    let node = all(&client.broker).await.into_iter().find(|(outline, _)| outline["name"] == *name);
    list::one(&client, node.ok_or(ApiError::NoSuchObject)?).await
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
