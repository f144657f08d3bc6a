//! Field tables: message headers and the arguments of queues, exchanges and bindings.
//!
//! A table stays in its wire form. It is validated once and then read in place, so it passes through
//! byte for byte and costs no allocation.

use std::borrow::Cow;
use std::{fmt, iter};

use bytes::BufMut;
use serde::{Deserialize, Serialize};

use super::{Cursor, Malformed, put_long, put_short};

/// How deep tables and arrays may nest.
pub const MAX_NESTING: usize = 100;

/// One value of a table or an array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal { scale: u8, digits: u32 },
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Timestamp(u64),
    Array(Array<'a>),
    Table(Table<'a>),
    Void,
}

impl<'a> Value<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }

    pub fn as_text(self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_table(self) -> Option<Table<'a>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The values in an array. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        (if let Self::Array(array) = self { array } else { Array(&[]) }).iter()
    }

    /// The number in an integer of any width.
    pub fn as_integer(self) -> Option<i64> {
        match self {
            Self::I8(number) => Some(number.into()),
            Self::U8(number) => Some(number.into()),
            Self::I16(number) => Some(number.into()),
            Self::U16(number) => Some(number.into()),
            Self::I32(number) => Some(number.into()),
            Self::U32(number) => Some(number.into()),
            Self::I64(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_float(self) -> Option<f64> {
        match self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => None,
        }
    }

    /// A finite number in any form, since not every client can send every type.
    pub fn as_number(self) -> Option<f64> {
        let number = match self {
            Self::Decimal { scale, digits } => f64::from(digits) / 10_f64.powi(scale.into()),
            Self::Text(text) => str::from_utf8(text).ok()?.parse().ok()?,
            other => other.as_float().or(other.as_integer().map(|integer| integer as f64))?,
        };
        number.is_finite().then_some(number)
    }

    /// Text as it is, nothing for void, JSON for what nests, and anything else as it is displayed. So 7 and "7"
    /// are one key, from any client.
    pub fn to_key(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(bytes) | Self::Bytes(bytes) => bytes.into(),
            Self::Void => Cow::default(),
            Self::Array(_) | Self::Table(_) => self.to_json().to_string().into_bytes().into(),
            other => other.to_string().into_bytes().into(),
        }
    }

    /// Equality that ignores the width of numbers.
    pub fn is_equivalent(self, other: Value<'_>) -> bool {
        self == other
            || self.as_integer().is_some_and(|number| other.as_integer() == Some(number))
            || self.as_float().is_some_and(|number| other.as_float() == Some(number))
    }

    /// The name of the type in error texts, which are RabbitMQ's.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Bool(_) => "bool",
            Self::I8(_) => "byte",
            Self::U8(_) => "unsignedbyte",
            Self::I16(_) => "short",
            Self::U16(_) => "unsignedshort",
            Self::I32(_) => "signedint",
            Self::U32(_) => "unsignedint",
            Self::I64(_) => "long",
            Self::F32(_) => "float",
            Self::F64(_) => "double",
            Self::Decimal { .. } => "decimal",
            Self::Text(_) => "longstr",
            Self::Bytes(_) => "binary",
            Self::Timestamp(_) => "timestamp",
            Self::Array(_) => "array",
            Self::Table(_) => "table",
            Self::Void => "void",
        }
    }

    /// Reads one value without looking inside a nested table or array.
    #[inline(always)]
    fn read(input: &mut Cursor<'a>) -> Result<Self, Malformed> {
        Ok(match input.u8()? {
            b't' => Self::Bool(input.u8()? != 0),
            b'b' => Self::I8(i8::from_be_bytes(input.array()?)),
            b'B' => Self::U8(input.u8()?),
            b's' => Self::I16(i16::from_be_bytes(input.array()?)),
            b'u' => Self::U16(input.u16()?),
            b'I' => Self::I32(i32::from_be_bytes(input.array()?)),
            b'i' => Self::U32(input.u32()?),
            b'l' | b'L' => Self::I64(i64::from_be_bytes(input.array()?)),
            b'f' => Self::F32(f32::from_be_bytes(input.array()?)),
            b'd' => Self::F64(f64::from_be_bytes(input.array()?)),
            b'D' => Self::Decimal { scale: input.u8()?, digits: input.u32()? },
            b'S' => Self::Text(input.long()?),
            b'x' => Self::Bytes(input.long()?),
            b'T' => Self::Timestamp(input.u64()?),
            b'A' => Self::Array(Array(input.long()?)),
            b'F' => Self::Table(Table(input.long()?)),
            b'V' => Self::Void,
            _ => return Err(Malformed("a table holds a value of an unknown type")),
        })
    }

    fn write(self, out: &mut Vec<u8>) {
        let mut fixed = |tag: u8, bytes: &[u8]| {
            out.put_u8(tag);
            out.put_slice(bytes);
        };
        let (tag, counted) = match self {
            Self::Bool(flag) => return fixed(b't', &[flag.into()]),
            Self::I8(number) => return fixed(b'b', &number.to_be_bytes()),
            Self::U8(number) => return fixed(b'B', &[number]),
            Self::I16(number) => return fixed(b's', &number.to_be_bytes()),
            Self::U16(number) => return fixed(b'u', &number.to_be_bytes()),
            Self::I32(number) => return fixed(b'I', &number.to_be_bytes()),
            Self::U32(number) => return fixed(b'i', &number.to_be_bytes()),
            Self::I64(number) => return fixed(b'l', &number.to_be_bytes()),
            Self::F32(number) => return fixed(b'f', &number.to_be_bytes()),
            Self::F64(number) => return fixed(b'd', &number.to_be_bytes()),
            Self::Timestamp(seconds) => return fixed(b'T', &seconds.to_be_bytes()),
            Self::Void => return fixed(b'V', &[]),
            Self::Decimal { scale, digits } => {
                fixed(b'D', &[scale]);
                return out.put_u32(digits);
            }
            Self::Text(bytes) => (b'S', bytes),
            Self::Bytes(bytes) => (b'x', bytes),
            Self::Array(array) => (b'A', array.0),
            Self::Table(table) => (b'F', table.0),
        };
        out.put_u8(tag);
        put_long(out, counted);
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Text(bytes) | Self::Bytes(bytes) => String::from_utf8_lossy(bytes).fmt(f),
            Self::Timestamp(seconds) => seconds.fmt(f),
            Self::Decimal { scale, digits } => write!(f, "{{{scale},{digits}}}"),
            Self::Void => f.write_str("undefined"),
            other => match (other.as_integer(), other.as_float()) {
                (Some(number), _) => number.fmt(f),
                (_, Some(number)) => write!(f, "{number:?}"),
                _ => f.write_str("[...]"),
            },
        }
    }
}

