//! `/api/bindings`, and the bindings of one exchange or queue.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::body::Body;
use super::client::Client;
use super::error::{ApiError, Result};
use super::queues;
use crate::model::{
    Binding, BindingFilter, DEFAULT_VHOST, Listing, Lookup, Name, Resource, TableBuf, Topology,
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Tells a binding from the others between the same two ends.
fn properties_key(binding: &Binding) -> String {
    let (key, arguments) = (escape(&binding.key).replace("%20", "+"), binding.arguments.as_table());
    match (key.is_empty(), arguments.is_empty()) {
        (true, true) => "~".to_owned(),
        (false, true) => key,
        (_, false) => format!(
            "{key}~{}",
            BASE64_URL_SAFE_NO_PAD.encode(crc32fast::hash(arguments.as_bytes()).to_be_bytes())
        ),
    }
}

fn to_json(binding: &Binding) -> Value {
    json!({
        "source": binding.source,
        "vhost": DEFAULT_VHOST,
        "destination": binding.destination.name(),
        "destination_type": binding.destination.kind(),
        "routing_key": binding.key,
        "arguments": binding.arguments.as_table().to_json(),
        "properties_key": properties_key(binding),
    })
}

/// The default exchange's binding to a queue.
fn implied(queue: Name) -> Binding {
    Binding {
        source: "".into(),
        destination: Resource::Queue(queue.clone()),
        key: queue,
        arguments: TableBuf::default(),
    }
}

/// The bindings that pass `filter`, the default exchange's first.
async fn find(client: &mut Client, filter: BindingFilter) -> Result<Vec<Binding>> {
    let queues = match &filter {
        BindingFilter::From(source) if !source.is_empty() => Vec::new(),
        BindingFilter::All | BindingFilter::From(_) => queues::all(client).await?,
        BindingFilter::To(Resource::Queue(name)) => {
            client.list(Lookup::Queue(name.clone())).await.map(Listing::queues).unwrap_or_default()
        }
        BindingFilter::To(Resource::Exchange(_)) => Vec::new(),
    };
    let query = |last: Option<&Binding>| Lookup::Bindings { filter: filter.clone(), after: last.cloned() };
    let made = client.list_all(query, Listing::bindings).await?;
    Ok(queues.into_iter().map(|queue| implied(queue.definition.name)).chain(made).collect())
}

async fn respond(mut client: Client, filter: BindingFilter) -> Result<Json<Value>> {
    Ok(Json(find(&mut client, filter).await?.iter().map(to_json).collect()))
}

pub async fn list(client: Client) -> Result<Json<Value>> {
    respond(client, BindingFilter::All).await
}

pub async fn from_exchange(mut client: Client) -> Result<Json<Value>> {
    let name = client.exchange("exchange")?;
    client.list(Lookup::Exchange(name.clone())).await?;
    respond(client, BindingFilter::From(name)).await
}

pub async fn to_exchange(mut client: Client) -> Result<Json<Value>> {
    let name = client.exchange("exchange")?;
    client.list(Lookup::Exchange(name.clone())).await?;
    respond(client, BindingFilter::To(Resource::Exchange(name))).await
}

pub async fn to_queue(mut client: Client) -> Result<Json<Value>> {
    let name = client.queue("queue")?;
    client.list(Lookup::Queue(name.clone())).await?;
    respond(client, BindingFilter::To(Resource::Queue(name))).await
}

fn ends(client: &Client) -> Result<(Name, Resource)> {
    let destination = match client.parameter("kind") {
        "q" => Resource::Queue(client.queue("destination")?),
        "e" => Resource::Exchange(client.exchange("destination")?),
        _ => return Err(ApiError::NoSuchObject),
    };
    Ok((client.exchange("exchange")?, destination))
}

async fn find_between(client: &mut Client) -> Result<Vec<Binding>> {
    let (source, destination) = ends(client)?;
    let mut bindings = find(client, BindingFilter::To(destination)).await?;
    bindings.retain(|binding| binding.source == source);
    Ok(bindings)
}

async fn find_one(client: &mut Client) -> Result<Binding> {
    let bindings = find_between(client).await?;
    let wanted = client.parameter("properties_key");
    // Tools put the key in the path both escaped once more, as they should, and as it is.
    let exact = bindings.iter().find(|binding| properties_key(binding) == wanted);
    let unescaped = |binding: &&Binding| percent_decode_str(&properties_key(binding)).eq(wanted.bytes());
    exact.or_else(|| bindings.iter().find(unescaped)).cloned().ok_or(ApiError::NoSuchObject)
}

pub async fn between(mut client: Client) -> Result<Json<Value>> {
    Ok(Json(find_between(&mut client).await?.iter().map(to_json).collect()))
}

pub async fn show(mut client: Client) -> Result<Json<Value>> {
    Ok(Json(to_json(&find_one(&mut client).await?)))
}

pub async fn create(mut client: Client, body: Body) -> Result<impl IntoResponse> {
    let (source, destination) = ends(&client)?;
    let (key, arguments) =
        (body.text("routing_key")?.unwrap_or_default().into(), body.arguments()?.as_table().sorted());
    let binding = Binding { source, destination, key, arguments };
    let location = format!(
        "{}/{}",
        escape(binding.destination.name()),
        escape(&properties_key(&binding)).replace("%7E", "~")
    );
    client.call(Topology::Bind(binding)).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, location)]))
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    let binding = find_one(&mut client).await?;
    client.call(Topology::Unbind(binding)).await?;
    Ok(StatusCode::NO_CONTENT)
}
