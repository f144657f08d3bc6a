//! Frames: a command, headers, an empty line, a body and a zero.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::str::FromStr;

use memchr::{memchr, memchr2_iter};

use super::fault::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// It has no escapes, and neither has the first frame of any other, in either direction.
    V10,
    V11,
    V12,
}

impl Version {
    pub const ALL: [Self; 3] = [Self::V10, Self::V11, Self::V12];
    pub const LIST: &str = "1.0,1.1,1.2";

    pub fn as_str(self) -> &'static str {
        ["1.0", "1.1", "1.2"][self as usize]
    }
}

#[derive(Debug, PartialEq)]
pub struct Frame<'a> {
    pub command: &'a str,
    pub headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub body: &'a [u8],
}

impl Frame<'_> {
    /// Of two with one name, the first counts.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub fn require(&self, name: &str) -> Result<&str, Fault> {
        let missing =
            || Fault::new("Missing header", format_args!("{} must have a '{name}' header", self.command));
        self.get(name).ok_or_else(missing)
    }

    pub fn parse<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, Fault> {
        self.get(name)
            .map(|text| text.trim().parse().map_err(|_| Fault::header(name, text, expected)))
            .transpose()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Fault> {
        let parse = |text: &str| {
            text.trim().to_lowercase().parse().map_err(|_| Fault::header(name, text, "true or false"))
        };
        self.get(name).map(parse).transpose()
    }
}

/// It remembers how far it has looked, so a frame that comes in many pieces is read about once.
pub struct Decoder {
    pub version: Version,
    pub max_head: usize,
    pub max_body: usize,
    searched: usize,
    /// Once it is whole: the size of the head, and its `content-length`.
    head: Option<(usize, Option<usize>)>,
}

/// The size of the heartbeats that `input` starts with.
pub fn heartbeats(input: &[u8]) -> usize {
    input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()
}

impl Decoder {
    pub fn new(version: Version, max_head: usize, max_body: usize) -> Self {
        Self { version, max_head, max_body, searched: 0, head: None }
    }

    /// The frame that `input` starts with, and its size. Until there is one, `input` may only grow.
    pub fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Option<(Frame<'a>, usize)>, Fault> {
        let mut parsed = None;
        if self.head.is_none() {
            let Some(size) = self.find_head(input)? else { return Ok(None) };
            let length = parsed
                .insert(self.parse_head(&input[..size])?)
                .parse("content-length", "a number of bytes")?;
            (self.head, self.searched) = (Some((size, length)), size);
        }
        let Some((start, length)) = self.head else { return Ok(None) };
        let end = match length {
            Some(length) => start.saturating_add(length),
            None => memchr(0, &input[self.searched..]).map_or(input.len(), |at| self.searched + at),
        };
        if end - start > self.max_body {
            return Err(Fault::new(
                "Frame too large",
                format_args!("a body may have {} bytes (see max_message_size)", self.max_body),
            ));
        }
        self.searched = input.len();
        match input.get(end) {
            None => return Ok(None),
            Some(0) => (self.head, self.searched) = (None, 0),
            Some(_) => {
                return Err(Fault::malformed(
                    "the body is longer than its content-length, which counts bytes",
                ));
            }
        }
        let head = parsed.map_or_else(|| self.parse_head(&input[..start]), Ok)?;
        Ok(Some((Frame { body: &input[start..end], ..head }, end + 1)))
    }

    fn find_head(&mut self, input: &[u8]) -> Result<Option<usize>, Fault> {
        let window = &input[..input.len().min(self.max_head)];
        for at in memchr2_iter(b'\n', 0, &window[self.searched..]).map(|at| self.searched + at) {
            match window[..=at] {
                [.., 0] => {
                    return Err(Fault::malformed(
                        "a frame ends before the empty line that follows its headers",
                    ));
                }
                [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] => return Ok(Some(at + 1)),
                _ => {}
            }
        }
        self.searched = window.len();
        if window.len() == self.max_head {
            return Err(Fault::new(
                "Frame too large",
                format_args!("headers may have {} bytes (see max_frame_size)", self.max_head),
            ));
        }
        Ok(None)
    }

