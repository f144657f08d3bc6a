//! Random operations against a model so naive that it is plainly right: lists, searched in full.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::prelude::*;

use super::rig::*;
use crate::model::*;
use crate::testing::seeded;

/// Name, highest priority, TTL, and whether dead letters are kept.
const QUEUES: [(&str, u8, Option<u64>, bool); 3] =
    [("plain", 0, None, false), ("urgent", 3, None, true), ("brief", 2, Some(40), true)];
/// Only `urgent` has a delivery limit.
const DELIVERY_LIMIT: (usize, u8) = (1, 2);
const CHANNELS: [ChannelNumber; 2] = [2, 3];

#[derive(Clone, Debug)]
enum Operation {
    /// To one queue, or past the last of them to all.
    Publish {
        to: usize,
        spec: Spec,
        copies: u8,
    },
    Get {
        channel: ChannelNumber,
        queue: usize,
        no_ack: bool,
    },
    Subscribe {
        channel: ChannelNumber,
        queue: usize,
        prefetch: u16,
        no_ack: bool,
    },
    Cancel(prop::sample::Index),
    Settle {
        which: prop::sample::Index,
        multiple: bool,
        verdict: Verdict,
    },
    Reopen(ChannelNumber),
    Purge(usize),
    Pass(u64),
    Restart {
        down_for: u64,
    },
    Kill,
}

fn operation() -> impl Strategy<Value = Operation> {
    let (queue, channel) = (|| 0..QUEUES.len(), || prop::sample::select(&CHANNELS));
    let padding = prop_oneof![30 => 0..100_usize, 1 => Just(SHARED_FROM)];
    let spec =
        (prop::bool::weighted(0.7), 0..5_u8, prop::option::weighted(0.3, 1..80_u64), padding).prop_map(
            |(persistent, priority, ttl, padding)| Spec { number: 0, persistent, priority, ttl, padding },
        );
    let verdict = prop::sample::select(&[Verdict::Ack, Verdict::Requeue, Verdict::Reject]);
    prop_oneof![
        30 => (0..=QUEUES.len(), spec, 1..5_u8).prop_map(|(to, spec, copies)| Operation::Publish { to, spec, copies }),
        12 => (channel(), queue(), any::<bool>()).prop_map(|(channel, queue, no_ack)| Operation::Get { channel, queue, no_ack }),
        4 => (channel(), queue(), 1..4_u16, prop::bool::weighted(0.1))
            .prop_map(|(channel, queue, prefetch, no_ack)| Operation::Subscribe { channel, queue, prefetch, no_ack }),
        2 => any::<prop::sample::Index>().prop_map(Operation::Cancel),
        25 => (any::<prop::sample::Index>(), prop::bool::weighted(0.2), verdict)
            .prop_map(|(which, multiple, verdict)| Operation::Settle { which, multiple, verdict }),
        2 => channel().prop_map(Operation::Reopen),
        1 => queue().prop_map(Operation::Purge),
        8 => (1..25_u64).prop_map(Operation::Pass),
        1 => (0..30_u64).prop_map(|down_for| Operation::Restart { down_for }),
        1 => Just(Operation::Kill),
    ]
}

#[derive(Clone, Debug)]
struct Held {
    queue: usize,
    spec: Spec,
    deadline: u64,
    delivered: bool,
    requeues: u8,
    /// The channel, tag and consumer of its unsettled delivery.
    with: Option<(ChannelNumber, DeliveryTag, Option<Name>)>,
}

struct Subscriber {
    channel: ChannelNumber,
    queue: usize,
    prefetch: u16,
    no_ack: bool,
}

#[derive(Default)]
struct Model {
    now: u64,
    published: u32,
    subscribed: usize,
    held: Vec<Held>,
    dead: Vec<Spec>,
    consumers: BTreeMap<Name, Subscriber>,
}

impl Model {
    fn front(&self, queue: usize) -> Option<usize> {
        let ready =
            self.held.iter().enumerate().filter(|(_, held)| held.queue == queue && held.with.is_none());
        ready
            .min_by_key(|(_, held)| (Reverse(held.spec.priority.min(QUEUES[queue].1)), held.spec.number))
            .map(|(at, _)| at)
    }

    fn has_room(&self, tag: &Name) -> bool {
        let holds =
            |held: &&Held| held.with.as_ref().is_some_and(|(.., consumer)| consumer.as_ref() == Some(tag));
        self.held.iter().filter(holds).count() < self.consumers[tag].prefetch.into()
    }

