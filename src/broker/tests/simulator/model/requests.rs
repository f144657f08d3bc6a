//! What each request does.

use std::mem;

use super::super::act::{Act, Channel, Defined};
use super::super::plan::{EXCHANGE, Queue};
use super::super::timeline::Moment;
use super::entry::Key;
use super::publishes::Accepted;
use super::state::{Span, Stage, State, gone};
use super::{Model, Session, Transaction};
use crate::model::{EventKind, Listing, QueueStatus, Reply, TransactionStep, Verdict};

impl Session {
    /// The deliveries that it has, settled in its transaction or not at all.
    pub(super) fn holds(&self) -> impl Iterator<Item = Key> {
        let settled = self.transaction.iter().flat_map(|transaction| &transaction.settlements);
        self.unacked.values().copied().chain(settled.map(|(_, key, _)| *key))
    }
}

impl Model<'_> {
    /// Returns the moment that the request's answer makes safe.
    pub(super) fn request(&mut self, channel: Channel, act: Act, answer: Option<&EventKind>) -> Moment {
        match act {
            Act::Open => _ = self.sessions.insert(channel, Session { open: true, ..Session::default() }),
            Act::Close => return self.close(channel),
            Act::Disconnect => {
                let channels: Vec<_> =
                    self.sessions.keys().copied().filter(|own| own.0 == channel.0).collect();
                return channels.into_iter().map(|channel| self.close(channel)).max().unwrap_or(0);
            }
            _ if !self.sessions[&channel].open => {}
            _ if act.needs().iter().any(|needed| !self.defined.contains(needed)) => {
                assert!(matches!(answer, Some(EventKind::Refused(..))), "{act:?} finds what is not there");
                self.close(channel);
            }
            _ => match answer {
                Some(EventKind::Replied(_, reply)) => return self.call(channel, act, reply),
                None => self.command(channel, act),
                refusal => panic!("{act:?} is refused: {refusal:?}"),
            },
        }
        0
    }

    pub(super) fn session(&mut self, channel: Channel) -> &mut Session {
        self.sessions.get_mut(&channel).unwrap()
    }

    fn command(&mut self, channel: Channel, act: Act) {
        match act {
            Act::Publish(post) => {
                let route = self.route(&post);
                if let Some(transaction) = &mut self.session(channel).transaction {
                    return transaction.publishes.push((post, route));
                }
                let earlier = self.sessions[&channel].confirms.len();
                let outcome = self.outcomes.get(&channel).and_then(|outcomes| outcomes.get(earlier).copied());
                let promised = self.publish(post, route, outcome);
                self.session(channel).confirms.push(promised);
            }
            Act::Settle { tag, multiple, verdict } => {
                let session = self.session(channel);
                let covered = session.unacked.extract_if(..=tag, |own, _| multiple || *own == tag);
                let covered: Vec<_> = covered.map(|(tag, key)| (tag, key, verdict)).collect();
                match &mut session.transaction {
                    Some(transaction) => transaction.settlements.extend(covered),
                    None => {
                        covered.into_iter().for_each(|(_, key, _)| _ = self.settle(channel, key, verdict))
                    }
                }
            }
            _ => panic!("{act:?} is not answered"),
        }
    }

    fn call(&mut self, channel: Channel, act: Act, reply: &Reply) -> Moment {
        match (act, reply) {
            (Act::Define(what), _) => {
                self.defined.insert(what);
                return self.redefined();
            }
            (Act::Undefine(what), _) => {
                self.undefine(what);
                return self.redefined();
            }
            (Act::Purge(queue), Reply::Dropped(count)) => return self.purge(queue, *count),
            (Act::Get(taker), Reply::Empty) => self.check_drained(taker.queue),
            (Act::Subscribe(tag, taker), _) => _ = self.consumers.insert(tag, (channel, taker)),
            (Act::Cancel(tag), _) => _ = self.consumers.remove(&tag),
            (Act::Transaction(TransactionStep::Begin), _) => {
                self.session(channel).transaction = Some(Transaction::default());
            }
            (Act::Transaction(TransactionStep::Rollback), _) => self.roll_back(channel),
            (Act::Transaction(TransactionStep::Commit), _) => return self.commit(channel),
            (Act::Walk(walk), Reply::Browsed(done)) => return self.walk(channel, walk, done),
            (Act::Inspect, Reply::Listing(Listing::Queues(queues))) => self.inspect(queues),
            _ => {}
        }
        0
    }

    fn inspect(&mut self, queues: &[QueueStatus]) {
        self.rest();
        queues.iter().for_each(|status| self.check_status(status));
        for (channel, taker) in self.consumers.values() {
            if taker.no_ack || self.sessions[channel].holds().next().is_none() {
                self.check_drained(taker.queue);
            }
        }
    }

    fn commit(&mut self, channel: Channel) -> Moment {
        let Transaction { publishes, settlements } =
            mem::take(self.session(channel).transaction.as_mut().unwrap());
        // What leaves a queue frees its header first.
        let (first, last): (Vec<_>, Vec<_>) = settlements.into_iter().partition(|(_, key, verdict)| {
            let has_header =
                |state: &State| state.stage == Stage::Unacked && self.mix.plan(state.queue).unique_headers;
            matches!(verdict, Verdict::Ack | Verdict::Reject) && self.entries[key].may(has_header)
        });
        let settle = |model: &mut Self, settlements: Vec<_>| {
            settlements.into_iter().map(|(_, key, verdict)| model.settle(channel, key, verdict)).max()
        };
        let freed = settle(self, first);
        let published = publishes.into_iter().map(|(post, route)| self.publish(post, route, None)).max();
        freed.max(published).max(settle(self, last)).unwrap_or(0)
    }

    /// Returns this moment if the message is durable.
    fn settle(&mut self, channel: Channel, key: Key, verdict: Verdict) -> Moment {
        let entry = &self.entries[&key];
        if !entry.may(|state| state.stage == Stage::Unacked) {
            return 0;
        }
        let moment = self.moment_if(entry.must(|state| state.is_durable(self.mix)));
        let next = |state: &State| {
            let plan = self.mix.plan(state.queue);
            let is_spent = plan.delivery_limit.is_some_and(|limit| state.requeues >= limit)
                || entry.deadline(state, self.mix).last <= self.now.time;
            let requeued = State { stage: Stage::Ready, requeues: state.requeues + 1, ..*state };
            match (verdict, plan.retry.and_then(|retry| retry.wait(verdict, requeued.requeues))) {
                (Verdict::Ack, _) => gone(),
                _ if verdict == Verdict::Reject || is_spent => state.dead(self.mix),
                (_, None) => requeued,
                (_, Some(waits)) => {
                    let [first, last] = waits.map(|wait| self.now.time + wait);
                    State { backoff: Span { first, last }, ..requeued.with(Stage::Retrying) }
                }
            }
        };
        let next: Vec<_> = entry.states().iter().map(next).collect();
        self.now.turn += 1;
        self.replace(key, next);
        let session = self.session(channel);
        session.settled_at = session.settled_at.max(moment);
        moment
    }

    fn roll_back(&mut self, channel: Channel) {
        let session = self.session(channel);
        let settlements = session.transaction.as_mut().map(mem::take).unwrap_or_default().settlements;
        session.unacked.extend(settlements.into_iter().map(|(tag, key, _)| (tag, key)));
    }

    fn close(&mut self, channel: Channel) -> Moment {
        self.roll_back(channel);
        self.session(channel).open = false;
        self.consumers.retain(|_, (own, _)| *own != channel);
        for key in mem::take(&mut self.session(channel).unacked).into_values() {
            self.settle(channel, key, Verdict::Fail);
        }
        self.session(channel).settled_at
    }

    fn purge(&mut self, queue: Queue, count: u64) -> Moment {
        let expected = self.waiting(queue);
        assert!(expected.contains(count), "a purge of queue {queue} drops {count}, and not {expected:?}");
        for key in self.keys(|entry| entry.may(|state| state.waits_in(queue))) {
            self.change(key, |state| [if state.waits_in(queue) { gone() } else { state }]);
        }
        self.moment_if(self.mix.plan(queue).durable)
    }

    fn undefine(&mut self, what: Defined) {
        self.defined.retain(|other| match (what, *other) {
            (Defined::Exchange, Defined::Binding(_)) => false,
            (Defined::Queue(queue), Defined::Binding(bound)) => queue != bound,
            _ => *other != what,
        });
        let queue = match what {
            Defined::Queue(queue) => queue,
            Defined::Exchange => EXCHANGE,
            Defined::Binding(_) => return,
        };
        for transaction in self.sessions.values_mut().filter_map(|session| session.transaction.as_mut()) {
            transaction.publishes.iter_mut().for_each(|(_, route)| route.retain(|to| *to != queue));
        }
        self.consumers.retain(|_, (_, taker)| taker.queue != queue);
        for (_, id) in self.ids.range_mut((queue, 0)..=(queue, u32::MAX)) {
            id.set(self.moment, Accepted::default());
        }
        // What has died leaves before its queue goes.
        for key in self.keys(|entry| entry.may(|state| state.queue == queue)) {
            self.change(key, |state| match state.stage {
                _ if state.queue != queue => Some(state),
                Stage::Dying => None,
                _ => Some(gone()),
            });
        }
    }

    /// Any answer about definitions makes all of them safe.
    fn redefined(&mut self) -> Moment {
        self.allow_for_time();
        let is_durable = |what: &Defined| match what {
            Defined::Exchange => true,
            Defined::Queue(queue) | Defined::Binding(queue) => self.mix.queues[*queue].durable,
        };
        self.durably_defined.set(self.moment, self.defined.iter().copied().filter(is_durable).collect());
        self.durably_defined.changed_at()
    }
}
