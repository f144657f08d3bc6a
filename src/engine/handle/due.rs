//! Messages whose time has come: those that were scheduled or delayed, and those that were set aside.

use std::time::Duration;

use crate::engine::delivery::Lease;
use crate::engine::queue::{Access, Fetched};
use crate::engine::storage::Role;
use crate::engine::{Engine, SLICE};
use crate::model::{DELAY, DELAY_QUEUES, Deadline, Message, QueueId, Queued, Record, Schedule, Value};

impl Engine {
    pub(in crate::engine) fn end_waits(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        if queue.pass_stranded_key_on() {
            self.agenda.wake(queue);
        }
        let resting = queue.lanes().iter_mut().filter(|lane| lane.resting() > 0);
        let next = resting.map(|lane| lane.end_rests(self.now, SLICE, &mut self.storage)).min();
        next.into_iter().for_each(|next| self.agenda.wake_by(queue, next));
    }

    /// Moves a message on from the lane that has held it, in one journal batch. Returns false if that has to
    /// wait. No length limit refuses it, since it has been confirmed.
    pub(super) fn fall_due(&mut self, lease: &Lease, deadline: &Deadline) -> bool {
        if !self.storage.admits_move(lease.body_size) {
            return false;
        }
        let id = lease.place.lane.queue();
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        let message = match self.storage.deadlines.message(deadline) {
            Some(message) => message,
            None => match queue.lane_of(lease).fetch(lease, Access::Random, &mut self.storage) {
                Fetched::Here(queued) => queued.message,
                Fetched::Loading => return false,
                Fetched::NoneBefore(_) => {
                    let name = &queue.definition.name;
                    tracing::error!(
                        "a run lacks a scheduled message of queue {name:?} (stop, and run `hutchmq check`)"
                    );
                    queue.remove(lease, &mut self.storage);
                    return true;
                }
            },
        };
        if queue.is_for_delays {
            return self.route_delayed(lease, &message);
        }
        if queue.settings.stream.is_some() {
            queue.remove(lease, &mut self.storage);
            self.append_to_stream(id, message);
            return true;
        }
        let arrived = self.now.min(deadline.at + Schedule::GRACE);
        // It may stand behind younger messages, and the queue's time to live is watched only at the front.
        let is_shorter = |ttl: &Duration| arrived < self.now && message.ttl().is_none_or(|own| *ttl < own);
        let (ttl, to) = (queue.settings.message_ttl.filter(is_shorter), queue.lane_when_due(&message));
        let message = ttl.map(|ttl| message.with_ttl(ttl)).unwrap_or(message);

        // Each node of a cluster has checkpoints of its own, and may have the message in memory no more.
        let is_in_journal = self.storage.role == Role::Single
            && lease.durable
            && ttl.is_none()
            && queue.lane_of(lease).buffered(lease.place.sequence).is_some();
        if is_in_journal {
            let to = queue.lane(to).back();
            self.storage.journal.write(&Record::Release { from: lease.place, to, arrived });
        }
        queue.remove(lease, &mut self.storage);
        let (lane, queued) = (queue.prepare_for(&message, to), Queued { message, arrived });
        match is_in_journal {
            true => lane.push_alone(queued, &mut self.storage),
            false => _ = lane.append(queued, &mut self.storage),
        }
        if lease.durable {
            self.storage.journal.note_move();
        }
        self.agenda.wake(queue);
        true
    }

    fn route_delayed(&mut self, lease: &Lease, message: &Message) -> bool {
        let queue = &self.queues[&lease.place.lane.queue()];
        // As in RabbitMQ's plugin, the delay is negated, so that no later exchange holds the message again.
        let passed = Value::I64(-(message.delay().unwrap_or_default().as_millis() as i64));
        let message = message.with_header(DELAY, passed).moved(message.schedule(), false);
        let exchange = &queue.definition.name[DELAY_QUEUES.len()..];
        self.hosts[queue.host].router.route_from(exchange, &message, &mut self.route);
        if self.route_awaits_recall(&message) {
            return false;
        }
        let queue = self.queues.get_mut(&lease.place.lane.queue()).expect("routing deletes no queue");
        queue.remove(lease, &mut self.storage);
        if lease.durable {
            self.storage.journal.note_move();
        }
        if !message.has_died() {
            self.deduplicate(&message, &mut Vec::new(), usize::MAX);
        }
        self.enqueue(message);
        true
    }
}
