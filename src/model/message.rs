//! A message: one immutable allocation, the same in memory, in the journal and in runs.
//!
//! ```text
//! flags  priority  exchange size  key size  properties size  [ttl]  exchange  key  properties  body
//!   1       1            1           1            4           [8]
//! ```
//!
//! The head notes the few properties that the broker acts on, so they are never parsed again.

use std::time::Duration;

use bytes::{BufMut, Bytes};

use super::{Cursor, Malformed, PERSISTENT, Properties, Refusal, Table, Timestamp};

/// The largest body that the broker accepts.
pub const MAX_BODY: usize = 128 << 20;

const HEAD: usize = 8;
const TTL: usize = 8;

const IS_PERSISTENT: u8 = 1;
const HAS_TTL: u8 = 1 << 1;
/// The broker wrote the `x-death` header. One that a client sent is only data.
const HAS_DIED: u8 = 1 << 2;

/// A body is given room as it arrives, from this much, so announcing one reserves little.
const FIRST_ROOM: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(Bytes);

/// The parts of a message that travel to a consumer.
#[derive(Clone, Copy, Debug)]
pub struct Parts<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

impl Message {
    /// Takes back what [`as_bytes`](Self::as_bytes) gave.
    pub fn from_bytes(bytes: Bytes) -> Result<Self, Malformed> {
        split(&bytes)?;
        Ok(Self(bytes))
    }

    pub fn as_bytes(&self) -> &Bytes {
        &self.0
    }

    #[inline]
    pub fn parts(&self) -> Parts<'_> {
        split(&self.0).expect("a message is checked when it is made")
    }

    pub fn properties(&self) -> Properties<'_> {
        Properties::parse(self.parts().properties).unwrap_or_default()
    }

    pub fn headers(&self) -> Table<'_> {
        self.properties().headers.unwrap_or_default()
    }

    #[inline]
    pub fn body_size(&self) -> u32 {
        self.parts().body.len() as u32
    }

    pub fn is_persistent(&self) -> bool {
        self.0[0] & IS_PERSISTENT != 0
    }

    pub fn has_died(&self) -> bool {
        self.0[0] & HAS_DIED != 0
    }

    pub fn priority(&self) -> u8 {
        self.0[1]
    }

    #[inline]
    pub fn ttl(&self) -> Option<Duration> {
        let milliseconds = self.0[HEAD..].first_chunk().filter(|_| self.0[0] & HAS_TTL != 0)?;
        Some(Duration::from_millis(u64::from_be_bytes(*milliseconds)))
    }

    /// The same body as a dead letter: addressed anew, with `properties` that tell of its death.
    pub fn to_dead_letter(&self, exchange: &[u8], routing_key: &[u8], properties: Properties<'_>) -> Self {
        let properties = Properties { expiration: None, ..properties };
        let body = self.parts().body;
        let mut draft =
            Draft::with_ttl(exchange, routing_key, &properties.to_bytes(), &properties, None, body.len());
        draft.bytes[0] |= HAS_DIED;
        draft.append(body);
        draft.finish()
    }
}

#[inline]
fn split(bytes: &[u8]) -> Result<Parts<'_>, Malformed> {
    let mut input = Cursor(bytes);
    let [flags, _, exchange, routing_key] = input.array()?;
    let properties = input.u32()?;
    input.take(if flags & HAS_TTL == 0 { 0 } else { TTL })?;
    Ok(Parts {
        exchange: input.take(exchange.into())?,
        routing_key: input.take(routing_key.into())?,
        properties: input.take(properties as usize)?,
        body: input.0,
    })
}

/// A message whose body is still arriving.
#[derive(Debug)]
pub struct Draft {
    bytes: Vec<u8>,
    missing: usize,
}

impl Draft {
    /// `properties` is the parsed form of `raw_properties`. The names are short strings.
    #[inline]
    pub fn new(
        exchange: &[u8],
        routing_key: &[u8],
        raw_properties: &[u8],
        properties: &Properties<'_>,
        body_size: u64,
    ) -> Result<Self, Refusal> {
        if body_size > MAX_BODY as u64 {
            return Err(Refusal::TooLarge { size: body_size, limit: MAX_BODY });
        }
        Ok(Self::with_ttl(
            exchange,
            routing_key,
            raw_properties,
            properties,
            properties.ttl()?,
            body_size as usize,
        ))
    }

    #[inline]
    fn with_ttl(
        exchange: &[u8],
        routing_key: &[u8],
        raw_properties: &[u8],
        properties: &Properties<'_>,
        ttl: Option<Duration>,
        body_size: usize,
    ) -> Self {
        let persistent = if properties.delivery_mode == Some(PERSISTENT) { IS_PERSISTENT } else { 0 };
        let (timed, ttl_size) = if ttl.is_some() { (HAS_TTL, TTL) } else { (0, 0) };
        let priority = properties.priority.unwrap_or(0);
        let before_body = HEAD + ttl_size + exchange.len() + routing_key.len() + raw_properties.len();

        let mut bytes = Vec::with_capacity(before_body + body_size.min(FIRST_ROOM));
        bytes.put_slice(&[persistent | timed, priority, exchange.len() as u8, routing_key.len() as u8]);
        bytes.put_u32(raw_properties.len() as u32);
        if let Some(ttl) = ttl {
            bytes.put_u64(ttl.as_millis() as u64);
        }
        bytes.put_slice(exchange);
        bytes.put_slice(routing_key);
        bytes.put_slice(raw_properties);
        Self { bytes, missing: body_size }
    }

    /// How many bytes of the body are still to come.
    pub fn missing(&self) -> usize {
        self.missing
    }

    /// Adds to the body at most [`missing`](Self::missing) bytes.
    #[inline]
    pub fn append(&mut self, part: &[u8]) {
        if self.bytes.capacity() - self.bytes.len() < part.len() {
            self.bytes.reserve_exact(self.missing.min(part.len() + 3 * self.bytes.len()));
        }
        self.missing -= part.len();
        self.bytes.put_slice(part);
    }

    #[inline]
    pub fn finish(self) -> Message {
        debug_assert_eq!(self.missing, 0);
        Message(self.bytes.into())
    }
}

/// A message in a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queued {
    pub message: Message,
    pub arrived: Timestamp,
}

impl Queued {
    /// When the message's own time to live ends.
    #[inline]
    pub fn deadline(&self) -> Option<Timestamp> {
        self.message.ttl().map(|ttl| self.arrived + ttl)
    }
}

#[cfg(test)]
impl Message {
    pub fn for_test(exchange: &str, routing_key: &str, properties: Properties<'_>, body: &[u8]) -> Self {
        let (exchange, routing_key, raw) =
            (exchange.as_bytes(), routing_key.as_bytes(), properties.to_bytes());
        let mut draft = Draft::new(exchange, routing_key, &raw, &properties, body.len() as u64).unwrap();
        draft.append(body);
        draft.finish()
    }
}
