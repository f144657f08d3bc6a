//! One connection's task: reading, writing, heartbeats and time limits.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::SocketAddr;

use bytes::Buf;
use humantime::format_duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_util::codec::Decoder;

use super::connection::{Connection, Phase};
use super::fault::Fault;
use super::inlet::Inlet;
use super::timers::{Activity, Pulse, Watch};
use super::wire::{FrameCodec, FrameError, HEARTBEAT, PROTOCOL_HEADER, ReplyCode};
use crate::broker::{Broker, Link};
use crate::model::Alarm;

/// Serves one client until it leaves or the broker stops. One that `is_surplus` is told that there are too
/// many connections.
pub async fn serve(mut stream: TcpStream, peer: SocketAddr, is_surplus: bool, broker: Broker) {
    let (reader, writer) = stream.split();
    let (inlet, connection) =
        (Inlet::new(reader, broker.share()), Connection::new(peer, broker.limits(), is_surplus));
    match (Socket { inlet, writer, readable: true, connection, broker }).run().await {
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            tracing::warn!("dropping the connection from {peer}: {error}")
        }
        Err(error) => tracing::debug!("lost the connection from {peer}: {error}"),
        Ok(()) => {}
    }
}

struct Socket<'a> {
    inlet: Inlet<'a>,
    writer: WriteHalf<'a>,
    /// False once a bad frame has made the rest of the stream meaningless.
    readable: bool,
    connection: Connection,
    broker: Broker,
}

fn timed_out(why: &str) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, why)
}

