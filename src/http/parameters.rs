//! `/api/global-parameters`, and `/api/cluster-name`, which is one of them.

use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};

use super::body::Body;
use super::client::Client;
use super::error::{Result, bad};
use super::list;
use crate::definitions::Fields;
use crate::model::{Entity, EntityKey, Name, Parameter};

fn key(client: &Client) -> EntityKey {
    EntityKey::Parameter(client.parameter("name"))
}

pub async fn list(client: Client) -> Result<Response> {
    let pick = |entity| matches!(entity, Entity::Parameter(_)).then_some(entity);
    list::of(&client, client.entities(EntityKey::Parameter(Name::default()), pick).await?).await
}

pub async fn show(client: Client) -> Result<Response> {
    list::one(&client, client.entity(key(&client)).await?).await
}

pub async fn put(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let json = body.take("value").ok_or_else(|| bad("'value' is missing"))?.to_string();
    client.put(Entity::Parameter(Parameter { name: client.parameter("name"), json })).await
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    client.delete(key(&client)).await
}

pub async fn show_cluster_name(client: Client) -> Result<Response> {
    list::one(&client, json!({ "name": client.broker.cluster_name().await })).await
}

pub async fn put_cluster_name(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let json = Value::from(body.need("name", Fields::name)?.as_ref()).to_string();
    client.put(Entity::Parameter(Parameter { name: "cluster_name".into(), json })).await?;
    Ok(StatusCode::NO_CONTENT)
}
