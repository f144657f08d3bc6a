//! `/api/permissions` and `/api/topic-permissions`, and those of one user or virtual host.

use axum::http::StatusCode;
use axum::response::Response;

use super::body::Body;
use super::client::Client;
use super::error::{ApiError, Result, bad};
use super::list;
use crate::definitions::read;
use crate::model::{Entity, EntityKey, Name, Permission};

/// Those of `user`, or of all, in the order of users and then of virtual hosts.
pub async fn of(client: &Client, user: Option<Name>) -> Result<Vec<Permission>> {
    let after = EntityKey::Permission { user: user.clone().unwrap_or_default(), vhost: Name::default() };
    let pick = |entity| match entity {
        Entity::Permission(one) if user.as_ref().is_none_or(|user| *user == one.user) => Some(one),
        _ => None,
    };
    client.entities(after, pick).await
}

/// The topic permissions that go with all that the path names.
async fn topics(client: &mut Client) -> Result<Vec<Entity>> {
    client.check_path().await?;
    let (user, none) = (client.named("user"), Name::default());
    let after = EntityKey::TopicPermission {
        user: user.clone().unwrap_or_default(),
        vhost: none.clone(),
        exchange: none,
    };
    let pick = |entity| match entity {
        Entity::TopicPermission(one) if user.as_ref().is_none_or(|user| *user == one.user) => Some(one),
        _ => None,
    };
    let found = client.entities(after, pick).await?;
    let exchange = client.named("exchange").map(|_| client.exchange("exchange"));
    let found = found.into_iter().filter(|one| exchange.as_ref().is_none_or(|name| *name == one.exchange));
    Ok(of_vhost(client, found.map(Entity::TopicPermission)))
}

fn of_vhost(client: &Client, entities: impl Iterator<Item = Entity>) -> Vec<Entity> {
    let vhost = client.named("vhost");
    entities.filter(|entity| vhost.is_none() || entity.key().vhost() == vhost.as_ref()).collect()
}

fn key(client: &Client) -> EntityKey {
    EntityKey::Permission { user: client.parameter("user"), vhost: client.vhost() }
}

async fn grant(client: &mut Client, permission: Entity) -> Result<StatusCode> {
    match client.put(permission).await {
        Err(ApiError::NotFound(_)) => Err(bad("vhost_or_user_not_found")),
        outcome => outcome,
    }
}

pub async fn list(mut client: Client) -> Result<Response> {
    client.check_path().await?;
    let found = of(&client, client.named("user")).await?;
    list::of(&client, of_vhost(&client, found.into_iter().map(Entity::Permission))).await
}

pub async fn show(client: Client) -> Result<Response> {
    list::one(&client, client.entity(key(&client)).await?).await
}

pub async fn put(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let permission = read::permission(client.parameter("user"), client.vhost(), &mut body)?;
    grant(&mut client, Entity::Permission(permission)).await
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    client.delete(key(&client)).await
}

pub async fn list_topics(mut client: Client) -> Result<Response> {
    let found = topics(&mut client).await?;
    list::of(&client, found).await
}

pub async fn show_topics(mut client: Client) -> Result<Response> {
    let found = topics(&mut client).await?;
    if found.is_empty() { Err(ApiError::NoSuchObject) } else { list::of(&client, found).await }
}

pub async fn put_topic(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let permission = read::topic_permission(client.parameter("user"), client.vhost(), &mut body)?;
    grant(&mut client, Entity::TopicPermission(permission)).await
}

pub async fn delete_topics(mut client: Client) -> Result<StatusCode> {
    let mut outcome = Err(ApiError::NoSuchObject);
    for permission in topics(&mut client).await? {
        outcome = Ok(client.clear(permission.key()).await?);
    }
    outcome
}