impl Socket<'_> {
    async fn run(&mut self) -> io::Result<()> {
        let (opening, closing) = (self.broker.limits().handshake, self.broker.limits().close);
        timeout(opening, self.handshake()).await.map_err(|_| {
            timed_out(&format!("it did not finish the handshake within {}", format_duration(opening)))
        })??;
        if matches!(self.connection.phase, Phase::Open | Phase::Leaving) {
            let terms = &self.connection.terms;
            let mut link = self.broker.connect();
            let entry = crate::model::Entry {
                vhost: crate::model::DEFAULT_VHOST.into(),
                user: terms.user.clone(),
                peer: None,
            };
            let _ = link.call(crate::model::Call::Enter(entry)).await;
            self.relay(&mut link).await?;
            self.inlet.share = self.broker.share();
        }
        timeout(closing, self.finish()).await.unwrap_or(Ok(()))
    }

    async fn handshake(&mut self) -> io::Result<()> {
        while self.inlet.buffer.len() < PROTOCOL_HEADER.len() {
            self.inlet.read().await?;
        }
        let header = self.inlet.buffer.get_u64().to_be_bytes();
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
        self.digest()?;
        while let Phase::Handshake(_) = self.connection.phase {
            self.writer.write_all_buf(&mut self.connection.output.buffer).await?;
            self.inlet.read().await?;
            self.digest()?;
        }
        Ok(())
    }

    /// Carries requests and events until one side closes. Reading goes on while a write is blocked, so
    /// that acks and heartbeats still arrive.
    async fn relay(&mut self, link: &mut Link) -> io::Result<()> {
        let mut pulse = Pulse::new(self.connection.terms.heartbeat);
        let mut watch = Watch::new(self.broker.limits().stall);
        let permits = link.permits.clone();
        let mut permit = Some(permits.acquire().await);
        loop {
            self.hand_over(link, &mut permit);
            if !matches!(self.connection.phase, Phase::Open | Phase::Leaving) {
                return Ok(());
            }
            if !self.inlet.share.has_turn() {
                watch.end_turn();
            }
            let is_held = self.connection.held.is_some();
            let output = &mut self.connection.output.buffer;
            // So an idle connection holds no buffer.
            output.shrink();
            let writing = output.has_remaining();
            let may_send = permit.is_some();
            tokio::select! {
                written = self.writer.write_buf(output), if writing => {
                    pulse.wrote = written? > 0;
                    watch.unwritten = Default::default();
                }
                events = link.events(), if !writing => match events {
                    Some(events) => {
                        self.connection.handle_events(events);
                        pulse.sent |= self.connection.output.buffer.has_remaining();
                    }
                    None => self.connection.dismiss(&Fault::new(
                        ReplyCode::ConnectionForced,
                        "broker forced connection closure with reason 'shutdown'",
                    )),
                },
                read = self.inlet.read(), if may_send => {
                    read?;
                    pulse.silent_ticks = 0;
                    if self.digest()? {
                        (watch.unread, watch.may_be_midway) = (Default::default(), true);
                    }
                    self.connection.starve(None);
                }
                acquired = permits.acquire(), if !may_send => permit = Some(acquired),
                Some(_) = pulse.tick() => self.on_pulse(&mut pulse, may_send)?,
                _ = watch.ticks.tick(), if writing || is_held || watch.may_be_midway => {
                    self.on_watch(&mut watch, may_send, permits.are_in_use(permit.as_ref()))?;
                }
            }
        }
    }

    /// Gives the engine the requests that have been read.
    fn hand_over(&mut self, link: &Link, permit: &mut Option<OwnedSemaphorePermit>) {
        let unfinished = self.inlet.buffer.len() + self.connection.bodies.memory;
        let share = &mut self.inlet.share;
        share.set_unfinished(unfinished);
        if let Some(permit) = permit.take_if(|_| self.connection.has_requests()) {
            let (requests, size) = self.connection.take_requests();
            link.send(requests, permit, Some(share.finish(size)));
        } else if share.has_turn() {
            // The body that it took the turn for may have been refused.
            drop(share.finish(0));
        }
    }

    /// Writes what is left, and reads until the client agrees. To close a socket with input unread would
    /// reset it, and the client might never see why.
    async fn finish(&mut self) -> io::Result<()> {
        let mut is_shut = false;
        loop {
            let output = &mut self.connection.output.buffer;
            if !output.has_remaining() && self.connection.phase == Phase::Closed {
                return self.writer.shutdown().await;
            }
            if !output.has_remaining() && !self.readable && !mem::replace(&mut is_shut, true) {
                self.writer.shutdown().await?;
            }
            tokio::select! {
                written = self.writer.write_buf(output), if output.has_remaining() => drop(written?),
                read = self.inlet.read() => drop(read.and_then(|()| self.digest())?),
            }
        }
    }

    /// Handles the frames that a read has completed. Returns whether it brought more than heartbeats.
    fn digest(&mut self) -> io::Result<bool> {
        let (input, mut has_news) = (&mut self.inlet.buffer, false);
        while self.readable {
            match (FrameCodec { frame_max: self.connection.output.frame_max }).decode(input) {
                Ok(Some(frames)) => {
                    has_news |= frames.iter().any(|frame| frame.kind != HEARTBEAT);
                    self.connection.handle_frames(frames.iter());
                }
                Ok(None) => break,
                Err(FrameError::Io(error)) => return Err(error),
                Err(error) => {
                    self.connection.dismiss(&Fault::new(ReplyCode::FrameError, error));
                    self.readable = false;
                }
            }
        }
        if !self.readable {
            input.clear();
        }
        self.inlet.tidy();
        Ok(has_news || !self.inlet.buffer.is_empty())
    }

    fn on_pulse(&mut self, pulse: &mut Pulse, may_send: bool) -> io::Result<()> {
        let reading = may_send && self.inlet.share.room().is_some();
        let output = &mut self.connection.output;
        let blocked = output.buffer.has_remaining();
        if !mem::take(&mut pulse.sent) && !blocked {
            output.heartbeat();
        }
        // A client is not blamed for heartbeats that the broker has not read, unless it reads nothing itself
        // and no alarm explains that.
        let excused = !reading && (mem::take(&mut pulse.wrote) || !blocked || self.broker.alarm().is_some());
        pulse.silent_ticks = if excused { 0 } else { pulse.silent_ticks + 1 };
        if pulse.silent_ticks > 4 {
            return Err(timed_out("it missed two heartbeats"));
        }
        Ok(())
    }

    fn on_watch(&mut self, watch: &mut Watch, may_send: bool, is_unserved: bool) -> io::Result<()> {
        let (share, alarm) = (&self.inlet.share, self.broker.alarm());
        let has_room = share.room().is_some();
        let reading = may_send && has_room;
        let writing = self.connection.output.buffer.has_remaining();
        // Requests that wait for their client to read keep their part of the intake.
        let clogs = alarm.is_none() && is_unserved && share.intake().is_tight();
        watch.may_be_midway = !self.inlet.buffer.is_empty() || self.connection.is_mid_message();
        let activity = Activity {
            is_expecting: reading && watch.may_be_midway,
            is_in_the_way: share.is_in_the_way(),
            has_turn: share.has_turn(),
            is_hoarding: writing && (clogs || alarm == Some(Alarm::Memory)),
        };
        if let Some(why) = watch.judge(&activity) {
            return Err(timed_out(why));
        }

        if !reading {
            self.inlet.compact();
        }
        self.connection.starve(alarm.filter(|_| !has_room));
        if self.connection.is_blocked() && !reading {
            if self.inlet.has_hung_up()? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            // The end of a client that has died may be stuck behind what it could not send. Its system
            // answers anything with a reset, and a client that has heartbeats off must ignore one.
            if watch.is_probe_due() && !writing {
                self.connection.output.heartbeat();
            }
        }
        Ok(())
    }
}
