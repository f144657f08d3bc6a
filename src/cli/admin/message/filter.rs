//! The flags that choose messages.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Map, Value as Json, json};

use crate::cli::error::Result;
use crate::cli::fields::{self, Field};
use crate::cli::values;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Filters, all of which must match")]
pub struct Filter {
    /// In one of these states; repeatable, or with commas
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    #[arg(value_parser = ["ready", "retrying", "scheduled", "unacked"])]
    states: Vec<String>,
    /// With this message-id
    #[arg(long, value_parser = values::short)]
    id: Option<String>,
    /// With this routing key
    #[arg(long, value_parser = values::short)]
    key: Option<String>,
    /// With this header, compared as text; repeatable
    #[arg(long = "header", value_name = "K=V", value_parser = fields::header_text)]
    headers: Vec<Field>,
    /// With this text in the body
    // An empty text, as from a variable that is not set, would choose every message.
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    contains: Option<String>,
    /// At one of these positions, as `queue peek` shows them; repeatable, or with commas
    #[arg(long = "position", value_name = "POSITION", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    positions: Vec<String>,
    /// Stop after N messages
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// As the API takes it, but for the count, which differs from page to page.
    pub fn to_json(&self) -> Result<Json> {
        let fields = [
            ("states", json!(self.states)),
            ("message_id", json!(self.id)),
            ("routing_key", json!(self.key)),
            ("headers", fields::to_map(self.headers.clone())?.into()),
            ("body_contains", json!(self.contains)),
            ("positions", json!(self.positions)),
        ];
        let given =
            fields.into_iter().filter(|(_, value)| ![json!(null), json!([]), json!({})].contains(value));
        Ok(given.map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>().into())
    }
}
