//! Frames in and out of a blocking socket, with no allocation for either.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;

const PATIENCE: Duration = Duration::from_secs(120);
const LARGEST_READ: usize = 256 << 10;

/// A class and a method.
pub type Id = (u16, u16);

pub enum Field<'a> {
    Bits(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    Short(&'a str),
    /// A long string, or an encoded table.
    Long(&'a [u8]),
}

impl Field<'_> {
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Bits(bits) => out.push(bits),
            Self::U16(number) => out.extend_from_slice(&number.to_be_bytes()),
            Self::U32(number) => out.extend_from_slice(&number.to_be_bytes()),
            Self::U64(number) => out.extend_from_slice(&number.to_be_bytes()),
            Self::Short(text) => {
                out.push(text.len() as u8);
                out.extend_from_slice(text.as_bytes());
            }
            Self::Long(bytes) => {
                out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
                out.extend_from_slice(bytes);
            }
        }
    }
}

/// The big-endian number that fills `bytes`.
#[inline]
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| (number << 8) | u64::from(byte))
}

pub struct Wire {
    socket: TcpStream,
    pub output: Vec<u8>,
    input: Vec<u8>,
    start: usize,
    end: usize,
    /// When the latest bytes came.
    pub read_at: Instant,
}

impl Wire {
    pub fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { socket, output: Vec::new(), input: vec![0; 2048], start: 0, end: 0, read_at: Instant::now() }
    }

    #[inline]
    pub fn put_frame(&mut self, kind: u8, channel: u8, payload: impl FnOnce(&mut Vec<u8>)) {
        self.output.extend_from_slice(&[kind, 0, channel, 0, 0, 0, 0]);
        let start = self.output.len();
        payload(&mut self.output);
        let size = (self.output.len() - start) as u32;
        self.output[start - 4..start].copy_from_slice(&size.to_be_bytes());
        self.output.push(0xCE);
    }

    /// The connection's methods go on channel 0, and all others on channel 1.
    #[inline]
    pub fn put_method(&mut self, (class, method): Id, fields: &[Field]) {
        self.put_frame(METHOD, u8::from(class != 10), |out| {
            [Field::U16(class), Field::U16(method)].iter().chain(fields).for_each(|field| field.write(out));
        });
    }

    pub fn flush(&mut self) {
        self.socket.write_all(&self.output).expect("the broker takes nothing");
        self.output.clear();
    }

    pub fn has_input(&self) -> bool {
        self.start < self.end
    }

    /// Sends what has been put before it waits for more input.
    #[inline]
    fn take(&mut self, size: usize) -> &[u8] {
        while self.end - self.start < size {
            self.flush();
            self.read();
        }
        self.start += size;
        &self.input[self.start - size..self.start]
    }

    fn read(&mut self) {
        // Only a busy connection gets a large buffer.
        if self.end == self.input.len() && self.end < LARGEST_READ {
            self.input.resize(2 * self.end, 0);
        }
        self.input.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let size = self.socket.read(&mut self.input[self.end..]).expect("the broker sends nothing");
        assert!(size > 0, "the broker closed the socket");
        self.end += size;
        self.read_at = Instant::now();
    }

    #[inline]
    pub fn frame(&mut self, expected: u8) -> &[u8] {
        loop {
            let head = self.take(7);
            let (kind, size) = (head[0], number(&head[3..]) as usize);
            if kind != HEARTBEAT {
                assert_eq!(kind, expected, "a frame of the wrong kind");
                return &self.take(size + 1)[..size];
            }
            self.take(1);
        }
    }

    #[inline]
    pub fn method(&mut self) -> (Id, &[u8]) {
        let (id, fields) = self.frame(METHOD).split_at(4);
        ((number(&id[..2]) as u16, number(&id[2..]) as u16), fields)
    }

    pub fn expect(&mut self, expected: Id) -> &[u8] {
        match self.method() {
            (id, fields) if id == expected => fields,
            other => unexpected(other),
        }
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub fn unexpected((id, fields): (Id, &[u8])) -> ! {
    panic!("the broker sent method {id:?}: {}", fields.escape_ascii())
}
