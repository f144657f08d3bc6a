//! A client that works frame by frame, for what `lapin` cannot send or does not show.
//!
//! It shares no code with the broker's codec. Connection methods travel on channel 0 and the others on
//! channel 1, unless a call names a channel.

use std::any::type_name;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Duration;

use lapin::BasicProperties;
use lapin::protocol::{AMQPClass, gen_class, parse_class};
use tokio::net::TcpSocket;

use super::methods::{Method, basic, channel, connection, get, open, start_ok};
use super::{PATIENCE, block_on};

pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
pub const HEARTBEAT: u8 = 8;

/// Property flags with none set.
pub const NO_PROPERTIES: &[u8] = &[0, 0];
/// Properties that hold `delivery_mode` 2 and nothing else.
pub const PERSISTENT_ONLY: &[u8] = &[0x10, 0, 2];

const FRAME_OVERHEAD: usize = 8;

/// Properties as they are written in a header frame.
pub fn encoded(properties: &BasicProperties) -> Vec<u8> {
    basic::gen_properties(properties)(Vec::new().into()).unwrap().write
}

pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload, &[0xCE]].concat()
}

pub fn method_frame(channel: u16, method: impl Method) -> Vec<u8> {
    class_frame(channel, &method.into_class())
}

pub fn header_frame(channel: u16, body_size: usize, properties: &[u8]) -> Vec<u8> {
    frame(HEADER, channel, &[&[0, 60, 0, 0][..], &(body_size as u64).to_be_bytes(), properties].concat())
}

fn class_frame(channel: u16, method: &AMQPClass) -> Vec<u8> {
    frame(METHOD, channel, &gen_class(method)(Vec::new().into()).unwrap().write)
}

fn usual_channel(method: &AMQPClass) -> u16 {
    if matches!(method, AMQPClass::Connection(_)) { 0 } else { 1 }
}

#[derive(Debug, PartialEq)]
pub struct Frame {
    pub kind: u8,
    pub channel: u16,
    pub payload: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub struct Content {
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

pub struct Raw {
    socket: BufReader<TcpStream>,
    frame_max: usize,
}

impl Raw {
    #[track_caller]
    pub fn dial(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).unwrap())
    }

    /// From another address of the loopback interface.
    #[track_caller]
    pub fn dial_from(from: IpAddr, address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((from, 0).into()).unwrap();
        let socket = block_on(socket.connect(address)).unwrap().into_std().unwrap();
        socket.set_nonblocking(false).unwrap();
        Self::over(socket)
    }

    fn over(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { socket: BufReader::new(socket), frame_max: 4096 }
    }

    pub fn local_address(&self) -> SocketAddr {
        self.socket.get_ref().local_addr().unwrap()
    }

    #[track_caller]
    pub fn greet(&mut self) -> connection::Start {
        self.write(b"AMQP\0\0\x09\x01");
        self.expect()
    }

    #[track_caller]
    pub fn log_in(&mut self) -> connection::Tune {
        self.greet();
        self.call(start_ok("PLAIN", b"\0guest\0guest"))
    }

    /// Gives nothing if the login is refused.
    #[track_caller]
    pub fn try_log_in(&mut self, user: &str, password: &str) -> Option<connection::Tune> {
        self.greet();
        self.send(start_ok("PLAIN", format!("\0{user}\0{password}").as_bytes()));
        let (_, answer) = self.read_method();
        let offer = connection::Tune::from_class(&answer);
        assert!(offer.is_some() || narrow::<connection::Close>(&answer).reply_code == 403, "{answer:?}");
        offer
    }

    /// Goes through the whole handshake and opens channel 1.
    #[track_caller]
    pub fn tuned(mut self, frame_max: u32, heartbeat: u16) -> Self {
        let offer = self.log_in();
        self.accept(offer, frame_max, heartbeat)
    }

    /// Goes through the rest of the handshake after a login, and opens channel 1.
    #[track_caller]
    pub fn accept(mut self, offer: connection::Tune, frame_max: u32, heartbeat: u16) -> Self {
        self.send(connection::TuneOk { channel_max: offer.channel_max, frame_max, heartbeat });
        self.frame_max = frame_max as usize;
        self.call::<connection::OpenOk>(open("/"));
        self.open_channel(1);
        self
    }

