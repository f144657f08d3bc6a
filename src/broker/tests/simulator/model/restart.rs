//! Judging what a restart has found, and going on from there.

use std::collections::BTreeMap;

use super::super::audit::Audit;
use super::super::mix::DEAD;
use super::Model;
use super::entry::{self, DYING, Entry, GONE, HOME, LETTER, Stages, State, stage_in};
use super::timeline::{Moment, Timeline};
use crate::model::Timestamp;

const NOT_FOUND: State = State { stages: GONE, requeues: 0 };

/// The stages that an entry may have been in at `moment`, for an audit at `now` to have `found` it so.
fn explanations(entry: &Entry, moment: Moment, found: State, now: Timestamp) -> Stages {
    let then = if entry.is_durable() { *entry.states.at(moment) } else { NOT_FOUND };
    if found.stages == HOME && found.requeues != then.requeues {
        return 0;
    }
    let explains = |stage: &Stages| then.stages & stage != 0 && entry.at_rest(*stage, now) == found.stages;
    [HOME, DYING, LETTER, GONE].into_iter().filter(explains).sum()
}

impl Model<'_> {
    /// A clean stop has written its last checkpoint.
    pub fn all_is_safe(&mut self) {
        self.safe = self.moment;
    }

    /// After a crash, a message may be marked `redelivered` though nobody has had it.
    pub fn mark_all(&mut self) {
        for mark in self.entries.values_mut().flat_map(|entry| &mut entry.marks) {
            mark.take_if(|delivered| !*delivered);
        }
    }

    pub fn restart(&mut self, audit: &Audit) {
        let mut found = BTreeMap::new();
        for (queue, delivery) in &audit.messages {
            let key = entry::key(*queue, delivery);
            assert!(self.entries.contains_key(&key), "{key:?} has come back");
            let state = State { stages: stage_in(*queue), requeues: entry::requeues(delivery) };
            assert!(found.insert(key, state).is_none(), "{key:?} is there twice");
        }
        let found = |key: &_| found.get(key).copied().unwrap_or(NOT_FOUND);
        self.entries.values_mut().for_each(|entry| entry.held = false);

        // Each thing rules out some of the moments to which the crash may have taken the broker back.
        let (safe, end) = (self.safe, self.moment);
        let mut moments: Vec<_> =
            (safe..=end).filter(|at| *self.durably_defined.at(*at) == audit.defined).collect();
        assert!(
            !moments.is_empty(),
            "{:?} was not defined in {safe}..={end}: {:?}",
            audit.defined,
            self.durably_defined
        );
        for (key, entry) in &self.entries {
            let (first, last) = (moments[0], moments[moments.len() - 1]);
            let fits = |moment: &Moment| explanations(entry, *moment, found(key), audit.now) != 0;
            if entry.states.changed_at() > first || !fits(&first) {
                moments.retain(fits);
            }
            assert!(
                !moments.is_empty(),
                "lost, back again or half applied: {key:?} is found as {:?}. Of the moments {safe}..={end}, \
                 the messages before it fit {first}..={last}, and it fits none of those: {entry:?}",
                found(key),
            );
        }

        for (key, entry) in &mut self.entries {
            let distinct = if entry.states.changed_at() > moments[0] { &moments[..] } else { &moments[..1] };
            let stages =
                distinct.iter().fold(0, |all, at| all | explanations(entry, *at, found(key), audit.now));
            entry.states = Timeline::new(State { stages: entry.widen(stages, audit.now), ..found(key) });
            if stages & (HOME | DYING) != 0 {
                // If it moves again, its letter is a new message.
                entry.letter_arrival.1 = u64::MAX;
            }
        }
        self.entries.retain(|_, entry| entry.stages() != GONE);
        self.check_deliveries(audit);

        self.present = self.entries.keys().copied().collect();
        (self.defined, self.durably_defined) = (audit.defined.clone(), Timeline::new(audit.defined.clone()));
        (self.now, self.moment, self.safe, self.changed_at) = (audit.now, 0, 0, 0);
        self.sessions.clear();
        self.consumers.clear();
    }

    fn check_deliveries(&self, audit: &Audit) {
        for same_queue in audit.messages.chunk_by(|one, next| one.0 == next.0) {
            let queue = same_queue[0].0;
            let keys: Vec<_> = same_queue.iter().map(|(_, delivery)| entry::key(queue, delivery)).collect();
            let entries: Vec<_> = keys.iter().map(|key| &self.entries[key]).collect();
            for (at, (_, delivery)) in same_queue.iter().enumerate() {
                entries[at].check(queue, delivery, audit.now);
                // In a classic queue the order is total, so the next message stands for all that follow.
                let is_total = queue != DEAD && !entries[at].plan.quorum;
                let later = entries[at + 1..].iter().copied().take(if is_total { 1 } else { usize::MAX });
                self.check_order(queue, keys[at], later);
            }
        }
    }
}
