//! Health checks. One that fails answers 503.

use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::client::Client;
use super::error::{ApiError, Result, bad};
use super::node::{self, Protocols};
use crate::broker::{Broker, node_name};
use crate::cluster::{NodeStatus, Role};
use crate::model::{Listing, NodeNumber, Query};
use crate::transport::Via;

const PATIENCE: Duration = Duration::from_secs(10);

type Verdict = (StatusCode, Json<Value>);

fn ok(mut details: Value) -> Verdict {
    details["status"] = "ok".into();
    (StatusCode::OK, Json(details))
}

fn failed(reason: &str, mut details: Value) -> Verdict {
    (details["status"], details["reason"]) = ("failed".into(), reason.into());
    (StatusCode::SERVICE_UNAVAILABLE, Json(details))
}

/// What a node answers to everything while it has no leader. A new connection may fare better.
pub fn unavailable(reason: String) -> Router {
    let answer = failed(&reason, json!({ "error": "service_unavailable" }));
    Router::new().fallback(async || ([(header::CONNECTION, "close")], answer))
}

/// Asks the engine, and so shows that it answers.
async fn open_connections(broker: &Broker) -> Result<u64> {
    let late = |_| ApiError::Unavailable(format!("the engine has not answered within {PATIENCE:?}"));
    match timeout(PATIENCE, broker.connect().list(Query::Totals)).await.map_err(late)?? {
        Listing::Totals(totals) => Ok(totals.connections.created - totals.connections.closed),
        other => unreachable!("{other:?} does not answer a query for the totals"),
    }
}

/// An engine that answers serves every virtual host and queue.
pub async fn serving(State(broker): State<Broker>) -> Result<Verdict> {
    open_connections(&broker).await.map(|_| ok(json!({})))
}

pub async fn has_room(State(broker): State<Broker>) -> Result<Verdict> {
    let has_room = open_connections(&broker).await? < broker.limits().connections as u64;
    Ok(if has_room { ok(json!({})) } else { failed("node connection limit is reached", json!({})) })
}

/// Whether the node that the client came through can stop. A single broker has no majority to lose.
pub async fn dispensable(State(broker): State<Broker>, via: Option<Extension<Via>>) -> Result<Verdict> {
    open_connections(&broker).await?;
    let Some(status) = broker.cluster().map(|cluster| cluster.status()) else { return Ok(ok(json!({}))) };
    let number = via.map_or(status.own, |Extension(Via(number))| number);
    Ok(if has_majority_without(&status.nodes, number) {
        ok(json!({}))
    } else {
        let reason = format!("the cluster would lose its majority if node {number} stopped");
        failed(&reason, json!({ "node": number }))
    })
}

fn has_majority_without(nodes: &[NodeStatus], number: NodeNumber) -> bool {
    let voters = nodes.iter().filter(|node| node.role != Role::Learner);
    voters.clone().filter(|node| node.is_reachable && !node.is_far_behind && node.number != number).count()
        > voters.count() / 2
}

pub async fn aliveness(mut client: Client) -> Result<Verdict> {
    client.enter().await.map(|()| ok(json!({})))
}

pub async fn alarms(State(broker): State<Broker>) -> Verdict {
    let Some(resource) = node::alarm(&broker) else { return ok(json!({})) };
    let alarms = json!([{ "node": node_name(), "resource": resource }]);
    failed("There are alarms in effect in the cluster", json!({ "alarms": alarms }))
}

pub async fn port(client: Client, Extension(listeners): Extension<Protocols>) -> Result<Verdict> {
    let port: u16 = client.parameter("port").parse().map_err(|_| bad("Invalid port"))?;
    let ports = Vec::from_iter(listeners.iter().map(|(_, address)| address.port()));
    Ok(if ports.contains(&port) {
        ok(json!({ "port": port }))
    } else {
        failed("No active listener", json!({ "missing": port, "ports": ports }))
    })
}

pub async fn protocols(client: Client, Extension(listeners): Extension<Protocols>) -> Verdict {
    let protocols = Vec::from_iter(listeners.iter().map(|(protocol, _)| *protocol));
    let wanted = client.parameter("protocols").to_lowercase();
    let wanted = wanted.split(',').map(|word| match word {
        "amqp091" | "amqp0-9-1" | "amqp0.9.1" | "amqp0_9_1" => "amqp",
        "amqps" => "amqp/ssl",
        "mqtts" => "mqtt/ssl",
        "stomps" => "stomp/ssl",
        "web-mqtt" | "web_mqtt" => "mqtt",
        "web-stomp" | "web_stomp" => "stomp",
        "http_api" | "management" => "http",
        other => other,
    });
    match Vec::from_iter(wanted.filter(|word| !protocols.contains(word))) {
        missing if missing.is_empty() => ok(json!({ "protocols": protocols })),
        missing => failed("No active listener", json!({ "missing": missing, "protocols": protocols })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A capital is reachable, `l` is a learner, and `B` is far behind.
    fn can_stop(nodes: &str, number: NodeNumber) -> bool {
        let node = |(number, letter): (_, char)| NodeStatus {
            number,
            address: String::new(),
            role: if letter.eq_ignore_ascii_case(&'l') { Role::Learner } else { Role::Follower },
            is_reachable: letter.is_uppercase(),
            lag: 0,
            is_far_behind: letter == 'B',
        };
        has_majority_without(&Vec::from_iter((1..).zip(nodes.chars()).map(node)), number)
    }

    #[test]
    fn only_reachable_voters_make_a_majority() {
        assert_eq!(
            ["V", "VV", "VVV", "VVv", "VVB", "VVVv", "VVVVv"].map(|nodes| can_stop(nodes, 1)),
            [false, false, true, false, false, false, true]
        );
        assert_eq!([1, 3, 4].map(|number| can_stop("VVvL", number)), [false, true, true]);
    }
}
