//! Judging what the engine hands out.

use super::super::act::{Act, Channel, Taker};
use super::super::history::{Step, delivery};
use super::super::plan::Queue;
use super::Model;
use super::entry::{Entry, Key, Standing};
use super::state::{Stage, State, gone};
use crate::model::{Delivery, EventKind, Timestamp, Value};

type Fits<'a> = &'a dyn Fn(&State) -> bool;

pub struct Handed<'a> {
    pub channel: Channel,
    pub taker: Taker,
    pub delivery: &'a Delivery,
    pub heard: bool,
}

impl Model<'_> {
    pub(super) fn deliveries(&mut self, step: &Step) {
        let mut handed = Vec::new();
        for said in &step.events {
            let Some(delivery) = delivery(&said.kind) else { continue };
            let taker = match (&said.kind, step.request) {
                (EventKind::Delivered { consumer, .. }, _) => self.consumers[&consumer.parse().unwrap()].1,
                (_, Some((_, Act::Get(taker)))) => taker,
                _ => panic!("a message that nobody asked for"),
            };
            handed.push(Handed { channel: said.channel, taker, delivery, heard: said.heard });
        }
        self.hand_out(&handed);
    }

    /// Those of one step. Only the order on each connection is known, so this looks for one that fits.
    pub(super) fn hand_out(&mut self, handed: &[Handed<'_>]) {
        self.now.turn += 1;
        let mut all: Vec<_> =
            handed.iter().map(|one| (one, self.key_of(one.taker.queue, &one.delivery.message))).collect();
        while !all.is_empty() {
            let at = (0..all.len()).find(|at| self.may_go(&all, *at)).unwrap_or(0);
            let (one, key) = all.remove(at);
            let states = self.check_delivery(key, one);
            if let Some(other) = self.obstacle(key, &states) {
                panic!(
                    "{key:?} overtakes, or shares its key with, {other:#?}\nIt is {:#?}",
                    self.entries[&key]
                );
            }
            self.deliver(key, states, one);
        }
    }

    /// Whether this one of a step's deliveries can have been the first.
    fn may_go(&self, all: &[(&Handed<'_>, Key)], at: usize) -> bool {
        let (one, key) = all[at];
        let (queue, entry) = (one.taker.queue, &self.entries[&key]);
        let rivals = || all.iter().enumerate().filter(|(_, (other, _))| other.taker.queue == queue);
        let shares_key =
            |other: &Key| entry.post.key.is_some() && self.entries[other].post.key == entry.post.key;
        if rivals()
            .take_while(|(earlier, _)| *earlier < at)
            .any(|(_, (other, _))| other.channel.0 == one.channel.0)
        {
            return false;
        }
        let states: Vec<_> =
            entry.states().iter().copied().filter(|state| state.is(Stage::Ready, queue)).collect();
        rivals().all(|(_, (other, _))| other.channel.0 == one.channel.0)
            || self.obstacle(key, &states).is_none()
                && (one.taker.no_ack
                    || !self.mix.plan(queue).ordered
                    || !rivals().any(|(other, (_, key))| other != at && shares_key(key)))
    }

    /// Checks what a delivery says of itself, and returns the states that it can have come from.
    fn check_delivery(&self, key: Key, Handed { taker, delivery, .. }: &Handed<'_>) -> Vec<State> {
        let (entry, queue) = (&self.entries[&key], taker.queue);
        let count = delivery.message.headers().get("x-delivery-count").and_then(Value::as_integer);
        let checks: [(&str, Fits<'_>); 4] = [
            ("a message is delivered that is early, or not there", &|state| state.is(Stage::Ready, queue)),
            ("an expired message is delivered", &|state| {
                entry.deadline(state, self.mix).last >= self.now.time
            }),
            ("a delivery has the wrong count", &|state| {
                !self.mix.plan(queue).shows_requeues() || count.unwrap_or(0) == i64::from(state.requeues)
            }),
            ("`redelivered` is wrong", &|state| {
                entry.mark(state).is_none_or(|mark| mark == delivery.redelivered)
            }),
        ];
        checks
            .into_iter()
            .fold(entry.states().to_vec(), |states, (wrong, fits)| self.narrowed(key, states, wrong, fits))
    }

    /// A message that keeps this one from being delivered, in whichever of these states it is.
    fn obstacle(&self, key: Key, states: &[State]) -> Option<&Entry> {
        let (post, queue) = (&self.entries[&key].post, states.first()?.queue);
        let own_key = post.key.filter(|_| self.mix.plan(queue).ordered);
        let bars = |other: &Entry, state: &State| {
            state.queue == queue
                && (own_key.is_some() && other.post.key == own_key && state.is_out_of(queue)
                    || states
                        .iter()
                        .all(|own| Standing(&other.post, state).bars(Standing(post, own), self.mix)))
        };
        let mut others = self.entries.iter().filter(|(other, _)| **other != key).map(|(_, other)| other);
        others.find(|other| other.must(|state| bars(other, state)))
    }

    fn deliver(
        &mut self,
        key: Key,
        states: Vec<State>,
        Handed { channel, taker, delivery, heard }: &Handed<'_>,
    ) {
        let entry = self.entries.get_mut(&key).unwrap();
        let is_one_stay = states.iter().all(|state| state.moves == states[0].moves);
        for state in &states {
            let is_known = *heard && is_one_stay || entry.mark(state) == Some(true);
            entry.marks.insert((state.queue, state.moves), is_known.then_some(true));
        }
        let has_key = entry.post.key.is_some() && self.mix.plan(taker.queue).ordered;
        self.note("deliveries with a key", has_key.into());
        self.note("deliveries after a due time", states[0].due.is_some().into());
        self.note("deliveries after a backoff", (states[0].backoff.last > Timestamp(0)).into());
        let binds = *heard && states.iter().all(|state| state.is_durable(self.mix));
        if binds && self.delivers_only_what_is_safe {
            let is_durable = |states: &Vec<State>| states.iter().any(|state| state.is_durable(self.mix));
            self.promise(self.entries[&key].states.first(is_durable).unwrap_or(0));
        }
        if taker.no_ack {
            self.promise(self.moment_if(binds));
            self.set(key, vec![gone()]);
        } else {
            self.set(key, states.into_iter().map(|state| state.with(Stage::Unacked)).collect());
            self.session(*channel).unacked.insert(delivery.tag, key);
        }
    }

    /// The queue has nothing for a client that waits.
    pub(super) fn check_drained(&self, queue: Queue) {
        let is_busy = |key: u8| {
            self.entries
                .values()
                .any(|other| other.post.key == Some(key) && other.may(|state| state.is_out_of(queue)))
        };
        let stuck = self.entries.values().find(|entry| {
            entry.must(|state| state.is(Stage::Ready, queue))
                && !(self.mix.plan(queue).ordered && entry.post.key.is_some_and(is_busy))
        });
        assert!(stuck.is_none(), "queue {queue} does not deliver, at moment {}, {stuck:#?}", self.moment);
    }
}