    #[track_caller]
    pub fn open_channel(&mut self, number: u16) {
        self.send_on(number, channel::Open {});
        self.expect_on::<channel::OpenOk>(number);
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).unwrap();
    }

    /// Writes `bytes` again and again until the broker stops reading for a while, and perhaps stops in the
    /// middle of them.
    #[track_caller]
    pub fn flood(&mut self, bytes: &[u8]) {
        const MORE_THAN_ANY_BUFFER: usize = 256 << 20;
        let socket = self.socket.get_mut();
        socket.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
        let error = (0..MORE_THAN_ANY_BUFFER / bytes.len()).find_map(|_| socket.write_all(bytes).err());
        assert_eq!(error.expect("the broker read it all").kind(), ErrorKind::WouldBlock);
    }

    /// Returns whether the broker took all of it, and did not hang up.
    pub fn try_write(&mut self, bytes: &[u8]) -> bool {
        self.socket.get_mut().write_all(bytes).is_ok()
    }

    /// Returns the class and method id of what it sent.
    #[track_caller]
    pub fn send(&mut self, method: impl Method) -> (u16, u16) {
        let method = method.into_class();
        self.write(&class_frame(usual_channel(&method), &method));
        (method.get_amqp_class_id(), method.get_amqp_method_id())
    }

    #[track_caller]
    pub fn send_on(&mut self, channel: u16, method: impl Method) {
        self.write(&method_frame(channel, method));
    }

    #[track_caller]
    pub fn publish(&mut self, method: basic::Publish, properties: &[u8], body: &[u8]) {
        self.write(&[method_frame(1, method), header_frame(1, body.len(), properties)].concat());
        for part in body.chunks(self.frame_max - FRAME_OVERHEAD) {
            self.write(&frame(BODY, 1, part));
        }
    }

    #[track_caller]
    pub fn call<Reply: Method>(&mut self, method: impl Method) -> Reply {
        self.send(method);
        self.expect()
    }

    /// The next frame, which must be well formed and within the negotiated size.
    #[track_caller]
    pub fn read_frame(&mut self) -> Frame {
        let mut head = [0; 7];
        self.socket.read_exact(&mut head).expect("no frame came");
        let [kind, high, low, size @ ..] = head;
        let size = u32::from_be_bytes(size) as usize;
        assert!(size + FRAME_OVERHEAD <= self.frame_max, "a payload of {size} bytes does not fit frame_max");
        let mut payload = vec![0; size + 1];
        self.socket.read_exact(&mut payload).unwrap();
        assert_eq!(payload.pop(), Some(0xCE));
        Frame { kind, channel: u16::from_be_bytes([high, low]), payload }
    }

    /// The next frame that is not a heartbeat, which must be of the given type.
    #[track_caller]
    fn read_frame_of(&mut self, kind: u8) -> Frame {
        loop {
            let frame = self.read_frame();
            if frame.kind != HEARTBEAT {
                assert_eq!(frame.kind, kind, "{frame:?}");
                return frame;
            }
        }
    }

    /// The next method, with its channel.
    #[track_caller]
    pub fn read_method(&mut self) -> (u16, AMQPClass) {
        let frame = self.read_frame_of(METHOD);
        let (rest, method) = parse_class(&frame.payload[..]).unwrap();
        assert_eq!(rest, [0; 0], "bytes follow {method:?}");
        (frame.channel, method)
    }

    #[track_caller]
    pub fn expect<M: Method>(&mut self) -> M {
        let (channel, method) = self.read_method();
        assert_eq!(channel, usual_channel(&method), "{method:?}");
        narrow(&method)
    }

    #[track_caller]
    pub fn expect_on<M: Method>(&mut self, expected: u16) -> M {
        let (channel, method) = self.read_method();
        assert_eq!(channel, expected, "{method:?}");
        narrow(&method)
    }

    /// The header and body that follow a deliver, a get-ok or a return.
    #[track_caller]
    pub fn content(&mut self) -> Content {
        let header = self.read_frame_of(HEADER).payload;
        assert_eq!(header[..4], [0, 60, 0, 0]);
        let size = u64::from_be_bytes(header[4..12].try_into().unwrap()) as usize;
        let mut body = Vec::with_capacity(size);
        while body.len() < size {
            body.extend_from_slice(&self.read_frame_of(BODY).payload);
        }
        Content { properties: header[12..].to_vec(), body }
    }

    /// The next delivery, with its body as text.
    #[track_caller]
    pub fn delivery(&mut self) -> (basic::Deliver, String) {
        (self.expect(), String::from_utf8(self.content().body).unwrap())
    }

    /// Takes the next message of a queue, leaves it unacked, and returns its tag.
    #[track_caller]
    pub fn hold(&mut self, queue: &str) -> u64 {
        let got: basic::GetOk = self.call(get(queue));
        self.content();
        got.delivery_tag
    }

    /// Waits for the broker to hang up, and returns what it sent until then.
    #[track_caller]
    pub fn read_to_end(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        // A socket that closes with input unread is reset.
        if let Err(error) = self.socket.read_to_end(&mut rest) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the broker did not hang up");
        }
        rest
    }

    /// Checks that the broker closes channel 1 over the method `cause`, then opens the channel again.
    #[track_caller]
    pub fn expect_channel_error(&mut self, code: u16, text: &str, cause: (u16, u16)) {
        let close: channel::Close = self.expect();
        assert_eq!(
            (close.reply_code, close.reply_text.as_str(), (close.class_id, close.method_id)),
            (code, text, cause)
        );
        self.send(channel::CloseOk {});
        self.open_channel(1);
    }

    /// Checks that channel 1 closes with 406 and a text that has `cause` in it, then opens it again.
    #[track_caller]
    pub fn expect_refusal(&mut self, cause: &str) {
        let close: channel::Close = self.expect();
        assert!(close.reply_code == 406 && close.reply_text.as_str().contains(cause), "{cause}: {close:?}");
        self.send(channel::CloseOk {});
        self.open_channel(1);
    }

    /// Checks that the broker closes the connection over the method `cause`, and hangs up.
    #[track_caller]
    pub fn expect_connection_error(mut self, code: u16, text: &str, cause: (u16, u16)) {
        let close: connection::Close = self.expect();
        assert_eq!(
            (close.reply_code, close.reply_text.as_str(), (close.class_id, close.method_id)),
            (code, text, cause)
        );
        // After a framing error the broker need not wait for this.
        let _ = self.socket.get_mut().write_all(&method_frame(0, connection::CloseOk {}));
        assert_eq!(self.read_to_end(), [0; 0]);
    }

    #[track_caller]
    pub fn assert_closes_channel(&mut self, method: impl Method, code: u16, text: &str) {
        let cause = self.send(method);
        self.expect_channel_error(code, text, cause);
    }

    #[track_caller]
    pub fn assert_closes_connection(mut self, method: impl Method, code: u16, text: &str) {
        let cause = self.send(method);
        self.expect_connection_error(code, text, cause);
    }
}

#[track_caller]
fn narrow<M: Method>(method: &AMQPClass) -> M {
    let Some(method) = M::from_class(method) else { panic!("expected {}, got {method:?}", type_name::<M>()) };
    method
}
