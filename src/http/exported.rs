//! A message as a peek shows it, which is also what an import takes.

use axum::Json;
use axum::extract::Request;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::body::{self, Body, number};
use super::client::Client;
use super::error::{Result, bad};
use super::{browse, content};
use crate::broker::blocking;
use crate::definitions::Fields;
use crate::model::{
    Call, Cursor, Exported, Holder, MAX_SHORT, Message, Parts, Peeked, Properties, Schedule, State, Table,
    Timestamp, User, put_encoded, take_encoded,
};

const MAX_IMPORT_COUNT: usize = 1000;
const ALWAYS_TEXT: usize = 64 << 10;

/// The exchange, the routing key, the copies and the properties, byte for byte.
type Exact<'a> = [&'a [u8]; 4];
const EXACT_VERSION: u8 = 1;

pub fn describe(
    Peeked { place, state, message, arrived, attempts, due, holder }: Peeked,
    truncate: usize,
) -> Value {
    let Parts { exchange, routing_key, copies, properties, body } = message.parts();
    let mut out = content::describe(&message, truncate, fits_as_text(&body[..body.len().min(truncate)]));
    let again =
        out["properties"].as_object().and_then(|fields| content::properties(Fields(fields.clone())).ok());
    let are_text = str::from_utf8(exchange).and(str::from_utf8(routing_key)).is_ok();
    if again.as_deref() != Some(properties) || !copies.is_empty() || !are_text {
        let mut exact = vec![EXACT_VERSION];
        put_encoded(&mut exact, &[exchange, routing_key, copies.as_bytes(), properties]);
        out["exact"] = BASE64_STANDARD.encode(exact).into();
    }
    out["position"] = browse::position(place).into();
    out["state"] = state.as_str().into();
    out["arrived"] = arrived.unix_milliseconds().into();
    out["attempts"] = attempts.into();
    out["persistent"] = message.is_persistent().into();
    out["dead_letter"] = message.has_died().into();
    if let Some(due) = due {
        out["due"] = due.0.div_ceil(1000).into();
    }
    if let Some(Holder { peer, user, channel, consumer, since }) = holder {
        let (connection, since) = (peer.map(|peer| peer.name()), since.unix_milliseconds());
        out["consumer"] = json!({
            "consumer_tag": consumer,
            "connection_name": connection,
            "channel": channel,
            "user": user,
            "since": since,
        });
    }
    out
}

/// Whether it is small, or JSON's escapes make it no longer than base64 would. An import has room for no more.
fn fits_as_text(body: &[u8]) -> bool {
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
        ..b' ' => 5,
        _ => 0,
    };
    body.len() <= ALWAYS_TEXT || body.iter().map(escape).sum::<usize>() <= body.len() / 3
}

/// All or none. It answers once they are as safe as a confirm says.
pub async fn import(mut client: Client, request: Request) -> Result<Json<Value>> {
    let limits = client.broker.limits();
    let limit = limits.http_body.max(limits.message / 3 * 4 + 8 * limits.frame);
    client.enter().await?;
    client.check_alarm()?;
    let bytes = body::read(request, &client.broker, limit).await?;
    let (mut client, messages) =
        blocking(move || parse_all(&client, &bytes).map(|messages| (client, messages))).await?;
    let count = messages.len();
    client.call(Call::ImportMessages { queue: client.queue("queue"), messages }).await?;
    Ok(Json(json!({ "count": count })))
}

fn parse_all(client: &Client, bytes: &[u8]) -> Result<Vec<Exported>> {
    let Body(mut body) = Body::parse(bytes)?;
    let Some(Value::Array(messages)) = body.take("messages") else {
        return Err(bad("'messages' must be a list"));
    };
    body.finish()?;
    if messages.len() > MAX_IMPORT_COUNT {
        return Err(bad(format!("one request imports at most {MAX_IMPORT_COUNT} messages")));
    }
    let one = |message| match message {
        Value::Object(fields) => parse(client, Fields(fields)),
        _ => Err(bad("it must be an object")),
    };
    let numbered =
        |(message, number)| one(message).map_err(|error| bad(format!("message {number}: {error}")));
    messages.into_iter().zip(1..).map(numbered).collect()
}

