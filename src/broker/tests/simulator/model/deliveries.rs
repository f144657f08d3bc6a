//! Judging what the engine hands out, and what it says that it holds.

use super::super::act::{Act, Taker};
use super::super::history::{Step, delivery};
use super::super::mix::{DEAD, Queue};
use super::Model;
use super::entry::{self, Entry, GONE, Key, stage_in};
use crate::model::{EventKind, QueueStatus};

impl Model<'_> {
    pub(super) fn deliveries(&mut self, step: &Step) {
        let mut delivered = Vec::new();
        for said in &step.events {
            let Some(delivery) = delivery(&said.kind) else { continue };
            let Taker { queue, no_ack } = match (&said.kind, step.request) {
                (EventKind::Delivered { consumer, .. }, _) => self.consumers[&consumer.parse().unwrap()],
                (_, Some((_, Act::Get(taker)))) => taker,
                _ => panic!("a message that nobody asked for"),
            };
            let key = entry::key(queue, delivery);
            let entry = self.entries.get_mut(&key).unwrap_or_else(|| panic!("{key:?} has come back"));
            let is_ready = entry.stages() & stage_in(queue) != 0 && !entry.held;
            assert!(is_ready, "queue {queue} delivers what should not be in it: {entry:?}");
            entry.check(queue, delivery, self.now);
            if queue != DEAD {
                assert_eq!(
                    entry::requeues(delivery),
                    entry.states.latest().requeues,
                    "requeues of {entry:?}"
                );
            }

            let mark = &mut entry.marks[usize::from(queue == DEAD)];
            *mark = (said.heard || *mark == Some(true)).then_some(true);
            entry.held = !no_ack;
            let is_promised = no_ack && said.heard && entry.is_durable();
            self.stage(key, stage_in(queue));
            if no_ack {
                self.stage(key, GONE);
            } else {
                self.sessions.get_mut(&said.channel).unwrap().unacked.insert(delivery.tag, (queue, key));
            }
            if is_promised {
                self.promise(self.moment);
            }
            delivered.push((said.channel.0, queue, key));
        }

        // Within a step, only the order on each connection is known.
        for (at, &(connection, queue, key)) in delivered.iter().enumerate() {
            let later = delivered[at + 1..].iter().filter(|other| (other.0, other.1) == (connection, queue));
            let waiting = self.ready(queue).filter(|entry| entry.stages() == stage_in(queue));
            self.check_order(queue, key, later.map(|other| &self.entries[&other.2]).chain(waiting));
        }
    }

    pub(super) fn check_order<'e>(&self, queue: Queue, key: Key, mut later: impl Iterator<Item = &'e Entry>) {
        let entry = &self.entries[&key];
        if let Some(overtaken) = later.find(|later| later.precedes(entry, queue)) {
            panic!("in queue {queue}, {entry:?} overtakes {overtaken:?}");
        }
    }

    /// The entries that may be in a queue.
    fn entries_in(&self, queue: Queue) -> impl Iterator<Item = &Entry> {
        let keys = self.present.iter().filter(move |(_, home)| queue == DEAD || *home == queue);
        keys.map(|key| &self.entries[key]).filter(move |entry| entry.stages() & stage_in(queue) != 0)
    }

    fn ready(&self, queue: Queue) -> impl Iterator<Item = &Entry> {
        self.entries_in(queue).filter(|entry| !entry.held)
    }

    /// Checks a sum over a queue's ready messages, of which some may be in doubt.
    pub(super) fn check_ready(&self, queue: Queue, reported: u64, measure: fn(&Entry) -> u64) {
        let least = self.ready(queue).filter(|entry| entry.stages() == stage_in(queue)).map(measure).sum();
        let expected = least..=self.ready(queue).map(measure).sum();
        assert!(expected.contains(&reported), "queue {queue} reports {reported} ready, and has {expected:?}");
    }

    pub(super) fn check_status(&self, status: &QueueStatus) {
        let (queue, size) =
            (status.definition.name.parse().unwrap(), |entry: &Entry| 4 + entry.spec.padding as u64);
        self.check_ready(queue, status.ready, |_| 1);
        self.check_ready(queue, status.ready_bytes, size);
        let held = || self.entries_in(queue).filter(|entry| entry.held);
        assert_eq!(
            (status.unacked, status.unacked_bytes, status.dead_letters),
            (held().count() as u64, held().map(size).sum(), 0),
            "unacked messages, their bytes, and dead letters of queue {queue}"
        );
    }
}
