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

/// The topic permissions that go with the user and the virtual host in the path.
async fn topics(client: &mut Client) -> Result<Vec<Entity>> {
    client.check_path().await?;
    let (user, none) = (client.named("user"), Name::default());
    let after = EntityKey::TopicPermission {
        user: user.clone().unwrap_or_default(),
        vhost: none.clone(),
        exchange: none,
    };
    let pick = |entity| match entity {
        Entity::TopicPermission(ref one) if user.as_ref().is_none_or(|user| *user == one.user) => {
            Some(entity)
        }
        _ => None,
    };
    Ok(of_vhost(client, client.entities(after, pick).await?.into_iter()))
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

/// As in RabbitMQ, the status is about the user's topic permissions in the virtual host as a whole.
pub async fn put_topic(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let permission = read::topic_permission(client.parameter("user"), client.vhost(), &mut body)?;
    let status = grant(&mut client, Entity::TopicPermission(permission)).await?;
    Ok(if topics(&mut client).await?.len() == 1 { status } else { StatusCode::NO_CONTENT })
}

pub async fn delete_topics(mut client: Client) -> Result<StatusCode> {
    let mut keys = Vec::from_iter(topics(&mut client).await?.iter().map(Entity::key));
    if keys.is_empty() {
        return Err(ApiError::NoSuchObject);
    } else if client.named("exchange").is_some() {
        let (user, vhost, exchange) = (client.parameter("user"), client.vhost(), client.exchange("exchange"));
        keys = vec![EntityKey::TopicPermission { user, vhost, exchange }];
    }
    for key in keys {
        client.clear(key).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
