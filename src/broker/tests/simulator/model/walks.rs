//! Judging an operator's walks: what a peek shows, and what is deleted, moved and redriven.

use std::collections::BTreeSet;

use super::super::act::{Channel, Defined};
use super::super::plan::{DEAD, EXCHANGE, Queue};
use super::super::timeline::Moment;
use super::super::walk::{Deed, Walk};
use super::Model;
use super::entry::{Entry, Key, Standing};
use super::state::{Stage, State, gone};
use crate::broker::tests::rig::number;
use crate::model::{self, Browsed, Message, Peeked};

#[derive(Clone, Default)]
pub struct Progress {
    /// The turn of the walk's first step.
    began: Option<u64>,
    /// The messages that it has shown, or may have had a reason to pass over.
    excused: BTreeSet<Key>,
}

/// Whether a message that the walk picks is in a state for it.
fn matches(walk: &Walk, state: &State) -> bool {
    state.is_in(walk.source) && walk.state.is_none_or(|wanted| state.shown() == Some(wanted))
}

/// What the exchange holds has an entry for each queue. The first stands for the message.
fn count(walk: &Walk, keys: &[Key]) -> u64 {
    keys.iter().filter(|key| walk.source != EXCHANGE || key.1 == Some(DEAD + 1)).count() as u64
}

