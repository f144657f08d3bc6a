//! One connection's task: reading, writing, heartbeats and time limits.

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::atomic::Ordering;

use bytes::Buf;
use humantime::format_duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::connection::{Connection, Phase};
use super::fault::Fault;
use super::inlet::Inlet;
use super::timers::{Activity, Pulse, Watch};
use super::wire::PROTOCOL_HEADER;
use crate::broker::{Broker, Link};
use crate::model::Alarm;
use crate::transport::{Arrival, Stream, Writer};

/// Serves one client until it leaves or the broker stops. One that `is_surplus` is told that there are too
/// many connections.
pub async fn serve(mut stream: Stream, arrival: Arrival, is_surplus: bool, broker: Broker) {
    let (peer, (reader, writer)) = (arrival.address, stream.split());
    let (inlet, connection) =
        (Inlet::new(reader, broker.share()), Connection::new(arrival, broker.limits(), is_surplus));
    match (Socket { inlet, writer, connection, broker }).run().await {
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            tracing::warn!("dropping the connection from {peer}: {error}")
        }
        Err(error) => tracing::debug!("lost the connection from {peer}: {error}"),
        Ok(()) => {}
    }
}

struct Socket<'a> {
    inlet: Inlet<'a>,
    writer: Writer<'a>,
    connection: Connection,
    broker: Broker,
}

fn timed_out(why: &str) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, why)
}

impl Socket<'_> {
    async fn run(&mut self) -> io::Result<()> {
        let (opening, closing) = (self.broker.limits().handshake, self.broker.limits().close);
        // Boxed, or the task would keep room for a login for as long as it lasts.
        timeout(opening, Box::pin(self.handshake())).await.map_err(|_| {
            timed_out(&format!("it did not finish the handshake within {}", format_duration(opening)))
        })??;
        if matches!(self.connection.phase, Phase::Open | Phase::Leaving) {
            let mut link = self.broker.connect();
            self.relay(&mut link).await?;
            self.inlet.share = self.broker.share();
        }
        timeout(closing, self.finish()).await.unwrap_or(Ok(()))
    }

    async fn handshake(&mut self) -> io::Result<()> {
        while self.inlet.buffer.len() < PROTOCOL_HEADER.len() {
            let read = self.inlet.read().await?;
            self.count_received(read);
        }
        let header = self.inlet.buffer.get_u64().to_be_bytes();
        // The second is how some old clients ask for the same protocol.
        if [PROTOCOL_HEADER, b"AMQP\x01\x01\x00\x09"].contains(&&header) {
            self.connection.terms.greet(&self.broker.cluster_name().await, &mut self.connection.output);
        } else {
            let peer = self.connection.terms.peer.address;
            match header {
                [0x16, 3, ..] => {
                    tracing::warn!("{peer} speaks TLS, for which there is another port (see amqps)")
                }
                _ => tracing::warn!(
                    "{peer} does not speak AMQP 0-9-1: it began with \"{}\"",
                    header.escape_ascii()
                ),
            }
            self.connection.refuse_protocol();
        }
        self.digest(0);
        while let Phase::Handshake(_) = self.connection.phase {
            if let Some(claim) = self.connection.terms.claim.take() {
                let verdict = claim.check(&self.broker, self.connection.terms.peer.address.ip()).await;
                self.connection.handle_login(verdict);
                self.digest(0);
            } else if self.writer.has_work(&self.connection.output.buffer) {
                let written = self.writer.write(&mut self.connection.output.buffer).await?;
                self.count_sent(written);
            } else {
                let read = self.inlet.read().await?;
                self.digest(read);
            }
        }
        Ok(())
    }

    /// Carries requests and events until one side closes. Reading goes on while a write is blocked, so
    /// that acks and heartbeats still arrive.
    async fn relay(&mut self, link: &mut Link) -> io::Result<()> {
        let mut pulse = Pulse::new(self.connection.terms.peer.heartbeat);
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
            let writing = self.writer.has_work(output);
            let may_send = permit.is_some();
            tokio::select! {
                written = self.writer.write(output), if writing => {
                    self.count_sent(written?);
                    (pulse.wrote, watch.unwritten) = (true, Default::default());
                }
                events = link.events(), if !writing => match events {
                    Some(events) => {
                        self.connection.handle_events(events);
                        pulse.sent |= self.connection.output.buffer.has_remaining();
                    }
                    None => self.connection.dismiss(&Fault::shutdown()),
                },
                read = self.inlet.read(), if may_send => {
                    pulse.silent_ticks = 0;
                    if self.digest(read?) {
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
            let writing = self.writer.has_work(output);
            if !writing && self.connection.phase == Phase::Closed {
                return self.writer.shutdown().await;
            }
            if !writing && !self.connection.is_readable && !mem::replace(&mut is_shut, true) {
                self.writer.shutdown().await?;
            }
            tokio::select! {
                written = self.writer.write(output), if writing => drop(written?),
                read = self.inlet.read() => drop(self.digest(read?)),
            }
        }
    }

    /// Handles the frames that a read has completed. Returns whether it brought more than heartbeats.
    fn digest(&mut self, read: usize) -> bool {
        self.count_received(read);
        let has_news = self.connection.handle_input(&mut self.inlet.buffer);
        self.inlet.tidy();
        has_news || !self.inlet.buffer.is_empty()
    }

    fn count_received(&self, bytes: usize) {
        self.connection.terms.peer.received.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    fn count_sent(&self, bytes: usize) {
        self.connection.terms.peer.sent.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    fn on_pulse(&mut self, pulse: &mut Pulse, may_send: bool) -> io::Result<()> {
        let reading = may_send && self.inlet.share.room().is_some();
        let output = &mut self.connection.output;
        let blocked = self.writer.has_work(&output.buffer);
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
        let writing = self.writer.has_work(&self.connection.output.buffer);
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
            if self.inlet.reader.has_hung_up()? {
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
