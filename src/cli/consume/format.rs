//! A delivery as the bytes that stdout or a handler gets.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json, json};

use crate::cli::client::Delivery;
use crate::cli::terminal;
use crate::model::{Properties, Table};

#[derive(Clone, Copy)]
pub enum Format {
    /// The body, byte for byte.
    Exact,
    /// The body, safe for a terminal.
    Printable,
    /// The whole message, on one line, in the shape that RabbitMQ's HTTP API gives it.
    Json,
}

impl Format {
    pub fn render(self, delivery: Delivery) -> Vec<u8> {
        match self {
            Self::Exact => delivery.body,
            Self::Printable => terminal::printable_body(&delivery.body).into_bytes(),
            Self::Json => terminal::printable_json(&message(delivery).to_string()).into_bytes(),
        }
    }
}

fn message(delivery: Delivery) -> Json {
    let (payload, encoding) = match String::from_utf8(delivery.body) {
        Ok(text) => (text, "string"),
        Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), "base64"),
    };
    json!({
        "exchange": text(&delivery.exchange),
        "routing_key": text(&delivery.routing_key),
        "redelivered": delivery.redelivered,
        "properties": Properties::parse(&delivery.properties).ok().map(properties),
        "payload": payload,
        "payload_encoding": encoding,
    })
}

fn properties(properties: Properties<'_>) -> Map<String, Json> {
    let fields = [
        ("content_type", properties.content_type.map(text)),
        ("content_encoding", properties.content_encoding.map(text)),
        ("headers", properties.headers.map(Table::to_json)),
        ("delivery_mode", properties.delivery_mode.map(Json::from)),
        ("priority", properties.priority.map(Json::from)),
        ("correlation_id", properties.correlation_id.map(text)),
        ("reply_to", properties.reply_to.map(text)),
        ("expiration", properties.expiration.map(text)),
        ("message_id", properties.message_id.map(text)),
        ("timestamp", properties.timestamp.map(Json::from)),
        ("type", properties.kind.map(text)),
        ("user_id", properties.user_id.map(text)),
        ("app_id", properties.app_id.map(text)),
        ("cluster_id", properties.cluster_id.map(text)),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn text(bytes: &[u8]) -> Json {
    String::from_utf8_lossy(bytes).into()
}
