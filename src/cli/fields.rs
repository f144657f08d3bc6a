//! `K=V` pairs, for `--arg`, `--header` and policies: how a value gets its type, and how pairs become a table.

use serde_json::{Map, Value as Json};

use super::error::{Context, Result, error};
use super::values;
use crate::model::{DELIVER_AFTER, DELIVER_AT, FILTER_VALUE, MESSAGE_KEY, TableBuf};

pub type Field = (String, Json);

/// Arguments and keys of policies, without their `x-`, that name an exchange.
const EXCHANGES: [&str; 2] = ["alternate-exchange", "dead-letter-exchange"];
/// Others that hold a name, even one that looks like a number.
const NAMES: [&str; 3] = ["dead-letter-routing-key", "hash-header", "hash-property"];
/// Those in milliseconds, which may be given with a unit instead.
const DURATIONS: [&str; 7] = [
    "consumer-timeout",
    "deduplication-window",
    "delayed-retry-max",
    "delayed-retry-min",
    "expires",
    "message-ttl",
    "tombstone-ttl",
];
/// Those in bytes, likewise.
const SIZES: [&str; 2] = ["max-length-bytes", "stream-max-segment-size-bytes"];
/// Those that may have a fraction, however it is written.
const FRACTIONS: [&str; 2] = ["delayed-retry-multiplier", "max-delivery-rate"];

pub fn header(pair: &str) -> Result<Field> {
    let (key, text) = split(pair)?;
    let value = match (key.as_str(), typed(text)) {
        (MESSAGE_KEY | FILTER_VALUE | "x-deduplication-header", value) => {
            value.as_str().unwrap_or(text).into()
        }
        (DELIVER_AFTER | "x-delay", value) if value == text => values::ttl(text)?.into(),
        (DELIVER_AT, value) if value == text => values::moment(text)?.into(),
        (_, value) => value,
    };
    if key == "x-delay" && value.as_u64() > Some(u32::MAX.into()) {
        return Err(error!(
            "an exchange does not hold a message with an x-delay over 49 days (use {DELIVER_AFTER})"
        ));
    }
    Ok((key, value))
}

/// A header to look for, whose type does not matter.
pub fn header_text(pair: &str) -> Result<Field> {
    let (key, text) = split(pair)?;
    Ok((key, typed(text).as_str().unwrap_or(text).into()))
}

pub fn argument(pair: &str) -> Result<Field> {
    let (key, text) = split(pair)?;
    let setting = key.strip_prefix("x-").unwrap_or(&key);
    let value = match typed(text) {
        value if EXCHANGES.contains(&setting) => {
            values::target_exchange(value.as_str().unwrap_or(text))?.into()
        }
        value if NAMES.contains(&setting) => value.as_str().unwrap_or(text).into(),
        Json::String(text) if DURATIONS.contains(&setting) => values::ttl(&text)?.into(),
        Json::String(text) if SIZES.contains(&setting) => values::size(&text)?.into(),
        Json::String(text) if setting == "max-age" => values::interval(&text)?.into(),
        Json::String(text) if FRACTIONS.contains(&setting) => values::number(&text)?.into(),
        value => value,
    };
    Ok((key, value))
}

fn split(pair: &str) -> Result<(String, &str)> {
    match pair.split_once('=') {
        Some((key, text)) if !key.is_empty() && key.trim() == key => {
            Ok((values::short(key).context("the key is too long")?, text))
        }
        _ => Err(error!("write it as KEY=VALUE, with no spaces around the key")),
    }
}

/// JSON where `text` is JSON, else text. A number must read back as it was typed, so that `1.10`, `1e5`
/// and a long serial number stay what they are.
fn typed(text: &str) -> Json {
    match text.parse() {
        Ok(Json::Number(number)) if number.to_string() != text => text.into(),
        Ok(Json::Number(number)) if number.is_u64() && !number.is_i64() => text.into(),
        Ok(Json::Null) | Err(_) => text.into(),
        Ok(value) => value,
    }
}

/// Those of a command's flags that are not null.
pub fn given<const N: usize>(flags: [(&str, Json); N]) -> impl Iterator<Item = Field> {
    flags.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value))
}

/// Gathers fields, of which no two may have the same key.
pub fn to_map(fields: impl IntoIterator<Item = Field>) -> Result<Map<String, Json>> {
    let mut map = Map::new();
    for (key, value) in fields {
        if map.contains_key(&key) {
            return Err(error!("'{key}' is set twice (give it once)"));
        }
        map.insert(key, value);
    }
    Ok(map)
}