    fn discard(&mut self, doomed: impl Fn(&Held) -> bool) {
        let discarded = self.held.extract_if(.., |held| doomed(held));
        self.dead.extend(discarded.filter(|held| QUEUES[held.queue].3).map(|held| held.spec));
    }

    fn expire(&mut self) {
        let now = self.now;
        self.discard(|held| held.with.is_none() && held.deadline <= now);
    }

    fn requeue(&mut self, wanted: impl Fn(&Held) -> bool) {
        for held in self.held.iter_mut().filter(|held| wanted(held)) {
            (held.with, held.requeues) = (None, held.requeues.saturating_add(1));
        }
        self.discard(|held| held.queue == DELIVERY_LIMIT.0 && held.requeues > DELIVERY_LIMIT.1);
    }

    /// Checks that a delivery is the one that was due, and records it.
    fn delivered(&mut self, queue: usize, delivery: &Delivery, with: Option<(ChannelNumber, Option<Name>)>) {
        let at = self.front(queue).expect("a message was delivered from an empty queue");
        let held = &mut self.held[at];
        assert_eq!((number(&delivery.message), delivery.redelivered), (held.spec.number, held.delivered));
        assert_eq!(delivery.message.parts().body.len(), 4 + held.spec.padding);
        let count =
            (queue == DELIVERY_LIMIT.0 && held.requeues > 0).then_some(Value::I64(held.requeues.into()));
        assert_eq!(delivery.message.headers().get("x-delivery-count"), count);
        held.delivered = true;
        held.with = with.map(|(channel, consumer)| (channel, delivery.tag, consumer));
        if held.with.is_none() {
            self.held.remove(at);
        }
    }

    fn restart(&mut self, rig: &mut Rig) {
        self.consumers.clear();
        self.held.iter_mut().for_each(|held| held.with = None);
        self.held.retain(|held| held.spec.persistent);
        self.dead.retain(|spec| spec.persistent);
        CHANNELS.into_iter().for_each(|channel| _ = rig.call(channel, Control::OpenChannel));
    }

    fn apply(&mut self, operation: Operation, mut rig: Rig) -> Rig {
        match operation {
            Operation::Publish { to, spec, copies } => {
                for _ in 0..copies {
                    self.published += 1;
                    let spec = Spec { number: self.published, ..spec };
                    rig.publish(QUEUES.get(to).map_or("amq.fanout", |queue| queue.0), spec);
                    for queue in (0..QUEUES.len()).filter(|queue| *queue == to || to == QUEUES.len()) {
                        let deadline = spec
                            .ttl
                            .into_iter()
                            .chain(QUEUES[queue].2)
                            .min()
                            .map_or(u64::MAX, |ttl| self.now + ttl);
                        self.held.push(Held {
                            queue,
                            spec,
                            deadline,
                            delivered: false,
                            requeues: 0,
                            with: None,
                        });
                    }
                }
            }
            Operation::Get { channel, queue, no_ack } => match rig.get(channel, QUEUES[queue].0, no_ack) {
                Some(delivery) => self.delivered(queue, &delivery, (!no_ack).then_some((channel, None))),
                None => assert_eq!(self.front(queue), None),
            },
            Operation::Subscribe { channel, queue, prefetch, no_ack } => {
                self.subscribed += 1;
                let tag = self.subscribed.to_string();
                rig.call(
                    channel,
                    Control::SetPrefetch { count: prefetch, scope: PrefetchScope::NewConsumers },
                );
                rig.subscribe(channel, QUEUES[queue].0, &tag, no_ack);
                self.consumers.insert(tag.into(), Subscriber { channel, queue, prefetch, no_ack });
            }
            Operation::Cancel(which) if !self.consumers.is_empty() => {
                let tag = self.consumers.keys().nth(which.index(self.consumers.len())).unwrap().clone();
                rig.call(self.consumers.remove(&tag).unwrap().channel, Call::Cancel { tag });
            }
            Operation::Settle { which, multiple, verdict }
                if self.held.iter().any(|held| held.with.is_some()) =>
            {
                let unacked: Vec<_> = self.held.iter().filter_map(|held| held.with.clone()).collect();
                let &(channel, tag, _) = which.get(&unacked);
                rig.send(channel, Command::Settle { tag, multiple, verdict });
                let covered = |held: &Held| {
                    held.with
                        .as_ref()
                        .is_some_and(|(on, own, _)| *on == channel && (*own == tag || multiple && *own < tag))
                };
                match verdict {
                    Verdict::Ack => self.held.retain(|held| !covered(held)),
                    Verdict::Requeue | Verdict::Fail => self.requeue(covered),
                    Verdict::Reject => self.discard(covered),
                }
            }
            Operation::Cancel(_) | Operation::Settle { .. } => {}
            Operation::Reopen(channel) => {
                rig.call(channel, Control::CloseChannel);
                rig.call(channel, Control::OpenChannel);
                self.consumers.retain(|_, consumer| consumer.channel != channel);
                self.requeue(|held| held.with.as_ref().is_some_and(|(on, ..)| *on == channel));
            }
            Operation::Purge(queue) => {
                let purged =
                    self.held.extract_if(.., |held| held.queue == queue && held.with.is_none()).count();
                assert!(
                    matches!(rig.call(1, Call::Purge(QUEUES[queue].0.into())), Reply::Dropped(count) if count == purged as u64)
                );
            }
            Operation::Pass(milliseconds) => {
                self.now += milliseconds;
                rig.pass(milliseconds);
                // Before anything else wakes the engine: expiry must have set its own timers.
                self.expire();
                self.check_counts(&mut rig);
            }
            Operation::Restart { down_for } => {
                rig = rig.restart(down_for);
                self.now += down_for;
                self.restart(&mut rig);
            }
            Operation::Kill => {
                rig = rig.kill();
                self.held.iter_mut().for_each(|held| held.delivered = true);
                self.restart(&mut rig);
            }
        }
        rig
    }

