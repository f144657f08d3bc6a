//! A delivery as the bytes that stdout or a handler gets.

use std::io::{self, IsTerminal};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::cli::client::Delivery;
use crate::cli::terminal;
use crate::model::{MESSAGE_KEY, Properties, STREAM_OFFSET, STREAM_PARTITION, Value};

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
    pub fn for_stdout(wants_json: bool) -> Self {
        match (wants_json, io::stdout().is_terminal()) {
            (true, _) => Self::Json,
            (false, true) => Self::Printable,
            (false, false) => Self::Exact,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub format: Format,
    /// Whether to say where the message stands in its stream.
    pub has_place: bool,
    pub ending: &'static [u8],
}

impl Layout {
    pub fn render(self, delivery: Delivery) -> Vec<u8> {
        let place = self.has_place.then(|| Place::of(&delivery)).flatten();
        let mut bytes = match self.format {
            Format::Exact => with_columns(place, delivery.body),
            Format::Printable => with_columns(place, terminal::printable_body(&delivery.body).into_bytes()),
            Format::Json => terminal::printable_json(&message(place, delivery).to_string()).into_bytes(),
        };
        bytes.extend_from_slice(self.ending);
        bytes
    }
}

/// Where a message stands in a stream.
pub struct Place {
    partition: i64,
    offset: i64,
    key: Option<Vec<u8>>,
}

impl Place {
    pub fn of(delivery: &Delivery) -> Option<Self> {
        let headers = Properties::parse(&delivery.properties).ok()?.headers?;
        Some(Self {
            // RabbitMQ's streams have only one.
            partition: headers.get(STREAM_PARTITION).and_then(Value::as_integer).unwrap_or(0),
            offset: headers.get(STREAM_OFFSET)?.as_integer()?,
            key: headers
                .get(MESSAGE_KEY)
                .filter(|key| *key != Value::Void)
                .map(|key| key.to_key().into_owned()),
        })
    }
}

fn with_columns(place: Option<Place>, body: Vec<u8>) -> Vec<u8> {
    let Some(Place { partition, offset, key }) = place else { return body };
    let key = terminal::printable_bytes(&key.unwrap_or_default());
    [format!("{partition}\t{offset}\t{key}\t").into_bytes(), body].concat()
}

fn message(place: Option<Place>, delivery: Delivery) -> Json {
    let (payload, encoding) = match String::from_utf8(delivery.body) {
        Ok(text) => (text, "string"),
        Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), "base64"),
    };
    let mut message = json!({
        "exchange": text(&delivery.exchange),
        "routing_key": text(&delivery.routing_key),
        "redelivered": delivery.redelivered,
        "properties": Properties::parse(&delivery.properties).ok().map(Properties::to_json),
        "payload": payload,
        "payload_encoding": encoding,
    });
    if let Some(Place { partition, offset, key }) = place {
        message["partition"] = partition.into();
        message["offset"] = offset.into();
        message["message_key"] = key.as_deref().map(text).into();
    }
    message
}

fn text(bytes: &[u8]) -> Json {
    String::from_utf8_lossy(bytes).into()
}
