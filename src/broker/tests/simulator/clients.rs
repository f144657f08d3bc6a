//! The workload: clients that act at random on what they have heard.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::act::{Act, Channel, Defined, Taker};
use super::mix::{Mix, pick};
use super::plan::{DEAD, EXCHANGE, Queue};
use super::process::News;
use super::queues::{NO_ACK, Process};
use super::walk::{Deed, Walk};
use crate::model::{ChannelNumber, DeliveryTag, State, Timestamp, TransactionStep, Verdict};

#[derive(Clone, Copy)]
enum Urge {
    Publish,
    Get,
    Subscribe,
    Cancel,
    Settle,
    EndTransaction,
    Reopen,
    Reconnect,
    Purge,
    Redefine,
    Walk,
}

/// How often each comes on average. A life leaves some out, and may make any of them the most common.
const URGES: [(Urge, usize); 11] = [
    (Urge::Publish, 30),
    (Urge::Get, 10),
    (Urge::Subscribe, 3),
    (Urge::Cancel, 2),
    (Urge::Settle, 25),
    (Urge::EndTransaction, 6),
    (Urge::Reopen, 1),
    (Urge::Reconnect, 1),
    (Urge::Purge, 1),
    (Urge::Redefine, 1),
    (Urge::Walk, 6),
];

/// What a life draws from: `always`, and each of the others more or less often than is usual.
pub fn urges<T: Copy>(always: T, usual: &[(T, usize)], random: &mut Rng) -> Vec<T> {
    let mut urges = vec![always];
    usual.iter().for_each(|(urge, usual)| urges.extend(vec![*urge; usual * pick(random, &[0, 1, 1, 4])]));
    if random.bool() {
        urges.extend([pick(random, usual).0; 25]);
    }
    urges
}

struct Client {
    channel: Channel,
    transactional: bool,
    consumers: Vec<u32>,
    unacked: Vec<DeliveryTag>,
}

pub struct Clients<'a> {
    mix: &'a Mix,
    random: Rng,
    urges: Vec<Urge>,
    /// The share of takers that need no ack.
    no_ack: f64,
    /// Each connection has two: one with confirms, and one with transactions.
    clients: Vec<Client>,
    /// By their tags.
    consumers: Vec<Taker>,
    channels: ChannelNumber,
    pub published: u32,
}

impl<'a> Clients<'a> {
    /// Connects them, and declares whatever is not `defined`.
    pub fn new(
        mix: &'a Mix,
        mut random: Rng,
        published: u32,
        defined: &BTreeSet<Defined>,
        process: &mut Process<'_>,
    ) -> Self {
        let urges = urges(Urge::Get, &URGES, &mut random);
        let no_ack = pick(&mut random, &[0.0, 0.0, 0.1, 0.5]);
        let (clients, consumers) = Default::default();
        let mut this = Self { mix, random, urges, no_ack, clients, consumers, channels: 0, published };
        (0..mix.connections).for_each(|_| this.connect(process));

        let queues = (0..mix.queues.len()).map(Defined::Queue);
        let all = queues.chain([Defined::Exchange]).chain((1..mix.queues.len()).map(Defined::Binding));
        for missing in all.filter(|wanted| !defined.contains(wanted)) {
            process.send(this.clients[0].channel, Act::Define(missing));
        }
        this
    }

    fn connect(&mut self, process: &mut Process<'_>) {
        let connection = process.connect();
        [false, true].into_iter().for_each(|transactional| self.open(connection, transactional, process));
    }

    fn open(&mut self, connection: usize, transactional: bool, process: &mut Process<'_>) {
        self.channels += 1;
        let channel = (connection, self.channels);
        let mode = if transactional { Act::Transaction(TransactionStep::Begin) } else { Act::EnableConfirms };
        let prefetch = Act::Prefetch(pick(&mut self.random, &[0, 1, 3, 10]));
        [Act::Open, mode, prefetch].into_iter().for_each(|act| process.send(channel, act));
        self.clients.push(Client { channel, transactional, consumers: Vec::new(), unacked: Vec::new() });
    }

    fn reopen(&mut self, at: usize, process: &mut Process<'_>) {
        let Client { channel, transactional, .. } = self.clients.remove(at);
        process.send(channel, Act::Close);
        self.open(channel.0, transactional, process);
    }

    pub fn listen(&mut self, process: &mut Process<'_>) {
        for (channel, news) in std::mem::take(&mut process.news) {
            let Some(at) = self.clients.iter().position(|client| client.channel == channel) else { continue };
            match news {
                News::Delivered(consumer, _) if self.consumers[consumer.parse::<usize>().unwrap()].no_ack => {
                }
                News::Got(NO_ACK, _) => {}
                News::Delivered(_, tag) | News::Got(_, tag) => self.clients[at].unacked.push(tag),
                News::Streamed(..) => panic!("a queue delivers like a stream"),
                News::Closed => self.reopen(at, process),
            }
        }
    }

    /// Any but the queue of dead letters.
    fn source(&mut self) -> Queue {
        self.random.usize(DEAD + 1..self.mix.queues.len())
    }

