//! Dead-lettering. A message leaves its queue and joins the next in the same journal batch, so a crash
//! finds it in one or the other.

use crate::engine::queue::{Fetched, Letter};
use crate::engine::{Engine, SLICE, death};
use crate::model::{Death, Message, Properties, QueueId, QueueKind};

impl Engine {
    pub(in crate::engine) fn move_dead_letters(&mut self, id: QueueId) {
        let Some(letters) = self.queues.get(&id).map(|queue| &queue.dead_letters) else { return };
        let held_up = letters.has_due();
        if !held_up && !letters.has_held() {
            return;
        }
        let host = self.queues[&id].host;
        let unblocked =
            letters.blocked().any(|full| self.queues.get(&full).is_none_or(|queue| !queue.refuses(1, 0)));
        for _ in 0..SLICE {
            let queue = self.queues.get_mut(&id).expect("moving dead letters deletes no queue");
            let Some(letter) = queue.dead_letters.pick(self.now, self.hosts[host].router.revision, unblocked)
            else {
                let look_again_at = queue.dead_letters.look_again_at(self.now);
                return if held_up {
                    self.agenda.wake(queue)
                } else {
                    self.agenda.wake_by(queue, look_again_at)
                };
            };
            // A policy has taken its exchange away.
            if queue.settings.dead_letter.is_none() {
                queue.let_go(&letter.lease, &mut self.storage);
                self.agenda.wake(queue);
                continue;
            }
            if !self.storage.admits_move(letter.lease.body_size) {
                self.agenda.on_room.insert(id);
                return;
            }
            let message = match queue.fetch(&letter, &mut self.storage) {
                Fetched::Here(queued) => queued.message,
                Fetched::Loading => return,
                Fetched::NoneBefore(_) => {
                    let name = &queue.definition.name;
                    tracing::error!(
                        "a run lacks a dead letter of queue {name:?} (stop, and run `hutchmq check`)"
                    );
                    queue.let_go(&letter.lease, &mut self.storage);
                    self.agenda.wake(queue);
                    continue;
                }
            };
            // For the rest of its dead letters, and for whatever they held up.
            self.agenda.wake(queue);
            self.move_dead_letter(id, &letter, &message);
        }
    }

    fn move_dead_letter(&mut self, id: QueueId, Letter { lease, death, served }: &Letter, message: &Message) {
        let message = self.address_dead_letter(id, message, *death, lease.durable);
        let is_unrouted = self.route.is_empty() && served.is_empty();
        self.route.retain(|target| !served.contains(target));
        let mut full = self.find_full(lease.body_size);

        let queue = self.queues.get_mut(&id).expect("routing deletes no queue");
        if queue.settings.holds_dead_letters() {
            full.extend(self.route.extract_if(.., |target| queue.dead_letters.is_blocked(*target)));
            self.route.retain(|target| !full.contains(target));
            if is_unrouted || !full.is_empty() {
                queue.dead_letters.hold(&self.route, full, self.now, self.hosts[queue.host].router.revision);
                self.enqueue(message);
                return;
            }
        }
        queue.let_go(lease, &mut self.storage);
        if lease.durable {
            self.storage.journal.note_move();
        }
        // As in RabbitMQ, a full quorum queue still takes a dead letter that would otherwise be lost.
        full.retain(|target| self.queues[target].settings.kind != QueueKind::Quorum);
        self.offer(message, full);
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
            queue.settings.dead_letter.as_ref().expect("only a queue with a target moves dead letters");
        let headers = death::record(message, &queue.definition.name, death, self.now);
        let properties = Properties { headers: Some(headers.as_table()), ..message.properties() };
        let letter =
            message.to_dead_letter(&target.exchange, target.routing_key.as_deref(), properties, durable);

        self.hosts[queue.host].router.route(&letter, &mut self.route);
        self.route.retain(|next| !death::is_cycle(headers.as_table(), &self.queues[next].definition.name));
        if self.route.is_empty() {
            self.queue(id).warn_of_unroutable_letters();
        }
        letter
    }
}
