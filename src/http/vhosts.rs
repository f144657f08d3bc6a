//! `/api/vhosts`, and which of them a user sees.

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::access::Role;
use super::body::Body;
use super::client::Client;
use super::describe::{Describe, Object};
use super::error::{ApiError, Result, bad};
use super::pages::{self, Pages};
use super::queues::Depth;
use super::{list, permissions, queues};
use crate::broker::{Broker, node_name};
use crate::definitions::{read, write};
use crate::model::{Count, Entity, EntityKey, Listing, Name, Permission, Query, Vhost, VhostStatus};

impl Describe for VhostStatus {
    fn describe(&self, out: &mut Object<'_>) {
        write::vhost(&self.vhost).describe(out);
        out.put("default_queue_type", self.vhost.default_queue_type.as_str());
        out.put("protected_from_deletion", self.vhost.is_protected);
        out.put("tracing", false);
        out.put_with("cluster_state", || json!({ node_name(): "running" }));
        out.message_stats(&self.flow, Count::ALL);
    }
}

/// The names of all that the caller sees in `role`, in order.
pub async fn visible(client: &Client, role: Role) -> Result<Vec<Name>> {
    if role.sees_all_vhosts(&client.user) {
        let name = |entity| if let Entity::Vhost(vhost) = entity { Some(vhost.name) } else { None };
        return client.entities(EntityKey::Vhost(Name::default()), name).await;
    }
    let permissions = permissions::of(client, Some(client.user.name.clone())).await?;
    Ok(permissions.into_iter().map(|permission| permission.vhost).collect())
}

/// Those that a list is about: the one in the path, or else all whose contents the caller sees.
pub async fn in_scope(client: &mut Client) -> Result<Vec<Name>> {
    match client.named("vhost") {
        Some(vhost) => client.check_path().await.map(|()| vec![vhost]),
        None => visible(client, Role::Management).await,
    }
}

/// Those of `names`, which are in order.
pub fn statuses(broker: &Broker, names: Vec<Name>) -> Pages<VhostStatus> {
    let all = pages::all(broker, Query::Vhosts { after: None }, Listing::vhosts);
    pages::map(all, move |status| names.binary_search(&status.vhost.name).is_ok().then_some(status))
}

/// Its name, so that a pass over all queues can leave out the virtual hosts that have none.
pub fn if_it_has_queues(status: &VhostStatus) -> Option<Name> {
    (status.queues > 0).then(|| status.vhost.name.clone())
}

async fn with_depth(broker: Broker, status: VhostStatus) -> Result<(VhostStatus, Depth)> {
    let mut depth = Depth::default();
    let mut pages = queues::within(&broker, Vec::from_iter(if_it_has_queues(&status)));
    while let Some(page) = pages.try_next().await? {
        page.iter().for_each(|queue| depth.add(&queue.1));
    }
    Ok((status, depth))
}

pub async fn list(client: Client) -> Result<Response> {
    let statuses = statuses(&client.broker, visible(&client, Role::Observer).await?);
    // To count the messages takes a pass over all queues.
    let names_them = |option| client.option(option).map(|names| names.contains("messages"));
    if names_them("columns") == Some(false) && names_them("sort") != Some(true) {
        return list::respond(&client, statuses).await;
    }
    let broker = client.broker.clone();
    let counted = statuses.and_then(move |page| {
        let broker = broker.clone();
        stream::iter(page).then(move |status| with_depth(broker.clone(), status)).try_collect()
    });
    list::respond(&client, counted.boxed()).await
}

pub async fn show(mut client: Client) -> Result<Response> {
    let status = client.list(Query::Vhost(client.vhost())).await?.vhosts().pop();
    list::one(&client, with_depth(client.broker.clone(), status.ok_or(ApiError::NoSuchObject)?).await?).await
}

async fn find(client: &Client) -> Result<Option<Vhost>> {
    let found = client.broker.entity(EntityKey::Vhost(client.vhost())).await?;
    Ok(if let Some(Entity::Vhost(vhost)) = found { Some(vhost) } else { None })
}

/// Whoever makes a virtual host gets every permission in it. Its protection stays unless the body names it.
pub async fn put(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    if body.flag("tracing")? == Some(true) {
        return Err(bad("tracing is not supported"));
    }
    let is_protected = find(&client).await?.is_some_and(|old| old.is_protected);
    let vhost = read::vhost(Vhost { name: client.vhost(), is_protected, ..Vhost::default() }, &mut body)?;
    let status = client.put(Entity::Vhost(vhost)).await?;
    if status == StatusCode::CREATED {
        let (user, vhost, [configure, write, read]) =
            (client.user.name.clone(), client.vhost(), [".*"; 3].map(String::from));
        client.put(Entity::Permission(Permission { user, vhost, configure, write, read })).await?;
    }
    Ok(status)
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    client.delete(EntityKey::Vhost(client.vhost())).await
}

async fn set_protection(mut client: Client, is_protected: bool) -> Result<StatusCode> {
    let vhost = find(&client).await?.ok_or(ApiError::NoSuchObject)?;
    client.put(Entity::Vhost(Vhost { is_protected, ..vhost })).await
}

pub async fn protect(client: Client) -> Result<StatusCode> {
    set_protection(client, true).await
}

pub async fn unprotect(client: Client) -> Result<StatusCode> {
    set_protection(client, false).await
}
