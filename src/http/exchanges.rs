//! `/api/exchanges`

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::body::Body;
use super::client::Client;
use super::error::{ApiError, Result};
use crate::model::{DEFAULT_VHOST, ExchangeDefinition, Listing, Lookup, Reply, Topology};

fn to_json(status: &crate::model::ExchangeStatus) -> Value {
    let exchange = &status.definition;
    json!({
        "name": exchange.name,
        "vhost": DEFAULT_VHOST,
        "type": exchange.kind.as_str(),
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": exchange.arguments.as_table().to_json(),
    })
}

pub async fn list(mut client: Client) -> Result<Json<Value>> {
    let query = |last: Option<&crate::model::ExchangeStatus>| Lookup::Exchanges {
        after: last.map(|exchange| exchange.definition.name.clone()),
    };
    Ok(Json(client.list_all(query, Listing::exchanges).await?.iter().map(to_json).collect()))
}

pub async fn show(mut client: Client) -> Result<Json<Value>> {
    let found = client.list(Lookup::Exchange(client.exchange("exchange")?)).await?.exchanges();
    found.first().map(to_json).map(Json).ok_or(ApiError::NoSuchObject)
}

pub async fn declare(mut client: Client, body: Body) -> Result<StatusCode> {
    let definition = ExchangeDefinition {
        name: client.exchange("exchange")?,
        kind: body.text("type")?.unwrap_or("direct").parse()?,
        durable: body.flag("durable")?,
        auto_delete: body.flag("auto_delete")?,
        internal: body.flag("internal")?,
        arguments: body.arguments()?,
    };
    let created = matches!(
        client.call(Topology::DeclareExchange(definition)).await?,
        Reply::Exchange { created: true }
    );
    Ok(if created { StatusCode::CREATED } else { StatusCode::NO_CONTENT })
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    let name = client.exchange("exchange")?;
    client.list(Lookup::Exchange(name.clone())).await?;
    client.call(Topology::DeleteExchange { name, if_unused: client.flag("if-unused") }).await?;
    Ok(StatusCode::NO_CONTENT)
}
