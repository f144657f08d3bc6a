//! One connection's task: reading, writing, heartbeats and time limits.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use humantime::format_duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::Conversation;
use super::inlet::Inlet;
use super::timers::{Activity, Pulse, Watch};
use super::websocket::WebSocket;
use crate::broker::{Broker, Link};
use crate::model::{Alarm, Rope};
use crate::transport::{Stream, Writer};

/// A client that leaves this much unread of what the front end has answered by itself is read no further.
const MAX_ECHO: usize = 256 << 10;

pub struct Socket<'a> {
    pub inlet: Inlet<'a>,
    writer: Writer<'a>,
    pub(super) websocket: Option<Box<WebSocket>>,
    pub broker: Broker,
    /// Since the output was last empty.
    echoed: usize,
}

fn timed_out(why: &str) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, why)
}

pub fn note_end(peer: SocketAddr, end: io::Result<()>) {
    match end {
        Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::InvalidData) => {
            tracing::warn!("dropping the connection from {peer}: {error}")
        }
        Err(error) => tracing::debug!("lost the connection from {peer}: {error}"),
        Ok(()) => {}
    }
}

impl<'a> Socket<'a> {
    pub fn new(stream: &'a mut Stream, broker: Broker) -> Self {
        let (reader, writer) = stream.split();
        Self { inlet: Inlet::new(reader, broker.share()), writer, websocket: None, broker, echoed: 0 }
    }

    /// Runs a handshake within its time. It is boxed, or the task would keep room for a login for as long as it lasts.
    pub fn open<T>(
        patience: Duration,
        handshake: impl Future<Output = io::Result<T>>,
    ) -> impl Future<Output = io::Result<T>> {
        let late = move |_| {
            timed_out(&format!("it did not finish the handshake within {}", format_duration(patience)))
        };
        Box::pin(timeout(patience, handshake).map(move |opened| opened.map_err(late)?))
    }

    /// Writes a little, or if that has to wait, reads a little.
    pub async fn exchange(&mut self, talk: &mut impl Conversation) -> io::Result<()> {
        let writing = self.writer.has_work(talk.output());
        tokio::select! {
            biased;
            written = self.writer.write(talk.output()), if writing => {
                talk.peer().sent.fetch_add(written? as u64, Ordering::Relaxed);
            }
            read = self.inlet.read() => drop(self.digest(talk, read?)),
        }
        Ok(())
    }

    pub(super) async fn flush(&mut self, output: &mut Rope) -> io::Result<()> {
        while self.writer.has_work(output) {
            self.writer.write(output).await?;
        }
        Ok(())
    }

    /// Carries requests and events until one side closes. Reading goes on while a write is blocked, so
    /// that acks and heartbeats still arrive.
    pub async fn relay(&mut self, talk: &mut impl Conversation, link: &mut Link) -> io::Result<()> {
        let mut pulse = Pulse::new(talk.pace());
        let mut watch = Watch::new(self.broker.limits().stall);
        let permits = link.permits.clone();
        let (mut permit, mut was_paused) = (Some(permits.acquire().await), true);
        loop {
            if was_paused {
                watch.may_be_midway |= self.digest(talk, 0);
            }
            if !self.writer.has_work(talk.output()) {
                (link.backlog, self.echoed) = (talk.resume(), 0);
            }
            self.hand_over(talk, link, &mut permit);
            was_paused = talk.is_paused();
            if !talk.is_open() {
                return Ok(());
            }
            let may_send = permit.is_some();
            let may_read = may_send && !was_paused && self.echoed < MAX_ECHO;
            if let Some(end) =
                self.websocket.as_ref().and_then(|websocket| websocket.end.clone()).filter(|_| may_read)
            {
                return end.map_err(|fault| {
                    io::Error::new(ErrorKind::InvalidData, format!("in WebSocket, {fault}"))
                });
            }
            if !self.inlet.share.has_turn() {
                watch.end_turn();
            }
            let is_blocked = talk.is_blocked();
            let output = talk.output();
            // So an idle connection holds no buffer.
            output.shrink();
            let writing = self.writer.has_work(output);
            let checked = tokio::select! {
                written = self.writer.write(output), if writing => {
                    talk.peer().sent.fetch_add(written? as u64, Ordering::Relaxed);
                    (pulse.wrote, watch.unwritten) = (true, Default::default());
                    continue;
                }
                events = link.events(), if !writing => {
                    match events {
                        Some(events) => talk.handle_events(events),
                        None => talk.handle_stop(),
                    }
                    pulse.sent |= talk.output().has_remaining();
                    continue;
                }
                read = self.inlet.read(), if may_read => {
                    pulse.silence = Default::default();
                    if self.digest(talk, read?) {
                        (watch.unread, watch.may_be_midway) = (Default::default(), true);
                    }
                    talk.starve(None);
                    continue;
                }
                acquired = permits.acquire(), if !may_send => {
                    permit = Some(acquired);
                    continue;
                }
                Some(_) = pulse.tick() => self.on_pulse(talk, &mut pulse, may_read),
                _ = watch.ticks.tick(), if writing || is_blocked || watch.may_be_midway => {
                    self.on_watch(talk, &mut watch, may_read, permits.are_in_use(permit.as_ref()))
                }
            };
            if let Some(error) = checked.as_ref().err().filter(|error| error.kind() == ErrorKind::TimedOut) {
                talk.handle_timeout(&error.to_string());
                self.flush(talk.output()).now_or_never();
            }
            checked?;
        }
    }