/// Walks the values of a table (`keyed`) or an array, and everything nested in them.
fn validate(bytes: &[u8], keyed: bool, depth: usize) -> Result<(), Malformed> {
    if depth > MAX_NESTING {
        return Err(Malformed("tables and arrays nest more than 100 deep"));
    }
    let mut input = Cursor(bytes);
    while !input.0.is_empty() {
        if keyed {
            input.short()?;
        }
        match Value::read(&mut input)? {
            Value::Table(table) => validate(table.0, true, depth + 1)?,
            Value::Array(array) => validate(array.0, false, depth + 1)?,
            _ => {}
        }
    }
    Ok(())
}

/// A valid table in its wire form, without the leading length.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Table<'a>(&'a [u8]);

impl<'a> Table<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        validate(bytes, true, 1).map(|()| Self(bytes))
    }

    /// For bytes that [`as_bytes`](Self::as_bytes) gave.
    pub(super) fn unchecked(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        let mut input = Cursor(self.0);
        iter::from_fn(move || Some((input.short().ok()?, Value::read(&mut input).ok()?)))
    }

    /// The first value under `key`.
    pub fn get(self, key: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.iter().find_map(|(name, value)| (name == key.as_ref()).then_some(value))
    }

    pub fn to_buf(self) -> TableBuf {
        TableBuf(self.0.to_vec())
    }

    /// A [`sorted`](Self::sorted) copy with one field set.
    pub fn with(self, key: &str, value: Value<'a>) -> TableBuf {
        TableBuf::from_iter(iter::once((key.as_bytes(), value)).chain(self.iter())).as_table().sorted()
    }

    /// A copy in order of keys, with only the first value of each.
    pub fn sorted(self) -> TableBuf {
        let mut fields: Vec<_> = self.iter().collect();
        fields.sort_by_key(|(key, _)| *key);
        fields.dedup_by_key(|(key, _)| *key);
        fields.into_iter().collect()
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (String::from_utf8_lossy(key), value))).finish()
    }
}

