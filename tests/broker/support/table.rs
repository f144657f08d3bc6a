//! Field tables written and compared as JSON.

use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};

/// `table! { "x-max-priority": 9 }`
macro_rules! table {
    ($($fields:tt)*) => {
        $crate::support::from_json(&serde_json::json!({ $($fields)* }))
    };
}
pub(crate) use table;

pub fn from_json(object: &Value) -> FieldTable {
    let mut table = FieldTable::default();
    for (key, value) in object.as_object().unwrap() {
        table.insert(key.as_str().into(), value_from_json(value));
    }
    table
}

fn value_from_json(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Number(number) if number.is_f64() => AMQPValue::Double(number.as_f64().unwrap()),
        Value::Number(number) => AMQPValue::LongLongInt(number.as_i64().unwrap()),
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Array(items) => {
            AMQPValue::FieldArray(Vec::from_iter(items.iter().map(value_from_json)).into())
        }
        Value::Object(_) => AMQPValue::FieldTable(from_json(value)),
    }
}

/// Every timestamp reads as `"a timestamp"`, so that the result does not depend on the clock.
pub fn to_json(table: &FieldTable) -> Value {
    table.into_iter().map(|(key, value)| (key.as_str(), value_to_json(value))).collect()
}

fn value_to_json(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::Boolean(flag) => json!(flag),
        AMQPValue::LongLongInt(number) => json!(number),
        AMQPValue::LongString(text) => json!(text.to_string()),
        AMQPValue::Timestamp(_) => json!("a timestamp"),
        AMQPValue::FieldArray(array) => array.into_iter().map(value_to_json).collect(),
        AMQPValue::FieldTable(table) => to_json(table),
        other => json!(format!("{other:?}")),
    }
}