pub fn to_table(map: &Map<String, Json>) -> Result<TableBuf> {
    TableBuf::from_json(map).map_err(|cause| error!("{cause}"))
}

/// The pairs of a JSON object, as `--arg` takes them.
pub fn spell(object: &Json) -> String {
    let pairs = object.as_object().into_iter().flatten().map(|(key, value)| match value {
        Json::String(text) if typed(text) == *value && !text.is_empty() && !text.contains(' ') => {
            format!("{key}={text}")
        }
        _ => format!("{key}={value}"),
    });
    pairs.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_json_or_else_text() {
        for (text, value) in [("7", json!(7)), ("-1.5", json!(-1.5)), ("true", json!(true))] {
            assert_eq!(typed(text), value);
        }
        assert_eq!(typed(r#""7""#), json!("7"));
        assert_eq!(typed(r#"["a", {"b": 1}]"#), json!(["a", { "b": 1 }]));
        for text in ["", "eu", "007", "1.10", "1e5", "+1", "9223372036854775808", "null", "True", "[a]"] {
            assert_eq!(typed(text), json!(text));
        }
    }

    #[test]
    fn known_arguments_take_the_type_that_the_broker_wants() {
        let value = |pair| argument(pair).unwrap().1;
        assert_eq!(value("x-dead-letter-routing-key=123"), json!("123"));
        assert_eq!(value(r#"x-dead-letter-routing-key="123""#), json!("123"));
        assert_eq!(value("alternate-exchange=7"), json!("7"));
        assert_eq!(value("x-dead-letter-exchange=amq.default"), json!(""));
        assert_eq!(value("x-message-ttl=1m"), json!(60_000));
        assert_eq!(value("x-message-ttl=250"), json!(250));
        assert_eq!(value("x-delayed-retry-min=2s"), json!(2000));
        assert_eq!(value("deduplication-window=1h"), json!(3_600_000));
        assert_eq!(value("x-delayed-retry-multiplier=1.50"), json!(1.5));
        assert_eq!(value("max-delivery-rate=.5"), json!(0.5));
        assert_eq!(value("x-tombstone-ttl=1h"), json!(3_600_000));
        for (pair, age) in [("max-age=7d", "7D"), ("x-max-age=1h30m", "90m"), ("x-max-age=24h", "24h")] {
            assert_eq!(value(pair), json!(age));
        }
        assert_eq!(value("x-max-length-bytes=1GiB"), json!(1 << 30));
        assert_eq!(value("stream-max-segment-size-bytes=1MB"), json!(1_000_000));
        assert_eq!(value("other=a=b"), json!("a=b"));
    }

    #[test]
    fn known_headers_take_the_type_that_the_broker_wants() {
        let value = |pair| header(pair).unwrap().1;
        assert_eq!(value("x-deliver-after=1m"), json!(60_000));
        assert_eq!(value("x-delay=250"), json!(250));
        assert_eq!(value(r#"x-delay="250""#), json!("250"));
        assert_eq!(value("x-deliver-at=1970-01-02T00:00:00.5Z"), json!(86_400_500));
        assert_eq!(value("x-deliver-at=7"), json!(7));
        assert_eq!(value("x-message-key=7"), json!("7"));
        assert_eq!(value("x-stream-filter-value=7"), json!("7"));
        assert_eq!(value("x-deduplication-header=true"), json!("true"));
    }

    #[test]
    fn capital_m_is_months_only_where_rabbitmq_says_so() {
        assert_eq!(argument("x-max-age=5M").unwrap().1, json!("5M"));
        for refused in
            [argument("x-message-ttl=5M"), argument("x-max-age=1h30M"), header("x-deliver-after=5M")]
        {
            assert!(refused.unwrap_err().0.contains("lower case"));
        }
    }

    #[test]
    fn what_a_table_cannot_hold_is_refused() {
        let refusal = |text: &str| to_table(&to_map([("k".into(), typed(text))]).unwrap()).unwrap_err().0;
        assert!(refusal(&format!(r#"{{"{}": 1}}"#, "k".repeat(256))).contains("255"));
        assert!(refusal(&format!("{}{}", "[".repeat(110), "]".repeat(110))).contains("100 deep"));
        assert!(refusal("[9223372036854775808]").contains("too large"));
    }
}
