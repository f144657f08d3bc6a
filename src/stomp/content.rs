//! A SEND as a message, and a message as the headers of a MESSAGE.

use super::codec::{Frame, Head};
use super::destination::REPLY_QUEUE;
use super::fault::Fault;
use crate::model::{ArrayBuf, BCC, CC, MAX_SHORT, Message, PERSISTENT, Properties, TableBuf, Value};

/// These are about the frame, and so are neither stored nor taken from a message's own headers.
const OF_FRAMES: [&str; 8] = [
    "ack",
    "content-length",
    "destination",
    "message-id",
    "receipt",
    "redelivered",
    "subscription",
    "transaction",
];

macro_rules! texts {
    ($($header:literal $property:ident,)*) => {
        const PROPERTIES: &[&str] = &["persistent", "priority", "reply-to", "timestamp", $($header),*];

        fn read_texts<'a>(frame: &'a Frame<'_>) -> Result<Properties<'a>, Fault> {
            Ok(Properties { $($property: short(frame, $header)?,)* ..Properties::default() })
        }

        fn write_texts(properties: &Properties<'_>, head: &mut Head) {
            $(properties.$property.into_iter().for_each(|text| head.put($header, String::from_utf8_lossy(text)));)*
        }
    };
}

texts! {
    "content-type" content_type,
    "content-encoding" content_encoding,
    "correlation-id" correlation_id,
    "expiration" expiration,
    "amqp-message-id" message_id,
    "type" kind,
    "user-id" user_id,
    "app-id" app_id,
}

pub fn short<'a>(frame: &'a Frame<'_>, name: &str) -> Result<Option<&'a [u8]>, Fault> {
    match frame.get(name) {
        Some(long) if long.len() > MAX_SHORT => Err(Fault::header(name, long, "of at most 255 bytes")),
        short => Ok(short.map(str::as_bytes)),
    }
}

fn is_own(name: &str) -> bool {
    !OF_FRAMES.contains(&name) && !PROPERTIES.contains(&name)
}

/// Those that are no property, in order of name.
pub fn headers(frame: &Frame<'_>) -> Result<TableBuf, Fault> {
    let mut headers = TableBuf::default();
    for (name, value) in frame.headers.iter().filter(|(name, _)| is_own(name)) {
        match &**name {
            long if long.len() > MAX_SHORT => {
                return Err(Fault::new("Invalid header", "a name is longer than 255 bytes"));
            }
            CC | BCC => headers.push(
                name.as_bytes(),
                Value::Array(ArrayBuf::from_iter(value.split(',').map(Value::text)).as_array()),
            ),
            _ => headers.push(name.as_bytes(), Value::text(value)),
        }
    }
    Ok(headers.as_table().sorted())
}

/// All but `reply-to` and the headers.
pub fn properties<'a>(frame: &'a Frame<'_>) -> Result<Properties<'a>, Fault> {
    if frame.get("message-id").is_some() {
        return Err(Fault::new(
            "Invalid header",
            "'message-id' is the broker's to give: a sender has 'amqp-message-id'",
        ));
    }
    Ok(Properties {
        delivery_mode: (frame.flag("persistent")? == Some(true)).then_some(PERSISTENT),
        priority: frame.parse("priority", "from 0 to 255")?,
        timestamp: frame.parse("timestamp", "a whole number")?,
        ..read_texts(frame)?
    })
}

/// Headers that `is_given` already are left out, and so are those that nest.
pub fn write(message: &Message, head: &mut Head, is_given: impl Fn(&str) -> bool) {
    let properties = message.properties();
    write_texts(&properties, head);
    if let Some(address) = properties.reply_to.map(String::from_utf8_lossy) {
        head.put(
            "reply-to",
            format_args!("{}{address}", if address.starts_with('/') { "" } else { REPLY_QUEUE }),
        );
    }
    properties.delivery_mode.into_iter().for_each(|mode| head.put("persistent", mode == PERSISTENT));
    properties.priority.into_iter().for_each(|priority| head.put("priority", priority));
    properties.timestamp.into_iter().for_each(|timestamp| head.put("timestamp", timestamp));
    for (name, value) in properties.headers.unwrap_or_default().iter() {
        let name = String::from_utf8_lossy(name);
        if !name.is_empty()
            && is_own(&name)
            && !is_given(&name)
            && !matches!(value, Value::Array(_) | Value::Table(_) | Value::Void)
        {
            head.put(&name, value);
        }
    }
    head.put("content-length", message.body_size());
}
