//! Clients that publish to streams, read them and change them at random. They know only what they have heard.

use std::mem;
use std::time::Duration;

use fastrand::Rng;

use super::super::act::Channel;
use super::super::clients::urges;
use super::super::mix::pick;
use super::super::process::News;
use super::Process;
use super::act::{Act, Filter, GROUPS, Reader};
use super::plan::{Mix, QUEUE, Stream};
use crate::model::*;

#[derive(Clone, Copy)]
enum Urge {
    Publish,
    Subscribe,
    Cancel,
    Settle,
    EndTransaction,
    Reopen,
    Reconnect,
    ChangeGroup,
    Grow,
    Redeclare,
}

/// How often each comes on average.
const URGES: [(Urge, usize); 10] = [
    (Urge::Publish, 30),
    (Urge::Subscribe, 8),
    (Urge::Cancel, 2),
    (Urge::Settle, 30),
    (Urge::EndTransaction, 8),
    (Urge::Reopen, 2),
    (Urge::Reconnect, 1),
    (Urge::ChangeGroup, 4),
    (Urge::Grow, 1),
    (Urge::Redeclare, 1),
];

const MOST_PARTITIONS: usize = 5;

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
    /// Each connection has two: one with confirms, and one with transactions.
    clients: Vec<Client>,
    /// How many each stream has been asked to have.
    partitions: Vec<usize>,
    channels: ChannelNumber,
    consumers: u32,
    pub published: u32,
}

impl<'a> Clients<'a> {
    /// Connects them, declares every stream, and has a few of them read.
    pub fn new(
        mix: &'a Mix,
        mut random: Rng,
        published: u32,
        partitions: Vec<usize>,
        process: &mut Process<'_>,
    ) -> Self {
        let (urges, clients) = (urges(Urge::Publish, &URGES, &mut random), Vec::new());
        let mut this = Self { mix, random, urges, clients, partitions, channels: 0, consumers: 0, published };
        (0..mix.connections).for_each(|_| this.connect(process));
        for act in (0..mix.streams.len()).flat_map(|stream| this.declare(stream)) {
            process.send(this.clients[0].channel, act);
        }
        (0..this.random.u8(..4)).for_each(|_| this.follow(Urge::Subscribe, process));
        this
    }

    fn declare(&self, stream: Stream) -> [Act; 2] {
        [Act::Declare(stream, self.partitions[stream]), Act::Bind(stream)]
    }

    fn connect(&mut self, process: &mut Process<'_>) {
        let connection = process.connect();
        [false, true].into_iter().for_each(|transactional| self.open(connection, transactional, process));
    }

    fn open(&mut self, connection: usize, transactional: bool, process: &mut Process<'_>) {
        self.channels += 1;
        let (channel, count) = ((connection, self.channels), pick(&mut self.random, &[1, 3, 10, 100]));
        let mode = if transactional { Act::Transaction(TransactionStep::Begin) } else { Act::EnableConfirms };
        let prefetch = Control::SetPrefetch { count, scope: PrefetchScope::NewConsumers };
        for act in [Act::Control(Control::OpenChannel), mode, Act::Control(prefetch)] {
            process.send(channel, act);
        }
        self.clients.push(Client { channel, transactional, consumers: Vec::new(), unacked: Vec::new() });
    }

    fn reopen(&mut self, at: usize, process: &mut Process<'_>) {
        let Client { channel, transactional, .. } = self.clients.remove(at);
        process.send(channel, Act::Control(Control::CloseChannel));
        self.open(channel.0, transactional, process);
    }

    pub fn listen(&mut self, process: &mut Process<'_>) {
        for (channel, news) in mem::take(&mut process.news) {
            let Some(at) = self.clients.iter().position(|client| client.channel == channel) else { continue };
            match news {
                News::Streamed(first, count) => {
                    self.clients[at].unacked.extend((0..count).map(|n| first + n))
                }
                News::Closed => self.reopen(at, process),
                News::Delivered(..) | News::Got(..) => panic!("a stream delivers like a queue"),
            }
        }
    }

    pub fn act(&mut self, process: &mut Process<'_>) {
        let urge = pick(&mut self.random, &self.urges);
        self.follow(urge, process);
    }

