//! A delivery as the bytes that stdout or a handler gets.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::cli::client::Delivery;
use crate::cli::terminal;
use crate::model::Properties;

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
        "properties": Properties::parse(&delivery.properties).ok().map(Properties::to_json),
        "payload": payload,
        "payload_encoding": encoding,
    })
}

fn text(bytes: &[u8]) -> Json {
    String::from_utf8_lossy(bytes).into()
}
