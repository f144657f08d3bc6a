//! A blocking connection for MQTT or STOMP, plain or over WebSocket.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytes::BytesMut;
use tungstenite::{ClientRequestBuilder, Error, Message, WebSocket};

use super::PATIENCE;

pub struct Wire {
    stream: TcpStream,
    pub websocket: Option<WebSocket<TcpStream>>,
    /// What has been read and not taken.
    pub input: BytesMut,
}

impl From<SocketAddr> for Wire {
    fn from(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).and(stream.set_read_timeout(Some(PATIENCE))).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { stream, websocket: None, input: BytesMut::new() }
    }
}

impl Wire {
    /// Fails unless the broker agrees to the `protocol`.
    pub fn upgrade(address: SocketAddr, protocol: &str, origin: Option<&str>) -> Self {
        let request =
            ClientRequestBuilder::new("ws://localhost/any".parse().unwrap()).with_sub_protocol(protocol);
        let request =
            origin.into_iter().fold(request, |request, origin| request.with_header("Origin", origin));
        let wire = Self::from(address);
        Self {
            websocket: Some(tungstenite::client(request, wire.stream.try_clone().unwrap()).unwrap().0),
            ..wire
        }
    }

    /// If the broker has gone, the next read shows it.
    pub fn write(&mut self, bytes: &[u8]) {
        match &mut self.websocket {
            Some(websocket) => _ = websocket.send(Message::binary(bytes.to_vec())),
            None => _ = self.stream.write_all(bytes),
        }
    }

    /// Reads more. Returns whether the connection is still open.
    pub fn fill(&mut self) -> bool {
        let mut buffer = [0; 16 << 10];
        let read = match self.websocket.as_mut().map(WebSocket::read) {
            Some(Ok(message)) if !message.is_close() => Ok(message.into_data()),
            Some(Err(Error::Io(error))) => Err(error),
            Some(_) => return false,
            None => self.stream.read(&mut buffer).map(|size| buffer[..size].to_vec().into()),
        };
        match read {
            Err(error) if error.kind() == ErrorKind::Interrupted => true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("no answer in time"),
            read => {
                read.inspect(|bytes| self.input.extend_from_slice(bytes)).is_ok_and(|bytes| !bytes.is_empty())
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, bytes: &[u8]) {
        while self.input.len() < bytes.len() && self.fill() {}
        assert_eq!(self.input.split_to(bytes.len().min(self.input.len())), BytesMut::from(bytes));
    }

    pub fn read_to_end(&mut self) -> BytesMut {
        while self.fill() {}
        self.input.split()
    }
}