impl Model<'_> {
    /// The entries that a peek at `source` has shown as this message.
    pub(super) fn keys_of(&self, source: Queue, message: &Message) -> Vec<Key> {
        match source {
            EXCHANGE => (DEAD + 1..self.mix.queues.len()).map(|queue| self.key_of(queue, message)).collect(),
            _ => vec![self.key_of(source, message)],
        }
    }

    /// One step of a walk. Returns the moment that its answer makes safe.
    pub(super) fn walk(&mut self, channel: Channel, walk: Walk, done: &Browsed) -> Moment {
        assert!(done.count <= walk.limit, "{walk:?} takes {} messages in a step", done.count);
        let mut progress = std::mem::take(&mut self.session(channel).walk);
        let began = *progress.began.get_or_insert(self.now.turn);
        let picked =
            self.keys(|entry| walk.picks(&entry.post) && entry.may(|state| state.is_in(walk.source)));
        let may_pass = |entry: &Entry, state: &State| {
            state.is_in(walk.source)
                && (!matches(&walk, state)
                    || state.is_in_line() && entry.deadline(state, self.mix).first < self.now.time
                    || done.skipped > 0 && self.may_skip(&walk, state))
        };
        let is_excused = |key: &&Key| self.entries[key].may(|state| may_pass(&self.entries[key], state));
        progress.excused.extend(picked.iter().filter(is_excused));

        if walk.deed == Deed::Peek {
            assert_eq!(
                (done.count, done.skipped),
                (done.peeked.len() as u64, 0),
                "a peek counts what it shows"
            );
            progress.excused.extend(self.peek(&walk, &done.peeked, began));
        } else {
            self.take(&walk, &picked, done);
        }
        if done.next.is_none() {
            // Whatever was there all along has had its turn.
            for key in picked.into_iter().filter(|key| !progress.excused.contains(key)) {
                let states = self.narrowed(
                    key,
                    self.entries[&key].states().to_vec(),
                    "a walk misses a message",
                    |state| !state.is_in(walk.source) || state.arrival.last >= began,
                );
                self.set(key, states);
            }
        }
        self.session(channel).walk = progress;
        self.moment_if(walk.deed != Deed::Peek && done.count > 0 && self.mix.plan(walk.source).durable)
    }

    /// Returns the entries that it has shown.
    fn peek(&mut self, walk: &Walk, peeked: &[Peeked], began: u64) -> BTreeSet<Key> {
        let (mut shown, mut previous) = (BTreeSet::new(), None::<Key>);
        for one in peeked {
            let wrong = format!("a peek shows {:?}", (one.state, one.arrived, one.attempts, one.due));
            let keys = self.keys_of(walk.source, &one.message);
            for &key in &keys {
                let entry = &self.entries[&key];
                assert!(walk.picks(&entry.post), "{walk:?} shows {:?}", entry.post);
                assert!(shown.insert(key), "a peek shows {key:?} twice");
                let fits = |state: &State| matches(walk, state) && state.fits(walk.source, one);
                let states = self.narrowed(key, entry.states().to_vec(), &wrong, fits);
                self.set(key, states.into_iter().map(|state| state.as_peeked(one)).collect());
                self.change(key, |state| [state]);
            }
            let may_be_latecomer = one.message.schedule().is_some()
                && self.entries[&keys[0]].may(|state| state.arrival.last >= began);
            if one.state != model::State::Scheduled && !may_be_latecomer {
                previous
                    .replace(keys[0])
                    .into_iter()
                    .for_each(|previous| self.check_listed(walk.source, previous, keys[0]));
            }
            if let Some(holder) = &one.holder {
                let mut sessions = self.sessions.iter().filter(|(channel, _)| channel.1 == holder.channel);
                let is_right = sessions.any(|(_, session)| session.holds().any(|key| key == keys[0]));
                assert!(is_right, "message {} is not with {holder:?}", number(&one.message));
            }
        }
        self.note("messages peeked at", peeked.len() as u64);
        shown
    }

    /// A peek has shown these two in this order.
    fn check_listed(&self, source: Queue, first: Key, second: Key) {
        let (first, second) = (&self.entries[&first], &self.entries[&second]);
        let (one, other) = (first.states().iter(), second.states().iter());
        let mut pairs = one.flat_map(|one| other.clone().map(move |other| (one, other)));
        let may_be_right = pairs.any(|(one, other)| {
            one.is_in(source)
                && other.is_in(source)
                && !Standing(&second.post, other).precedes(Standing(&first.post, one), self.mix)
        });
        assert!(may_be_right, "a peek shows {first:#?} before {second:#?}");
    }

    /// Where the walk takes a message, unless that is nowhere.
    fn target(walk: &Walk, state: &State) -> Option<Queue> {
        if let Deed::Move(target) = walk.deed {
            Some(target)
        } else {
            state.died_in.filter(|_| walk.deed == Deed::Redrive)
        }
    }

    fn can_take(&self, walk: &Walk, state: &State) -> bool {
        state.stage != Stage::Unacked
            && Self::target(walk, state).is_none_or(|target| self.defined.contains(&Defined::Queue(target)))
    }

    fn may_skip(&self, walk: &Walk, state: &State) -> bool {
        !self.can_take(walk, state)
            || Self::target(walk, state)
                .map(|target| self.mix.plan(target))
                .is_some_and(|plan| plan.refuses_above.or(plan.drops_above).is_some())
    }

    /// The answer only counts the messages, so unless it counts all that it can, each is in doubt.
    fn take(&mut self, walk: &Walk, picked: &[Key], done: &Browsed) {
        let those = |test: &dyn Fn(&State) -> bool| -> Vec<_> {
            let fits = |key: &Key| self.entries[key].may(|state| matches(walk, state) && test(state));
            picked.iter().copied().filter(fits).collect()
        };
        let (takeable, skippable) =
            (those(&|state| self.can_take(walk, state)), those(&|state| self.may_skip(walk, state)));
        assert!(
            done.count <= count(walk, &takeable) && done.skipped <= count(walk, &skippable),
            "{walk:?} answers {done:?}, and could take {takeable:?} and skip {skippable:?}"
        );
        let is_certain = done.count == count(walk, &takeable);
        let is_counted = |key: &&Key| walk.source != EXCHANGE || takeable.contains(&(key.0, Some(DEAD + 1)));
        for &key in takeable.iter().filter(is_counted).filter(|_| done.count > 0) {
            let states = self.entries[&key].states().iter();
            let taken = states.clone().filter(|state| matches(walk, state) && self.can_take(walk, state));
            let left = states.copied().filter(|_| !is_certain);
            let next: Vec<_> = left.chain(taken.map(|state| self.taken(walk, state))).collect();
            self.replace(key, next);
        }
        let what = match walk.deed {
            Deed::Move(_) => "messages moved",
            Deed::Redrive => "messages redriven",
            _ => "messages deleted",
        };
        self.note(what, done.count);
    }

    /// It arrives anew, with nothing but its due time.
    fn taken(&self, walk: &Walk, state: &State) -> State {
        let Some(target) = Self::target(walk, state) else { return gone() };
        let due = state.due.filter(|due| state.stage == Stage::Scheduled && *due > self.now.time);
        State {
            moves: state.moves + 1,
            persistent: state.persistent || state.is_durable(self.mix),
            ..State::arriving(target, due, self.now)
        }
    }
}
