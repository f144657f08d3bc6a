//! Frames: a type, a channel, a counted payload and an end marker.

use bytes::BufMut;

use super::{BASIC_CLASS, Method};
use crate::model::{ChannelNumber, Cursor, Malformed, Rope, Shared};

pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
pub const HEARTBEAT: u8 = 8;

pub(super) const FRAME_END: u8 = 0xCE;
/// The bytes before a frame's payload.
pub(super) const FRAME_HEAD: usize = 7;
/// The bytes of a frame that are not payload.
pub const FRAME_OVERHEAD: usize = FRAME_HEAD + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: u8,
    pub channel: ChannelNumber,
    pub payload: &'a [u8],
}

/// The payload of a [`HEADER`] frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    pub class: u16,
    pub body_size: u64,
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Cursor(payload);
        let (class, _weight, body_size) = (input.u16()?, input.u16()?, input.u64()?);
        Ok(Self { class, body_size, properties: input.0 })
    }
}

/// Frames on their way to a socket.
#[derive(Debug)]
pub struct FrameWriter {
    pub buffer: Rope,
    /// The negotiated size of a whole frame, which bodies are cut to.
    pub frame_max: usize,
}

impl FrameWriter {
    pub fn new(frame_max: usize) -> Self {
        Self { buffer: Rope::default(), frame_max }
    }

    #[inline(always)]
    pub fn method(&mut self, channel: ChannelNumber, method: Method<'_>) {
        let out = self.buffer.tail();
        out.put_slice(&head(METHOD, channel, 0));
        let start = out.len();
        method.write(out);
        let size = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&size.to_be_bytes());
        out.push(FRAME_END);
    }

    /// Writes the header and body frames that follow a method with content. `body` is a slice of
    /// `owner`, so that a large one need not be copied.
    #[inline(always)]
    pub fn content(&mut self, channel: ChannelNumber, properties: &[u8], owner: &impl Shared, body: &[u8]) {
        self.header(channel, properties, body.len());
        self.body(channel, owner, body);
    }

    /// The same for a body in two pieces, of which `start` is a few bytes long.
    #[inline]
    pub fn joined_content(
        &mut self,
        channel: ChannelNumber,
        properties: &[u8],
        start: &[u8],
        owner: &impl Shared,
        rest: &[u8],
    ) {
        self.header(channel, properties, start.len() + rest.len());
        let (first, others) = rest.split_at(rest.len().min(self.frame_max - FRAME_OVERHEAD - start.len()));
        self.buffer.tail().put_slice(&head(BODY, channel, start.len() + first.len()));
        self.buffer.tail().put_slice(start);
        self.buffer.share(owner, first);
        self.buffer.tail().push(FRAME_END);
        self.body(channel, owner, others);
    }

    #[inline(always)]
    fn header(&mut self, channel: ChannelNumber, properties: &[u8], body_size: usize) {
        let out = self.buffer.tail();
        out.put_slice(&head(HEADER, channel, 12 + properties.len()));
        out.put_u32(u32::from(BASIC_CLASS) << 16);
        out.put_u64(body_size as u64);
        out.put_slice(properties);
        out.push(FRAME_END);
    }

    #[inline(always)]
    fn body(&mut self, channel: ChannelNumber, owner: &impl Shared, body: &[u8]) {
        for part in body.chunks(self.frame_max - FRAME_OVERHEAD) {
            self.buffer.tail().put_slice(&head(BODY, channel, part.len()));
            self.buffer.share(owner, part);
            self.buffer.tail().push(FRAME_END);
        }
    }

    pub fn heartbeat(&mut self) {
        self.buffer.tail().put_slice(&head(HEARTBEAT, 0, 0));
        self.buffer.tail().push(FRAME_END);
    }
}

#[inline]
fn head(kind: u8, channel: ChannelNumber, size: usize) -> [u8; FRAME_HEAD] {
    let ([c0, c1], [s0, s1, s2, s3]) = (channel.to_be_bytes(), (size as u32).to_be_bytes());
    [kind, c0, c1, s0, s1, s2, s3]
}
