//! What each request does.

use std::mem;
use std::time::Duration;

use super::super::act::{Act, Channel, Defined};
use super::super::mix::{DEAD, Queue};
use super::entry::{DYING, Entry, GONE, HOME, LETTER, State, stage_in};
use super::timeline::{Moment, Timeline};
use super::{Lease, Model, Session, Transaction};
use crate::broker::tests::rig::Spec;
use crate::model::{EventKind, Listing, Reply, Timestamp, TransactionStep, Verdict};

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

    fn session(&mut self, channel: Channel) -> &mut Session {
        self.sessions.get_mut(&channel).unwrap()
    }

    /// This moment, if something durable has changed in it.
    fn if_changed(&self) -> Moment {
        if self.changed_at == self.moment { self.moment } else { 0 }
    }

    fn command(&mut self, channel: Channel, act: Act) {
        match act {
            Act::Publish(to, spec) => {
                let is_routed = |queue: &Queue| match to {
                    Some(to) => to == *queue && self.defined.contains(&Defined::Queue(to)),
                    None => self.defined.contains(&Defined::Binding(*queue)),
                };
                let route: Vec<_> = (0..self.mix.queues.len()).filter(is_routed).collect();
                if let Some(transaction) = &mut self.session(channel).transaction {
                    return transaction.publishes.push((spec, route));
                }
                let promised = self.enqueue(spec, route);
                self.session(channel).confirms.push(promised);
            }
            Act::Settle { tag, multiple, verdict } => {
                let session = self.session(channel);
                let covered = session.unacked.extract_if(..=tag, |own, _| multiple || *own == tag);
                let covered: Vec<_> = covered.map(|(tag, lease)| (tag, lease, verdict)).collect();
                match &mut session.transaction {
                    Some(transaction) => transaction.settlements.extend(covered),
                    None => {
                        covered.into_iter().for_each(|(_, lease, _)| self.settle(channel, lease, verdict))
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
            (Act::Get(taker), Reply::Empty) => self.check_ready(taker.queue, 0, |_| 1),
            (Act::Subscribe(tag, taker), _) => _ = self.consumers.insert(tag, taker),
            (Act::Transaction(TransactionStep::Begin), _) => {
                self.session(channel).transaction = Some(Transaction::default());
            }
            (Act::Transaction(TransactionStep::Rollback), _) => self.roll_back(channel),
            (Act::Transaction(TransactionStep::Commit), _) => {
                let Transaction { publishes, settlements } =
                    mem::take(self.session(channel).transaction.as_mut().unwrap());
                self.changed_at = 0;
                publishes.into_iter().for_each(|(spec, route)| _ = self.enqueue(spec, route));
                settlements.into_iter().for_each(|(_, lease, verdict)| self.settle(channel, lease, verdict));
                return self.if_changed();
            }
            (Act::Inspect, Reply::Listing(Listing::Queues(queues))) => {
                let now = self.now;
                self.restage(|_, entry| entry.at_rest(entry.stages(), now));
                queues.iter().for_each(|status| self.check_status(status));
            }
            _ => {}
        }
        0
    }

    fn enqueue(&mut self, spec: Spec, route: Vec<Queue>) -> Moment {
        for &queue in &route {
            let plan = self.mix.queues[queue];
            let ttl = spec.ttl.into_iter().chain(plan.ttl).min();
            let entry = Entry {
                spec,
                plan,
                deadline: ttl.map_or(Timestamp::NEVER, |ttl| self.now + Duration::from_millis(ttl)),
                states: Timeline::new(State { stages: GONE, requeues: 0 }),
                held: false,
                marks: [Some(false); 2],
                arrival: self.next_turn(),
                letter_arrival: (0, u64::MAX),
            };
            self.entries.insert((spec.number, queue), entry);
            self.present.insert((spec.number, queue));
            self.stage((spec.number, queue), HOME);
        }
        if route.iter().any(|queue| self.mix.queues[*queue].keeps(spec)) { self.moment } else { 0 }
    }

    fn settle(&mut self, channel: Channel, (queue, key): Lease, verdict: Verdict) {
        let entry = self.entries.get_mut(&key).unwrap();
        if !mem::take(&mut entry.held) {
            return;
        }
        let State { requeues, .. } = *entry.states.latest();
        let (limit, is_durable) = (entry.plan.delivery_limit, entry.is_durable());
        let is_spent = limit.is_some_and(|limit| requeues >= limit) || entry.deadline <= self.now;
        let state = match verdict {
            Verdict::Requeue if queue == DEAD => return,
            Verdict::Requeue if !is_spent => {
                State { stages: HOME, requeues: requeues + u32::from(limit.is_some()) }
            }
            Verdict::Requeue | Verdict::Reject if queue != DEAD => State { stages: entry.death(), requeues },
            _ => State { stages: GONE, requeues },
        };
        self.set(key, state);
        if is_durable {
            (self.changed_at, self.session(channel).settled_at) = (self.moment, self.moment);
        }
    }

    fn roll_back(&mut self, channel: Channel) {
        let session = self.session(channel);
        let settlements = session.transaction.as_mut().map(mem::take).unwrap_or_default().settlements;
        session.unacked.extend(settlements.into_iter().map(|(tag, lease, _)| (tag, lease)));
    }

    fn close(&mut self, channel: Channel) -> Moment {
        self.roll_back(channel);
        self.session(channel).open = false;
        for lease in mem::take(&mut self.session(channel).unacked).into_values() {
            self.settle(channel, lease, Verdict::Requeue);
        }
        self.session(channel).settled_at
    }

    fn purge(&mut self, queue: Queue, count: u64) -> Moment {
        self.check_ready(queue, count, |_| 1);
        self.restage(|(_, home), entry| match entry.stages() {
            stages if stages & stage_in(queue) == 0 || entry.held || queue != DEAD && home != queue => stages,
            stages => stages & !stage_in(queue) | GONE,
        });
        if self.mix.queues[queue].durable { self.moment } else { 0 }
    }

    fn undefine(&mut self, what: Defined) {
        self.defined.retain(|other| match (what, *other) {
            (Defined::Exchange, Defined::Binding(_)) => false,
            (Defined::Queue(queue), Defined::Binding(bound)) => queue != bound,
            _ => *other != what,
        });
        let Defined::Queue(queue) = what else { return };
        for transaction in self.sessions.values_mut().filter_map(|session| session.transaction.as_mut()) {
            transaction.publishes.iter_mut().for_each(|(_, route)| route.retain(|to| *to != queue));
        }
        for (_, entry) in self.entries.iter_mut().filter(|((_, home), _)| *home == queue) {
            entry.held &= entry.stages() == LETTER;
        }
        // What has died leaves before its queue goes.
        self.restage(|(_, home), entry| match entry.stages() {
            stages if home != queue => stages,
            stages if stages & HOME != 0 => stages & !(HOME | DYING) | GONE,
            stages => stages & !DYING,
        });
    }

    /// Any answer about definitions makes all of them safe.
    fn redefined(&mut self) -> Moment {
        let is_durable = |what: &Defined| match what {
            Defined::Exchange => true,
            Defined::Queue(queue) | Defined::Binding(queue) => self.mix.queues[*queue].durable,
        };
        self.durably_defined.set(self.moment, self.defined.iter().copied().filter(is_durable).collect());
        self.durably_defined.changed_at()
    }
}
