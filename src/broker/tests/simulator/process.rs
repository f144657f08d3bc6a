//! One life of the broker: a driver that serves requests in the real one's order, and keeps a history.
//!
//! An event may wait in its outbox long after the step that caused it. So every step ends with a ping
//! on each connection, and the answers to those show which step an event belongs to.

use std::collections::{BTreeMap, VecDeque};

use super::act::{Act, Channel};
use super::history::{Said, Step, delivery};
use super::mix::Mix;
use super::walk::Walk;
use crate::broker::tests::jobs::Jobs;
use crate::broker::tests::rig::singly;
use crate::engine::Engine;
use crate::model::*;

/// The pings go on this channel, which no client uses.
const PINGS: ChannelNumber = 0;

/// The first connection of each life is an operator's. This channel only looks, and each walk has another.
pub const INSPECTOR: Channel = (0, 1);

#[derive(Default)]
struct Connection {
    requests: VecDeque<(ChannelNumber, Act)>,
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
    Closed,
}

pub struct Process<'a> {
    mix: &'a Mix,
    pub engine: Engine,
    pub jobs: Jobs,
    pub news: Vec<(Channel, News)>,
    connections: Vec<Connection>,
    history: Vec<Step>,
    /// Each with how far it has got.
    walks: BTreeMap<Channel, (Walk, Option<Bookmark>)>,
    stopping: bool,
}

/// The label of a get that needs no ack.
pub const NO_ACK: Label = Label(1);

fn id(connection: usize) -> ConnectionId {
    ConnectionId(connection as u64)
}

impl<'a> Process<'a> {
    pub fn new(mix: &'a Mix, engine: Engine, jobs: Jobs) -> Self {
        let (news, connections, history, walks) = Default::default();
        let mut this = Self { mix, engine, jobs, news, connections, history, walks, stopping: false };
        this.connect();
        this.send(INSPECTOR, Act::Open);
        this
    }

    pub fn connect(&mut self) -> usize {
        self.engine.connect_for_test(id(self.connections.len()));
        self.connections.push(Connection { step: self.history.len(), ..Connection::default() });
        self.connections.len() - 1
    }

    pub fn send(&mut self, (connection, channel): Channel, act: Act) {
        self.connections[connection].requests.push_back((channel, act));
    }

    /// Starts a walk, which goes on as each step is answered.
    pub fn walk(&mut self, walk: Walk) {
        let channel = (INSPECTOR.0, INSPECTOR.1 + 1 + self.walks.len() as ChannelNumber);
        self.walks.insert(channel, (walk, None));
        [Act::Open, Act::Walk(walk)].into_iter().for_each(|act| self.send(channel, act));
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
                let label = if matches!(act, Act::Get(taker) if taker.no_ack) { NO_ACK } else { Label(0) };
                let from = self.walks.get(&(at, channel)).and_then(|(_, from)| from.clone());
                let request = Request { channel, label, command: act.command(self.mix, from) };
                if self.engine.handle_request(id(at), request).is_err() {
                    self.end_step(None);
                    break;
                }
                self.end_step(Some(((at, channel), act)));
                self.connections[at].requests.pop_front();
                if matches!(act, Act::Disconnect) {
                    self.connections[at].closed_in = Some(self.history.len() - 1);
                }
            }
        }
        self.backlog() < waiting
    }

    fn end_step(&mut self, request: Option<(Channel, Act)>) {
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
                        if let Reply::Browsed(Browsed { next, .. }) = &**reply {
                            let (walk, from) = self.walks.get_mut(&channel).unwrap();
                            from.clone_from(next);
                            let act = if next.is_some() { Act::Walk(*walk) } else { Act::Close };
                            connection.requests.push_back((event.channel, act));
                        }
                        None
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
    pub fn end(mut self) -> (Vec<Step>, Jobs) {
        self.stopping = true;
        self.engine.handle_committed(Index(u64::MAX));
        self.take_events(false);
        (self.history, self.jobs)
    }
}
