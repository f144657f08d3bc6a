//! A message: one immutable allocation, the same in memory, in the journal and in runs.
//!
//! ```text
//! flags  priority  exchange size  key size  properties size  [ttl]  [copies]  exchange  key  properties  body
//!   1       1            1           1            4           [8]
//! ```
//!
//! The head notes the few properties that the broker acts on, so they are never parsed again.

use std::iter;
use std::time::Duration;

use bytes::{BufMut, Bytes};

use super::{
    Cursor, Malformed, PERSISTENT, Properties, Refusal, Table, TableBuf, Timestamp, Value, put_long,
};

/// The largest body that a broker accepts unless it is set otherwise.
pub const MAX_BODY: usize = 128 << 20;

/// The headers that name further routing keys. Consumers do not see the second.
pub const CC: &str = "CC";
pub const BCC: &str = "BCC";

const HEAD: usize = 8;
const TTL: usize = 8;

const IS_PERSISTENT: u8 = 1;
const HAS_TTL: u8 = 1 << 1;
/// The broker wrote the `x-death` header. One that a client sent is only data.
const HAS_DIED: u8 = 1 << 2;
const HAS_COPIES: u8 = 1 << 3;

/// A body is given room as it arrives, from this much, so announcing one reserves little.
const FIRST_ROOM: usize = 2 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(Bytes);

#[derive(Clone, Copy, Debug, Default)]
pub struct Parts<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// The [`CC`] and [`BCC`] headers that it was published with.
    pub copies: Table<'a>,
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Parts<'a> {
    /// Every key that the message is routed by.
    #[inline]
    pub fn routing_keys(self) -> impl Iterator<Item = &'a [u8]> {
        let copies = self.copies.iter().flat_map(|(_, keys)| keys.items()).filter_map(Value::as_text);
        iter::once(self.routing_key).chain(copies)
    }
}

/// What the head says beside sizes.
#[derive(Clone, Copy)]
struct Notes {
    flags: u8,
    priority: u8,
    ttl: Option<Duration>,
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

    /// The memory that it takes, with its reference count and the allocator's rounding.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.0.len() + self.0.len() / 8 + 40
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

    fn notes(&self) -> Notes {
        Notes { flags: self.0[0] & (IS_PERSISTENT | HAS_DIED), priority: self.priority(), ttl: self.ttl() }
    }

    fn build(notes: Notes, parts: Parts<'_>) -> Self {
        let mut draft = Draft::start(notes, parts, parts.body.len());
        draft.append(parts.body);
        draft.finish()
    }

    /// A copy with one header set.
    pub fn with_header(&self, key: &str, value: Value<'_>) -> Self {
        let headers = TableBuf::from_iter(iter::once((key.as_bytes(), value)).chain(self.headers().iter()));
        let headers = headers.as_table().sorted();
        let properties = Properties { headers: Some(headers.as_table()), ..self.properties() }.to_bytes();
        Self::build(self.notes(), Parts { properties: &properties, ..self.parts() })
    }

    /// The same body as a dead letter, with `properties` that tell of its death. A `routing_key` replaces
    /// all of its own. If its queue kept it `durable`, so will the next, whatever its delivery mode.
    pub fn to_dead_letter(
        &self,
        exchange: &str,
        routing_key: Option<&str>,
        properties: Properties<'_>,
        durable: bool,
    ) -> Self {
        let properties = Properties { expiration: None, ..properties }.to_bytes();
        let mut parts = Parts { exchange: exchange.as_bytes(), properties: &properties, ..self.parts() };
        if let Some(key) = routing_key {
            (parts.routing_key, parts.copies) = (key.as_bytes(), Table::default());
        }
        let flags = self.notes().flags | HAS_DIED | if durable { IS_PERSISTENT } else { 0 };
        Self::build(Notes { flags, ttl: None, ..self.notes() }, parts)
    }
}

