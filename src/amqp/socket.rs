//! One connection's task: reading, writing, heartbeats and time limits.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};
use tokio_util::codec::Decoder;

use super::connection::{Connection, Phase};
use super::fault::Fault;
use super::wire::{FrameCodec, FrameError, PROTOCOL_HEADER, ReplyCode};
use crate::broker::{Broker, Link, Peer};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long a client has to read and answer the broker's close.
const CLOSING_TIME: Duration = Duration::from_secs(3);

/// The room for a read grows while reads fill it, so that an idle connection holds little.
const SMALLEST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 256 << 10;

/// How often a connection without heartbeats gives back its buffers if it is idle.
const TIDY_EVERY: Duration = Duration::from_secs(30);

/// Serves one client until it leaves or the broker stops.
pub async fn serve(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    peer: SocketAddr,
    broker: Broker,
) {
    let (input, connection) = (BytesMut::new(), Connection::new(peer));
    let mut socket = Socket { reader, writer, input, room: SMALLEST_READ, readable: true, connection };
    match socket.run(broker).await {
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            tracing::warn!("dropping the connection from {peer}: {error}")
        }
        Err(error) => tracing::debug!("lost the connection from {peer}: {error}"),
        Ok(()) => {}
    }
}

struct Socket<R, W> {
    reader: R,
    writer: W,
    input: BytesMut,
    room: usize,
    /// False once a bad frame has made the rest of the stream meaningless.
    readable: bool,
    connection: Connection,
}

fn timed_out(why: &str) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, why)
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Socket<R, W> {
    async fn run(&mut self, broker: Broker) -> io::Result<()> {
        let handshake = timeout(HANDSHAKE_TIME, self.handshake()).await;
        handshake.map_err(|_| timed_out("it did not finish the handshake within 10 s"))??;
        if matches!(self.connection.phase, Phase::Open | Phase::Leaving) {
            let terms = &self.connection.terms;
            let mut link = broker.connect(Peer { address: terms.peer, user: terms.user.clone() });
            self.relay(&mut link).await?;
        }
        timeout(CLOSING_TIME, self.finish()).await.unwrap_or(Ok(()))
    }

    async fn handshake(&mut self) -> io::Result<()> {
        let mut header = [0; PROTOCOL_HEADER.len()];
        self.reader.read_exact(&mut header).await?;
        // The second is how some old clients ask for the same protocol.
        if ![PROTOCOL_HEADER, b"AMQP\x01\x01\x00\x09"].contains(&&header) {
            tracing::warn!(
                "{} does not speak AMQP 0-9-1: it began with \"{}\"",
                self.connection.terms.peer,
                header.escape_ascii()
            );
            self.connection.refuse_protocol();
            self.readable = false;
        }
        while let Phase::Handshake(_) = self.connection.phase {
            self.writer.write_all_buf(&mut self.connection.output.buffer).await?;
            self.input.reserve(self.room);
            let read = self.reader.read_buf(&mut self.input).await?;
            self.digest(read)?;
        }
        Ok(())
    }

    /// Carries requests and events until one side closes. Reading goes on while a write is blocked, so
    /// that acks and heartbeats still arrive.
    async fn relay(&mut self, link: &mut Link) -> io::Result<()> {
        let mut pulse = Pulse::new(self.connection.terms.heartbeat);
        let permits = link.permits.clone();
        let mut permit = Some(permits.acquire().await);
        loop {
            if let Some(permit) = permit.take_if(|_| self.connection.has_requests()) {
                link.send(self.connection.take_requests(), permit);
            }
            if !matches!(self.connection.phase, Phase::Open | Phase::Leaving) {
                return Ok(());
            }
            let output = &mut self.connection.output.buffer;
            let writing = output.has_remaining();
            let reading = permit.is_some();
            self.input.reserve(self.room / 2);
            tokio::select! {
                written = self.writer.write_buf(output), if writing => pulse.wrote = written? > 0,
                events = link.events(), if !writing => match events {
                    Some(events) => {
                        events.into_iter().for_each(|event| self.connection.handle_event(event));
                        pulse.sent |= self.connection.output.buffer.has_remaining();
                    }
                    None => self.connection.dismiss(&Fault::new(
                        ReplyCode::ConnectionForced,
                        "broker forced connection closure with reason 'shutdown'",
                    )),
                },
                read = self.reader.read_buf(&mut self.input), if reading => {
                    pulse.silent_ticks = 0;
                    self.digest(read?)?;
                }
                acquired = permits.acquire(), if !reading => permit = Some(acquired),
                _ = pulse.ticks.tick() => self.on_tick(&mut pulse, reading)?,
            }
        }
    }

    /// Writes what is left, and reads until the client agrees. To close a socket with input unread would
    /// reset it, and the client might never see why.
    async fn finish(&mut self) -> io::Result<()> {
        loop {
            let output = &mut self.connection.output.buffer;
            if !output.has_remaining() && self.connection.phase == Phase::Closed {
                return self.writer.shutdown().await;
            }
            if !output.has_remaining() && !self.readable {
                self.writer.shutdown().await?;
                return tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await.map(drop);
            }
            self.input.reserve(self.room);
            tokio::select! {
                written = self.writer.write_buf(output), if output.has_remaining() => drop(written?),
                read = self.reader.read_buf(&mut self.input) => self.digest(read?)?,
            }
        }
    }

    /// Handles the frames that a read of this many bytes has completed.
    fn digest(&mut self, read: usize) -> io::Result<()> {
        if read == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if self.input.len() == self.input.capacity() {
            self.room = LARGEST_READ.min(self.room * 2);
        }
        while self.readable {
            match (FrameCodec { frame_max: self.connection.output.frame_max }).decode(&mut self.input) {
                Ok(Some(frames)) => frames.iter().for_each(|frame| self.connection.handle_frame(frame)),
                Ok(None) => return Ok(()),
                Err(FrameError::Io(error)) => return Err(error),
                Err(error) => {
                    self.connection.dismiss(&Fault::new(ReplyCode::FrameError, error));
                    self.readable = false;
                }
            }
        }
        self.input.clear();
        Ok(())
    }

    fn on_tick(&mut self, pulse: &mut Pulse, reading: bool) -> io::Result<()> {
        let output = &mut self.connection.output;
        let blocked = output.buffer.has_remaining();
        if pulse.silent_ticks > 0 && self.input.is_empty() {
            (self.input, self.room) = (BytesMut::new(), SMALLEST_READ);
        }
        if !mem::take(&mut pulse.sent) && !blocked {
            output.buffer.shrink();
            if pulse.heartbeats {
                output.heartbeat();
            }
        }
        // A client is not blamed for heartbeats that the broker has not read, unless it reads nothing itself.
        let excused = !reading && (mem::take(&mut pulse.wrote) || !blocked);
        pulse.silent_ticks = if excused { 0 } else { pulse.silent_ticks.saturating_add(1) };
        if pulse.heartbeats && pulse.silent_ticks > 4 {
            return Err(timed_out("it missed two heartbeats"));
        }
        Ok(())
    }
}

/// Ticks twice in each heartbeat interval.
struct Pulse {
    ticks: Interval,
    heartbeats: bool,
    /// Something other than a heartbeat has been sent since the last tick.
    sent: bool,
    /// The socket has taken some bytes.
    wrote: bool,
    silent_ticks: u8,
}

impl Pulse {
    fn new(heartbeat: Option<Duration>) -> Self {
        let period = heartbeat.map_or(TIDY_EVERY, |interval| interval / 2);
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { ticks, heartbeats: heartbeat.is_some(), sent: false, wrote: false, silent_ticks: 0 }
    }
}
