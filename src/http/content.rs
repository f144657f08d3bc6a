//! A message's properties and body as JSON, both ways.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::body::number;
use super::client::Client;
use super::error::{Result, bad};
use crate::definitions::Fields;
use crate::model::{MAX_SHORT, Message, Parts, Properties, Refusal, TableBuf};

/// What a frame holds beside a message's properties.
const CONTENT_HEADER: usize = 20;

/// In their wire form.
pub fn properties(mut given: Fields) -> Result<Vec<u8>> {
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
    Ok(properties.to_bytes())
}

pub fn payload(text: String, encoding: &str) -> Result<Vec<u8>> {
    match encoding {
        "string" => Ok(text.into()),
        "base64" => {
            BASE64_STANDARD.decode(text).map_err(|error| bad(format!("'payload' is not base64: {error}")))
        }
        _ => Err(bad("'payload_encoding' must be string or base64")),
    }
}

/// Checks what AMQP would of a publish, and returns its properties.
pub fn check<'a>(client: &Client, parts: Parts<'a>, may_impersonate: bool) -> Result<Properties<'a>> {
    let limits = client.broker.limits();
    if parts.properties.len() + CONTENT_HEADER > limits.frame {
        return Err(bad(format!("the properties do not fit in a frame of {} bytes", limits.frame)));
    }
    let properties = Properties::parse(parts.properties)
        .map_err(|cause| bad(format!("in the properties, {}", cause.0)))?;
    let checked = match parts.body.len() {
        size if size > limits.message => Err(Refusal::TooLarge { size: size as u64, limit: limits.message }),
        _ if may_impersonate => Ok(()),
        _ => properties.check_user_id(&client.user.name),
    };
    checked.map(|()| properties).map_err(|refusal| client.refused(&refusal))
}

/// With at most `truncate` bytes of its body.
pub fn describe(message: &Message, truncate: usize, allows_text: bool) -> Value {
    let Parts { exchange, routing_key, body, .. } = message.parts();
    let shown = &body[..body.len().min(truncate)];
    let (payload, encoding) = match str::from_utf8(shown) {
        Ok(text) if allows_text => (text, "string"),
        // The cut has gone through a character.
        Err(error) if allows_text && error.error_len().is_none() && shown.len() < body.len() => {
            (shown.utf8_chunks().next().map_or("", |chunk| chunk.valid()), "string")
        }
        _ => (&*BASE64_STANDARD.encode(shown), "base64"),
    };
    json!({
        "exchange": String::from_utf8_lossy(exchange),
        "routing_key": String::from_utf8_lossy(routing_key),
        "properties": message.properties().to_json(),
        "payload_bytes": body.len(),
        "payload_encoding": encoding,
        "payload": payload,
    })
}
