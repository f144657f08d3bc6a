//! An operator deletes, moves and imports messages. A message leaves one queue and joins the next in the same
//! journal batch.

use super::Origin;
use crate::engine::access::Right;
use crate::engine::delivery::Lease;
use crate::engine::storage::disk_cost;
use crate::engine::{Engine, death};
use crate::model::{
    AT_ONCE, Action, Exported, Index, Message, Name, Peeked, QueueId, Refusal, Reply, Resource, Schedule,
    State,
};

impl Engine {
    /// Checks that messages of queue `source` can be moved now, and returns where to if that is one queue.
    pub(super) fn target_of(
        &mut self,
        origin: Origin,
        source: QueueId,
        action: &Action,
    ) -> Result<Option<QueueId>, Refusal> {
        if let Some(alarm) = self.alarm().filter(|_| action.moves()) {
            return Err(Refusal::NoMoves(alarm));
        }
        let Action::Move(name) = action else { return Ok(None) };
        match self.current_queue(origin.connection, name)? {
            same if same == source => Err(Refusal::MoveToSource(Resource::Queue(name.clone()))),
            target => Ok(Some(target)),
        }
    }

    pub(super) fn delete_message(&mut self, lease: &Lease) {
        let queue = self.queues.get_mut(&lease.place.lane.queue()).expect("the queue was just looked up");
        queue.remove(lease, &mut self.storage);
        self.agenda.wake(queue);
    }

    /// Returns false if the target has no room.
    pub(super) fn move_message(
        &mut self,
        lease: &Lease,
        found: &Peeked,
        message: &Message,
        target: QueueId,
    ) -> bool {
        if !self.queues[&target].has_room_for(1, lease.body_size.into()) {
            return false;
        }
        let schedule = found.due.filter(|_| found.state == State::Scheduled).map(Schedule::At);
        self.delete_message(lease);
        self.join(target, Exported { message: message.moved(schedule, lease.durable), attempts: 0 });
        self.storage.journal.note_move();
        true
    }

    /// Returns false if the message has no death, or its queue is missing, forbidden or full.
    pub(super) fn redrive(&mut self, origin: Origin, lease: &Lease, found: &Peeked) -> bool {
        let Some((name, message)) = death::undo(&found.message) else { return false };
        let may_write =
            self.clients.seat(origin.connection).grant.check(Right::Write, Resource::Queue(name.clone()));
        let target = may_write.and_then(|()| self.accessible_queue(origin.connection, &name));
        target.is_ok_and(|target| self.move_message(lease, found, &message, target))
    }

    pub(super) fn admits_import(&mut self, origin: Origin, messages: &[Exported]) -> bool {
        let cost = messages.iter().map(|exported| disk_cost(&exported.message, 1)).sum();
        self.admits_cost(origin.connection, cost) && !self.storage.is_congested()
    }

    /// The reply waits for the returned index.
    pub(super) fn import_messages(
        &mut self,
        origin: Origin,
        name: &Name,
        messages: Vec<Exported>,
    ) -> Result<(Reply, Index), Refusal> {
        let id = self.current_queue(origin.connection, name)?;
        let bytes = messages.iter().map(|exported| u64::from(exported.message.body_size())).sum();
        if !self.queue(id).has_room_for(messages.len() as u64, bytes) {
            return Err(Refusal::Full(self.queue(id).resource()));
        }
        let safe_at = messages.into_iter().map(|exported| self.join(id, exported)).max();
        Ok((Reply::Done, safe_at.unwrap_or(AT_ONCE)))
    }

    fn join(&mut self, id: QueueId, Exported { message, attempts }: Exported) -> Index {
        self.route.clear();
        self.route.push(id);
        let safe_at = self.enqueue(message.clone());
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        let lane = queue.lane_for(&message, self.now);
        if attempts > 0 && lane.side().is_none() && !queue.appends(&message, self.now) {
            let lane = queue.lane(lane);
            lane.count_requeues(&lane.lease_on_newest(&message), attempts, &mut self.storage);
        }
        safe_at
    }
}
