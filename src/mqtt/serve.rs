//! One client, from its first byte to its will.

use std::{io, mem};

use super::CLOSED;
use super::codec::Codec;
use super::connection::Connection;
use super::fault::{Fault, Reason};
use super::greeting::{Admission, admit};
use super::roll::{Hold, Roll};
use super::will::Will;
use crate::broker::Link;
use crate::conversation::{Conversation, Outlet, Socket, note_end};
use crate::model::{EventKind, Request};
use crate::transport::{Arrival, Stream};

/// Serves one client until it leaves or the broker stops. One that `is_surplus` is told that there are too
/// many connections.
pub async fn serve(mut stream: Stream, arrival: Arrival, is_surplus: bool, roll: Roll) {
    let peer = arrival.address;
    note_end(peer, run(&mut Socket::new(&mut stream, roll.broker.clone()), arrival, is_surplus, &roll).await);
}

async fn run(socket: &mut Socket<'_>, arrival: Arrival, is_surplus: bool, roll: &Roll) -> io::Result<()> {
    let opened =
        Socket::open(roll.broker.limits().handshake, handshake(socket, arrival, is_surplus, roll)).await?;
    let (mut connection, mut link, hold) = match opened {
        Ok(opened) => opened,
        Err(mut outlet) => return Box::pin(socket.hang_up(&mut outlet.buffer, false)).await,
    };
    let relayed = tokio::select! {
        relayed = socket.relay(&mut *connection, &mut link) => relayed,
        () = hold.ousted() => {
            connection.dismiss(&Fault::new(Reason::SessionTakenOver, "another connection has taken over its client id"));
            Ok(())
        }
    };
    let (requests, will) = connection.leave();
    tokio::spawn(bury(link, requests, hold, will, connection.is_will_revoked));
    relayed?;
    Box::pin(socket.hang_up(&mut mem::take(connection.output()), false)).await
}

/// Gives the connection, or else the answer that refuses it.
async fn handshake(
    socket: &mut Socket<'_>,
    arrival: Arrival,
    is_surplus: bool,
    roll: &Roll,
) -> io::Result<Result<(Box<Connection>, Link, Hold), Outlet>> {
    let mut codec = Codec::default();
    let (mut visitor, connect) = socket.greet(arrival, &mut codec).await?;
    let admission = async { admit((socket, &mut visitor, &mut codec), *connect?, roll, is_surplus).await };
    Ok(match admission.await {
        Ok(Admission { link, hold, terms, session, resumed, will, answer }) => {
            let mut connection = Box::new(Connection::new(terms, codec, visitor.outlet, session, will));
            connection.begin(resumed, answer);
            Ok((connection, link, hold))
        }
        Err(fault) => {
            if fault.is_news() {
                tracing::warn!("refusing the MQTT connection from {}: {fault}", visitor.arrival.address);
            }
            codec.write(fault.to_connack(), &mut visitor.outlet);
            Err(visitor.outlet)
        }
    })
}

/// Keeps the client id until the engine has served the last requests, and the will has been dealt with.
async fn bury(
    mut link: Link,
    requests: Option<Vec<Request>>,
    hold: Hold,
    will: Option<Will>,
    is_revoked: bool,
) {
    let close = async move {
        let Some(requests) = requests else { return };
        link.send(requests, link.permits.acquire().await, None);
        while let Some(events) = link.events().await {
            // What is held has been promised to nobody, and must not keep the client's deliveries from others.
            if events
                .iter()
                .any(|event| matches!(event.kind, EventKind::Replied(CLOSED, _) | EventKind::Held(Some(_))))
            {
                return;
            }
        }
    };
    hold.finish(close).await;
    match will {
        Some(will) if is_revoked => hold.revoke(&will).await,
        Some(will) => hold.execute(will).await,
        None => {}
    }
}
