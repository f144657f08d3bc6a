//! Judging what a restart has found, and going on from there.

use std::collections::{BTreeMap, BTreeSet};

use super::super::act::Taker;
use super::super::audit::Audit;
use super::super::plan::Queue;
use super::super::timeline::{Moment, Timeline};
use super::Model;
use super::deliveries::Handed;
use super::entry::{Entry, Key};
use super::publishes::Accepted;
use super::state::{Span, Stage, State, gone, include};
use crate::model::{Delivery, Peeked, Timestamp};

/// Where an audit has found each message that it has.
type Found<'a> = BTreeMap<Key, (Queue, &'a Peeked)>;

impl Model<'_> {
    /// A clean stop has written its last checkpoint.
    pub fn all_is_safe(&mut self) {
        self.safe = self.moment;
    }

    /// After a crash, a message may be marked `redelivered` though nobody has had it.
    pub fn mark_all(&mut self) {
        for Entry { states, marks, .. } in self.entries.values_mut() {
            for state in states.since(self.safe).flatten().filter(|state| state.stage != Stage::Gone) {
                marks.entry((state.queue, state.moves)).or_default();
            }
        }
    }

    pub fn restart(&mut self, audit: &Audit) {
        let mut found = Found::new();
        for (source, peeked) in &audit.messages {
            for key in self.keys_of(*source, &peeked.message) {
                assert!(found.insert(key, (*source, peeked)).is_none(), "{key:?} is there twice");
            }
        }
        (self.defined, self.now.time) = (audit.defined.clone(), audit.now);
        self.now.turn += 1;

        let overflowing = self.overflowing_at_start();
        let explain = |key: &Key, entry: &Entry, states: &[State]| -> Vec<State> {
            let explains = |state: &State| {
                !self.outcomes_of(*key, entry, *state, overflowing.contains(key), &found).is_empty()
            };
            states.iter().flat_map(|state| self.recovered(*state)).filter(explains).collect()
        };
        let moments =
            self.moments(audit, &found, |key, entry, states| !explain(key, entry, states).is_empty());

        let mut entries = BTreeMap::new();
        for (key, entry) in &self.entries {
            let mut states = Vec::new();
            let explanations = entry.states.at_each(&moments).flat_map(|states| explain(key, entry, states));
            explanations.for_each(|state| include(&mut states, state));
            if states != [gone()] {
                entries.insert(
                    *key,
                    Entry { states: Timeline::new(states), marks: entry.marks.clone(), ..*entry },
                );
            }
        }
        self.entries = entries;
        self.ids.values_mut().for_each(|id| *id = Timeline::new(recovered_id(id.at_each(&moments))));
        self.durably_defined = Timeline::new(audit.defined.clone());
        (self.moment, self.safe) = (0, 0);
        self.sessions.clear();
        self.consumers.clear();

        self.clone().check_audit(audit, &found, &overflowing);
        self.allow_for_time();
    }

    /// How a broker can start with a message that stood so.
    fn recovered(&self, state: State) -> impl Iterator<Item = State> + use<> {
        let state = match state.stage {
            _ if !state.is_durable(self.mix) => gone(),
            Stage::Unacked => state.with(Stage::Ready),
            _ => state,
        };
        // The end of a backoff is not recorded, so a clock that has gone back must reach it again.
        let may_wait = state.stage == Stage::Ready && state.backoff.last > self.now.time;
        [state].into_iter().chain(may_wait.then(|| state.with(Stage::Retrying)))
    }

    /// Unacked messages come back and scheduled ones fall due, whatever their queue's limit.
    fn overflowing_at_start(&self) -> BTreeSet<Key> {
        let possible = |(key, entry): (&Key, &Entry)| {
            let mut states = Vec::new();
            let recovered = entry.states.since(self.safe).flatten().flat_map(|state| self.recovered(*state));
            recovered.for_each(|state| include(&mut states, state));
            self.widen(*key, entry, &mut states, false);
            (*key, entry.post, states)
        };
        let all: Vec<_> = self.entries.iter().filter(|_| self.mix.features.limits).map(possible).collect();
        self.overflowing(all.iter().map(|(key, post, states)| (*key, post, &states[..])))
    }

    /// Where a message that a broker starts with can come to rest, if it is to be `found` as it was.
    fn outcomes_of(
        &self,
        key: Key,
        entry: &Entry,
        start: State,
        overflows: bool,
        found: &Found<'_>,
    ) -> Vec<State> {
        let mut states = vec![start];
        self.widen(key, entry, &mut states, overflows);
        let resting = states.into_iter().filter(|state| self.can_rest(entry, state));
        let Some((source, peeked)) = found.get(&key) else {
            return resting.filter(|state| state.stage == Stage::Gone).collect();
        };
        let fitting = resting.filter(|state| state.fits(*source, peeked));
        fitting.map(|state| state.as_peeked(peeked)).filter(|state| self.can_rest(entry, state)).collect()
    }

    /// The moments to which the crash may have taken the broker back. Each thing that is found rules some out.
    fn moments(
        &self,
        audit: &Audit,
        found: &Found<'_>,
        fits: impl Fn(&Key, &Entry, &[State]) -> bool,
    ) -> Vec<Moment> {
        let (safe, end) = (self.safe, self.moment);
        let mut moments: Vec<_> = (safe..=end).collect();
        self.durably_defined.keep_fitting(&mut moments, |defined| *defined == audit.defined);
        assert!(
            !moments.is_empty(),
            "{:?} was not defined in {safe}..={end}: {:?}",
            audit.defined,
            self.durably_defined
        );
        for (key, entry) in &self.entries {
            let (first, last) = (moments[0], moments[moments.len() - 1]);
            entry.states.keep_fitting(&mut moments, |states| fits(key, entry, states));
            assert!(
                !moments.is_empty(),
                "lost, back again or half applied: {key:?} is found as {:?}. Of the moments {safe}..={end}, \
                 the messages before it fit {first}..={last}, and it fits none of those: {entry:#?}",
                found.get(key),
            );
        }
        moments
    }

    /// Follows the audit's broker as it counts and drains what it has found.
    fn check_audit(mut self, audit: &Audit, found: &Found<'_>, overflowing: &BTreeSet<Key>) {
        for key in self.keys(|_| true) {
            let entry = &self.entries[&key];
            let outcomes =
                |state: &State| self.outcomes_of(key, entry, *state, overflowing.contains(&key), found);
            self.set(key, entry.states().iter().flat_map(outcomes).collect());
        }
        audit.statuses.iter().for_each(|status| self.check_status(status));
        for (time, deliveries) in &audit.drained {
            self.pass_to(*time);
            self.hand_out(&deliveries.iter().map(drained).collect::<Vec<_>>());
            self.rest();
        }
        let left = self.entries.values().find(|entry| !entry.may(|state| state.stage == Stage::Gone));
        assert!(left.is_none(), "the audit cannot drain {left:#?}");
    }
}

fn drained((queue, delivery): &(Queue, Delivery)) -> Handed<'_> {
    Handed { channel: (0, 1), taker: Taker { queue: *queue, no_ack: true }, delivery, heard: true }
}

/// What a broker can start with of an id that stood in one of these ways.
fn recovered_id<'a>(all: impl Iterator<Item = &'a Accepted>) -> Accepted {
    let kept = |Accepted { until, durable }: &Accepted| {
        let if_kept = |is_kept, time| if is_kept { time } else { Timestamp(0) };
        Span { first: if_kept(durable.first, until.first), last: if_kept(durable.last, until.last) }
    };
    let until = all.map(kept).reduce(|mut all, one| {
        all.cover(one);
        all
    });
    Accepted { until: until.unwrap_or_default(), durable: Span::at(true) }
}
