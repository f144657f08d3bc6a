//! A client of MQTT 3.1.1 that costs next to nothing, and shares no code with the broker.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

const CONNECT: u8 = 1;
const CONNACK: u8 = 2;
const PUBLISH: u8 = 3;
const PUBACK: u8 = 4;
const PUBREC: u8 = 5;
const PUBREL: u8 = 6;
const PUBCOMP: u8 = 7;
const SUBSCRIBE: u8 = 8;
const SUBACK: u8 = 9;

pub struct Client {
    socket: BufReader<TcpStream>,
    output: Vec<u8>,
    packet: Vec<u8>,
    /// Its publishes, and those of them that are finished.
    published: u64,
    pub finished: u64,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn put(out: &mut Vec<u8>, kind: u8, flags: u8, parts: &[&[u8]]) {
    let mut size: usize = parts.iter().map(|part| part.len()).sum();
    out.push(kind << 4 | flags);
    while size >= 0x80 {
        out.push(size as u8 | 0x80);
        size >>= 7;
    }
    out.push(size as u8);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

impl Client {
    pub fn connect(address: SocketAddr, id: &str, is_persistent: bool, buffer: usize) -> Self {
        Self::connect_with(address, id, is_persistent, buffer, None)
    }

    /// A `will` has that topic, QoS 0 and the number 0.
    pub fn connect_with(
        address: SocketAddr,
        id: &str,
        is_persistent: bool,
        buffer: usize,
        will: Option<&str>,
    ) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).and(socket.set_read_timeout(Some(Duration::from_secs(30)))).unwrap();
        let (socket, (output, packet)) = (BufReader::with_capacity(buffer, socket), Default::default());
        let mut client = Self { socket, output, packet, published: 0, finished: 0 };
        let terms = [4, 0xC0 | u8::from(will.is_some()) << 2 | u8::from(!is_persistent) << 1, 0, 240];
        let will = will.map(|topic| [string(topic), string(&"\0".repeat(8))].concat()).unwrap_or_default();
        put(
            &mut client.output,
            CONNECT,
            0,
            &[&string("MQTT"), &terms, &string(id), &will, &string("guest"), &string("guest")],
        );
        assert_eq!((client.read() >> 4, client.packet[1]), (CONNACK, 0), "the broker refused a connection");
        client
    }

    pub fn subscribe(&mut self, filter: &str, qos: u8) {
        put(&mut self.output, SUBSCRIBE, 2, &[&[0, 1], &string(filter), &[qos]]);
        assert_eq!((self.read() >> 4, self.packet[2]), (SUBACK, qos), "the broker refused a subscription");
    }

    /// The body starts with `number`.
    pub fn publish(&mut self, topic: &str, qos: u8, retain: bool, number: u64, padding: &[u8]) {
        let (length, id) =
            ((topic.len() as u16).to_be_bytes(), ((self.published % 0xFFFF) as u16 + 1).to_be_bytes());
        let parts =
            [&length, topic.as_bytes(), &id[..if qos == 0 { 0 } else { 2 }], &number.to_be_bytes(), padding];
        put(&mut self.output, PUBLISH, qos << 1 | u8::from(retain), &parts);
        self.published += 1;
        self.finished += u64::from(qos == 0);
    }

    pub fn flush(&mut self) {
        self.socket.get_mut().write_all(&self.output).unwrap();
        self.output.clear();
    }

    /// Takes a packet, and answers it. Returns its number if it is a message.
    pub fn step(&mut self) -> Option<u64> {
        let first = self.read();
        let (packet, output) = (&self.packet, &mut self.output);
        match first >> 4 {
            PUBLISH => {
                let (qos, topic) = (first >> 1 & 3, usize::from(u16::from_be_bytes([packet[0], packet[1]])));
                let (id, body) = packet[2 + topic..].split_at(if qos == 0 { 0 } else { 2 });
                if qos > 0 {
                    put(output, if qos == 1 { PUBACK } else { PUBREC }, 0, &[id]);
                }
                return Some(u64::from_be_bytes(*body.first_chunk().unwrap()));
            }
            PUBREC => put(output, PUBREL, 2, &[packet]),
            PUBREL => put(output, PUBCOMP, 0, &[packet]),
            PUBACK | PUBCOMP => self.finished += 1,
            other => panic!("a packet of type {other} has come"),
        }
        None
    }

    pub fn receive(&mut self) -> u64 {
        std::iter::repeat_with(|| self.step()).flatten().next().unwrap()
    }

    fn read(&mut self) -> u8 {
        if self.socket.buffer().is_empty() {
            self.flush();
            assert!(!self.socket.fill_buf().unwrap().is_empty(), "the broker closed the connection");
        }
        let mut bytes = (&mut self.socket).bytes().map(Result::unwrap);
        let (first, mut size) = (bytes.next().unwrap(), 0);
        for (place, digit) in bytes.enumerate() {
            size |= usize::from(digit & 0x7F) << (7 * place);
            if digit < 0x80 {
                break;
            }
        }
        self.packet.resize(size, 0);
        self.socket.read_exact(&mut self.packet).unwrap();
        first
    }
}