    fn parse_head<'a>(&self, head: &'a [u8]) -> Result<Frame<'a>, Fault> {
        let head =
            str::from_utf8(head).map_err(|_| Fault::malformed("the command or a header is not UTF-8"))?;
        let mut lines = head.lines().take_while(|line| !line.is_empty());
        let command = lines.next().unwrap_or_default();
        let headers = lines.map(|line| {
            let (name, value) = line
                .split_once(':')
                .ok_or_else(|| Fault::malformed(format_args!("the header '{line}' has no colon")))?;
            Ok((self.unescape(name)?, self.unescape(value)?))
        });
        Ok(Frame { command, headers: headers.collect::<Result<_, Fault>>()?, body: &[] })
    }

    fn unescape<'a>(&self, text: &'a str) -> Result<Cow<'a, str>, Fault> {
        if self.version == Version::V10 || !text.contains('\\') {
            return Ok(text.into());
        }
        let (mut plain, mut characters) = (String::new(), text.chars());
        while let Some(character) = characters.next() {
            plain.push(match (character, (character == '\\').then(|| characters.next())) {
                (_, None) => character,
                (_, Some(Some('n'))) => '\n',
                (_, Some(Some('r'))) => '\r',
                (_, Some(Some('c'))) => ':',
                (_, Some(Some('\\'))) => '\\',
                _ => {
                    return Err(Fault::malformed(format_args!(
                        "'{text}' has an unknown escape (a backslash is written twice)"
                    )));
                }
            });
        }
        Ok(plain.into())
    }
}

/// The command and the headers of a frame to be sent.
pub struct Head {
    text: String,
    version: Version,
}

impl Head {
    pub fn new(command: &str, version: Version) -> Self {
        let mut text = String::with_capacity(256);
        text.extend([command, "\n"]);
        Self { text, version }
    }

    pub fn put(&mut self, name: &str, value: impl Display) {
        // An older version has no escapes, but no text may end a name or a line there either.
        let _ = Escaper(&mut self.text, self.version.max(Version::V11)).write_str(name);
        self.text.push(':');
        let _ = write!(Escaper(&mut self.text, self.version), "{value}");
        self.text.push('\n');
    }

    pub fn finish(self) -> String {
        self.text + "\n"
    }
}

struct Escaper<'a>(&'a mut String, Version);

impl Write for Escaper<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        let Self(out, version) = self;
        if !text.bytes().any(|byte| matches!(byte, 0 | b'\n' | b'\r' | b':' | b'\\')) {
            return out.write_str(text);
        }
        text.chars().try_for_each(|character| match (character, *version) {
            // No version has a way to say it.
            ('\0', _) => out.write_char(char::REPLACEMENT_CHARACTER),
            ('\n', _) => out.write_str("\\n"),
            ('\r', Version::V12) => out.write_str("\\r"),
            (':', Version::V11 | Version::V12) => out.write_str("\\c"),
            ('\\', Version::V11 | Version::V12) => out.write_str("\\\\"),
            _ => out.write_char(character),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_frame_reads_back_however_it_is_cut(
            headers in prop::collection::vec(("[a:\\\\\r\né]{1,4}", "[a :\\\\\r\né]{0,6}"), 0..5),
            body in prop::collection::vec(0..12_u8, 0..20),
            step in 1..9_usize,
        ) {
            let mut head = Head::new("SEND", Version::V12);
            headers.iter().for_each(|(name, value)| head.put(name, value));
            body.contains(&0).then(|| head.put("content-length", body.len()));
            let bytes = [head.finish().as_bytes(), &body, b"\0NEXT"].concat();
            let mut decoder = Decoder::new(Version::V12, 1000, 1000);
            let ends = (0..bytes.len() + step).step_by(step).map(|end| end.min(bytes.len()));
            let (frame, size) = ends.into_iter().find_map(|end| decoder.decode(&bytes[..end]).unwrap()).unwrap();
            prop_assert_eq!((frame.body, &bytes[size..]), (&body[..], &b"NEXT"[..]));
            let read = frame.headers.into_iter().map(|(name, value)| (name.into_owned(), value.into_owned()));
            prop_assert_eq!(Vec::from_iter(read.take(headers.len())), headers);
        }
    }

    #[test]
    fn the_oldest_version_has_no_escapes_and_still_keeps_a_value_on_its_line() {
        let (frame, _) =
            Decoder::new(Version::V10, 99, 9).decode(b"SEND\r\npath:C:\\new\r\n\r\n\0").unwrap().unwrap();
        assert_eq!(frame.get("path"), Some("C:\\new"));
        let mut head = Head::new("MESSAGE", Version::V10);
        head.put("a:b", "C:\\x\nack:1\0");
        assert_eq!(head.finish(), "MESSAGE\na\\cb:C:\\x\\nack:1\u{FFFD}\n\n");
    }

    #[test]
    fn a_limit_is_met_before_the_rest_has_come() {
        let refuses = |bytes: &[u8]| Decoder::new(Version::V12, 30, 4).decode(bytes).is_err();
        assert!(refuses(b"SEND\ncontent-length:5\n\n") && refuses(b"SEND\n\n12345") && refuses(&[b'a'; 30]));
        assert!(
            !refuses(b"SEND\ncontent-length:4\n\n") && !refuses(b"SEND\n\n1234\0") && !refuses(&[b'a'; 29])
        );
    }
}
