//! Making a message, whose body may come in parts.

use std::iter;
use std::sync::LazyLock;

use bytes::BufMut;
use memchr::memmem::Finder;

use super::*;
use crate::model::put_long;

fn has_copies(headers: Table<'_>) -> bool {
    // Both names end in the same letters, and a search for those is far quicker than a walk.
    static LETTERS: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(CC));
    LETTERS.find(headers.as_bytes()).is_some() && (headers.get(CC).is_some() || headers.get(BCC).is_some())
}

/// A message whose body is still arriving.
pub struct Draft {
    bytes: Blank,
    filled: usize,
    missing: usize,
}

impl Draft {
    /// `properties` is the parsed form of those in `parts`, whose body is as much as has arrived. The names
    /// are short strings.
    #[inline(always)]
    pub fn new(parts: Parts<'_>, properties: &Properties<'_>, body_size: usize) -> Result<Self, Refusal> {
        let notes = Notes::of(properties)?;
        match properties.headers {
            Some(headers) if has_copies(headers) || Schedule::may_be_in(headers) => {
                Self::with_instructions(notes, parts, properties, body_size)
            }
            _ => Ok(Self::start(notes, parts, body_size)),
        }
    }

    /// For a message whose headers may ask for copies or a schedule.
    #[inline(never)]
    fn with_instructions(
        notes: Notes,
        parts: Parts<'_>,
        properties: &Properties<'_>,
        body_size: usize,
    ) -> Result<Self, Refusal> {
        let (headers, mut copies) = (properties.headers.unwrap_or_default(), parts.copies.to_buf());
        let notes = Notes { schedule: Schedule::of(headers)?, ..notes };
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

    #[inline(always)]
    pub(super) fn start(notes: Notes, parts: Parts<'_>, body_size: usize) -> Self {
        let Parts { exchange, routing_key, copies, properties, body } = parts;
        let (scheduled, due) = match notes.schedule {
            None => (0, None),
            Some(Schedule::After(wait)) => (IS_DUE_AFTER, Some(wait.as_micros() as u64)),
            Some(Schedule::At(time)) => (IS_DUE_AT, Some(time.0)),
        };
        let timed = scheduled | flag(HAS_TTL, notes.ttl.is_some());
        let (copied, copies_size) =
            if copies.is_empty() { (0, 0) } else { (HAS_COPIES, 4 + copies.as_bytes().len()) };
        let before_body =
            HEAD + times_size(timed) + copies_size + exchange.len() + routing_key.len() + properties.len();

        let mut bytes = blank(before_body + body_size.min(FIRST_ROOM).max(body.len()));
        let mut out = &mut bytes[..];
        out.put_slice(&[
            notes.flags | timed | copied,
            notes.priority,
            exchange.len() as u8,
            routing_key.len() as u8,
        ]);
        out.put_u32(body_size as u32);
        if let Some(ttl) = notes.ttl {
            out.put_u64(ttl.as_millis() as u64);
        }
        if let Some(due) = due {
            out.put_u64(due);
        }
        if !copies.is_empty() {
            put_long(&mut out, copies.as_bytes());
        }
        out.put_slice(exchange);
        out.put_slice(routing_key);
        out.put_slice(properties);
        out.put_slice(body);
        Self { bytes, filled: before_body + body.len(), missing: body_size - body.len() }
    }

    /// How many bytes of the body are still to come.
    pub fn missing(&self) -> usize {
        self.missing
    }

    /// The memory that it takes so far.
    pub fn room(&self) -> usize {
        self.bytes.len()
    }

    /// Adds to the body at most [`missing`](Self::missing) bytes.
    #[inline]
    pub fn append(&mut self, part: &[u8]) {
        if self.bytes.len() - self.filled < part.len() {
            // In quarters of the whole, so that the last copy is a small one.
            let sizes = iter::successors(Some(self.filled + self.missing), |size| Some(size / 4));
            let size = sizes.take_while(|size| *size >= self.filled + part.len()).last();
            let mut larger = blank(size.expect("no more than is missing is appended"));
            larger[..self.filled].copy_from_slice(&self.bytes[..self.filled]);
            self.bytes = larger;
        }
        self.bytes[self.filled..][..part.len()].copy_from_slice(part);
        (self.filled, self.missing) = (self.filled + part.len(), self.missing - part.len());
    }

    #[inline]
    pub fn finish(self) -> Message {
        debug_assert_eq!(self.missing, 0);
        Message(self.bytes.shareable())
    }
}
