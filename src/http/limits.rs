//! `/api/vhost-limits` and `/api/user-limits`

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use super::access::Role;
use super::body::Body;
use super::client::Client;
use super::error::{Result, bad};
use super::{list, vhosts};
use crate::definitions::{Fields, write};
use crate::model::{Entity, EntityKey, Limit, LimitKind, Name};

/// The limits of one virtual host or user, or of all.
pub async fn by_holder(
    client: &Client,
    holder: Option<Name>,
    of_vhosts: bool,
) -> Result<BTreeMap<Name, Vec<Limit>>> {
    let mut limits = BTreeMap::<_, Vec<_>>::new();
    let after = EntityKey::Limit { holder: Name::default(), kind: LimitKind::ALL[0] };
    let limit = |entity| if let Entity::Limit(limit) = entity { Some(limit) } else { None };
    for limit in client.entities(after, limit).await? {
        if limit.kind.is_for_vhosts() == of_vhosts && holder.as_ref().is_none_or(|name| *name == limit.holder)
        {
            limits.entry(limit.holder.clone()).or_default().push(limit);
        }
    }
    Ok(limits)
}

async fn respond(client: &Client, holders: &str, limits: BTreeMap<Name, Vec<Limit>>) -> Result<Response> {
    let to_json = |(name, limits)| json!({ holders: name, "value": write::limits(&limits) });
    list::of(client, limits.into_iter().map(to_json).collect()).await
}

pub async fn of_vhosts(mut client: Client) -> Result<Response> {
    client.check_path().await?;
    let visible = vhosts::visible(&client, Role::Observer).await?;
    let mut limits = by_holder(&client, client.named("vhost"), true).await?;
    limits.retain(|vhost, _| visible.binary_search(vhost).is_ok());
    respond(&client, "vhost", limits).await
}

pub async fn of_users(mut client: Client) -> Result<Response> {
    client.check_path().await?;
    respond(&client, "user", by_holder(&client, client.named("user"), false).await?).await
}

/// The holder and the kind that the path names.
async fn named(client: &mut Client) -> Result<(Name, LimitKind)> {
    client.check_path().await?;
    let (vhost, name) = (client.named("vhost"), client.parameter("name"));
    let kinds = LimitKind::ALL.into_iter().filter(|kind| kind.is_for_vhosts() == vhost.is_some());
    let Some(kind) = kinds.clone().find(|kind| kind.as_str() == &*name) else {
        let known = Vec::from_iter(kinds.map(LimitKind::as_str)).join(" and ");
        return Err(bad(format!("there is no limit '{name}', only {known}")));
    };
    Ok((vhost.unwrap_or_else(|| client.parameter("user")), kind))
}

pub async fn put(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let (holder, kind) = named(&mut client).await?;
    client.put(Entity::Limit(Limit { holder, kind, value: body.need("value", Fields::integer)? })).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    let (holder, kind) = named(&mut client).await?;
    client.clear(EntityKey::Limit { holder, kind }).await
}
