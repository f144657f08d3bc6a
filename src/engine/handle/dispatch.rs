//! Handing out messages: to consumers in turn, and to a client that asks for one.

use super::Origin;
use crate::engine::delivery::Unacked;
use crate::engine::queue::{Death, Front, Lease, Queue};
use crate::engine::storage::Storage;
use crate::engine::{Engine, Phase, SLICE};
use crate::model::{AT_ONCE, Delivery, Index, Name, QueueId, Refusal, Reply};

/// Takes the front message for a client. Returns whether it may have been delivered before, and the
/// index that must commit before the client sees it.
#[inline]
fn hand_out(queue: &mut Queue, lease: &Lease, no_ack: bool, storage: &mut Storage) -> (bool, Index) {
    let lane = queue.lane_of(lease);
    let redelivered = lane.deliver(lease, storage);
    if no_ack {
        lane.settle(lease, storage);
    }
    // At most once: a crash must not bring back what a client got without an ack.
    (redelivered, if no_ack && lease.durable { storage.journal.sync() } else { AT_ONCE })
}

impl Engine {
    pub(in crate::engine) fn dispatch(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        for _ in 0..SLICE {
            // Too many dead letters hold the queue up, so that they do not grow with its backlog.
            let Some(&who) = queue.turns.front().filter(|_| queue.has_ready() && queue.dying.len() < SLICE)
            else {
                return;
            };
            let Some(taker) = self.clients.touch(who.connection).taker(who) else {
                queue.turns.pop_front();
                continue;
            };
            let Front::Message(lease, message) = queue.front(&mut self.storage) else { return };
            // A message due at this very instant still goes to a consumer that waits for it.
            if lease.deadline < self.now {
                queue.take_and_discard(lease, Death::Expired, &mut self.storage);
                continue;
            }
            let (redelivered, safe_at) = hand_out(queue, &lease, taker.no_ack, &mut self.storage);
            taker.deliver(lease, message, redelivered, safe_at);
            queue.turns.rotate_left(1);
        }
        self.agenda.wake(queue);
    }

    /// Gives the consumers that waited at a shared limit their turns, for as long as there is room.
    pub(in crate::engine) fn resume_consumers(&mut self) {
        while let Some(limit) = self.clients.eased.pop().filter(|_| self.phase == Phase::Running) {
            while let Some(who) = self.clients.next_in_line(limit) {
                let id = self.clients.consumer(who).queue;
                self.queue(id).turns.push_back(who);
                self.advance(id);
            }
        }
    }

    /// Clears expired messages from the front, and says whether what is there then is still on disk.
    pub(super) fn get_must_wait(&mut self, origin: Origin, name: &Name) -> bool {
        let Ok(id) = self.current_queue(origin.connection, name) else { return false };
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        for _ in queue.dying.len()..SLICE {
            match queue.front(&mut self.storage) {
                Front::Message(lease, _) if lease.deadline <= self.now => {
                    queue.take_and_discard(lease, Death::Expired, &mut self.storage);
                    self.agenda.wake(queue);
                }
                front => return matches!(front, Front::Loading),
            }
        }
        true
    }

    /// Follows [`get_must_wait`](Self::get_must_wait). The reply waits for the returned index.
    pub(super) fn get(
        &mut self,
        origin: Origin,
        name: &Name,
        no_ack: bool,
    ) -> Result<(Reply, Index), Refusal> {
        let id = self.accessible_queue(origin.connection, name)?;
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        let client = self.clients.touch(origin.connection);
        let (Front::Message(lease, message), false) =
            (queue.front(&mut self.storage), client.outbox.abandoned)
        else {
            return Ok((Reply::Empty, AT_ONCE));
        };
        let (redelivered, safe_at) = hand_out(queue, &lease, no_ack, &mut self.storage);
        let channel = client.channel(origin.channel);
        let tag = channel.next_tag();
        if !no_ack {
            channel.unacked.push(tag, Unacked { lease, consumer: None });
        }
        Ok((Reply::Got { delivery: Delivery { tag, redelivered, message }, ready: queue.ready() }, safe_at))
    }
}