    fn taker(&mut self) -> Taker {
        Taker { queue: self.random.usize(..self.mix.queues.len()), no_ack: self.random.f64() < self.no_ack }
    }

    pub fn act(&mut self, process: &mut Process<'_>) {
        let at = self.random.usize(..self.clients.len());
        let (channel, transactional) = (self.clients[at].channel, self.clients[at].transactional);
        let acts = match pick(&mut self.random, &self.urges) {
            // The model does not follow a commit that meets a length limit.
            Urge::Publish if transactional && self.mix.features.limits => return,
            Urge::Publish => {
                let now = process.engine.now();
                (0..pick(&mut self.random, &[1, 1, 2, self.mix.burst])).map(|_| self.publish(now)).collect()
            }
            Urge::Get => vec![Act::Get(self.taker())],
            Urge::Subscribe => {
                let (tag, taker) = (self.consumers.len() as u32, self.taker());
                self.consumers.push(taker);
                self.clients[at].consumers.push(tag);
                vec![Act::Subscribe(tag, taker)]
            }
            Urge::Cancel => self.clients[at].consumers.pop().map(Act::Cancel).into_iter().collect(),
            Urge::Settle => (0..self.random.u8(1..4)).filter_map(|_| self.settle(at)).collect(),
            Urge::EndTransaction if !transactional => return,
            Urge::EndTransaction if self.random.u8(..5) == 0 => {
                vec![Act::Transaction(TransactionStep::Rollback)]
            }
            Urge::EndTransaction => vec![Act::Transaction(TransactionStep::Commit)],
            Urge::Reopen => return self.reopen(at, process),
            Urge::Reconnect => {
                self.clients.retain(|client| client.channel.0 != channel.0);
                self.connect(process);
                vec![Act::Disconnect]
            }
            Urge::Purge => vec![Act::Purge(self.taker().queue)],
            Urge::Redefine => self.redefine(),
            Urge::Walk if self.mix.features.walks => return process.walk(self.walk()),
            Urge::Walk => return,
        };
        acts.into_iter().for_each(|act| process.send(channel, act));
    }

    fn publish(&mut self, now: Timestamp) -> Act {
        self.published += 1;
        let to = self.random.bool().then(|| self.source());
        Act::Publish(self.mix.post(self.published, to, now, &mut self.random))
    }

    fn walk(&mut self) -> Walk {
        let (home, other) = (self.source(), self.source());
        let Self { mix, random, .. } = self;
        let anywhere = pick(random, &mix.sources().collect::<Vec<_>>());
        let walk = match random.u8(..8) {
            // Only what was published straight to a queue is moved, so that no queue has two copies.
            0..3 if home != other => {
                let routing_key = Some(pick(random, &[home, home, other]));
                Walk { deed: Deed::Move(other), routing_key, ..Walk::through(home) }
            }
            3..5 => Walk { deed: Deed::Redrive, ..Walk::through(DEAD) },
            5 => Walk { deed: Deed::Delete, ..Walk::through(anywhere) },
            _ => Walk::through(anywhere),
        };
        Walk {
            limit: pick(random, &[1, 4, u64::MAX, u64::MAX]),
            state: (walk.source != EXCHANGE && random.u8(..4) == 0).then(|| pick(random, &State::ALL)),
            key: (mix.features.keys && random.u8(..4) == 0).then(|| random.u8(..mix.keys)),
            id: (mix.features.duplicates && random.u8(..4) == 0)
                .then(|| self.published.saturating_sub(random.u32(..8))),
            ..walk
        }
    }

    fn settle(&mut self, at: usize) -> Option<Act> {
        let unacked = &mut self.clients[at].unacked;
        let tag = self.random.choice(unacked.iter().copied())?;
        let multiple = self.random.u8(..8) == 0;
        unacked.retain(|other| if multiple { *other > tag } else { *other != tag });
        let requeue = pick(&mut self.random, &[Verdict::Requeue, Verdict::Fail]);
        let second = if self.mix.features.retries { requeue } else { Verdict::Ack };
        let verdict = pick(&mut self.random, &[Verdict::Ack, second, requeue, Verdict::Reject]);
        Some(Act::Settle { tag, multiple, verdict })
    }

    /// Removes a definition, and mostly puts it back.
    fn redefine(&mut self) -> Vec<Act> {
        let queue = self.source();
        let all = [Defined::Queue(queue), Defined::Exchange, Defined::Binding(queue)];
        let removal = Act::Undefine(pick(&mut self.random, &[all[0], all[0], all[1], all[2]]));
        let is_restored = self.random.u8(..4) > 0;
        [removal].into_iter().chain(all.map(Act::Define).into_iter().filter(|_| is_restored)).collect()
    }

    /// Disconnects them all, which gives back what they hold.
    pub fn leave(&mut self, process: &mut Process<'_>) {
        let confirming = self.clients.drain(..).filter(|client| !client.transactional);
        confirming.for_each(|client| process.send(client.channel, Act::Disconnect));
    }
}
