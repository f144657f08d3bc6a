//! What the broker should hold, worked out from a history alone.
//!
//! The model keeps the state after every step. An answer that promises safety, such as a confirm, makes
//! its step safe. What a restart finds must be the state after one step, no earlier than the last safe one.

mod counts;
mod deliveries;
mod entry;
mod publishes;
mod requests;
mod restart;
mod state;
mod unseen;
mod walks;

use std::collections::{BTreeMap, BTreeSet};

use entry::{Entry, Key};
use publishes::Accepted;
use state::{Instant, Stage, State, include};
use walks::Progress;

use super::act::{Channel, Defined, Taker};
use super::history::Step;
use super::mix::Mix;
use super::plan::{DEAD, Queue};
use super::post::Post;
use super::timeline::{Moment, Timeline};
use crate::broker::tests::rig::number;
use crate::model::{DeliveryTag, EventKind, Message, Timestamp, Value, Verdict};

#[derive(Clone, Default)]
struct Transaction {
    publishes: Vec<(Post, Vec<Queue>)>,
    settlements: Vec<(DeliveryTag, Key, Verdict)>,
}

#[derive(Clone, Default)]
struct Session {
    open: bool,
    /// A delivery settles nothing once its queue has been deleted.
    unacked: BTreeMap<DeliveryTag, Key>,
    transaction: Option<Transaction>,
    /// For each publish, the moment that its confirm makes safe.
    confirms: Vec<Moment>,
    /// The moment of its last durable settlement.
    settled_at: Moment,
    walk: Progress,
}

#[derive(Clone)]
pub struct Model<'a> {
    mix: &'a Mix,
    /// To hear of a durable message is as good as its confirm.
    delivers_only_what_is_safe: bool,
    /// Its turns go on across all lives.
    now: Instant,
    moment: Moment,
    safe: Moment,
    defined: BTreeSet<Defined>,
    durably_defined: Timeline<BTreeSet<Defined>>,
    entries: BTreeMap<Key, Entry>,
    /// By queue and `message-id`.
    ids: BTreeMap<(Queue, u32), Timeline<Accepted>>,
    sessions: BTreeMap<Channel, Session>,
    /// Whether each of a channel's publishes is acked or nacked, as far as the life gets.
    outcomes: BTreeMap<Channel, Vec<bool>>,
    consumers: BTreeMap<u32, (Channel, Taker)>,
    /// How often each kind of thing has been judged.
    pub seen: BTreeMap<&'static str, u64>,
}

impl<'a> Model<'a> {
    pub fn new(mix: &'a Mix, delivers_only_what_is_safe: bool) -> Self {
        let (defined, entries, ids, sessions, outcomes, consumers, seen) = Default::default();
        let (now, durably_defined) = (Instant::default(), Timeline::new(BTreeSet::new()));
        Self {
            mix,
            delivers_only_what_is_safe,
            now,
            moment: 0,
            safe: 0,
            defined,
            durably_defined,
            entries,
            ids,
            sessions,
            outcomes,
            consumers,
            seen,
        }
    }

    pub fn defined(&self) -> &BTreeSet<Defined> {
        &self.defined
    }

    /// Reads a life's confirms ahead of its steps, since they tell what became of each publish.
    pub fn foresee(&mut self, history: &[Step]) {
        self.outcomes.clear();
        for said in history.iter().flat_map(|step| &step.events) {
            if let EventKind::Confirmed { tag, accepted, .. } = said.kind {
                self.outcomes.entry(said.channel).or_default().resize(tag.0 as usize, accepted);
            }
        }
    }

    pub fn step(&mut self, step: &Step) {
        self.moment += 1;
        self.pass_to(step.now);
        self.deliveries(step);
        if let Some((channel, act)) = step.request {
            let is_answer =
                |kind: &EventKind| matches!(kind, EventKind::Replied(..) | EventKind::Refused(..));
            let answer = step.events.iter().find(|said| said.channel == channel && is_answer(&said.kind));
            self.now.turn += 1;
            let promised = self.request(channel, act, answer.map(|said| &said.kind));
            if answer.is_some_and(|said| said.heard) {
                self.promise(promised);
            }
            self.allow_for_overflow();
        }
        for said in step.events.iter().filter(|said| said.heard) {
            if let EventKind::Confirmed { tag, .. } = said.kind {
                let covered = &self.sessions[&said.channel].confirms[..tag.0 as usize];
                self.promise(covered.iter().copied().max().unwrap_or(0));
            }
        }
    }

    fn pass_to(&mut self, time: Timestamp) {
        if time != self.now.time {
            self.now.time = time;
            self.allow_for_time();
        }
    }

    fn promise(&mut self, moment: Moment) {
        self.safe = self.safe.max(moment);
    }

    /// This moment, if something `durable` has changed in it.
    fn moment_if(&self, durable: bool) -> Moment {
        if durable { self.moment } else { 0 }
    }

    fn note(&mut self, what: &'static str, count: u64) {
        *self.seen.entry(what).or_default() += count;
    }

    fn keys(&self, test: impl Fn(&Entry) -> bool) -> Vec<Key> {
        self.entries.iter().filter(|(_, entry)| test(entry)).map(|(key, _)| *key).collect()
    }

    /// Which entry a message in `queue` is. No copy is moved, so it is in its own queue or has died there.
    fn key_of(&self, queue: Queue, message: &Message) -> Key {
        let home = || {
            let name = message.headers().get("x-first-death-queue").and_then(Value::as_text);
            str::from_utf8(name.expect("a dead letter says where it died")).unwrap().parse().unwrap()
        };
        let keys =
            [None, Some(if queue == DEAD { home() } else { queue })].map(|copy| (number(message), copy));
        let key = keys.into_iter().find(|key| self.entries.contains_key(key));
        let key = key.unwrap_or_else(|| panic!("message {} has come back to queue {queue}", keys[0].0));
        assert!(
            message.parts().body == self.entries[&key].post.spec.body(),
            "the body of {key:?} has changed"
        );
        key
    }

    fn set(&mut self, key: Key, mut states: Vec<State>) {
        if !states.iter().any(|state| matches!(state.stage, Stage::Scheduled | Stage::Dying)) {
            states.iter_mut().for_each(|state| state.has_arrived_by(self.now));
        }
        self.entries.get_mut(&key).unwrap().states.set(self.moment, states);
    }

    /// Replaces each of an entry's states with those that it leads to, and all that can follow from them.
    fn change<T: IntoIterator<Item = State>>(&mut self, key: Key, next: impl Fn(State) -> T) {
        self.replace(key, self.entries[&key].states().iter().copied().flat_map(next).collect());
    }

    fn replace(&mut self, key: Key, next: Vec<State>) {
        let (entry, mut states) = (&self.entries[&key], Vec::new());
        next.into_iter().for_each(|state| include(&mut states, state));
        self.widen(key, entry, &mut states, false);
        self.set(key, states);
    }

    /// The states that fit what the engine has said. If there are none, it is `wrong`.
    fn narrowed(
        &self,
        key: Key,
        mut states: Vec<State>,
        wrong: &str,
        fits: impl Fn(&State) -> bool,
    ) -> Vec<State> {
        states.retain(fits);
        assert!(
            !states.is_empty(),
            "{wrong}, at moment {}: {key:?} is {:#?}",
            self.moment,
            self.entries[&key]
        );
        states
    }
}
