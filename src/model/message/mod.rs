//! A message: one immutable allocation, the same in memory, in the journal and in runs.
//!
//! ```text
//! flags  priority  exchange size  key size  body size  [ttl]  [due]  [copies]  exchange  key  properties  body
//!   1       1            1           1         4        [8]    [8]
//! ```
//!
//! The head notes the few properties that the broker acts on, so they are never parsed again.

mod draft;

use std::borrow::Cow;
use std::iter;
use std::time::Duration;

pub use draft::Draft;
use triomphe::{Arc, UniqueArc};

use super::{
    Cursor, LaneId, MESSAGE_KEY, Malformed, PERSISTENT, Properties, Refusal, Schedule, Side, TRUNCATED,
    Table, TableBuf, Timestamp, Value, delay,
};

/// The largest body that a broker accepts unless it is set otherwise.
pub const MAX_BODY: usize = 128 << 20;

/// The headers that name further routing keys. Consumers do not see the second.
pub const CC: &str = "CC";
pub const BCC: &str = "BCC";
/// Among a message's copies, other spellings of its routing key. Only a front end can give any.
pub const ALIASES: &str = "aliases";

/// The header that tells a consumer how often the message has been requeued.
pub const DELIVERY_COUNT: &str = "x-delivery-count";

const HEAD: usize = 8;
const TIME: usize = 8;

const IS_PERSISTENT: u8 = 1;
const HAS_TTL: u8 = 1 << 1;
/// The broker wrote the `x-death` header. One that a client sent is only data.
const HAS_DIED: u8 = 1 << 2;
const HAS_COPIES: u8 = 1 << 3;
const IS_DUE_AFTER: u8 = 1 << 4;
const IS_DUE_AT: u8 = 1 << 5;
const HAS_DUE: u8 = IS_DUE_AFTER | IS_DUE_AT;
/// It was in another queue, or a delayed exchange, before.
const WAS_MOVED: u8 = 1 << 6;

/// A body is given room as it arrives, from this much, so announcing one reserves little.
const FIRST_ROOM: usize = 2 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(Arc<[u8]>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Parts<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// The [`CC`] and [`BCC`] headers that it was published with, or its [`ALIASES`].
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

    /// Those of them that its publisher needs a permission for.
    pub fn chosen_keys(self) -> impl Iterator<Item = &'a [u8]> {
        let copies = self.copies.iter().filter(|(name, _)| *name != ALIASES.as_bytes());
        iter::once(self.routing_key)
            .chain(copies.flat_map(|(_, keys)| keys.items()).filter_map(Value::as_text))
    }
}

/// What the head says beside sizes.
#[derive(Clone, Copy)]
struct Notes {
    flags: u8,
    priority: u8,
    ttl: Option<Duration>,
    schedule: Option<Schedule>,
}

impl Notes {
    #[inline(always)]
    fn of(properties: &Properties<'_>) -> Result<Self, Refusal> {
        let flags = flag(IS_PERSISTENT, properties.delivery_mode == Some(PERSISTENT));
        Ok(Self { flags, priority: properties.priority.unwrap_or(0), ttl: properties.ttl()?, schedule: None })
    }
}

#[inline(always)]
fn flag(flag: u8, is_set: bool) -> u8 {
    if is_set { flag } else { 0 }
}

