//! What the broker should hold, worked out from a history alone.
//!
//! The model keeps the state after every step. An answer that promises safety, such as a confirm, makes
//! its step safe. What a restart finds must be the state after one step, no earlier than the last safe one.

mod deliveries;
mod entry;
mod requests;
mod restart;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};

use entry::{DYING, Entry, Key, LETTER, Stages, State};
use timeline::{Moment, Timeline};

use super::act::{Channel, Defined, Taker};
use super::history::Step;
use super::mix::{Mix, Queue};
use crate::broker::tests::rig::Spec;
use crate::model::{DeliveryTag, EventKind, Timestamp, Verdict};

#[derive(Default)]
struct Transaction {
    publishes: Vec<(Spec, Vec<Queue>)>,
    settlements: Vec<(DeliveryTag, Lease, Verdict)>,
}

/// A delivery from a queue. It settles nothing once that queue has been deleted.
type Lease = (Queue, Key);

#[derive(Default)]
struct Session {
    open: bool,
    unacked: BTreeMap<DeliveryTag, Lease>,
    transaction: Option<Transaction>,
    /// For each publish, the moment that its confirm makes safe.
    confirms: Vec<Moment>,
    /// The moment of its last durable settlement.
    settled_at: Moment,
}

pub struct Model<'a> {
    mix: &'a Mix,
    now: Timestamp,
    moment: Moment,
    safe: Moment,
    /// The last moment at which a durable entry was changed by a client.
    changed_at: Moment,
    /// Counts arrivals in queues, across all lives.
    turn: u64,
    defined: BTreeSet<Defined>,
    durably_defined: Timeline<BTreeSet<Defined>>,
    entries: BTreeMap<Key, Entry>,
    /// The entries that are not known to be gone.
    present: BTreeSet<Key>,
    sessions: BTreeMap<Channel, Session>,
    consumers: BTreeMap<u32, Taker>,
}

impl<'a> Model<'a> {
    pub fn new(mix: &'a Mix) -> Self {
        Self {
            mix,
            now: Timestamp(0),
            moment: 0,
            safe: 0,
            changed_at: 0,
            turn: 0,
            defined: BTreeSet::new(),
            durably_defined: Timeline::new(BTreeSet::new()),
            entries: BTreeMap::new(),
            present: BTreeSet::new(),
            sessions: BTreeMap::new(),
            consumers: BTreeMap::new(),
        }
    }

    pub fn defined(&self) -> &BTreeSet<Defined> {
        &self.defined
    }

    pub fn step(&mut self, step: &Step) {
        self.moment += 1;
        if step.now != self.now {
            self.now = step.now;
            self.restage(|_, entry| entry.stages());
        }
        self.deliveries(step);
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
                assert!(accepted, "no queue has a length limit");
                let covered = &self.sessions[&said.channel].confirms[..tag.0 as usize];
                self.promise(covered.iter().copied().max().unwrap_or(0));
            }
        }
    }

    fn promise(&mut self, moment: Moment) {
        self.safe = self.safe.max(moment);
    }

    fn next_turn(&mut self) -> u64 {
        self.turn += 1;
        self.turn
    }

    /// Returns whether that changes a durable entry.
    fn set(&mut self, key: Key, state: State) -> bool {
        let turn = self.next_turn();
        let entry = self.entries.get_mut(&key).unwrap();
        let stages = entry.widen(state.stages, self.now);
        if entry.stages() & (DYING | LETTER) == 0 {
            (entry.letter_arrival, entry.marks[1]) = ((turn, u64::MAX), Some(false));
        }
        if stages == LETTER {
            entry.letter_arrival.1 = entry.letter_arrival.1.min(turn);
        }
        if stages == entry::GONE {
            self.present.remove(&key);
        }
        entry.states.set(self.moment, State { stages, ..state }) && entry.is_durable()
    }

    /// A client moves an entry to these stages.
    fn stage(&mut self, key: Key, stages: Stages) {
        if self.set(key, State { stages, ..*self.entries[&key].states.latest() }) {
            self.changed_at = self.moment;
        }
    }

    /// Gives every entry its new stages.
    fn restage(&mut self, stages: impl Fn(Key, &Entry) -> Stages) {
        let change = |key: &Key| {
            let entry = &self.entries[key];
            let stages = entry.widen(stages(*key, entry), self.now);
            (stages != entry.stages()).then_some((*key, State { stages, ..*entry.states.latest() }))
        };
        for (key, state) in self.present.iter().filter_map(change).collect::<Vec<_>>() {
            self.set(key, state);
        }
    }
}
