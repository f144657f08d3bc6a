//! Dead-lettering. A message leaves its queue and joins the next in the same journal batch, so a crash
//! finds it in one or the other.

use crate::engine::{Engine, SLICE, death};
use crate::model::{Death, Message, Properties, QueueId};

impl Engine {
    pub(in crate::engine) fn move_dead_letters(&mut self, id: QueueId) {
        for _ in 0..SLICE {
            let Some(queue) = self.queues.get_mut(&id) else { return };
            let held_up = queue.dead_letters.has_due();
            let Some((lease, death)) = queue.dead_letters.pick(self.now) else {
                let retry_at = queue.dead_letters.retry_at();
                return if held_up { self.agenda.wake(queue) } else { self.agenda.wake_by(queue, retry_at) };
            };
            if self.storage.is_full() {
                self.agenda.on_room.insert(id);
                return;
            }
            let Some(message) = queue.lane_of(&lease).message(&lease, &mut self.storage) else { return };
            // For the rest of its dead letters, and for whatever they held up.
            self.agenda.wake(queue);
            let must_arrive = queue.settings.dead_letter.as_ref().is_some_and(|target| target.at_least_once);
            let letter = self.address_dead_letter(id, &message, death, lease.durable);
            // All or none, so that a retry makes no duplicates.
            let refused = must_arrive && !self.find_full(lease.body_size).is_empty();

            let queue = self.queues.get_mut(&id).expect("routing deletes no queue");
            if refused || must_arrive && self.route.is_empty() {
                queue.dead_letters.hold(refused, self.now);
            } else {
                queue.dead_letters.moved();
                queue.lane_of(&lease).settle(&lease, &mut self.storage);
                self.offer(letter);
            }
        }
    }

    /// Makes a dead letter of a message that died in queue `id`, and makes its route the current one.
    fn address_dead_letter(
        &mut self,
        id: QueueId,
        message: &Message,
        death: Death,
        durable: bool,
    ) -> Message {
        let queue = &self.queues[&id];
        let target =
            queue.settings.dead_letter.as_ref().expect("only a queue with a target keeps dead letters");
        let headers = death::record(message, &queue.definition.name, death, self.now);
        let properties = Properties { headers: Some(headers.as_table()), ..message.properties() };
        let letter =
            message.to_dead_letter(&target.exchange, target.routing_key.as_deref(), properties, durable);

        self.route.clear();
        self.router.route(&letter, &mut self.route);
        self.route.retain(|next| !death::is_cycle(headers.as_table(), &self.queues[next].definition.name));
        if self.route.is_empty() {
            self.queue(id).warn_of_unroutable_letters();
        }
        letter
    }
}
