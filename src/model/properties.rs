//! A message's properties, read in place from their wire form: 16 flags, then the fields present.

use std::time::Duration;

use bytes::BufMut;

use super::{Cursor, Malformed, Name, Refusal, Table, check_ttl, put_long, put_short};

/// The `delivery_mode` of a message that a durable queue keeps through a restart.
pub const PERSISTENT: u8 = 2;
pub const TRANSIENT: u8 = 1;

/// How one type of property is written.
trait Property<'a>: Sized {
    fn read(input: &mut Cursor<'a>) -> Result<Self, Malformed>;
    fn write(self, out: &mut Vec<u8>);
}

impl<'a> Property<'a> for &'a [u8] {
    fn read(input: &mut Cursor<'a>) -> Result<Self, Malformed> {
        input.short()
    }
    fn write(self, out: &mut Vec<u8>) {
        put_short(out, self);
    }
}

impl<'a> Property<'a> for Table<'a> {
    fn read(input: &mut Cursor<'a>) -> Result<Self, Malformed> {
        Table::parse(input.long()?)
    }
    fn write(self, out: &mut Vec<u8>) {
        put_long(out, self.as_bytes());
    }
}

impl Property<'_> for u8 {
    fn read(input: &mut Cursor<'_>) -> Result<Self, Malformed> {
        input.u8()
    }
    fn write(self, out: &mut Vec<u8>) {
        out.put_u8(self);
    }
}

impl Property<'_> for u64 {
    fn read(input: &mut Cursor<'_>) -> Result<Self, Malformed> {
        input.u64()
    }
    fn write(self, out: &mut Vec<u8>) {
        out.put_u64(self);
    }
}

macro_rules! properties {
    ($($bit:literal $name:ident: $type:ty,)*) => {
        /// The properties that a publisher may set.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct Properties<'a> {
            $(pub $name: Option<$type>,)*
        }

        impl<'a> Properties<'a> {
            #[inline(always)]
            pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
                let mut input = Cursor(bytes);
                let flags = input.u16()?;
                let properties = Self {
                    $($name: if flags & 1 << $bit == 0 { None } else { Some(Property::read(&mut input)?) },)*
                };
                input.end().map(|()| properties)
            }

            pub fn to_bytes(self) -> Vec<u8> {
                let flags: u16 = 0 $(| u16::from(self.$name.is_some()) << $bit)*;
                let mut out = flags.to_be_bytes().to_vec();
                $(if let Some(value) = self.$name { value.write(&mut out) })*
                out
            }
        }
    };
}

properties! {
    15 content_type: &'a [u8],
    14 content_encoding: &'a [u8],
    13 headers: Table<'a>,
    12 delivery_mode: u8,
    11 priority: u8,
    10 correlation_id: &'a [u8],
    9 reply_to: &'a [u8],
    8 expiration: &'a [u8],
    7 message_id: &'a [u8],
    6 timestamp: u64,
    5 kind: &'a [u8],
    4 user_id: &'a [u8],
    3 app_id: &'a [u8],
    2 cluster_id: &'a [u8],
}

impl Properties<'_> {
    /// The message's own time to live: `expiration`, in decimal milliseconds.
    #[inline]
    pub fn ttl(&self) -> Result<Option<Duration>, Refusal> {
        self.expiration.map(parse_expiration).transpose()
    }

    /// For a publisher who may not speak for others.
    #[inline]
    pub fn check_user_id(&self, user: &Name) -> Result<(), Refusal> {
        let Some(claimed) = self.user_id.filter(|claimed| *claimed != user.as_bytes()) else { return Ok(()) };
        Err(Refusal::WrongUserId { claimed: String::from_utf8_lossy(claimed).into(), user: user.clone() })
    }
}

fn parse_expiration(text: &[u8]) -> Result<Duration, Refusal> {
    let text = String::from_utf8_lossy(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let parsed = match text.parse() {
        Ok(milliseconds) => check_ttl(milliseconds),
        Err(_) if rest.len() == unsigned.len() => Err("no_integer".to_owned()),
        Err(_) if rest.is_empty() => Err(format!("{{value_too_large,{text}}}")),
        Err(_) => Err(format!("{{leftover_string,{rest:?}}}")),
    };
    parsed.map_err(|reason| Refusal::InvalidExpiration { value: text.into_owned(), reason })
}
