//! `/api/cluster`: its nodes, and changes to them. Followers pass their clients on, so this runs on the leader.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};

use super::body::{self, Body};
use super::client::Client;
use super::error::{Result, bad};
use super::list;
use crate::cluster::{Cluster, NodeStatus, Status};
use crate::definitions::Fields;
use crate::model::NodeNumber;

pub fn to_json(status: &Status) -> Value {
    let node = |node: &NodeStatus| {
        json!({
            "id": node.number,
            "address": node.address,
            "role": node.role.as_str(),
            "reachable": node.is_reachable,
            "lag": node.lag,
        })
    };
    json!({
        "id": format!("{:016x}", status.id),
        "term": status.term,
        "leader": status.leader,
        "committed": status.committed,
        "nodes": Value::from_iter(status.nodes.iter().map(node)),
    })
}

fn cluster(client: &Client) -> Result<&Cluster> {
    client.broker.cluster().ok_or_else(|| bad("this broker is not in a cluster"))
}

/// The node that the path names.
fn named(client: &Client) -> Result<NodeNumber> {
    let wrong = |_| bad(format!("a node's id is a whole number up to {}", NodeNumber::MAX));
    client.parameter("id").parse().map_err(wrong)
}

pub async fn show(client: Client) -> Result<Response> {
    list::one(&client, to_json(&cluster(&client)?.status())).await
}

pub async fn add(client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let (cluster, number) = (cluster(&client)?, named(&client)?);
    let address = body.need("address", Fields::text)?;
    body.finish()?;
    cluster.add(number, address).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn remove(client: Client) -> Result<StatusCode> {
    cluster(&client)?.remove(named(&client)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// It answers first, since the hand-over ends this connection too.
pub async fn transfer_leader(client: Client, Body(mut body): Body) -> Result<(StatusCode, Json<Value>)> {
    let (cluster, to) = (cluster(&client)?, body::number(&mut body, "to")?);
    body.finish()?;
    Ok((StatusCode::ACCEPTED, Json(json!({ "to": cluster.transfer_leader(to)? }))))
}
