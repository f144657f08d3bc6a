//! What the streams should hold, worked out from a history alone.
//!
//! Like the model of queues, it keeps the state after every step, and a restart must find one that is no earlier
//! than the last safe one. Retention and compaction happen out of its sight, so it knows only what they may have
//! taken, and what they must have once the broker is idle.

mod deliveries;
mod inspection;
mod log;
mod requests;
mod restart;

use std::collections::{BTreeMap, BTreeSet};

use log::Log;

use super::super::act::Channel;
use super::super::history::Step;
use super::super::timeline::{Moment, Timeline};
use super::act::{Act, Group, Reader};
use super::plan::{Mix, Post, Stream};
use crate::model::{DeliveryTag, EventKind, Timestamp, Verdict};

/// Tells a stream from an earlier one of its name, and a cursor from what it was before a reset.
type Id = u32;

/// Where a group stands in a partition.
#[derive(Clone, Debug, PartialEq)]
struct Cursor {
    id: Id,
    /// The group needs nothing before this, nor any of those.
    offset: usize,
    settled: BTreeSet<usize>,
    /// A crash may have marked what is before this.
    doubted_below: usize,
}

impl Cursor {
    fn at(offset: usize, ids: &mut Id) -> Self {
        *ids += 1;
        Self { id: *ids, offset, settled: BTreeSet::new(), doubted_below: 0 }
    }

    fn is_done(&self, offset: usize) -> bool {
        offset < self.offset || self.settled.contains(&offset)
    }

    fn settle(&mut self, offset: usize) {
        self.settled.insert(offset);
        while self.settled.remove(&self.offset) {
            self.offset += 1;
        }
    }
}

/// All that is stored of a stream.
#[derive(Clone, Debug, Default, PartialEq)]
struct Stored {
    id: Id,
    is_bound: bool,
    logs: Vec<Log>,
    groups: BTreeMap<Group, Vec<Cursor>>,
}

type State = BTreeMap<Stream, Stored>;

/// A partition and an offset.
type Place = (usize, usize);

struct Consumer {
    channel: Channel,
    reader: Reader,
    stream: Id,
    prefetch: usize,
    is_subscribed: bool,
    holds: BTreeSet<Place>,
    /// Without a group, the next offset in each partition.
    next: BTreeMap<usize, usize>,
}

type Route = Vec<(Stream, Id)>;

#[derive(Default)]
struct Transaction {
    publishes: Vec<(Post, Route)>,
    settlements: Vec<(DeliveryTag, (u32, Place), Verdict)>,
}

#[derive(Default)]
struct Session {
    open: bool,
    prefetch: usize,
    /// Each with its consumer's tag.
    unacked: BTreeMap<DeliveryTag, (u32, Place)>,
    transaction: Option<Transaction>,
    /// For each publish, the moment that its confirm makes safe.
    confirms: Vec<Moment>,
    /// The moment of its last settlement in a group.
    settled_at: Moment,
}

pub struct Model<'a> {
    mix: &'a Mix,
    now: Timestamp,
    moment: Moment,
    safe: Moment,
    ids: Id,
    state: State,
    states: Timeline<State>,
    sessions: BTreeMap<Channel, Session>,
    consumers: BTreeMap<u32, Consumer>,
    /// The offsets that must be marked if they are delivered, by cursor.
    delivered: BTreeSet<(Id, usize)>,
    /// When the groups have settled anything.
    settlements: Vec<(Timestamp, Moment)>,
    /// The broker has had all the time that it wants for compaction.
    is_compacted: bool,
    /// Since the last start that was judged.
    pub has_crashed: bool,
    /// How often each kind of thing has been judged.
    pub seen: BTreeMap<&'static str, u64>,
}

impl<'a> Model<'a> {
    pub fn new(mix: &'a Mix) -> Self {
        let (now, state, sessions, consumers, delivered, settlements, seen) = Default::default();
        Self {
            mix,
            now,
            moment: 0,
            safe: 0,
            ids: 0,
            state,
            states: Timeline::new(State::new()),
            sessions,
            consumers,
            delivered,
            settlements,
            is_compacted: false,
            has_crashed: false,
            seen,
        }
    }

    /// How many each stream has, or is to be declared with.
    pub fn partitions(&self) -> Vec<usize> {
        let plans = self.mix.streams.iter().enumerate();
        plans
            .map(|(stream, plan)| self.state.get(&stream).map_or(plan.partitions, |it| it.logs.len()))
            .collect()
    }

    /// Two times to seek: when a message came, and just after another did.
    pub fn times_in(&self, stream: Stream) -> Vec<Timestamp> {
        let entries = self.state.get(&stream).map_or(&[][..], |stored| &stored.logs[0].0);
        let time = |thirds: usize| {
            Some(Timestamp(entries.get(entries.len() * thirds / 3)?.arrived.0 + thirds as u64 % 2))
        };
        [1, 2].into_iter().filter_map(time).collect()
    }

    pub fn step(&mut self, step: &Step<Act>) {
        (self.moment, self.now) = (self.moment + 1, step.now);
        for said in &step.events {
            if let EventKind::Streamed(streamed) = &said.kind {
                self.deliver(said.channel, streamed);
            }
        }
        if let Some((channel, act)) = step.request {
            let is_answer =
                |kind: &EventKind| matches!(kind, EventKind::Replied(..) | EventKind::Refused(..));
            let answer = step.events.iter().find(|said| said.channel == channel && is_answer(&said.kind));
            let promised = self.request(channel, act, answer.map(|said| &said.kind));
            if answer.is_some_and(|said| said.heard) {
                self.promise(promised);
            }
        }
        for said in step.events.iter().filter(|said| said.heard) {
            if let EventKind::Confirmed { tag, accepted, .. } = said.kind {
                assert!(accepted, "a publish is turned away");
                let covered = &self.sessions[&said.channel].confirms[..tag.0 as usize];
                self.promise(covered.iter().copied().max().unwrap_or(0));
            }
        }
    }

    pub fn all_is_safe(&mut self) {
        self.safe = self.moment;
    }

    fn promise(&mut self, moment: Moment) {
        self.safe = self.safe.max(moment);
    }

    fn note(&mut self, what: &'static str, count: usize) {
        *self.seen.entry(what).or_default() += count as u64;
    }

    /// The consumers that have joined a group, whether or not they have left.
    fn members(&self, stream: Id, group: Group) -> impl Iterator<Item = (&u32, &Consumer)> {
        self.consumers.iter().filter(move |(_, one)| one.stream == stream && one.reader.group == Some(group))
    }
}
