//! Bytes from a client, through the codec and a connection into the engine, and the answers back.
//!
//! A piece of the input is a frame's type, its channel in one byte, and its payload, unless it starts with one
//! of the bytes below.

mod conversations;

use std::mem;

use bytes::{BufMut, BytesMut};
pub use conversations::samples;
use tokio_util::codec::Decoder;

use super::pieces;
use crate::amqp::wire::{ContentHeader, FrameCodec, HEADER, METHOD, Method};
use crate::amqp::{Connection, Phase};
use crate::broker::Limits;
use crate::broker::tests::rig::{CLIENT, Rig, TINY};
use crate::conversation::Conversation;
use crate::model::{Control, Properties, User};
use crate::transport::Arrival;

/// The rest of the piece goes to the socket as it is.
const RAW: u8 = 0x80;
/// The client waits for its answers, and for as many milliseconds as the next byte says.
const PAUSE: u8 = 0x81;

/// Returns how many messages the client was sent.
pub fn run(input: &[u8]) -> usize {
    let mut session = Session::new();
    for piece in pieces(input) {
        match *piece {
            [RAW, ref bytes @ ..] => session.input.put_slice(bytes),
            [PAUSE, milliseconds, ..] => session.pause(milliseconds),
            [kind, channel, ref payload @ ..] => {
                session.input.put_slice(&[kind, 0, channel]);
                session.input.put_u32(payload.len() as u32);
                session.input.put_slice(payload);
                session.input.put_u8(0xCE);
            }
            _ => {}
        }
        session.read();
    }
    session.pause(0);

    // Whatever the client did, the broker can let it go, and can start again on what it stored.
    let Session { mut rig, messages, .. } = session;
    rig.engine.handle_disconnected(CLIENT);
    rig.finish();
    rig.kill().finish();
    messages
}

struct Session {
    rig: Rig,
    connection: Connection,
    input: BytesMut,
    messages: usize,
}

impl Session {
    fn new() -> Self {
        let mut rig = Rig::new(TINY);
        rig.send(1, Control::CloseChannel);
        rig.finish();
        rig.events.clear();
        let here = ([127, 0, 0, 1], 1).into();
        let connection = Connection::new(Arrival::plain(here, here), &Limits::within(1 << 30), false);
        Self { rig, connection, input: BytesMut::new(), messages: 0 }
    }

    /// Whoever the client claims to be, it is the rig's user.
    fn read(&mut self) {
        self.connection.handle_input(&mut self.input);
        if self.connection.terms.claim.take().is_some() {
            self.connection.handle_login(Ok(User {
                name: "tester".into(),
                password: None,
                tags: Vec::new(),
            }));
            self.connection.handle_input(&mut self.input);
        }
    }

    fn pause(&mut self, milliseconds: u8) {
        self.rig.requests.extend(self.connection.requests().take().0);
        self.rig.pass(milliseconds.into());
        self.connection.handle_events(mem::take(&mut self.rig.events));
        self.connection.is_readable &= self.connection.phase != Phase::Closed;
        self.check_output();
    }

    /// All that the broker writes is whole frames that a client can decode.
    fn check_output(&mut self) {
        let mut output = BytesMut::new();
        output.put(&mut self.connection.output.buffer);
        // A dead letter's headers may outgrow a small frame, and cannot be cut.
        let frames = FrameCodec { frame_max: usize::MAX }.decode(&mut output).unwrap();
        assert!(output.is_empty(), "the output ends in a broken frame");
        for frame in frames.iter().flat_map(|frames| frames.iter()) {
            match frame.kind {
                METHOD => _ = Method::parse(frame.payload).unwrap(),
                HEADER => {
                    Properties::parse(ContentHeader::parse(frame.payload).unwrap().properties).unwrap();
                    self.messages += 1;
                }
                _ => {}
            }
        }
    }
}
