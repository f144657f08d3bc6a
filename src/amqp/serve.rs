//! One client, from its first byte to its last.

use std::io;
use std::sync::atomic::Ordering;

use bytes::Buf;
use tokio::time::timeout;

use super::connection::{Connection, Phase};
use super::wire::PROTOCOL_HEADER;
use crate::broker::Broker;
use crate::conversation::{Conversation, Socket, note_end};
use crate::transport::{Arrival, Stream};

/// Serves one client until it leaves or the broker stops. One that `is_surplus` is told that there are too
/// many connections.
pub async fn serve(mut stream: Stream, arrival: Arrival, is_surplus: bool, broker: Broker) {
    let (peer, mut connection) = (arrival.address, Connection::new(arrival, broker.limits(), is_surplus));
    note_end(peer, run(&mut Socket::new(&mut stream, broker), &mut connection).await);
}

async fn run(socket: &mut Socket<'_>, connection: &mut Connection) -> io::Result<()> {
    Socket::open(socket.broker.limits().handshake, handshake(socket, connection)).await?;
    if connection.is_open() {
        socket.relay(connection, &mut socket.broker.connect()).await?;
    }
    socket.release();
    timeout(socket.broker.limits().close, finish(socket, connection)).await.unwrap_or(Ok(()))
}

async fn handshake(socket: &mut Socket<'_>, connection: &mut Connection) -> io::Result<()> {
    while socket.inlet.buffer.len() < PROTOCOL_HEADER.len() {
        connection.terms.peer.received.fetch_add(socket.inlet.read().await? as u64, Ordering::Relaxed);
    }
    let (header, peer) = (socket.inlet.buffer.get_u64().to_be_bytes(), connection.terms.peer.address);
    // The second is how some old clients ask for the same protocol.
    if [PROTOCOL_HEADER, b"AMQP\x01\x01\x00\x09"].contains(&&header) {
        connection.terms.greet(&socket.broker.cluster_name().await, &mut connection.output);
    } else {
        match header {
            [0x16, 3, ..] => tracing::warn!("{peer} speaks TLS, for which there is another port (see amqps)"),
            _ => tracing::warn!(
                "{peer} does not speak AMQP 0-9-1: it began with \"{}\"",
                header.escape_ascii()
            ),
        }
        connection.refuse_protocol();
    }
    socket.digest(connection, 0);
    while let Phase::Handshake(_) = connection.phase {
        if let Some(claim) = connection.terms.claim.take() {
            connection.handle_login(claim.check(&socket.broker, peer.ip()).await);
            socket.digest(connection, 0);
        } else {
            socket.exchange(connection).await?;
        }
    }
    Ok(())
}

async fn finish(socket: &mut Socket<'_>, connection: &mut Connection) -> io::Result<()> {
    while connection.phase == Phase::Dismissed && connection.is_readable {
        socket.exchange(connection).await?;
    }
    socket.hang_up(&mut connection.output.buffer, connection.phase == Phase::Closed).await
}
