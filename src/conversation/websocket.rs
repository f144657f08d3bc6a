//! WebSocket as a stream of bytes. A payload is passed on as it arrives, so the limits of the protocol within are all that it needs.

use std::io::Cursor;
use std::net::IpAddr;

use bytes::{Buf, BytesMut};
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response, write_response};
use tungstenite::http::header::{ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use tungstenite::http::{HeaderValue, Uri};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use crate::model::Rope;

pub const TEXT: OpCode = OpCode::Data(Data::Text);
pub const BINARY: OpCode = OpCode::Data(Data::Binary);

const MAX_CONTROL: u64 = 125;

#[derive(Default)]
pub struct WebSocket {
    /// The payloads so far.
    pub input: BytesMut,
    /// What is missing of the current frame, and the mask for the next byte of that.
    missing: u64,
    mask: [u8; 4],
    /// The client has closed, or broken a rule.
    pub end: Option<Result<(), String>>,
    /// The client is a page in a browser, and has come from another machine.
    pub is_foreign_page: bool,
}

pub fn write_head(opcode: OpCode, size: usize, out: &mut Rope) {
    let head = FrameHeader { opcode, ..FrameHeader::default() };
    head.format(size as u64, out.tail()).expect("a vector takes everything");
}

fn write_control(kind: Control, payload: &[u8], out: &mut Rope) {
    write_head(OpCode::Control(kind), payload.len(), out);
    out.tail().extend_from_slice(payload);
}

fn is_local(origin: &HeaderValue) -> bool {
    let origin = Uri::try_from(origin.as_bytes()).unwrap_or_default();
    let host = origin.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl WebSocket {
    /// Answers the request at the start of `input` once it is whole. It takes any path, and the first of the
    /// `protocols` that the client offers.
    pub fn accept(
        input: &mut BytesMut,
        protocols: &[&'static str],
        out: &mut Rope,
    ) -> tungstenite::Result<Option<Self>> {
        let Some((size, request)) = Request::try_parse(input)? else { return Ok(None) };
        input.advance(size);
        let (mut response, headers) = (create_response(&request)?, request.headers());
        let offers = || headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().flat_map(HeaderValue::to_str);
        let is_offered =
            |ours: &&&str| offers().flat_map(|list| list.split(',')).any(|offer| offer.trim() == **ours);
        if let Some(protocol) = protocols.iter().find(is_offered) {
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(protocol));
        }
        write_response(out.tail(), &response)?;
        Ok(Some(Self {
            is_foreign_page: headers.get(ORIGIN).is_some_and(|origin| !is_local(origin)),
            ..Self::default()
        }))
    }

    /// Takes what it can from `raw`, and answers pings.
    pub fn unwrap(&mut self, raw: &mut BytesMut, out: &mut Rope) {
        while self.end.is_none() && !raw.is_empty() {
            if self.missing > 0 {
                let (start, size) = (self.input.len(), self.missing.min(raw.len() as u64) as usize);
                self.input.extend_from_slice(&raw.split_to(size));
                unmask(&mut self.input[start..], &mut self.mask);
                self.missing -= size as u64;
                continue;
            }
            match self.begin_frame(raw, out) {
                Ok(true) => {}
                Ok(false) => return,
                Err(fault) => self.end = Some(Err(fault)),
            }
        }
    }

    /// Returns whether enough of it has arrived.
    fn begin_frame(&mut self, raw: &mut BytesMut, out: &mut Rope) -> Result<bool, String> {
        let mut cursor = Cursor::new(&raw[..]);
        let Some((head, size)) = FrameHeader::parse(&mut cursor).map_err(|error| error.to_string())? else {
            return Ok(false);
        };
        let start = cursor.position() as usize;
        self.mask = head.mask.ok_or("a frame is not masked")?;
        match head.opcode {
            _ if head.rsv1 || head.rsv2 || head.rsv3 => return Err("a frame needs an extension".into()),
            OpCode::Data(_) => {
                raw.advance(start);
                self.missing = size;
            }
            OpCode::Control(_) if size > MAX_CONTROL => return Err("a control frame is too long".into()),
            OpCode::Control(_) if raw.len() < start + size as usize => return Ok(false),
            OpCode::Control(kind) => {
                let payload = &mut raw.split_to(start + size as usize)[start..];
                unmask(payload, &mut self.mask);
                match kind {
                    Control::Ping => write_control(Control::Pong, payload, out),
                    Control::Close => self.end = Some(Ok(())),
                    Control::Pong | Control::Reserved(_) => {}
                }
            }
        }
        Ok(true)
    }

    pub fn close(&self, out: &mut Rope) {
        let (code, why) = match &self.end {
            Some(Err(fault)) => {
                (CloseCode::Protocol, &fault[..fault.floor_char_boundary(MAX_CONTROL as usize - 2)])
            }
            _ => (CloseCode::Normal, ""),
        };
        write_control(Control::Close, &[&u16::from(code).to_be_bytes(), why.as_bytes()].concat(), out);
    }
}

/// Leaves `mask` turned for the bytes that follow.
fn unmask(bytes: &mut [u8], mask: &mut [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(*mask).for_each(|(byte, mask)| *byte ^= mask);
    mask.rotate_left(rest.len());
}

#[cfg(test)]
mod tests {
    use tungstenite::protocol::frame::Frame;

    use super::*;

    fn masked(mut frame: Frame) -> Vec<u8> {
        let mut bytes = Vec::new();
        frame.header_mut().mask = Some([1, 2, 3, 4]);
        frame.format(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn payloads_come_out_whole_however_they_are_cut() {
        let payload = Vec::from_iter((0..300_u32).map(|number| number as u8));
        let frames = [
            Frame::message(payload[..7].to_vec(), BINARY, false),
            Frame::ping(&b"hello"[..]),
            Frame::message(payload[7..].to_vec(), OpCode::Data(Data::Continue), true),
            Frame::close(None),
        ];
        let stream = frames.map(masked).concat();
        for size in 1..12 {
            let (mut socket, mut raw, mut out) = (WebSocket::default(), BytesMut::new(), Rope::default());
            for piece in stream.chunks(size) {
                raw.extend_from_slice(piece);
                socket.unwrap(&mut raw, &mut out);
            }
            assert_eq!((&socket.input[..], socket.end), (&payload[..], Some(Ok(()))));
            assert_eq!(out.into_bytes(), &b"\x8A\x05hello"[..]);
        }
    }

    #[test]
    fn only_a_page_from_this_machine_is_local() {
        let is_local = |origin| is_local(&HeaderValue::from_static(origin));
        assert!(
            ["http://localhost:8080", "https://127.0.0.1", "http://[::1]:3000"].into_iter().all(is_local)
        );
        assert!(
            !["null", "https://example.com", "http://localhost.example.com", ""].into_iter().any(is_local)
        );
    }
}
