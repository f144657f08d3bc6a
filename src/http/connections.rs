//! `/api/connections`. Only monitors see those of other users, and only administrators close them.

use std::sync::atomic::Ordering;

use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_util::TryStreamExt;

use super::access::Role;
use super::client::Client;
use super::describe::{Describe, Object};
use super::error::{ApiError, Result};
use super::list;
use super::pages::{self, Pages};
use crate::broker::node_name;
use crate::model::{Admin, ConnectionId, ConnectionStatus, Listing, Query, Value};

impl Describe for ConnectionStatus {
    fn describe(&self, out: &mut Object<'_>) {
        let (peer, tls) = (&self.peer, self.peer.tls.as_deref());
        out.put_with("name", || peer.name().into());
        out.put("vhost", &self.vhost);
        out.put("user", &self.user);
        out.put("node", node_name());
        out.put("type", "network");
        out.put("state", if self.is_held { "blocked" } else { "running" });
        out.put("connected_at", self.since.0 / 1000);
        out.put("channels", self.channels.len());
        out.put("protocol", peer.protocol);
        out.put("auth_mechanism", peer.mechanism);
        out.put("host", peer.local.ip());
        out.put("port", peer.local.port());
        out.put("peer_host", peer.address.ip());
        out.put("peer_port", peer.address.port());
        out.put("ssl", tls.is_some());
        out.put("ssl_protocol", tls.map(|tls| &tls.version));
        out.put("ssl_cipher", tls.map(|tls| &tls.cipher));
        out.put("peer_cert_subject", tls.and_then(|tls| tls.subject.as_ref()));
        out.put("timeout", peer.heartbeat.as_secs());
        out.put("frame_max", peer.frame_max);
        out.put("channel_max", peer.channel_max);
        out.put("recv_oct", peer.received.load(Ordering::Relaxed));
        out.put("send_oct", peer.sent.load(Ordering::Relaxed));
        out.put_with("client_properties", || peer.properties.as_table().to_json());
        if let Some(name) = peer.properties.get("connection_name").and_then(Value::as_text) {
            out.put("user_provided_name", String::from_utf8_lossy(name));
        }
    }
}

fn all(client: &Client) -> Pages<ConnectionStatus> {
    pages::all(&client.broker, Query::Connections { after: None }, Listing::connections)
}

/// Lets through the user `owner`, and anybody with `role`.
fn require(client: &Client, owner: &str, role: Role) -> Result<()> {
    if *client.user.name == *owner || role.is_held_by(&client.user) {
        Ok(())
    } else {
        Err(ApiError::NOT_THEIRS)
    }
}

/// Those that the caller may see, of the virtual host and the user in the path.
pub async fn visible(client: &mut Client) -> Result<Pages<ConnectionStatus>> {
    let (vhost, user) = (client.named("vhost"), client.named("user"));
    if let Some(vhost) = &vhost {
        client.list(Query::Vhost(vhost.clone())).await?;
    }
    user.iter().try_for_each(|user| require(client, user, Role::Monitoring))?;
    let user =
        user.or_else(|| (!Role::Monitoring.is_held_by(&client.user)).then(|| client.user.name.clone()));
    Ok(pages::map(all(client), move |connection| {
        let passes = vhost.as_ref().is_none_or(|vhost| *vhost == connection.vhost)
            && user.as_ref().is_none_or(|user| *user == connection.user);
        passes.then_some(connection)
    }))
}

/// The connection called `name`, if it is the caller's or they have `role`.
pub async fn find(client: &Client, name: &str, role: Role) -> Result<ConnectionStatus> {
    let mut pages = all(client);
    while let Some(page) = pages.try_next().await? {
        if let Some(found) = page.into_iter().find(|connection| connection.peer.name() == name) {
            return require(client, &found.user, role).map(|()| found);
        }
    }
    Err(if role.is_held_by(&client.user) { ApiError::NoSuchObject } else { ApiError::NOT_THEIRS })
}

pub async fn list(mut client: Client) -> Result<Response> {
    let connections = visible(&mut client).await?;
    list::respond(&client, connections).await
}

pub async fn show(client: Client) -> Result<Response> {
    list::one(&client, find(&client, &client.parameter("connection"), Role::Monitoring).await?).await
}

async fn evict(client: &mut Client, connection: ConnectionId, headers: &HeaderMap) -> Result<()> {
    let reason = headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    // Most HTTP clients put only ASCII in a header.
    let reason =
        client.option("reason").or(reason.as_deref()).unwrap_or("Closed via management plugin").to_owned();
    tracing::info!("user {:?} is closing a connection: {reason:?}", client.user.name);
    client.call(Admin::Evict { connection, reason }).await.map(drop)
}

pub async fn close(mut client: Client, headers: HeaderMap) -> Result<StatusCode> {
    let connection = find(&client, &client.parameter("connection"), Role::Administrator).await?;
    evict(&mut client, connection.id, &headers).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn close_all(mut client: Client, headers: HeaderMap) -> Result<StatusCode> {
    require(&client, &client.parameter("user"), Role::Administrator)?;
    // All are found first, or clients that reconnect at once would keep this going.
    let found =
        pages::map(visible(&mut client).await?, |connection| Some(connection.id)).try_concat().await?;
    for connection in found {
        evict(&mut client, connection, &headers).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
