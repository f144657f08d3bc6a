//! Dead-lettering. A message leaves its queue and joins the next in the same journal batch, so a crash
//! finds it in one or the other.

use crate::engine::queue::Death;
use crate::engine::{Engine, SLICE, death};
use crate::model::{Message, Properties, QueueId};

impl Engine {
    pub(in crate::engine) fn move_dead_letters(&mut self, id: QueueId) {
        for _ in 0..SLICE {
            let Some(queue) = self.queues.get_mut(&id) else { return };
            let Some(&(lease, death)) = queue.dying.front() else { return };
            if self.storage.is_congested() {
                self.agenda.on_room.insert(id);
                return;
            }
            let Some(message) = queue.lane_of(&lease).message(&lease, &mut self.storage) else { return };
            queue.dying.pop_front();
            queue.lane_of(&lease).settle(&lease, &mut self.storage);
            // For the rest of its dead letters, and for whatever they held up.
            self.agenda.wake(queue);
            self.publish_dead_letter(id, &message, death);
        }
    }

    /// Sends a message that died in queue `id` to that queue's dead-letter exchange. With no route, it is dropped.
    pub(super) fn publish_dead_letter(&mut self, id: QueueId, message: &Message, death: Death) {
        let queue = &self.queues[&id];
        let Some(target) = &queue.settings.dead_letter else { return };
        let headers = death::record(message, &queue.definition.name, death, self.now);
        let routing_key =
            target.routing_key.as_ref().map_or(message.parts().routing_key, |key| key.as_bytes());
        let properties = Properties { headers: Some(headers.as_table()), ..message.properties() };
        let letter = message.to_dead_letter(target.exchange.as_bytes(), routing_key, properties);

        self.route.clear();
        self.router.route(&letter, &mut self.route);
        self.route.retain(|next| !death::is_cycle(headers.as_table(), &self.queues[next].definition.name));
        self.enqueue(letter);
    }
}
