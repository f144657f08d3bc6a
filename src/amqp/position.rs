//! The headers that tell a stream's consumer where a message stands. They are spliced into its properties as it is
//! sent, so that all consumers share one copy of it.

use bytes::BufMut;
use memchr::memmem;

use crate::model::{
    Cursor, Malformed, PartitionNumber, STREAM_OFFSET, STREAM_PARTITION, Sequence, Table, TableBuf, Value,
};

/// The flags of the two short strings that come before the headers, and that of the headers.
const BEFORE_HEADERS: [u16; 2] = [1 << 15, 1 << 14];
const HEADERS: u16 = 1 << 13;

pub struct Stamper {
    /// The two headers. The offset is last, so only the last bytes change.
    stamp: Vec<u8>,
    properties: Vec<u8>,
}

impl Stamper {
    pub fn new(partition: PartitionNumber) -> Self {
        let stamp = [(STREAM_PARTITION, Value::I64(partition.into())), (STREAM_OFFSET, Value::I64(0))];
        Self { stamp: TableBuf::from_iter(stamp).as_table().as_bytes().into(), properties: Vec::new() }
    }

    /// A stored message's `properties`, with the two headers in place of any that it was published with.
    #[inline]
    pub fn stamp(&mut self, properties: &[u8], offset: Sequence) -> &[u8] {
        let (flags, before, headers, after) = split(properties).unwrap_or_default();
        let others = without_position(headers);
        let headers = others.as_ref().map_or(headers, |others| others.as_table().as_bytes());
        let out = &mut self.properties;
        out.clear();
        out.put_u16(flags | HEADERS);
        out.put_slice(before);
        out.put_u32((headers.len() + self.stamp.len()) as u32);
        out.put_slice(headers);
        out.put_slice(&self.stamp[..self.stamp.len() - size_of::<u64>()]);
        out.put_u64(offset.0);
        out.put_slice(after);
        out
    }
}

/// The flags, and the bytes before, in and after the headers.
type Split<'a> = (u16, &'a [u8], &'a [u8], &'a [u8]);

#[inline]
fn split(properties: &[u8]) -> Result<Split<'_>, Malformed> {
    let mut input = Cursor(properties);
    let (flags, fields) = (input.u16()?, input.0);
    BEFORE_HEADERS.iter().filter(|flag| flags & **flag != 0).try_for_each(|_| input.short().map(drop))?;
    let before = &fields[..fields.len() - input.0.len()];
    Ok((flags, before, if flags & HEADERS == 0 { &[] } else { input.long()? }, input.0))
}

/// None if there is plainly nothing to leave out.
#[inline]
fn without_position(headers: &[u8]) -> Option<TableBuf> {
    memmem::find(headers, b"x-stream-")?;
    let is_other =
        |(key, _): &(&[u8], _)| *key != STREAM_OFFSET.as_bytes() && *key != STREAM_PARTITION.as_bytes();
    Some(Table::parse(headers).ok()?.iter().filter(is_other).collect())
}
