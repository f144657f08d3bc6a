//! One life of the broker: a driver that serves requests in the real one's order, and keeps a history.
//!
//! An event may wait in its outbox long after the step that caused it. So every step ends with a ping
//! on each connection, and the answers to those show which step an event belongs to.

use std::collections::VecDeque;
use std::fmt::Debug;

use super::act::Channel;
use super::history::{Said, Step, delivery};
use crate::broker::tests::jobs::Jobs;
use crate::broker::tests::rig::singly;
use crate::engine::Engine;
use crate::model::*;

/// The pings go on this channel, which no client uses.
const PINGS: ChannelNumber = 0;

/// The first connection of each life is an operator's. This channel only looks, and each walk has another.
pub const INSPECTOR: Channel = (0, 1);

/// Puts what clients ask for in the engine's terms.
pub trait Script {
    type Act: Copy + Debug;
    const OPEN: Self::Act;
    /// A look at the broker, at a moment when it has nothing left to do.
    const INSPECT: Self::Act;

    fn request(&self, channel: Channel, act: Self::Act) -> (Label, Command);

    /// What a reply leads to on its channel.
    fn follow_up(&mut self, _: Channel, _: &Reply) -> Option<Self::Act> {
        None
    }
}

struct Connection<A> {
    requests: VecDeque<(ChannelNumber, A)>,
    /// The step that its next event belongs to.
    step: usize,
    /// The step in which it was closed. It stays until it has given up its events.
    closed_in: Option<usize>,
    gone: bool,
}

/// What a client acts on.
pub enum News {
    Delivered(Name, DeliveryTag),
    Got(Label, DeliveryTag),
    /// The first tag, and how many there are.
    Streamed(DeliveryTag, u64),
    Closed,
}

pub struct Process<S: Script> {
    pub script: S,
    pub engine: Engine,
    pub jobs: Jobs,
    pub news: Vec<(Channel, News)>,
    connections: Vec<Connection<S::Act>>,
    history: Vec<Step<S::Act>>,
    stopping: bool,
}

fn id(connection: usize) -> ConnectionId {
    ConnectionId(connection as u64)
}

impl<S: Script> Process<S> {
    pub fn new(script: S, engine: Engine, jobs: Jobs) -> Self {
        let (news, connections, history) = Default::default();
        let mut this = Self { script, engine, jobs, news, connections, history, stopping: false };
        this.connect();
        this.send(INSPECTOR, S::OPEN);
        this
    }

    pub fn connect(&mut self) -> usize {
        self.engine.connect_for_test(id(self.connections.len()));
        let (requests, step) = (VecDeque::new(), self.history.len());
        self.connections.push(Connection { requests, step, closed_in: None, gone: false });
        self.connections.len() - 1
    }

    pub fn send(&mut self, (connection, channel): Channel, act: S::Act) {
        self.connections[connection].requests.push_back((channel, act));
    }

    pub fn backlog(&self) -> usize {
        self.connections.iter().map(|connection| connection.requests.len()).sum()
    }

    pub fn stop(&mut self) {
        (self.stopping, self.jobs.stopping) = (true, true);
        self.engine.handle_stop();
    }

    /// Returns whether there is more to do at once.
    pub fn turn(&mut self) -> bool {
        self.serve();
        let mut busy = self.work();
        if self.serve() {
            self.work();
            busy = true;
        }
        self.jobs.collect(&mut self.engine);
        let known = (self.news.len(), self.backlog());
        self.take_events(true);
        // Deliveries that are taken make room for more, and a walk's answer leads to its next step.
        busy || (self.news.len(), self.backlog()) != known
    }

    fn work(&mut self) -> bool {
        let busy = self.engine.work();
        self.end_step(None);
        busy
    }

    fn serve(&mut self) -> bool {
        let waiting = self.backlog();
        for at in 0..self.connections.len() {
            while let Some(&(channel, act)) = self.connections[at].requests.front().filter(|_| !self.stopping)
            {
                let (label, command) = self.script.request((at, channel), act);
                let is_last = matches!(&command, Command::Call(call) if matches!(**call, Call::Control(Control::CloseConnection)));
                let request = Request { channel, label, command };
                if self.engine.handle_request(id(at), request).is_err() {
                    self.end_step(None);
                    break;
                }
                self.end_step(Some(((at, channel), act)));
                self.connections[at].requests.pop_front();
                if is_last {
                    self.connections[at].closed_in = Some(self.history.len() - 1);
                }
            }
        }
        self.backlog() < waiting
    }

    fn end_step(&mut self, request: Option<(Channel, S::Act)>) {
        self.history.push(Step { now: self.engine.now(), request, events: Vec::new() });
        for at in (0..self.connections.len()).filter(|at| self.connections[*at].closed_in.is_none()) {
            let ping = Request { channel: PINGS, label: Label(0), command: Control::Ping.into() };
            self.engine.handle_request(id(at), ping).expect("a ping never waits");
        }
    }

    fn take_events(&mut self, heard: bool) {
        while let Some((from, events)) = self.engine.poll_events() {
            let connection = &mut self.connections[from.0 as usize];
            for event in events.into_iter().flat_map(singly) {
                self.engine.handle_taken(from, event.weight());
                let (channel, kind) = ((from.0 as usize, event.channel), event.kind);
                let news = match (&kind, delivery(&kind)) {
                    _ if event.channel == PINGS => {
                        connection.step += matches!(kind, EventKind::Replied(..)) as usize;
                        continue;
                    }
                    (EventKind::Delivered { consumer, .. }, Some(delivery)) => {
                        Some(News::Delivered(consumer.clone(), delivery.tag))
                    }
                    (EventKind::Replied(label, _), Some(delivery)) => Some(News::Got(*label, delivery.tag)),
                    (EventKind::Replied(_, reply), _) => {
                        let act = self.script.follow_up(channel, reply);
                        connection.requests.extend(act.map(|act| (event.channel, act)));
                        None
                    }
                    (EventKind::Streamed(streamed), _) => {
                        Some(News::Streamed(streamed.first_tag, streamed.portion.messages.len() as u64))
                    }
                    (EventKind::Refused(..), _) => Some(News::Closed),
                    _ => None,
                };
                self.news.extend(news.map(|news| (channel, news)));
                // A confirm joins its outbox as that is polled, and so after the last ping.
                let step = connection.step.min(self.history.len() - 1);
                self.history[step].events.push(Said { channel, kind, heard });
            }
        }
        for (at, connection) in self.connections.iter_mut().enumerate() {
            if !connection.gone
                && !self.stopping
                && connection.closed_in.is_some_and(|at| at < connection.step)
            {
                connection.gone = true;
                self.engine.handle_disconnected(id(at));
            }
        }
    }

    /// The history, with the events that never got out, and the store for the caller to close or drop.
    pub fn end(mut self) -> (Vec<Step<S::Act>>, Jobs) {
        self.stopping = true;
        self.engine.handle_committed(Index(u64::MAX));
        self.take_events(false);
        (self.history, self.jobs)
    }
}
