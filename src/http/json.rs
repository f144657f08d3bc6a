//! Request bodies, and field tables as JSON.

use serde_json::{Map, Value as Json, json};

use super::error::{ApiError, Result};
use crate::model::{ArrayBuf, MAX_SHORT, Table, TableBuf, Value};

fn bad(reason: impl Into<String>) -> ApiError {
    ApiError::BadRequest(reason.into())
}

/// Checks that `text` fits where AMQP would carry it.
pub fn short<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.len() <= MAX_SHORT {
        Ok(text)
    } else {
        Err(bad(format!("{what} is at most {MAX_SHORT} bytes long")))
    }
}

/// A JSON object, whatever the content type says. An empty body is an empty object.
pub struct Body(Map<String, Json>);

impl Body {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes })
            .map(Self)
            .map_err(|_| bad("not_json"))
    }

    /// False unless it is given. Tools send both booleans and their names.
    pub fn flag(&self, key: &str) -> Result<bool> {
        match self.0.get(key) {
            None => Ok(false),
            Some(Json::Bool(flag)) => Ok(*flag),
            Some(other) => other
                .as_str()
                .and_then(|text| text.parse().ok())
                .ok_or_else(|| bad(format!("'{key}' must be true or false"))),
        }
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        let text = self
            .0
            .get(key)
            .map(|value| value.as_str().ok_or_else(|| bad(format!("'{key}' must be a string"))));
        text.map(|text| short(key, text?)).transpose()
    }

    pub fn arguments(&self) -> Result<TableBuf> {
        let table = match self.0.get("arguments") {
            Some(Json::Object(fields)) => to_table(fields)?,
            // An empty list is how some languages write an empty map.
            Some(Json::Array(items)) if items.is_empty() => TableBuf::default(),
            None | Some(Json::Null) => TableBuf::default(),
            Some(_) => return Err(bad("'arguments' must be an object")),
        };
        Table::parse(table.as_table().as_bytes()).map_err(|cause| bad(cause.0))?;
        Ok(table)
    }
}

fn to_table(fields: &Map<String, Json>) -> Result<TableBuf> {
    let mut table = TableBuf::default();
    for (key, json) in fields {
        let key = short("an argument's name", key)?;
        with_value(json, &mut |value| table.push(key, value))?;
    }
    Ok(table)
}

fn with_value(json: &Json, take: &mut dyn FnMut(Value<'_>)) -> Result<()> {
    match json {
        Json::Null => return Err(bad("null_not_allowed")),
        Json::Bool(flag) => take(Value::Bool(*flag)),
        Json::Number(number) => {
            take(number.as_i64().map_or(Value::F64(number.as_f64().unwrap_or(f64::NAN)), Value::I64))
        }
        Json::String(text) => take(Value::text(text)),
        Json::Object(fields) => take(Value::Table(to_table(fields)?.as_table())),
        Json::Array(items) => {
            let mut array = ArrayBuf::default();
            items.iter().try_for_each(|item| with_value(item, &mut |value| array.push(value)))?;
            take(Value::Array(array.as_array()));
        }
    }
    Ok(())
}

pub fn from_table(table: Table<'_>) -> Json {
    table.iter().map(|(key, value)| (String::from_utf8_lossy(key), from_value(value))).collect()
}

fn from_value(value: Value<'_>) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Text(bytes) | Value::Bytes(bytes) => json!(String::from_utf8_lossy(bytes)),
        Value::Timestamp(seconds) => json!(seconds),
        Value::Decimal { scale, digits } => json!(f64::from(digits) / 10_f64.powi(scale.into())),
        Value::Array(array) => array.iter().map(from_value).collect(),
        Value::Table(table) => from_table(table),
        number => number.as_integer().map_or_else(|| json!(number.as_float()), Json::from),
    }
}
