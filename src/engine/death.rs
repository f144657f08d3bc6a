//! The headers that tell a dead letter's history, as RabbitMQ writes them.
//!
//! `x-death` has an entry for each pair of queue and reason, most recent first. A history that a client
//! sent along is only data: it is replaced, so it can neither inflate a count nor pose as a cycle.

use crate::model::{
    ArrayBuf, CC, DELIVERY_COUNT, Death, MAX_SHORT, Message, Name, Parts, Properties, Table, TableBuf,
    Timestamp, Value,
};

const X_DEATH: &str = "x-death";
const FIRST: [&str; 3] = ["x-first-death-reason", "x-first-death-queue", "x-first-death-exchange"];
const LAST: [&str; 3] = ["x-last-death-reason", "x-last-death-queue", "x-last-death-exchange"];

fn reason(death: Death) -> Value<'static> {
    Value::text(match death {
        Death::Rejected => "rejected",
        Death::Expired => "expired",
        Death::Overflow => "maxlen",
        Death::DeliveryLimit => "delivery_limit",
    })
}

fn entries(headers: Table<'_>) -> impl Iterator<Item = Table<'_>> {
    headers.get(X_DEATH).into_iter().flat_map(Value::items).filter_map(Value::as_table)
}

pub fn has_history(message: &Message) -> bool {
    entries(message.headers()).next().is_some()
}

/// The headers of `message` once it has died in `queue`.
pub fn record(message: &Message, queue: &str, death: Death, now: Timestamp) -> TableBuf {
    let (headers, parts) = (message.headers(), message.parts());
    let (reason, queue, exchange) = (reason(death), Value::text(queue), Value::Text(parts.exchange));
    let history = || entries(headers).filter(|_| message.has_died());
    let is_repeat =
        |entry: &Table<'_>| entry.get("queue") == Some(queue) && entry.get("reason") == Some(reason);

    let latest = match history().find(is_repeat) {
        Some(earlier) => {
            let count = earlier.get("count").and_then(Value::as_integer).unwrap_or(0).saturating_add(1);
            earlier
                .iter()
                .map(|(key, value)| (key, if key == b"count" { Value::I64(count) } else { value }))
                .collect()
        }
        None => {
            let open_copies =
                parts.copies.get(CC).into_iter().flat_map(Value::items).filter(|key| key.as_text().is_some());
            let keys: ArrayBuf = [Value::Text(parts.routing_key)].into_iter().chain(open_copies).collect();
            let expiration = message.expiration().map(|ttl| ttl.as_millis().to_string());
            let mut entry = TableBuf::from_iter(
                expiration.as_deref().map(|ttl| ("original-expiration", Value::text(ttl))),
            );
            entry.extend([
                ("count", Value::I64(1)),
                ("reason", reason),
                ("queue", queue),
                ("time", Value::Timestamp(now.unix_seconds())),
                ("exchange", exchange),
                ("routing-keys", Value::Array(keys.as_array())),
            ]);
            entry
        }
    };
    let others = history().filter(|entry| !is_repeat(entry));
    let deaths: ArrayBuf = [latest.as_table()].into_iter().chain(others).map(Value::Table).collect();

    let mut merged = TableBuf::from_iter([(X_DEATH, Value::Array(deaths.as_array()))]);
    merged.extend(LAST.into_iter().zip([reason, queue, exchange]));
    merged.extend(FIRST.into_iter().zip([reason, queue, exchange]).filter(|_| !message.has_died()));
    merged.extend(headers.iter());
    merged.as_table().sorted()
}

/// The queue where a dead letter died last, and the message as it was there, with no history.
pub fn undo(letter: &Message) -> Option<(Name, Message)> {
    let (headers, parts) = (letter.headers(), letter.parts());
    let death = entries(headers).next().filter(|_| letter.has_died())?;
    let short = |value: Option<Value<'_>>| {
        value?.as_text().filter(|text| text.len() <= MAX_SHORT).map(<[u8]>::to_vec)
    };
    let queue = String::from_utf8(short(death.get("queue"))?).ok()?;
    let exchange = short(death.get("exchange"));
    let routing_key = short(death.get("routing-keys").and_then(|keys| keys.items().next()));
    let expiration = short(death.get("original-expiration"));

    let is_history = |key: &[u8]| {
        FIRST.iter().chain(&LAST).chain(&[X_DEATH, DELIVERY_COUNT]).any(|name| name.as_bytes() == key)
    };
    let headers: TableBuf = headers.iter().filter(|(key, _)| !is_history(key)).collect();
    let headers = Some(headers.as_table()).filter(|headers| !headers.is_empty());
    let properties =
        Properties { headers, expiration: expiration.as_deref(), ..letter.properties() }.to_bytes();
    let parts = Parts {
        exchange: exchange.as_deref().unwrap_or(parts.exchange),
        routing_key: routing_key.as_deref().unwrap_or(parts.routing_key),
        properties: &properties,
        ..parts
    };
    Some((queue.into(), Message::restored(parts, letter.is_persistent(), false).ok()?))
}

/// Whether going to `queue` would close a circle in which no consumer ever saw and rejected the message.
pub fn is_cycle(headers: Table<'_>, queue: &str) -> bool {
    let mut automatic =
        entries(headers).take_while(|entry| entry.get("reason") != Some(reason(Death::Rejected)));
    automatic.any(|entry| entry.get("queue") == Some(Value::text(queue)))
}
