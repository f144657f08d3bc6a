//! Publishing a message, getting some, and asking where one would go.

use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::body::{Body, number};
use super::client::Client;
use super::describe::Columns;
use super::error::{ApiError, Result, bad};
use super::pages::In;
use super::{exchanges, queues};
use crate::broker::{CallError, blocking};
use crate::definitions::Fields;
use crate::model::{
    Call, Command, Control, Delivery, DeliveryTag, Draft, EventKind, Listing, Lookup, MAX_SHORT, Message,
    Parts, Properties, Refusal, Reply, RouteStep, TableBuf, User, Verdict,
};

/// One request gets no more messages once it has this many, or this many bytes of them.
const MAX_GET_COUNT: usize = 10_000;
const MAX_GET_SIZE: usize = 16 << 20;

/// What a frame holds beside a message's properties.
const CONTENT_HEADER: usize = 20;

fn message(client: &Client, routing_key: &str, mut given: Fields, body: &[u8]) -> Result<Message> {
    let (headers, timestamp) = (given.table("headers")?, number(&mut given, "timestamp")?);
    let (delivery_mode, priority) = (number(&mut given, "delivery_mode")?, number(&mut given, "priority")?);
    let text = |key| match given.0.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) if text.len() <= MAX_SHORT => Ok(Some(text.as_bytes())),
        Some(_) => Err(bad(format!("'{key}' must be a string of at most {MAX_SHORT} bytes"))),
    };
    let properties = Properties {
        content_type: text("content_type")?,
        content_encoding: text("content_encoding")?,
        headers: headers.as_ref().map(TableBuf::as_table),
        delivery_mode,
        priority,
        correlation_id: text("correlation_id")?,
        reply_to: text("reply_to")?,
        expiration: text("expiration")?,
        message_id: text("message_id")?,
        timestamp,
        kind: text("type")?,
        user_id: text("user_id")?,
        app_id: text("app_id")?,
        cluster_id: text("cluster_id")?,
    };
    let (raw, exchange, limits) =
        (properties.to_bytes(), client.exchange("exchange"), client.broker.limits());
    if raw.len() + CONTENT_HEADER > limits.frame {
        return Err(bad(format!("the properties do not fit in a frame of {} bytes", limits.frame)));
    }
    let (exchange, routing_key, user) = (exchange.as_bytes(), routing_key.as_bytes(), &client.user);
    let parts = Parts { exchange, routing_key, properties: &raw, body, ..Parts::default() };
    let draft = if body.len() > limits.message {
        Err(Refusal::TooLarge { size: body.len() as u64, limit: limits.message })
    } else {
        let checked =
            if user.has_tag(User::IMPERSONATOR) { Ok(()) } else { properties.check_user_id(&user.name) };
        checked.and_then(|()| Draft::new(parts, &properties, body.len()))
    };
    draft.map(Draft::finish).map_err(|refusal| client.refused(&refusal))
}

/// Puts RabbitMQ's word in place of the engine's text for what is missing.
fn missing(word: &'static str) -> impl Fn(ApiError) -> ApiError {
    move |error| if matches!(error, ApiError::NotFound(_)) { ApiError::NotFound(word.into()) } else { error }
}

/// Answers once the message is as safe as a confirm says.
pub async fn publish(mut client: Client, Body(mut body): Body) -> Result<Json<Value>> {
    client.check_path().await?;
    exchanges::find(&mut client).await.map_err(missing("exchange_not_found"))?;
    let payload = match (body.need("payload", Fields::text)?, &*body.need("payload_encoding", Fields::text)?)
    {
        (text, "string") => text.into(),
        (text, "base64") => {
            BASE64_STANDARD.decode(text).map_err(|error| bad(format!("'payload' is not base64: {error}")))?
        }
        _ => return Err(bad("'payload_encoding' must be string or base64")),
    };
    let (key, properties) = (body.need("routing_key", Fields::name)?, body.object("properties")?);
    let message = message(&client, &key, properties.unwrap_or_default(), &payload)?;
    client.enter().await?;
    if let Some(alarm) = client.broker.alarm() {
        return Err(ApiError::Unavailable(format!(
            "nothing is published while the broker is {}",
            alarm.reason()
        )));
    }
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
    let Parts { exchange, routing_key, body, .. } = delivery.message.parts();
    let shown = &body[..body.len().min(truncate)];
    let (payload, encoding) = match str::from_utf8(shown) {
        Ok(text) if allows_text => (text.to_owned(), "string"),
        _ => (BASE64_STANDARD.encode(shown), "base64"),
    };
    let mut message = json!({
        "exchange": String::from_utf8_lossy(exchange),
        "routing_key": String::from_utf8_lossy(routing_key),
        "redelivered": delivery.redelivered,
        "message_count": ready,
        "properties": delivery.message.properties().to_json(),
        "payload_bytes": body.len(),
        "payload_encoding": encoding,
    });
    message["payload"] = payload.into();
    message
}

pub async fn route(mut client: Client, Body(mut body): Body) -> Result<Response> {
    let key = body.name("routing_key")?.unwrap_or_default();
    let message = message(&client, &key, body, &[])?;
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