    fn check(&mut self, rig: &mut Rig) {
        rig.finish();
        self.expire();
        let deliveries = rig.deliveries();
        for (channel, tag, delivery) in deliveries {
            let Subscriber { queue, no_ack, .. } = self.consumers[&tag];
            assert!(self.has_room(&tag), "{tag} is over its prefetch");
            self.delivered(queue, &delivery, (!no_ack).then_some((channel, Some(tag))));
        }
        for (tag, consumer) in &self.consumers {
            assert!(
                !self.has_room(tag) || self.front(consumer.queue).is_none(),
                "{tag} has room, and a message waits"
            );
        }
        self.check_counts(rig);
    }

    fn check_counts(&self, rig: &mut Rig) {
        for (queue, (name, ..)) in QUEUES.into_iter().enumerate() {
            let tally = |ready| {
                let held =
                    self.held.iter().filter(|held| held.queue == queue && held.with.is_none() == ready);
                held.fold((0, 0), |(count, bytes), held| (count + 1, bytes + 4 + held.spec.padding as u64))
            };
            let status = rig.status(name);
            assert_eq!(
                ((status.ready, status.ready_bytes), (status.unacked, status.unacked_bytes)),
                (tally(true), tally(false))
            );
        }
        assert_eq!(rig.status("dead").ready, self.dead.len() as u64);
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn engine_agrees_with_a_naive_model(operations in prop::collection::vec(operation(), 1..200)) {
        let (mut rig, mut model) = (Rig::new(TINY), Model::default());
        rig.declare("dead", []);
        for (name, max_priority, ttl, dead_letters) in QUEUES {
            let ttl = ttl.map(|ttl| ("x-message-ttl", Value::I64(ttl as i64)));
            let dead_letters = dead_letters_to("dead").into_iter().filter(|_| dead_letters);
            let limit = (name == QUEUES[DELIVERY_LIMIT.0].0).then_some(("x-delivery-limit", Value::U8(DELIVERY_LIMIT.1)));
            rig.declare(name, dead_letters.chain(ttl).chain(limit).chain([("x-max-priority", Value::U8(max_priority))]));
            rig.bind("amq.fanout", name);
        }
        model.restart(&mut rig);

        for operation in operations {
            rig = model.apply(operation, rig);
            model.check(&mut rig);
        }

        let (mut dead, mut expected): (_, Vec<_>) = (rig.drain("dead"), model.dead.iter().map(|spec| spec.number).collect());
        dead.sort_unstable();
        expected.sort_unstable();
        prop_assert_eq!(dead, expected);

        CHANNELS.into_iter().for_each(|channel| _ = rig.call(channel, Control::CloseChannel));
        ["plain", "urgent", "brief", "dead"].into_iter().for_each(|name| _ = rig.drain(name));
        rig.pass(1000);
        prop_assert!(rig.disk.files("run").is_empty(), "consumed messages give their disk back");
    }
}