#[inline]
fn split(bytes: &[u8]) -> Result<Parts<'_>, Malformed> {
    let mut input = Cursor(bytes);
    let [flags, _, exchange, routing_key] = input.array()?;
    let properties = input.u32()?;
    input.take(if flags & HAS_TTL == 0 { 0 } else { TTL })?;
    Ok(Parts {
        copies: Table::unchecked(if flags & HAS_COPIES == 0 { &[] } else { input.long()? }),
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
        body_size: usize,
    ) -> Result<Self, Refusal> {
        let flags = if properties.delivery_mode == Some(PERSISTENT) { IS_PERSISTENT } else { 0 };
        let notes = Notes { flags, priority: properties.priority.unwrap_or(0), ttl: properties.ttl()? };
        let parts = Parts { exchange, routing_key, properties: raw_properties, ..Parts::default() };
        match properties.headers {
            Some(headers) if headers.iter().any(|(key, _)| key == CC.as_bytes() || key == BCC.as_bytes()) => {
                Self::with_copies(notes, parts, properties, body_size)
            }
            _ => Ok(Self::start(notes, parts, body_size)),
        }
    }

    #[cold]
    fn with_copies(
        notes: Notes,
        parts: Parts<'_>,
        properties: &Properties<'_>,
        body_size: usize,
    ) -> Result<Self, Refusal> {
        let (headers, mut copies) = (properties.headers.unwrap_or_default(), TableBuf::default());
        for header in [CC, BCC] {
            match headers.get(header) {
                None => {}
                Some(keys @ Value::Array(_)) => copies.push(header, keys),
                Some(other) => return Err(Refusal::InvalidCopies { header, found: other.type_name() }),
            }
        }
        let visible = headers.get(BCC).map(|_| {
            let headers: TableBuf = headers.iter().filter(|(key, _)| *key != BCC.as_bytes()).collect();
            Properties { headers: Some(headers.as_table()), ..*properties }.to_bytes()
        });
        let properties = visible.as_deref().unwrap_or(parts.properties);
        Ok(Self::start(notes, Parts { copies: copies.as_table(), properties, ..parts }, body_size))
    }

    #[inline]
    fn start(notes: Notes, parts: Parts<'_>, body_size: usize) -> Self {
        let Parts { exchange, routing_key, copies, properties, .. } = parts;
        let (timed, ttl_size) = if notes.ttl.is_some() { (HAS_TTL, TTL) } else { (0, 0) };
        let (copied, copies_size) =
            if copies.is_empty() { (0, 0) } else { (HAS_COPIES, 4 + copies.as_bytes().len()) };
        let before_body =
            HEAD + ttl_size + copies_size + exchange.len() + routing_key.len() + properties.len();

        let mut bytes = Vec::with_capacity(before_body + body_size.min(FIRST_ROOM));
        bytes.put_slice(&[
            notes.flags | timed | copied,
            notes.priority,
            exchange.len() as u8,
            routing_key.len() as u8,
        ]);
        bytes.put_u32(properties.len() as u32);
        if let Some(ttl) = notes.ttl {
            bytes.put_u64(ttl.as_millis() as u64);
        }
        if !copies.is_empty() {
            put_long(&mut bytes, copies.as_bytes());
        }
        [exchange, routing_key, properties].into_iter().for_each(|part| bytes.put_slice(part));
        Self { bytes, missing: body_size }
    }

    /// How many bytes of the body are still to come.
    pub fn missing(&self) -> usize {
        self.missing
    }

    /// The memory that it takes so far.
    pub fn room(&self) -> usize {
        self.bytes.capacity()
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

#[cfg(any(test, fuzzing))]
impl Message {
    pub fn for_test(exchange: &str, routing_key: &str, properties: Properties<'_>, body: &[u8]) -> Self {
        let (exchange, routing_key, raw) =
            (exchange.as_bytes(), routing_key.as_bytes(), properties.to_bytes());
        let mut draft = Draft::new(exchange, routing_key, &raw, &properties, body.len()).unwrap();
        draft.append(body);
        draft.finish()
    }
}
