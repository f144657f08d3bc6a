//! How each type of method argument is read and written.

use bytes::BufMut;

use crate::model::{Cursor, Malformed, Table, put_long, put_short};

/// A long string: any bytes, counted by four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Long<'a>(pub &'a [u8]);

/// Neighbouring flags share a byte, lowest bit first.
pub struct Reader<'a> {
    input: Cursor<'a>,
    /// The flags of the current byte that are still unread, under a marker bit.
    flags: u16,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(input: Cursor<'a>) -> Self {
        Self { input, flags: 0 }
    }

    #[inline]
    fn whole(&mut self) -> &mut Cursor<'a> {
        self.flags = 0;
        &mut self.input
    }

    #[inline]
    pub fn end(self) -> Result<(), Malformed> {
        self.input.end()
    }
}

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// The bit for the next flag in the last byte written, or zero if it needs a new byte.
    next_flag: u8,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, next_flag: 0 }
    }

    #[inline]
    fn whole(&mut self) -> &mut Vec<u8> {
        self.next_flag = 0;
        self.out
    }
}

pub trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed>;
    fn write(self, writer: &mut Writer<'_>);
}

impl Field<'_> for bool {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        if reader.flags <= 1 {
            reader.flags = 0x100 | u16::from(reader.input.u8()?);
        }
        let flag = reader.flags & 1 != 0;
        reader.flags >>= 1;
        Ok(flag)
    }

    #[inline]
    fn write(self, writer: &mut Writer<'_>) {
        match writer.out.last_mut() {
            Some(byte) if writer.next_flag != 0 => *byte |= if self { writer.next_flag } else { 0 },
            _ => {
                writer.out.push(self.into());
                writer.next_flag = 1;
            }
        }
        writer.next_flag <<= 1;
    }
}

macro_rules! fields {
    ($($type:ty: |$input:ident| $read:expr, |$out:ident, $value:ident| $write:expr;)*) => {$(
        impl<'a> Field<'a> for $type {
            #[inline]
            fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
                let $input = reader.whole();
                $read
            }

            #[inline]
            fn write(self, writer: &mut Writer<'_>) {
                let ($out, $value) = (writer.whole(), self);
                $write
            }
        }
    )*};
}

const NOT_UTF8: Malformed = Malformed("Malformed UTF-8 in shortstr");

fields! {
    u8: |input| input.u8(), |out, number| out.push(number);
    u16: |input| input.u16(), |out, number| out.put_u16(number);
    u32: |input| input.u32(), |out, number| out.put_u32(number);
    u64: |input| input.u64(), |out, number| out.put_u64(number);
    &'a [u8]: |input| input.short(), |out, bytes| put_short(out, bytes);
    &'a str: |input| str::from_utf8(input.short()?).map_err(|_| NOT_UTF8), |out, text| put_short(out, text.as_bytes());
    Long<'a>: |input| input.long().map(Long), |out, long| put_long(out, long.0);
    Table<'a>: |input| Table::parse(input.long()?), |out, table| put_long(out, table.as_bytes());
}
