//! What happens out of sight: messages fall due, end their backoff, expire, overflow and move as dead letters.

use std::collections::BTreeSet;

use super::super::act::Defined;
use super::super::plan::{DEAD, EXCHANGE};
use super::super::post::Post;
use super::Model;
use super::entry::{Entry, Key, Standing};
use super::state::{Span, Stage, State, gone, include};
use crate::model::{Schedule, Timestamp};

impl Model<'_> {
    /// The states that a message can go to by itself from this one. `overflows` is from [`Self::overflowing`].
    fn successors(&self, key: Key, entry: &Entry, state: &State, overflows: bool) -> [Option<State>; 2] {
        let joined = |queue, persistent| State {
            persistent,
            moves: state.moves,
            ..State::arriving(queue, None, self.now).or_later()
        };
        let next = match state.stage {
            Stage::Scheduled if state.due > Some(self.now.time) => None,
            Stage::Scheduled => {
                let queue = if state.queue == EXCHANGE { key.1.unwrap() } else { state.queue };
                let is_routed = state.queue != EXCHANGE || self.defined.contains(&Defined::Binding(queue));
                let mut next = State { due: state.due, ..joined(queue, state.persistent) };
                if let Some(due) = state.due.filter(|_| state.queue != EXCHANGE) {
                    let last = due + Schedule::GRACE;
                    next.arrived = Span { first: last.min(self.now.time), last };
                }
                Some(if is_routed { next } else { gone() })
            }
            Stage::Retrying if state.backoff.first <= self.now.time => Some(state.with(Stage::Ready)),
            Stage::Dying => {
                Some(State { died_in: Some(state.queue), ..joined(DEAD, state.is_durable(self.mix)) })
            }
            _ => None,
        };
        let dies = state.is_in_line()
            && (overflows && self.mix.plan(state.queue).drops_above.is_some()
                || entry.deadline(state, self.mix).first <= self.now.time);
        [next, dies.then(|| state.dead(self.mix))]
    }

    /// Adds all that can follow from these states.
    pub(super) fn widen(&self, key: Key, entry: &Entry, states: &mut Vec<State>, overflows: bool) {
        let mut pending = states.clone();
        while let Some(state) = pending.pop() {
            for next in self.successors(key, entry, &state, overflows).into_iter().flatten() {
                include(states, next);
                pending.push(next);
            }
        }
    }

    /// Whether a message can stay so once the broker has nothing left to do.
    pub(super) fn can_rest(&self, entry: &Entry, state: &State) -> bool {
        let mut state = *state;
        state.has_arrived_by(self.now);
        match state.stage {
            Stage::Dying => false,
            Stage::Scheduled => state.due > Some(self.now.time),
            Stage::Retrying if state.backoff.last <= self.now.time => false,
            Stage::Ready | Stage::Retrying => entry.deadline(&state, self.mix).last > self.now.time,
            Stage::Unacked | Stage::Gone => true,
        }
    }

    /// Those that may be at the front of a queue that is too long, if each message is in one of these states.
    pub(super) fn overflowing<'e>(
        &self,
        all: impl Iterator<Item = (Key, &'e Post, &'e [State])>,
    ) -> BTreeSet<Key> {
        let is_limited =
            |state: &&State| state.is_in_line() && self.mix.plan(state.queue).drops_above.is_some();
        let mut lines = vec![Vec::new(); self.mix.queues.len()];
        for (key, post, states) in all {
            for state in states.iter().filter(is_limited) {
                lines[state.queue].push((key, Standing(post, state)));
            }
        }
        let mut found = BTreeSet::new();
        for (line, plan) in lines.iter().zip(&self.mix.queues) {
            let limit = plan.drops_above.unwrap_or_default() as usize;
            let messages: Vec<_> = line.chunk_by(|one, next| one.0 == next.0).collect();
            for &(key, own) in line.iter().filter(|_| messages.len() > limit) {
                let may_follow = |other: &&&[(Key, Standing<'_>)]| {
                    other[0].0 != key && other.iter().any(|(_, other)| !other.precedes(own, self.mix))
                };
                if messages.iter().rev().filter(may_follow).nth(limit - 1).is_some() {
                    found.insert(key);
                }
            }
        }
        found
    }

    /// Allows for all that can have happened, now that the time or the routes have changed.
    pub(super) fn allow_for_time(&mut self) {
        self.now.turn += 1;
        let can_change = |(key, entry): &(&Key, &Entry)| {
            entry.may(|state| self.successors(**key, entry, state, false) != [None; 2])
        };
        for key in self.entries.iter().filter(can_change).map(|(key, _)| *key).collect::<Vec<_>>() {
            self.change(key, |state| [state]);
        }
        self.allow_for_overflow();
        // An id that has been forgotten stays so, even if the clock goes back.
        for id in self.ids.values_mut().filter(|id| id.latest().until.first <= self.now.time) {
            let mut accepted = *id.latest();
            accepted.until.first = Timestamp(0);
            id.set(self.moment, accepted);
        }
    }

    pub(super) fn allow_for_overflow(&mut self) {
        if !self.mix.features.limits {
            return;
        }
        self.now.turn += 1;
        let all = self.entries.iter().map(|(key, entry)| (*key, &entry.post, entry.states()));
        for key in self.overflowing(all) {
            let mut states = self.entries[&key].states().to_vec();
            self.widen(key, &self.entries[&key], &mut states, true);
            self.set(key, states);
        }
    }

    /// The broker has nothing left to do.
    pub(super) fn rest(&mut self) {
        self.now.turn += 1;
        for key in self.keys(|entry| entry.may(|state| !self.can_rest(entry, state))) {
            let entry = &self.entries[&key];
            let states = entry.states().iter().copied().filter(|state| self.can_rest(entry, state)).collect();
            self.set(key, states);
        }
    }
}
