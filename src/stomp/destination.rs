//! Destinations, as in RabbitMQ.

use std::borrow::Cow;
use std::fmt::{self, Display};

use percent_encoding::percent_decode_str;

use super::fault::Fault;
use crate::model::{MAX_SHORT, Parts};

const TOPICS: &str = "amq.topic";
pub const TEMP_QUEUE: &str = "/temp-queue/";
pub const REPLY_QUEUE: &str = "/reply-queue/";

pub enum Destination<'a> {
    /// It is declared first.
    Queue(Cow<'a, str>),
    Existing(Cow<'a, str>),
    Topic(Cow<'a, str>),
    /// With a key.
    Exchange(Cow<'a, str>, Cow<'a, str>),
}

impl<'a> Destination<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let invalid = |why: &str| Fault::new("Invalid destination", format_args!("'{text}' {why}"));
        let name = |part: &'a str| match percent_decode_str(part).decode_utf8() {
            _ if part.contains('/') => Err(invalid("has too many parts (a slash in a name is written %2F)")),
            Ok(name) if name.len() <= MAX_SHORT && !name.contains(['\r', '\n']) => Ok(name),
            _ => Err(invalid("has a part that is not one line of UTF-8, of up to 255 bytes")),
        };
        let filled = |part: &'a str| if part.is_empty() { Err(invalid("lacks a name")) } else { name(part) };
        let Some(path) = text.strip_prefix('/') else { return filled(text).map(Self::Queue) };
        match path.split_once('/').unwrap_or((path, "")) {
            ("queue", rest) => filled(rest).map(Self::Queue),
            ("topic", rest) => filled(rest).map(Self::Topic),
            ("exchange", rest) => {
                let (exchange, key) = rest.split_once('/').unwrap_or((rest, ""));
                Ok(Self::Exchange(filled(exchange)?, name(key)?))
            }
            ("amq", rest) if rest.starts_with("queue/") => {
                filled(&rest["queue/".len()..]).map(Self::Existing)
            }
            // It has come in a reply-to, which is not encoded.
            ("reply-queue", rest) if rest.len() <= MAX_SHORT => Ok(Self::Existing(rest.into())),
            ("temp-queue", _) => {
                Err(invalid("is only for reply-to, and its replies come without a subscription"))
            }
            _ => {
                let kinds = "/queue, /topic, /exchange, /amq/queue, /temp-queue and /reply-queue";
                Err(Fault::new(
                    "Unknown destination",
                    format_args!("'{text}' is not a destination: there are {kinds}"),
                ))
            }
        }
    }

    /// The exchange and the key.
    pub fn route(&self) -> (&str, &str) {
        match self {
            Self::Queue(name) | Self::Existing(name) => ("", name),
            Self::Topic(key) => (TOPICS, key),
            Self::Exchange(name, key) => (name, key),
        }
    }
}

/// Where a message was sent.
pub struct Origin<'a>(pub Parts<'a>);

impl Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encode = |name| match String::from_utf8_lossy(name) {
            name if name.contains(['%', '/']) => name.replace('%', "%25").replace('/', "%2F").into(),
            name => name,
        };
        match (&*encode(self.0.exchange), encode(self.0.routing_key)) {
            ("", queue) => write!(f, "/queue/{queue}"),
            (TOPICS, key) => write!(f, "/topic/{key}"),
            (exchange, key) if key.is_empty() => write!(f, "/exchange/{exchange}"),
            (exchange, key) => write!(f, "/exchange/{exchange}/{key}"),
        }
    }
}