    fn follow(&mut self, urge: Urge, process: &mut Process<'_>) {
        let (at, now) = (self.random.usize(..self.clients.len()), process.engine.now());
        let (channel, transactional) = (self.clients[at].channel, self.clients[at].transactional);
        let stream = self.random.usize(QUEUE + 1..self.mix.streams.len());
        let acts = match urge {
            Urge::Publish => {
                (0..pick(&mut self.random, &[1, 2, self.mix.burst])).map(|_| self.publish(stream)).collect()
            }
            Urge::Subscribe => {
                self.consumers += 1;
                self.clients[at].consumers.push(self.consumers);
                vec![Act::Subscribe(self.consumers, self.reader(stream, now))]
            }
            Urge::Cancel => self.clients[at].consumers.pop().map(Act::Cancel).into_iter().collect(),
            Urge::Settle => {
                let mut acts: Vec<_> = (0..self.random.u8(1..5)).filter_map(|_| self.settle(at)).collect();
                if transactional && !acts.is_empty() && self.random.bool() {
                    acts.extend([self.publish(stream), Act::Transaction(TransactionStep::Commit)]);
                }
                acts
            }
            Urge::EndTransaction if !transactional => return,
            Urge::EndTransaction if self.random.u8(..5) == 0 => {
                vec![Act::Transaction(TransactionStep::Rollback)]
            }
            Urge::EndTransaction => vec![Act::Transaction(TransactionStep::Commit)],
            Urge::Reopen => return self.reopen(at, process),
            Urge::Reconnect => {
                self.clients.retain(|client| client.channel.0 != channel.0);
                self.connect(process);
                vec![Act::Control(Control::CloseConnection)]
            }
            Urge::ChangeGroup => {
                let (to, partition) = (self.start(stream, now), self.partition(stream).map(Into::into));
                let change = match self.random.u8(..5) {
                    0 => GroupChange::Delete,
                    _ => GroupChange::Reset { to, partition },
                };
                vec![Act::ChangeGroup(stream, self.random.usize(..GROUPS.len()), change)]
            }
            Urge::Grow => {
                self.partitions[stream] = MOST_PARTITIONS.min(self.partitions[stream] + 1);
                let grow = if self.random.bool() { Act::Declare } else { Act::Change };
                vec![grow(stream, self.partitions[stream])]
            }
            // Or few streams would grow long.
            Urge::Redeclare if self.random.u8(..5) > 0 => return,
            Urge::Redeclare => {
                self.partitions[stream] = self.mix.streams[stream].partitions;
                [Act::Delete(stream)].into_iter().chain(self.declare(stream)).collect()
            }
        };
        acts.into_iter().for_each(|act| process.send(channel, act));
    }

    /// To this stream, or to all.
    fn publish(&mut self, stream: Stream) -> Act {
        self.published += 1;
        let (to, partitions) = match self.random.u8(..3) {
            0 => (None, *self.partitions[QUEUE + 1..].iter().min().unwrap()),
            _ => (Some(stream), self.partitions[stream]),
        };
        Act::Publish(self.mix.post(self.published, to, partitions, &mut self.random))
    }

    fn start(&mut self, stream: Stream, now: Timestamp) -> Start {
        let most = pick(&mut self.random, &[20, 2000, 20_000]);
        let time = Start::Time(now.before(Duration::from_millis(self.random.u64(..most))));
        let offset = Start::Offset(Sequence(self.random.u64(..=u64::from(self.published) / 3)));
        // The model cannot know whether a final tombstone has gone yet.
        let last = if self.mix.streams[stream].tombstone_ttl.is_some() { Start::Next } else { Start::Last };
        pick(&mut self.random, &[Start::First, Start::First, last, Start::Next, offset, time, time])
    }

    fn partition(&mut self, stream: Stream) -> Option<u8> {
        (self.random.u8(..5) == 0).then(|| self.random.u8(..self.partitions[stream] as u8))
    }

    fn reader(&mut self, stream: Stream, now: Timestamp) -> Reader {
        let group = pick(&mut self.random, &[None, None, Some(0), Some(0), Some(1), Some(2)]);
        let start = match self.start(stream, now) {
            Start::Time(time) => Start::Time(Timestamp::from_unix_milliseconds(time.unix_seconds() * 1000)),
            other => other,
        };
        let own = pick(&mut self.random, &[Filter::All, Filter::All, Filter::Wanted]);
        let filter = group.map_or(own, |group| GROUPS[group]);
        Reader { stream, group, start, partition: self.partition(stream), filter }
    }

    fn settle(&mut self, at: usize) -> Option<Act> {
        let unacked = &mut self.clients[at].unacked;
        let tag = self.random.choice(unacked.iter().copied())?;
        let multiple = self.random.u8(..5) == 0;
        unacked.retain(|other| if multiple { *other > tag } else { *other != tag });
        let verdict =
            pick(&mut self.random, &[Verdict::Ack, Verdict::Ack, Verdict::Requeue, Verdict::Reject]);
        Some(Act::Settle { tag, multiple, verdict })
    }
}
