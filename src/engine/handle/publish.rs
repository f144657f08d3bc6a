//! Publishing: a message is routed, and joins all of its queues in one record.

use super::Origin;
use crate::engine::Engine;
use crate::model::{AT_ONCE, EventKind, Index, Message, Queued, Refusal, Resource};

impl Engine {
    #[inline]
    pub(super) fn publish(
        &mut self,
        origin: Origin,
        message: Message,
        mandatory: bool,
    ) -> Result<(), Refusal> {
        let exchange = || Resource::Exchange(String::from_utf8_lossy(message.parts().exchange).into());
        self.route.clear();
        match self.router.route(&message, &mut self.route) {
            None => return Err(Refusal::NotFound(exchange())),
            Some(found) if found.internal => return Err(Refusal::InternalExchange(exchange())),
            Some(_) => {}
        }
        let safe_at = if mandatory && self.route.is_empty() {
            self.send(origin, AT_ONCE, EventKind::Returned(message));
            AT_ONCE
        } else {
            self.enqueue(message)
        };
        self.clients.touch(origin.connection).published(origin.channel, safe_at);
        Ok(())
    }

    /// Puts `message` in each queue of the current route. It is safe once the returned index has committed.
    #[inline]
    pub(super) fn enqueue(&mut self, message: Message) -> Index {
        self.storage.buffer.admit(&message, self.route.len());
        let queued = Queued { message, arrived: self.now };
        self.places.clear();
        for id in &self.route {
            let queue = self.queues.get_mut(id).expect("the router names only queues that are there");
            self.places.extend(queue.push(queued.clone(), &mut self.storage));
            self.agenda.wake(queue);
        }
        if self.places.is_empty() { AT_ONCE } else { self.storage.journal.enqueue(&self.places, &queued) }
    }
}
