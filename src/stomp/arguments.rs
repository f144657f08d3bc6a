//! The headers that are arguments of a queue or a consumer. They come as text, and the engine wants them with their types.

use super::codec::Frame;
use super::fault::Fault;
use crate::model::{
    ArrayBuf, CONSUMER_GROUP, MATCH_UNFILTERED, STREAM_FILTER, STREAM_OFFSET, STREAM_PARTITION, TableBuf,
    Value,
};

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Integer,
    Number,
    Flag,
}

const OF_QUEUES: &[(Kind, &[&str])] = &[
    (
        Kind::Text,
        &[
            "x-dead-letter-exchange",
            "x-dead-letter-routing-key",
            "x-dead-letter-strategy",
            "x-delayed-retry-type",
            "x-max-age",
            "x-overflow",
            "x-queue-type",
        ],
    ),
    (
        Kind::Integer,
        &[
            "x-deduplication-window",
            "x-delayed-retry-max",
            "x-delayed-retry-min",
            "x-delivery-limit",
            "x-expires",
            "x-max-length",
            "x-max-length-bytes",
            "x-max-priority",
            "x-message-ttl",
            "x-partitions",
            "x-stream-filter-size-bytes",
            "x-stream-max-segment-size-bytes",
            "x-tombstone-ttl",
        ],
    ),
    (Kind::Number, &["x-delayed-retry-jitter", "x-delayed-retry-multiplier", "x-max-delivery-rate"]),
    (Kind::Flag, &["x-compact", "x-message-deduplication", "x-ordered-by-key", "x-single-active-consumer"]),
];

const OF_CONSUMERS: &[(Kind, &[&str])] = &[
    (Kind::Text, &[CONSUMER_GROUP]),
    (Kind::Integer, &["x-consumer-timeout", "x-priority", STREAM_PARTITION]),
    (Kind::Flag, &[MATCH_UNFILTERED]),
];

fn read(frame: &Frame<'_>, known: &[(Kind, &[&str])]) -> Result<TableBuf, Fault> {
    let mut arguments = TableBuf::default();
    for (kind, name) in known.iter().flat_map(|(kind, names)| names.iter().map(move |name| (kind, *name))) {
        let value = match kind {
            Kind::Text => frame.get(name).map(Value::text),
            Kind::Integer => frame.parse(name, "a whole number")?.map(Value::I64),
            Kind::Number => frame.parse(name, "a number")?.map(Value::F64),
            Kind::Flag => frame.flag(name)?.map(Value::Bool),
        };
        arguments.extend(value.map(|value| (name, value)));
    }
    Ok(arguments)
}

pub fn of_queue(frame: &Frame<'_>) -> Result<TableBuf, Fault> {
    read(frame, OF_QUEUES)
}

pub fn of_consumer(frame: &Frame<'_>) -> Result<TableBuf, Fault> {
    let mut arguments = read(frame, OF_CONSUMERS)?;
    if let Some(values) = frame.get(STREAM_FILTER) {
        arguments.push(
            STREAM_FILTER,
            Value::Array(ArrayBuf::from_iter(values.split(',').map(Value::text)).as_array()),
        );
    }
    if let Some(text) = frame.get(STREAM_OFFSET) {
        let start = match text.split_once('=') {
            Some(("offset", offset)) => offset.parse().map(Value::I64).ok(),
            Some(("timestamp", seconds)) => seconds.parse().map(Value::Timestamp).ok(),
            Some(_) => None,
            None => Some(text.parse().map_or(Value::text(text), Value::I64)),
        };
        let expected = "first, last, next, offset=N, timestamp=SECONDS or an interval such as 1h";
        arguments.push(STREAM_OFFSET, start.ok_or_else(|| Fault::header(STREAM_OFFSET, text, expected))?);
    }
    Ok(arguments)
}
