//! Reading and writing the big-endian integers and counted strings that tables, properties and
//! frames are made of.

use bytes::BufMut;

/// Bytes that do not follow their format. The text says which rule they break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

pub const TRUNCATED: Malformed = Malformed("a field is cut short");

/// The unread part of a byte string.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(TRUNCATED)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    /// A string counted by one byte.
    #[inline]
    pub fn short(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u8()?;
        self.take(length.into())
    }

    /// A string counted by four bytes.
    #[inline]
    pub fn long(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    /// Checks that nothing is left.
    #[inline]
    pub fn end(self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed("bytes follow the last field")) }
    }
}

/// The most bytes in a short string: a name, a routing key, a table's key.
pub const MAX_SHORT: usize = 255;

/// Writes a string counted by one byte. Callers check the length of what users give them.
#[inline]
pub fn put_short(out: &mut impl BufMut, text: &[u8]) {
    out.put_u8(u8::try_from(text.len()).expect("a short string is at most 255 bytes"));
    out.put_slice(text);
}

/// Writes a string counted by four bytes.
#[inline]
pub fn put_long(out: &mut impl BufMut, text: &[u8]) {
    out.put_u32(u32::try_from(text.len()).expect("a long string is under 4 GiB"));
    out.put_slice(text);
}
