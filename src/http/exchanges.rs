//! `/api/exchanges`

use axum::http::StatusCode;
use axum::response::Response;

use super::body::{Body, arguments};
use super::client::Client;
use super::describe::{Describe, Object};
use super::entities::created;
use super::error::{ApiError, Result};
use super::pages::{self, In};
use super::{list, vhosts};
use crate::model::{ExchangeDefinition, ExchangeStatus, Listing, Lookup, Reply, Topology};

impl Describe for In<ExchangeStatus> {
    fn describe(&self, out: &mut Object<'_>) {
        let Self(vhost, ExchangeStatus { definition, applied, published, routed, delayed }) = self;
        out.put("name", &definition.name);
        out.put("vhost", vhost);
        out.put("type", definition.kind.as_str());
        out.put("durable", definition.durable);
        out.put("auto_delete", definition.auto_delete);
        out.put("internal", definition.internal);
        out.put_with("arguments", || definition.arguments.as_table().to_json());
        if let Some(applied) = applied {
            out.put("policy", &applied.policy);
        }
        if let Some(delayed) = delayed {
            out.put("messages_delayed", delayed);
        }
        out.nest("message_stats", |out| {
            out.reading("publish_in", *published);
            out.reading("publish_out", *routed);
        });
    }
}

pub async fn list(mut client: Client) -> Result<Response> {
    let (vhosts, first) = (vhosts::in_scope(&mut client).await?, Lookup::Exchanges { after: None });
    list::respond(&client, pages::within(&client.broker, vhosts, first, Listing::exchanges)).await
}

/// The exchange that the path names.
pub async fn find(client: &mut Client) -> Result<ExchangeStatus> {
    let found = client.look_up(Lookup::Exchange(client.exchange("exchange"))).await?;
    found.exchanges().pop().ok_or(ApiError::NoSuchObject)
}

pub async fn show(mut client: Client) -> Result<Response> {
    let exchange = find(&mut client).await?;
    list::one(&client, In(client.vhost(), exchange)).await
}

pub async fn declare(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    client.enter().await?;
    let kind = body.name("type")?;
    let definition = ExchangeDefinition {
        name: client.exchange("exchange"),
        kind: kind.as_deref().unwrap_or("direct").parse().map_err(|refusal| client.refused(&refusal))?,
        durable: body.flag("durable")?.unwrap_or(false),
        auto_delete: body.flag("auto_delete")?.unwrap_or(false),
        internal: body.flag("internal")?.unwrap_or(false),
        arguments: arguments(&mut body)?,
    };
    let reply = client.call(Topology::DeclareExchange(definition)).await?;
    Ok(created(matches!(reply, Reply::Exchange { created: true })))
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    let name = find(&mut client).await?.definition.name;
    client.enter().await?;
    client.call(Topology::DeleteExchange { name, if_unused: client.flag("if-unused") }).await?;
    Ok(StatusCode::NO_CONTENT)
}
