//! Field tables and properties as JSON, for the HTTP API and the command line.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json};

use super::{ArrayBuf, MAX_SHORT, Malformed, Properties, Table, TableBuf, Value};

impl TableBuf {
    pub fn from_json(fields: &Map<String, Json>) -> Result<Self, Malformed> {
        let table = build(fields)?;
        Table::parse(table.as_table().as_bytes())?;
        Ok(table)
    }
}

fn build(fields: &Map<String, Json>) -> Result<TableBuf, Malformed> {
    let mut table = TableBuf::default();
    for (key, json) in fields {
        if key.len() > MAX_SHORT {
            return Err(Malformed("a key is longer than 255 bytes"));
        }
        with_value(json, &mut |value| table.push(key, value))?;
    }
    Ok(table)
}

/// Lends `json` to `put` as a [`Value`], which only borrows what is nested in it.
fn with_value(json: &Json, put: &mut dyn FnMut(Value<'_>)) -> Result<(), Malformed> {
    match json {
        Json::Null => put(Value::Void),
        Json::Bool(flag) => put(Value::Bool(*flag)),
        Json::String(text) => put(Value::text(text)),
        Json::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => put(Value::I64(integer)),
            (_, Some(float)) if number.is_f64() => put(Value::F64(float)),
            _ => return Err(Malformed("a number is too large for an integer (put it in quotes)")),
        },
        Json::Array(items) => {
            let mut array = ArrayBuf::default();
            items.iter().try_for_each(|item| with_value(item, &mut |value| array.push(value)))?;
            put(Value::Array(array.as_array()));
        }
        Json::Object(fields) => put(Value::Table(build(fields)?.as_table())),
    }
    Ok(())
}

impl Table<'_> {
    pub fn to_json(self) -> Json {
        self.iter().map(|(key, value)| (String::from_utf8_lossy(key), value.to_json())).collect()
    }
}

impl Properties<'_> {
    /// Those that are set, by RabbitMQ's names.
    pub fn to_json(self) -> Json {
        let text = |bytes| Json::from(String::from_utf8_lossy(bytes));
        let fields = [
            ("content_type", self.content_type.map(text)),
            ("content_encoding", self.content_encoding.map(text)),
            ("headers", self.headers.map(Table::to_json)),
            ("delivery_mode", self.delivery_mode.map(Json::from)),
            ("priority", self.priority.map(Json::from)),
            ("correlation_id", self.correlation_id.map(text)),
            ("reply_to", self.reply_to.map(text)),
            ("expiration", self.expiration.map(text)),
            ("message_id", self.message_id.map(text)),
            ("timestamp", self.timestamp.map(Json::from)),
            ("type", self.kind.map(text)),
            ("user_id", self.user_id.map(text)),
            ("app_id", self.app_id.map(text)),
            ("cluster_id", self.cluster_id.map(text)),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl Value<'_> {
    pub(super) fn to_json(self) -> Json {
        match self {
            Self::Void => Json::Null,
            Self::Bool(flag) => flag.into(),
            Self::Text(text) => String::from_utf8_lossy(text).into(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            Self::Timestamp(seconds) => seconds.into(),
            Self::Array(array) => array.iter().map(Self::to_json).collect(),
            Self::Table(table) => table.to_json(),
            number => number.as_integer().map_or_else(|| number.as_number().into(), Json::from),
        }
    }
}
