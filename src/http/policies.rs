//! `/api/policies`, and with `OPERATOR`, `/api/operator-policies`.

use axum::http::StatusCode;
use axum::response::Response;

use super::body::Body;
use super::client::Client;
use super::error::{Result, bad};
use super::{list, vhosts};
use crate::definitions::read;
use crate::model::{Author, Entity, EntityKey, Name};

fn author(is_operator: bool) -> Author {
    if is_operator { Author::Operator } else { Author::User }
}

fn key(client: &Client, is_operator: bool) -> EntityKey {
    EntityKey::Policy { vhost: client.vhost(), author: author(is_operator), name: client.parameter("name") }
}

pub async fn list<const OPERATOR: bool>(mut client: Client) -> Result<Response> {
    let (vhosts, only) = (vhosts::in_scope(&mut client).await?, client.named("vhost"));
    let vhost = only.clone().unwrap_or_default();
    let after = EntityKey::Policy { vhost, author: Author::User, name: Name::default() };
    let pick = |entity| match entity {
        Entity::Policy(policy) if only.as_ref().is_none_or(|vhost| *vhost == policy.vhost) => Some(policy),
        _ => None,
    };
    let mut policies = client.entities(after, pick).await?;
    policies
        .retain(|policy| policy.author == author(OPERATOR) && vhosts.binary_search(&policy.vhost).is_ok());
    policies.sort_by_key(|policy| policy.priority);
    list::of(&client, policies.into_iter().map(Entity::Policy).collect()).await
}

pub async fn show<const OPERATOR: bool>(client: Client) -> Result<Response> {
    list::one(&client, client.entity(key(&client, OPERATOR)).await?).await
}

pub async fn put<const OPERATOR: bool>(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let policy = read::policy(client.vhost(), author(OPERATOR), client.parameter("name"), &mut body)?;
    if policy.definition.as_table().is_empty() {
        return Err(bad("'definition' must have at least one key"));
    }
    client.put(Entity::Policy(policy)).await
}

pub async fn delete<const OPERATOR: bool>(mut client: Client) -> Result<StatusCode> {
    client.delete(key(&client, OPERATOR)).await
}