/// An owned [`Table`].
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableBuf(Vec<u8>);

impl TableBuf {
    pub fn as_table(&self) -> Table<'_> {
        Table(&self.0)
    }

    pub fn get(&self, key: &str) -> Option<Value<'_>> {
        self.as_table().get(key)
    }

    pub fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    /// Appends a field, whose key is at most [`MAX_SHORT`](super::MAX_SHORT) bytes.
    pub fn push(&mut self, key: impl AsRef<[u8]>, value: Value<'_>) {
        put_short(&mut self.0, key.as_ref());
        value.write(&mut self.0);
    }
}

impl<'a, K: AsRef<[u8]>> Extend<(K, Value<'a>)> for TableBuf {
    fn extend<I: IntoIterator<Item = (K, Value<'a>)>>(&mut self, fields: I) {
        fields.into_iter().for_each(|(key, value)| self.push(key, value));
    }
}

impl<'a, K: AsRef<[u8]>> FromIterator<(K, Value<'a>)> for TableBuf {
    fn from_iter<I: IntoIterator<Item = (K, Value<'a>)>>(fields: I) -> Self {
        let mut table = Self::default();
        table.extend(fields);
        table
    }
}

impl fmt::Debug for TableBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_table().fmt(f)
    }
}

/// A valid array in its wire form, without the leading length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    pub fn iter(self) -> impl Iterator<Item = Value<'a>> {
        let mut input = Cursor(self.0);
        iter::from_fn(move || Value::read(&mut input).ok())
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// An owned [`Array`].
#[derive(Clone, Default)]
pub struct ArrayBuf(Vec<u8>);

impl ArrayBuf {
    pub fn as_array(&self) -> Array<'_> {
        Array(&self.0)
    }

    pub fn push(&mut self, value: Value<'_>) {
        value.write(&mut self.0);
    }
}

impl<'a> FromIterator<Value<'a>> for ArrayBuf {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(value));
        array
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(depth: usize) -> TableBuf {
        (1..depth).fold(TableBuf::default(), |inner, _| {
            TableBuf::from_iter([("t", Value::Table(inner.as_table()))])
        })
    }

    #[test]
    fn every_type_reads_back_as_written() {
        let array = ArrayBuf::from_iter([Value::I8(1), Value::text("two")]);
        let inner = nested(2);
        let values = [
            Value::Bool(true),
            Value::I8(-1),
            Value::U8(255),
            Value::I16(-2),
            Value::U16(65_535),
            Value::I32(-3),
            Value::U32(u32::MAX),
            Value::I64(i64::MIN),
            Value::F32(1.5),
            Value::F64(-2.25),
            Value::Decimal { scale: 2, digits: 1999 },
            Value::text("é"),
            Value::Bytes(&[0, 255]),
            Value::Timestamp(u64::MAX),
            Value::Array(array.as_array()),
            Value::Table(inner.as_table()),
            Value::Void,
        ];
        let written: TableBuf = values.iter().map(|value| (value.type_name(), *value)).collect();
        let read = Table::parse(written.as_table().as_bytes()).unwrap();
        assert_eq!(read.iter().map(|(_, value)| value).collect::<Vec<_>>(), values);
    }

    #[test]
    fn nesting_is_limited() {
        assert!(Table::parse(nested(MAX_NESTING).as_table().as_bytes()).is_ok());
        let error = Table::parse(nested(MAX_NESTING + 1).as_table().as_bytes()).unwrap_err();
        assert!(error.0.contains(&MAX_NESTING.to_string()));
    }

    #[test]
    fn a_fault_inside_a_nested_value_is_found() {
        assert!(Table::parse(b"\x01aA\0\0\0\x01?").is_err());
        assert!(Table::parse(b"\x01aF\0\0\0\x03\x01bI").is_err());
    }
}