    /// Gives the engine the requests that have been read.
    fn hand_over(
        &mut self,
        talk: &mut impl Conversation,
        link: &Link,
        permit: &mut Option<OwnedSemaphorePermit>,
    ) {
        let unfinished = self.unread() + talk.unfinished();
        let share = &mut self.inlet.share;
        share.set_unfinished(unfinished);
        if let Some(permit) = permit.take_if(|_| !talk.requests().is_empty()) {
            let (requests, size) = talk.requests().take();
            link.send(requests, permit, Some(share.finish(size)));
        } else if share.has_turn() {
            // The body that it took the turn for may have been refused.
            drop(share.finish(0));
        }
    }

    /// Gives back what the connection holds of the budget for input.
    pub fn release(&mut self) {
        self.inlet.share = self.broker.share();
    }

    /// Writes what is left. Unless the client `has_agreed`, it then reads until the client closes: to close a socket with
    /// input unread would reset it, and the client might never see why.
    pub async fn hang_up(&mut self, output: &mut Rope, has_agreed: bool) -> io::Result<()> {
        self.release();
        self.websocket.take().into_iter().for_each(|websocket| websocket.close(output));
        let patience = self.broker.limits().close;
        let hang_up = async {
            while self.writer.has_work(output) {
                self.inlet.buffer = BytesMut::new();
                tokio::select! {
                    biased;
                    written = self.writer.write(output) => written?,
                    read = self.inlet.read() => read?,
                };
            }
            self.writer.shutdown().await?;
            while !has_agreed && self.inlet.read().await.is_ok() {
                self.inlet.buffer.clear();
            }
            Ok(())
        };
        timeout(patience, hang_up).await.unwrap_or(Ok(()))
    }

    /// The input that has been read and not taken.
    pub(super) fn unread(&self) -> usize {
        self.inlet.buffer.len() + self.websocket.as_ref().map_or(0, |websocket| websocket.input.len())
    }

    pub(super) fn input(&mut self, output: &mut Rope) -> &mut BytesMut {
        let Some(websocket) = &mut self.websocket else { return &mut self.inlet.buffer };
        websocket.unwrap(&mut self.inlet.buffer, output);
        &mut websocket.input
    }

    /// Handles the frames that a read has completed. Returns whether it brought more than heartbeats.
    pub fn digest(&mut self, talk: &mut impl Conversation, read: usize) -> bool {
        talk.peer().received.fetch_add(read as u64, Ordering::Relaxed);
        let before = talk.output().remaining();
        let input = self.input(talk.output());
        let has_news = talk.handle_input(input);
        self.echoed += talk.output().remaining() - before;
        self.inlet.tidy();
        if let Some(websocket) = self.websocket.as_mut().filter(|websocket| websocket.input.is_empty()) {
            websocket.input = BytesMut::new();
        }
        has_news || self.unread() > 0
    }

    fn on_pulse(
        &mut self,
        talk: &mut impl Conversation,
        pulse: &mut Pulse,
        may_read: bool,
    ) -> io::Result<()> {
        let reading = may_read && self.inlet.share.room().is_some();
        let blocked = self.writer.has_work(talk.output());
        if !mem::take(&mut pulse.sent) && !blocked && !pulse.pace.beat.is_zero() {
            talk.beat();
        }
        // A client is not blamed for heartbeats that the broker has not read, unless it reads nothing itself
        // and no alarm explains that.
        let excused = !reading && (mem::take(&mut pulse.wrote) || !blocked || self.broker.alarm().is_some());
        if pulse.is_lost(excused) {
            let patience = format_duration(pulse.pace.patience);
            return Err(timed_out(&format!(
                "it missed its heartbeats, and was silent for more than {patience}"
            )));
        }
        Ok(())
    }

    fn on_watch(
        &mut self,
        talk: &mut impl Conversation,
        watch: &mut Watch,
        may_read: bool,
        is_unserved: bool,
    ) -> io::Result<()> {
        let (share, alarm) = (&self.inlet.share, self.broker.alarm());
        let has_room = share.room().is_some();
        let reading = may_read && has_room;
        let writing = self.writer.has_work(talk.output());
        // Requests that wait for their client to read keep their part of the intake.
        let clogs = alarm.is_none() && is_unserved && share.intake().is_tight();
        watch.may_be_midway = self.unread() > 0 || talk.is_mid_message();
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
        talk.starve(alarm.filter(|_| !has_room));
        if talk.is_blocked() && !reading {
            if self.inlet.reader.has_hung_up()? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            // The end of a client that has died may be stuck behind what it could not send. Its system
            // answers anything with a reset, and a client that has heartbeats off must ignore one.
            if watch.is_probe_due() && !writing {
                talk.beat();
            }
        }
        Ok(())
    }
}
