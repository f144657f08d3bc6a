//! A client of MQTT or STOMP up to its login. Each of those begins with one frame from the client, or else with a request for
//! WebSocket.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::time::Duration;

use bytes::BytesMut;

use super::websocket::WebSocket;
use super::{Outlet, Socket};
use crate::auth::{GUEST, LoginError};
use crate::model::{Peer, TableBuf, User};
use crate::transport::Arrival;

/// The limit on what a client sends before it has logged in. It leaves room for a large will.
pub const MAX_GREETING: usize = 128 << 10;

const GET: &[u8] = b"GET ";

/// Reads a protocol's first frame.
pub trait Greeter {
    type Greeting;
    const NAME: &str;
    /// Its names as a subprotocol of WebSocket, the best first.
    const SUBPROTOCOLS: &[&str];

    /// Gives nothing until the frame is whole, or cannot be one.
    fn take(&mut self, input: &mut BytesMut) -> Option<Self::Greeting>;
}

pub struct Visitor {
    pub arrival: Arrival,
    pub outlet: Outlet,
    is_foreign_page: bool,
    mechanism: &'static str,
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}

impl Socket<'_> {
    pub async fn greet<G: Greeter>(
        &mut self,
        arrival: Arrival,
        greeter: &mut G,
    ) -> io::Result<(Visitor, G::Greeting)> {
        let mut visitor =
            Visitor { arrival, outlet: Outlet::default(), is_foreign_page: false, mechanism: "PLAIN" };
        while GET.starts_with(&self.inlet.buffer) {
            self.inlet.read().await?;
        }
        match self.inlet.buffer[..] {
            [0x16, 3, ..] => {
                return Err(invalid(format!("it speaks TLS, and this port is for plain {}", G::NAME)));
            }
            _ if self.inlet.buffer.starts_with(GET) => self.upgrade::<G>(&mut visitor).await?,
            _ => {}
        }
        loop {
            if let Some(greeting) = greeter.take(self.input(&mut visitor.outlet.buffer)) {
                return Ok((visitor, greeting));
            }
            if self.websocket.as_ref().is_some_and(|websocket| websocket.end.is_some()) {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.flush(&mut visitor.outlet.buffer).await?;
            self.read_greeting().await?;
        }
    }

    async fn upgrade<G: Greeter>(&mut self, visitor: &mut Visitor) -> io::Result<()> {
        let output = &mut visitor.outlet.buffer;
        let websocket = loop {
            match WebSocket::accept(&mut self.inlet.buffer, G::SUBPROTOCOLS, output) {
                Ok(Some(websocket)) => break websocket,
                Ok(None) => self.read_greeting().await?,
                Err(error) => {
                    let text = format!("This port is for {}, also over WebSocket. {error}\n", G::NAME);
                    let head =
                        "HTTP/1.1 426 Upgrade Required\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13";
                    let answer = format!(
                        "{head}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\r\n{text}",
                        text.len()
                    );
                    output.tail().extend_from_slice(answer.as_bytes());
                    return self.flush(output).await.and(Err(invalid(error.to_string())));
                }
            }
        };
        (visitor.outlet.is_websocket, visitor.is_foreign_page) = (true, websocket.is_foreign_page);
        self.websocket = Some(Box::new(websocket));
        Ok(())
    }

    async fn read_greeting(&mut self) -> io::Result<()> {
        if self.unread() > MAX_GREETING {
            return Err(invalid(format!("it sent more than {MAX_GREETING} bytes before it had logged in")));
        }
        self.inlet.read().await.map(drop)
    }
}

impl Visitor {
    /// As in RabbitMQ, a client that names no user is the one in its certificate, or else `guest`.
    pub async fn log_in(
        &mut self,
        socket: &Socket<'_>,
        name: Option<&str>,
        password: &[u8],
    ) -> Result<User, LoginError> {
        let (broker, from) = (&socket.broker, self.arrival.address.ip());
        let (name, password) = match (name, &self.arrival.certified) {
            (None, Some(user)) => {
                self.mechanism = "EXTERNAL";
                return broker.login_certified(user, from).await;
            }
            (None, None) => (GUEST, GUEST.as_bytes()),
            (Some(name), _) => (name, password),
        };
        // Any site can make the browser of its visitor connect to loopback.
        let from = if self.is_foreign_page && name == GUEST { Ipv4Addr::UNSPECIFIED.into() } else { from };
        broker.login(name.as_bytes(), password, from).await
    }

    /// `protocol` is RabbitMQ's name for it over WebSocket, which is "Web " and the plain one.
    pub fn peer(&mut self, protocol: &'static str, heartbeat: Duration, properties: TableBuf) -> Peer {
        Peer {
            protocol: if self.outlet.is_websocket { protocol } else { protocol.trim_start_matches("Web ") },
            mechanism: self.mechanism,
            properties,
            heartbeat,
            ..self.arrival.peer()
        }
    }
}
