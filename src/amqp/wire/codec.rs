//! Cuts a byte stream into frames, as many at a time as have arrived.

use std::io;

use bytes::BytesMut;
use tokio_util::codec::Decoder;

use super::frame::{FRAME_END, FRAME_HEAD};
use super::{FRAME_OVERHEAD, Frame};
use crate::model::{ChannelNumber, Cursor};

/// After one of these the stream cannot be followed any further.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("type {kind}, all octets = <<>>: {{frame_too_large,{size},{limit}}}")]
    TooLarge { kind: u8, size: usize, limit: usize },
    #[error("{}: {{invalid_frame_end_marker,{marker}}}", .frame)]
    BadEnd { frame: String, marker: u8 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug)]
pub struct FrameCodec {
    /// The negotiated size of a whole frame.
    pub frame_max: usize,
}

/// One or more whole frames in one buffer, so that a frame costs no allocation or reference count.
#[derive(Debug)]
pub struct Frames(BytesMut);

impl Frames {
    #[inline]
    pub fn iter(&self) -> FrameIter<'_> {
        FrameIter(Cursor(&self.0))
    }
}

#[derive(Clone)]
pub struct FrameIter<'a>(Cursor<'a>);

impl<'a> Iterator for FrameIter<'a> {
    type Item = Frame<'a>;

    #[inline]
    fn next(&mut self) -> Option<Frame<'a>> {
        let (kind, channel, size) = read_head(&mut self.0)?;
        Some(Frame { kind, channel, payload: &self.0.take(size + 1).ok()?[..size] })
    }
}

#[inline]
fn read_head(input: &mut Cursor<'_>) -> Option<(u8, ChannelNumber, usize)> {
    let [kind, c0, c1, size @ ..] = input.array::<FRAME_HEAD>().ok()?;
    Some((kind, u16::from_be_bytes([c0, c1]), u32::from_be_bytes(size) as usize))
}

impl FrameCodec {
    /// For a reader to whom a frame may change what the next one means.
    pub fn decode_one(&self, input: &mut BytesMut) -> Result<Option<Frames>, FrameError> {
        Ok(self.measure(input)?.map(|size| Frames(input.split_to(size))))
    }

    /// The size of the frame at the start of `bytes`, if all of it is there.
    #[inline]
    fn measure(&self, bytes: &[u8]) -> Result<Option<usize>, FrameError> {
        let mut input = Cursor(bytes);
        let Some((kind, channel, size)) = read_head(&mut input) else { return Ok(None) };
        // Some clients take frame_max for the size of the payload, and RabbitMQ lets them.
        if size > self.frame_max {
            return Err(FrameError::TooLarge { kind, size, limit: self.frame_max - FRAME_OVERHEAD });
        }
        match input.0.get(size) {
            None => Ok(None),
            Some(&FRAME_END) => Ok(Some(size + FRAME_OVERHEAD)),
            Some(&marker) => Err(FrameError::BadEnd {
                frame: Frame { kind, channel, payload: &input.0[..size] }.describe(),
                marker,
            }),
        }
    }
}

impl Decoder for FrameCodec {
    type Item = Frames;
    type Error = FrameError;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Frames>, FrameError> {
        let Some(mut whole) = self.measure(input)? else { return Ok(None) };
        // A bad frame further on fails the next call, after the good ones before it have had their turn.
        while let Ok(Some(size)) = self.measure(&input[whole..]) {
            whole += size;
        }
        Ok(Some(Frames(input.split_to(whole))))
    }
}

impl Frame<'_> {
    /// The frame's type and first bytes, as RabbitMQ's error texts give them.
    pub fn describe(&self) -> String {
        let extent = if self.payload.len() > 16 { "first 16" } else { "all" };
        format!("type {}, {extent} octets = {}", self.kind, octets(self.payload))
    }
}

/// Up to 16 bytes, as RabbitMQ's error texts give them.
pub fn octets(bytes: &[u8]) -> String {
    format!("<<{}>>", bytes.iter().take(16).map(u8::to_string).collect::<Vec<_>>().join(","))
}
