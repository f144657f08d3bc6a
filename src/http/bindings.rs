//! `/api/bindings`, and the bindings of one exchange or queue.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::body::{Body, arguments};
use super::client::Client;
use super::describe::{Describe, Object};
use super::error::{ApiError, Result};
use super::pages::{self, In, Pages};
use super::{exchanges, list, queues, vhosts};
use crate::broker::Broker;
use crate::model::{Binding, BindingFilter, Listing, Lookup, Name, Query, Resource, TableBuf, Topology};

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

impl Describe for In<Binding> {
    fn describe(&self, out: &mut Object<'_>) {
        let Self(vhost, binding) = self;
        out.put("source", &binding.source);
        out.put("vhost", vhost);
        out.put("destination", binding.destination.name());
        out.put("destination_type", binding.destination.kind());
        out.put("routing_key", &binding.key);
        out.put_with("arguments", || binding.arguments.as_table().to_json());
        out.put_with("properties_key", || properties_key(binding).into());
    }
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
fn find(broker: &Broker, vhost: Name, filter: BindingFilter) -> Pages<In<Binding>> {
    let queues = match &filter {
        BindingFilter::From(source) if !source.is_empty() => None,
        BindingFilter::All | BindingFilter::From(_) => Some(Lookup::Queues { after: None }),
        BindingFilter::To(Resource::Queue(name)) => Some(Lookup::Queue(name.clone())),
        BindingFilter::To(Resource::Exchange(_)) => None,
    };
    let queues = queues.map(|queues| pages::all(broker, Query::In(vhost.clone(), queues), Listing::queues));
    let implied =
        pages::map(stream::iter(queues).flatten().boxed(), |queue| Some(implied(queue.definition.name)));
    let made = Query::In(vhost.clone(), Lookup::Bindings { filter, after: None });
    let both = implied.chain(pages::all(broker, made, Listing::bindings));
    pages::map(both.boxed(), move |binding| Some(In(vhost.clone(), binding)))
}

async fn respond(client: &Client, filter: BindingFilter) -> Result<Response> {
    list::respond(client, find(&client.broker, client.vhost(), filter)).await
}

pub async fn list(mut client: Client) -> Result<Response> {
    let (vhosts, broker) = (vhosts::in_scope(&mut client).await?, client.broker.clone());
    let bindings = stream::iter(vhosts).flat_map(move |vhost| find(&broker, vhost, BindingFilter::All));
    list::respond(&client, bindings.boxed()).await
}

pub async fn from_exchange(mut client: Client) -> Result<Response> {
    let name = exchanges::find(&mut client).await?.definition.name;
    respond(&client, BindingFilter::From(name)).await
}

pub async fn to_exchange(mut client: Client) -> Result<Response> {
    let name = exchanges::find(&mut client).await?.definition.name;
    respond(&client, BindingFilter::To(Resource::Exchange(name))).await
}

pub async fn to_queue(mut client: Client) -> Result<Response> {
    let name = queues::find(&mut client).await?.0.definition.name;
    respond(&client, BindingFilter::To(Resource::Queue(name))).await
}

fn ends(client: &Client) -> Result<(Name, Resource)> {
    let destination = match &*client.parameter("kind") {
        "q" => Resource::Queue(client.queue("to")),
        "e" => Resource::Exchange(client.exchange("to")),
        _ => return Err(ApiError::NoSuchObject),
    };
    Ok((client.exchange("exchange"), destination))
}

async fn find_between(client: &mut Client) -> Result<Pages<In<Binding>>> {
    let (source, destination) = ends(client)?;
    vhosts::in_scope(client).await?;
    let to_destination = find(&client.broker, client.vhost(), BindingFilter::To(destination));
    Ok(pages::map(to_destination, move |binding| (binding.1.source == source).then_some(binding)))
}

async fn find_one(client: &mut Client) -> Result<In<Binding>> {
    let (mut pages, wanted) = (find_between(client).await?, client.parameter("key"));
    // Tools put the key in the path both escaped once more, as they should, and as it is.
    let mut unescaped = None;
    while let Some(page) = pages.try_next().await? {
        for binding in page {
            let key = properties_key(&binding.1);
            if key == *wanted {
                return Ok(binding);
            } else if percent_decode_str(&key).eq(wanted.bytes()) {
                unescaped.get_or_insert(binding);
            }
        }
    }
    unescaped.ok_or(ApiError::NoSuchObject)
}

pub async fn between(mut client: Client) -> Result<Response> {
    let bindings = find_between(&mut client).await?;
    list::respond(&client, bindings).await
}

pub async fn show(mut client: Client) -> Result<Response> {
    let binding = find_one(&mut client).await?;
    list::one(&client, binding).await
}

pub async fn create(mut client: Client, Body(mut body): Body) -> Result<impl IntoResponse> {
    let (source, destination) = ends(&client)?;
    client.enter().await?;
    let key = body.name("routing_key")?.unwrap_or_default();
    let binding = Binding { source, destination, key, arguments: arguments(&mut body)?.as_table().sorted() };
    let location = format!(
        "{}/{}",
        escape(binding.destination.name()),
        escape(&properties_key(&binding)).replace("%7E", "~")
    );
    client.call(Topology::Bind(binding)).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, location)]))
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    let In(_, binding) = find_one(&mut client).await?;
    client.enter().await?;
    client.call(Topology::Unbind(binding)).await?;
    Ok(StatusCode::NO_CONTENT)
}