impl Message {
    /// Takes back what [`as_bytes`](Self::as_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        split(bytes).map(|_| Self(bytes.into()))
    }

    /// The same without a copy, for bytes that have been read into [`blank`].
    pub fn from_blank(bytes: Blank) -> Result<Self, Malformed> {
        split(&bytes)?;
        Ok(Self(bytes.shareable()))
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The memory that it takes, with its reference count and the allocator's rounding.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.0.len() + self.0.len() / 8 + 16
    }

    #[inline(always)]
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
        self.0[4..].first_chunk().map_or(0, |size| u32::from_be_bytes(*size))
    }

    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.0[0] & IS_PERSISTENT != 0
    }

    #[inline]
    pub fn has_died(&self) -> bool {
        self.0[0] & HAS_DIED != 0
    }

    #[inline]
    pub fn priority(&self) -> u8 {
        self.0[1]
    }

    #[inline]
    pub fn ttl(&self) -> Option<Duration> {
        let milliseconds = self.0[HEAD..].first_chunk().filter(|_| self.0[0] & HAS_TTL != 0)?;
        Some(Duration::from_millis(u64::from_be_bytes(*milliseconds)))
    }

    /// Whether a crash could put it back where it was before, until its move has committed.
    #[inline]
    pub fn may_have_moved(&self) -> bool {
        self.0[0] & (HAS_DIED | HAS_DUE | WAS_MOVED) != 0
    }

    #[inline]
    pub fn schedule(&self) -> Option<Schedule> {
        let flags = Some(self.0[0]).filter(|flags| flags & HAS_DUE != 0)?;
        let at = HEAD + if flags & HAS_TTL == 0 { 0 } else { TIME };
        let microseconds = u64::from_be_bytes(*self.0[at..].first_chunk()?);
        Some(match flags & IS_DUE_AT {
            0 => Schedule::After(Duration::from_micros(microseconds)),
            _ => Schedule::At(Timestamp(microseconds)),
        })
    }

    /// A header's value, to be compared with others. An empty one is none, as from a variable that is not set.
    pub fn key(&self, header: &str) -> Option<Cow<'_, [u8]>> {
        self.headers().get(header).map(Value::to_key).filter(|key| !key.is_empty())
    }

    /// What a stream partitions and compacts it by. As in Kafka, an empty key is one too.
    pub fn stream_key(&self) -> Option<Cow<'_, [u8]>> {
        self.headers().get(MESSAGE_KEY).filter(|key| *key != Value::Void).map(Value::to_key)
    }

    /// How long a delayed exchange holds it.
    pub fn delay(&self) -> Option<Duration> {
        delay(self.headers())
    }

    fn notes(&self) -> Notes {
        let flags = self.0[0] & (IS_PERSISTENT | HAS_DIED | WAS_MOVED);
        Notes { flags, priority: self.priority(), ttl: self.ttl(), schedule: self.schedule() }
    }

    /// A message that the broker has had before, or has made. No header routes or schedules it.
    pub fn restored(parts: Parts<'_>, persistent: bool, has_died: bool) -> Result<Self, Refusal> {
        let notes = Notes::of(&Properties::parse(parts.properties).unwrap_or_default())?;
        let flags = notes.flags | flag(IS_PERSISTENT, persistent) | flag(HAS_DIED, has_died);
        Ok(Self::build(Notes { flags, ..notes }, parts))
    }

    /// A copy for another queue. If this one kept it `durable`, so will that, whatever its delivery mode.
    pub fn moved(&self, schedule: Option<Schedule>, durable: bool) -> Self {
        let flags = self.notes().flags | WAS_MOVED | flag(IS_PERSISTENT, durable);
        Self::build(Notes { flags, schedule, ttl: self.expiration(), ..self.notes() }, self.parts())
    }

    /// A copy that expires by itself after `ttl`, whatever its properties say.
    pub fn with_ttl(&self, ttl: Duration) -> Self {
        Self::build(Notes { ttl: Some(ttl), ..self.notes() }, self.parts())
    }

    /// The time to live that it was published with.
    pub fn expiration(&self) -> Option<Duration> {
        self.ttl().and_then(|_| self.properties().ttl().ok()?)
    }

    fn build(notes: Notes, parts: Parts<'_>) -> Self {
        Draft::start(notes, parts, parts.body.len()).finish()
    }

    /// A copy with one header set.
    pub fn with_header(&self, key: &str, value: Value<'_>) -> Self {
        self.with_headers(self.headers().with(key, value).as_table())
    }

    pub fn with_headers(&self, headers: Table<'_>) -> Self {
        let headers = Some(headers).filter(|headers| !headers.is_empty());
        let properties = Properties { headers, ..self.properties() }.to_bytes();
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
        let flags = self.notes().flags | HAS_DIED | flag(IS_PERSISTENT, durable);
        Self::build(Notes { flags, ttl: None, schedule: None, ..self.notes() }, parts)
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The memory of a message that is still being filled in.
pub type Blank = UniqueArc<[u8]>;

#[inline]
pub fn blank(size: usize) -> Blank {
    // To copy a few zeros takes a quarter of the time that it takes to collect them.
    static ZEROS: [u8; 2 * FIRST_ROOM] = [0; _];
    let copied = ZEROS.get(..size).and_then(|zeros| Arc::try_unique(zeros.into()).ok());
    copied.unwrap_or_else(|| iter::repeat_n(0, size).collect())
}

#[inline(always)]
fn times_size(flags: u8) -> usize {
    TIME * (usize::from(flags & HAS_TTL != 0) + usize::from(flags & HAS_DUE != 0))
}

#[inline(always)]
fn split(bytes: &[u8]) -> Result<Parts<'_>, Malformed> {
    let mut input = Cursor(bytes);
    let [flags, _, exchange, routing_key] = input.array()?;
    let body_size = input.u32()? as usize;
    input.take(times_size(flags))?;
    Ok(Parts {
        copies: Table::unchecked(if flags & HAS_COPIES == 0 { &[] } else { input.long()? }),
        exchange: input.take(exchange.into())?,
        routing_key: input.take(routing_key.into())?,
        properties: input.take(input.0.len().checked_sub(body_size).ok_or(TRUNCATED)?)?,
        body: input.0,
    })
}

/// A message in a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queued {
    pub message: Message,
    pub arrived: Timestamp,
}

impl Queued {
    /// When the message leaves `lane` by itself: as its own time to live ends, or as it falls due.
    #[inline(always)]
    pub fn deadline(&self, lane: LaneId) -> Option<Timestamp> {
        if lane.holds_until_due() { self.due(lane) } else { self.message.ttl().map(|ttl| self.arrived + ttl) }
    }

    fn due(&self, lane: LaneId) -> Option<Timestamp> {
        match lane.side() {
            Some(Side::Delayed) => self.message.delay().map(|delay| self.arrived + delay),
            _ => self.message.schedule().map(|schedule| schedule.due(self.arrived)),
        }
    }
}

#[cfg(any(test, fuzzing))]
impl Message {
    pub fn for_test(exchange: &str, routing_key: &str, properties: Properties<'_>, body: &[u8]) -> Self {
        let (exchange, routing_key, raw) =
            (exchange.as_bytes(), routing_key.as_bytes(), properties.to_bytes());
        let parts = Parts { exchange, routing_key, properties: &raw, body, ..Parts::default() };
        Draft::new(parts, &properties, body.len()).unwrap().finish()
    }
}
