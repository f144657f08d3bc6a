//! One client, from its first byte to its last.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use bytes::{Buf, BytesMut};

use super::codec::{Decoder, Frame, Head, Version, heartbeats};
use super::connection::{Connection, Terms};
use super::fault::Fault;
use crate::auth::{LoginError, generated_name};
use crate::broker::{Broker, CallError, Link};
use crate::conversation::{Conversation, Greeter, Outlet, Pace, Socket, Visitor, note_end};
use crate::model::{Call, DEFAULT_VHOST, EntityKey, Entry, Name, Refusal, TableBuf, User};
use crate::transport::{Arrival, Stream};

/// The limit on the headers of the first frame, and on its body.
const MAX_CONNECT: usize = 16 << 10;
/// As in RabbitMQ.
const QUICKEST_BEAT: Duration = Duration::from_secs(1);

pub struct Greeting {
    version: Version,
    login: Option<String>,
    passcode: String,
    vhost: Name,
    /// How often the client will send, and how often it will hear.
    beats: [Duration; 2],
}

impl Greeting {
    fn parse(frame: &Frame<'_>) -> Result<Self, Fault> {
        if !matches!(frame.command, "CONNECT" | "STOMP") {
            return Err(Fault::new(
                "Illegal command",
                format_args!("the first frame must be CONNECT, and is '{}'", frame.command),
            ));
        }
        let accepted = frame.get("accept-version").unwrap_or("1.0");
        let version = Version::ALL
            .into_iter()
            .rfind(|own| accepted.split(',').any(|other| other.trim() == own.as_str()));
        let beats = frame.get("heart-beat").unwrap_or("0,0");
        let beat = |text: &str| match text.trim().parse::<u32>().ok()? {
            0 => Some(Duration::ZERO),
            milliseconds => Some(Duration::from_millis(milliseconds.into()).max(QUICKEST_BEAT)),
        };
        let both = beats.split_once(',').and_then(|(sent, heard)| Some([beat(sent)?, beat(heard)?]));
        Ok(Self {
            version: version.ok_or_else(|| {
                Fault::new("Version mismatch", format_args!("Supported versions are {}", Version::LIST))
            })?,
            login: frame.get("login").map(Into::into),
            passcode: frame.get("passcode").unwrap_or_default().into(),
            vhost: frame.get("host").unwrap_or(DEFAULT_VHOST).into(),
            beats: both.ok_or_else(|| {
                Fault::header("heart-beat", beats, "two numbers of milliseconds, such as 10000,10000")
            })?,
        })
    }
}

impl Greeter for Decoder {
    type Greeting = Result<Greeting, Fault>;
    const NAME: &str = "STOMP";
    const SUBPROTOCOLS: &[&str] = &["v12.stomp", "v11.stomp", "v10.stomp"];

    fn take(&mut self, input: &mut BytesMut) -> Option<Self::Greeting> {
        input.advance(heartbeats(input));
        let parsed =
            self.decode(input).transpose()?.and_then(|(frame, size)| Ok((Greeting::parse(&frame)?, size)));
        input.advance(parsed.as_ref().map_or(0, |(_, size)| *size));
        Some(parsed.map(|(greeting, _)| greeting))
    }
}

/// Serves one client until it leaves or the broker stops. One that `is_surplus` is told that there are too
/// many connections.
pub async fn serve(mut stream: Stream, arrival: Arrival, is_surplus: bool, broker: Broker) {
    let peer = arrival.address;
    note_end(peer, run(&mut Socket::new(&mut stream, broker), arrival, is_surplus).await);
}

async fn run(socket: &mut Socket<'_>, arrival: Arrival, is_surplus: bool) -> io::Result<()> {
    let mut output =
        match Socket::open(socket.broker.limits().handshake, handshake(socket, arrival, is_surplus)).await? {
            Ok((mut connection, mut link)) => {
                socket.relay(&mut *connection, &mut link).await?;
                mem::take(connection.output())
            }
            Err(outlet) => outlet.buffer,
        };
    Box::pin(socket.hang_up(&mut output, false)).await
}

/// Gives the connection, or else the answer that refuses it.
async fn handshake(
    socket: &mut Socket<'_>,
    arrival: Arrival,
    is_surplus: bool,
) -> io::Result<Result<(Box<Connection>, Link), Outlet>> {
    let (mut visitor, greeting) =
        socket.greet(arrival, &mut Decoder::new(Version::V10, MAX_CONNECT, MAX_CONNECT)).await?;
    let admission = async { admit(socket, &mut visitor, greeting?, is_surplus).await };
    Ok(match admission.await {
        Ok((terms, link)) => {
            Ok((Box::new(Connection::new(terms, visitor.outlet, socket.broker.limits())), link))
        }
        Err(fault) => {
            tracing::info!("refusing the STOMP connection from {}: {fault}", visitor.arrival.address);
            fault.write(Version::V10, &mut visitor.outlet);
            Err(visitor.outlet)
        }
    })
}

/// Many clients give the address that they have dialled as `host`. Any other unknown name may be a typo.
fn is_address(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

async fn admit(
    socket: &Socket<'_>,
    visitor: &mut Visitor,
    greeting: Greeting,
    is_surplus: bool,
) -> Result<(Terms, Link), Fault> {
    let Greeting { version, login, passcode, mut vhost, beats: [sent, heard] } = greeting;
    let refused = |text: String| Fault::new("Bad CONNECT", text);
    if is_surplus {
        return Err(refused(format!(
            "the broker's limit of {} connections is reached",
            socket.broker.limits().connections
        )));
    }
    let user =
        visitor.log_in(socket, login.as_deref(), passcode.as_bytes()).await.map_err(|error| {
            match (error, &login) {
                (LoginError::Stopped, _) => Fault::shutdown(),
                (_, Some(login)) => refused(format!("Access refused for user '{login}'")),
                (_, None) => refused("Access refused without a login".into()),
            }
        })?;
    let protocol = ["Web STOMP 1.0", "Web STOMP 1.1", "Web STOMP 1.2"][version as usize];
    let (peer, mut link) =
        (Arc::new(visitor.peer(protocol, sent, TableBuf::default())), socket.broker.connect());
    let enter = |vhost: &Name| {
        Call::Enter(Entry {
            vhost: vhost.clone(),
            user: user.name.clone(),
            client_id: None,
            peer: Some(peer.clone()),
        })
    };
    let mut entered = link.call(enter(&vhost)).await;
    if let Err(CallError::Refused(refusal)) = &entered
        && matches!(**refusal, Refusal::NoSuchEntity(EntityKey::Vhost(_)))
        && is_address(&vhost)
    {
        vhost = DEFAULT_VHOST.into();
        entered = link.call(enter(&vhost)).await;
    }
    entered.map_err(|error| match error {
        CallError::Refused(refusal) => {
            refused(format!("{refusal} (the 'host' header names the virtual host)"))
        }
        CallError::Stopped => Fault::shutdown(),
    })?;

    let (session, mut head) = (generated_name("session-"), Head::new("CONNECTED", Version::V10));
    head.put("server", concat!("HutchMQ/", env!("CARGO_PKG_VERSION")));
    head.put("session", &session);
    head.put("heart-beat", format_args!("{},{}", heard.as_millis(), sent.as_millis()));
    head.put("version", version.as_str());
    visitor.outlet.send_text(&head.finish(), None, "\0");
    let sender = (!user.has_tag(User::IMPERSONATOR)).then_some(user.name);
    Ok((
        Terms { peer, version, vhost, session, sender, pace: Pace { beat: heard, patience: 2 * sent } },
        link,
    ))
}
