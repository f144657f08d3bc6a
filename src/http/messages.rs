//! Publishing a message, getting some, and asking where one would go.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::body::{Body, number};
use super::client::Client;
use super::describe::Columns;
use super::error::{ApiError, Result, bad};
use super::pages::In;
use super::{content, exchanges, queues};
use crate::broker::{CallError, blocking};
use crate::definitions::Fields;
use crate::model::{
    Call, Command, Control, Delivery, DeliveryTag, Draft, EventKind, Listing, Lookup, Message, Parts, Reply,
    RouteStep, User, Verdict,
};

/// One request gets no more messages once it has this many, or this many bytes of them.
pub const MAX_GET_COUNT: usize = 10_000;
pub const MAX_GET_SIZE: usize = 16 << 20;

fn message(client: &Client, routing_key: &str, given: Fields, body: &[u8]) -> Result<Message> {
    let (raw, exchange) = (content::properties(given)?, client.exchange("exchange"));
    let (exchange, routing_key) = (exchange.as_bytes(), routing_key.as_bytes());
    let parts = Parts { exchange, routing_key, properties: &raw, body, ..Parts::default() };
    let properties = content::check(client, parts, client.user.has_tag(User::IMPERSONATOR))?;
    Draft::new(parts, &properties, body.len()).map(Draft::finish).map_err(|refusal| client.refused(&refusal))
}

/// Puts RabbitMQ's word in place of the engine's text for what is missing.
fn missing(word: &'static str) -> impl Fn(ApiError) -> ApiError {
    move |error| if matches!(error, ApiError::NotFound(_)) { ApiError::NotFound(word.into()) } else { error }
}

/// Answers once the message is as safe as a confirm says.
pub async fn publish(mut client: Client, Body(mut body): Body) -> Result<Json<Value>> {
    client.check_path().await?;
    exchanges::find(&mut client).await.map_err(missing("exchange_not_found"))?;
    let payload =
        content::payload(body.need("payload", Fields::text)?, &body.need("payload_encoding", Fields::text)?)?;
    let (key, properties) = (body.need("routing_key", Fields::name)?, body.object("properties")?);
    let message = message(&client, &key, properties.unwrap_or_default(), &payload)?;
    client.enter().await?;
    client.check_alarm()?;
    let publish = Command::Publish { message, mandatory: true };
    client.send([Control::OpenChannel.into(), Call::EnableConfirms.into(), publish]).await;
    let mut is_routed = true;
    loop {
        for event in client.link.events().await.ok_or(CallError::Stopped)? {
            match event.kind {
                EventKind::Returned(_) => is_routed = false,
                EventKind::Confirmed { accepted: true, .. } => {
                    return Ok(Json(json!({ "routed": is_routed })));
                }
                EventKind::Confirmed { .. } => {
                    return Err(bad("Unable to publish message. Check queue limits."));
                }
                EventKind::Refused(_, refusal) => return Err(client.refused(&refusal)),
                EventKind::Evicted(reason) => return Err(ApiError::AccessRefused(reason.into())),
                _ => {}
            }
        }
    }
}

pub async fn get(mut client: Client, Body(mut body): Body) -> Result<Response> {
    client.check_path().await?;
    let queue = queues::find(&mut client).await.map_err(missing("queue_not_found"))?.0.definition.name;
    let verdict = match &*body.need("ackmode", Fields::text)? {
        "ack_requeue_true" | "reject_requeue_true" => Verdict::Requeue,
        "ack_requeue_false" => Verdict::Ack,
        "reject_requeue_false" => Verdict::Reject,
        _ => {
            return Err(bad(
                "'ackmode' must be ack_requeue_true, ack_requeue_false, reject_requeue_true or \
                            reject_requeue_false",
            ));
        }
    };
    let allows_text = match &*body.need("encoding", Fields::text)? {
        "auto" => true,
        "base64" => false,
        _ => return Err(bad("Unsupported encoding. Please use auto or base64.")),
    };
    let count = body.need("count", number::<usize>)?.min(MAX_GET_COUNT);
    let truncate = number(&mut body, "truncate")?.unwrap_or(usize::MAX);

    // The messages stay unacked until the answer is ready, so a request that fails loses none.
    client.enter().await?;
    let (mut messages, mut size) = (Vec::new(), 0);
    while messages.len() < count && size < MAX_GET_SIZE {
        let reply = client.call(Call::Get { queue: queue.clone(), no_ack: false }).await?;
        let Reply::Got { delivery, ready } = reply else { break };
        size += delivery.message.as_bytes().len();
        messages.push((delivery, ready));
    }
    let describe = move |(delivery, ready)| got(&delivery, ready, truncate, allows_text);
    let response =
        blocking(move || Json(Value::from_iter(messages.into_iter().map(describe))).into_response()).await;
    client.send([Command::Settle { tag: DeliveryTag(0), multiple: true, verdict }]).await;
    client.call(Control::CloseChannel).await?;
    Ok(response)
}

fn got(delivery: &Delivery, ready: u64, truncate: usize, allows_text: bool) -> Value {
    let mut message = content::describe(&delivery.message, truncate, allows_text);
    (message["redelivered"], message["message_count"]) = (delivery.redelivered.into(), ready.into());
    message
}

pub async fn route(mut client: Client, Body(mut body): Body) -> Result<Response> {
    let key = body.name("routing_key")?.unwrap_or_default();
    let message = message(&client, &key, body.object("properties")?.unwrap_or_default(), &[])?;
    // Headers in the wrong place would give a wrong answer.
    body.finish()?;
    let Listing::Route(route) = client.look_up(Lookup::Route(message)).await? else {
        return Err(ApiError::NoSuchObject);
    };
    let vhost = client.vhost();
    let step = move |RouteStep { exchange, kind, bindings, alternate }| {
        let bindings = bindings.into_iter().map(|binding| Columns::ALL.of(&In(vhost.clone(), binding)));
        let bindings = Value::from_iter(bindings);
        json!({ "exchange": exchange, "type": kind.as_str(), "bindings": bindings, "alternate": alternate })
    };
    let steps = route.steps.into_iter().map(step);
    Ok(blocking(move || {
        Json(json!({ "queues": route.queues, "steps": Value::from_iter(steps) })).into_response()
    })
    .await)
}