fn parse(client: &Client, mut fields: Fields) -> Result<Exported> {
    let encoding = fields.text("payload_encoding")?;
    let body =
        content::payload(fields.need("payload", Fields::text)?, encoding.as_deref().unwrap_or("string"))?;
    if let Some(size) = number::<usize>(&mut fields, "payload_bytes")?.filter(|size| *size != body.len()) {
        let found = body.len();
        return Err(bad(format!(
            "'payload' has {found} bytes and 'payload_bytes' says {size} (was it truncated?)"
        )));
    }
    let exact = fields.text("exact")?.map(|exact| BASE64_STANDARD.decode(exact)).transpose();
    let exact = exact.map_err(|_| bad("'exact' is damaged"))?;
    let exact = exact
        .as_deref()
        .map(|exact| parse_exact(exact).ok_or_else(|| bad("'exact' is damaged")))
        .transpose()?;

    // Whatever has been edited holds over its exact form.
    let (exchange, routing_key) = (fields.text("exchange")?, fields.text("routing_key")?);
    let exchange = name("exchange", exchange.as_deref(), exact.map(|exact| exact.exchange))?;
    let routing_key = name("routing_key", routing_key.as_deref(), exact.map(|exact| exact.routing_key))?;
    let given = fields.object("properties")?.unwrap_or_default();
    let is_as_given =
        |raw: &&[u8]| Properties::parse(raw).is_ok_and(|exact| exact.to_json().as_object() == Some(&given.0));
    let properties = match exact.map(|exact| exact.properties).filter(is_as_given) {
        Some(raw) => raw.to_vec(),
        None => content::properties(given)?,
    };
    let copies = exact.unwrap_or_default().copies;
    let parts = Parts { exchange, routing_key, copies, properties: &properties, body: &body };
    let may_impersonate =
        [User::IMPERSONATOR, User::ADMINISTRATOR].iter().any(|tag| client.user.has_tag(tag));
    content::check(client, parts, may_impersonate)?;

    let [persistent, has_died] =
        [fields.flag("persistent")?, fields.flag("dead_letter")?].map(Option::unwrap_or_default);
    let mut message =
        Message::restored(parts, persistent, has_died).map_err(|refusal| client.refused(&refusal))?;
    let is_scheduled = fields.text("state")?.is_none_or(|state| state == State::Scheduled.as_str());
    if let Some(due) = number(&mut fields, "due")?.filter(|_| is_scheduled) {
        if due > Schedule::LAST_MILLISECOND {
            return Err(bad("'due' must be in milliseconds since 1970"));
        }
        message = message.moved(Some(Schedule::At(Timestamp::from_unix_milliseconds(due))), false);
    }
    let attempts = number(&mut fields, "attempts")?.unwrap_or(0);
    // These tell of the queue that it was in.
    ["position", "arrived", "consumer"].into_iter().for_each(|key| _ = fields.take(key));
    fields.finish()?;
    Ok(Exported { message, attempts })
}

fn parse_exact(bytes: &[u8]) -> Option<Parts<'_>> {
    let [exchange, routing_key, copies, properties]: Exact<'_> =
        take_encoded(&mut Cursor(bytes.strip_prefix(&[EXACT_VERSION])?)).ok()?;
    Some(Parts { exchange, routing_key, copies: Table::parse(copies).ok()?, properties, body: &[] })
}

fn name<'a>(key: &str, given: Option<&'a str>, exact: Option<&'a [u8]>) -> Result<&'a [u8]> {
    let given = given.unwrap_or_default();
    let name = exact.filter(|exact| String::from_utf8_lossy(exact) == given).unwrap_or(given.as_bytes());
    if name.len() <= MAX_SHORT {
        Ok(name)
    } else {
        Err(bad(format!("'{key}' must be at most {MAX_SHORT} bytes long")))
    }
}
