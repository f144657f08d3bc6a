//! `/api/users`

use std::sync::Arc;

use axum::Extension;
use axum::http::StatusCode;
use axum::response::Response;

use super::body::Body;
use super::client::Client;
use super::describe::{Describe, Object};
use super::error::{ApiError, Result, bad};
use super::sessions::Sessions;
use super::{limits, list, permissions};
use crate::definitions::{read, write};
use crate::model::{Entity, EntityKey, Limit, Name, User};

struct Account(User, Vec<Limit>);

impl Describe for Account {
    fn describe(&self, out: &mut Object<'_>) {
        write::user(&self.0, &self.1).describe(out);
    }
}

async fn all(client: &Client) -> Result<Vec<Account>> {
    let mut limits = limits::by_holder(client, None, false).await?;
    let user = |entity| if let Entity::User(user) = entity { Some(user) } else { None };
    let users = client.entities(EntityKey::User(Name::default()), user).await?;
    let account = |user: User| {
        let limits = limits.remove(&user.name).unwrap_or_default();
        Account(user, limits)
    };
    Ok(users.into_iter().map(account).collect())
}

pub async fn list(client: Client) -> Result<Response> {
    list::of(&client, all(&client).await?).await
}

pub async fn without_permissions(client: Client) -> Result<Response> {
    let (mut accounts, permissions) = (all(&client).await?, permissions::of(&client, None).await?);
    accounts.retain(|Account(user, _)| permissions.binary_search_by(|one| one.user.cmp(&user.name)).is_err());
    list::of(&client, accounts).await
}

pub async fn show(client: Client) -> Result<Response> {
    let Entity::User(user) = client.entity(EntityKey::User(client.parameter("user"))).await? else {
        return Err(ApiError::NoSuchObject);
    };
    let limits = limits::by_holder(&client, Some(user.name.clone()), false).await?;
    list::one(&client, Account(user, limits.into_values().flatten().collect())).await
}

/// Replaces the tags and the password: a user who is given none has none.
pub async fn put(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    if !body.0.contains_key("tags") {
        return Err(bad("tags_not_present"));
    }
    let (mut user, password) = read::user(client.parameter("user"), &mut body)?;
    let limits = read::limits(&user.name, false, body.object("limits")?.unwrap_or_default())?;
    if let Some(password) = password {
        user.password = Some(client.broker.hash_password(&password).await);
    }
    let status = client.put(Entity::User(user)).await?;
    for limit in limits {
        client.put(Entity::Limit(limit)).await?;
    }
    Ok(status)
}

pub async fn delete(mut client: Client, Extension(sessions): Extension<Arc<Sessions>>) -> Result<StatusCode> {
    let name = client.parameter("user");
    sessions.end_all_of(&name);
    client.delete(EntityKey::User(name)).await
}

pub async fn delete_many(
    mut client: Client,
    Extension(sessions): Extension<Arc<Sessions>>,
    Body(mut body): Body,
) -> Result<StatusCode> {
    let names = body.take("users").and_then(|names| serde_json::from_value::<Vec<Name>>(names).ok());
    for name in names.ok_or_else(|| bad("'users' must be a list of names"))? {
        sessions.end_all_of(&name);
        client.clear(EntityKey::User(name)).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
