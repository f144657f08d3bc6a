//! Publishing: a message is routed, and joins all of its queues in one record.

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Outcome, Publish};
use crate::engine::queue::Overflow;
use crate::model::{AT_ONCE, EventKind, Message, QueueId, Queued, Refusal, Resource};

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
        if let Some(transaction) =
            &mut self.clients.touch(origin.connection).channel(origin.channel).transaction
        {
            return transaction.publish(Publish { message, mandatory, route: self.route[..].into() });
        }
        let outcome = self.enqueue_or_return(origin, message, mandatory);
        self.clients.touch(origin.connection).published(origin.channel, outcome);
        Ok(())
    }

    #[inline]
    pub(super) fn enqueue_or_return(&mut self, origin: Origin, message: Message, mandatory: bool) -> Outcome {
        if mandatory && self.route.is_empty() {
            // Clients take the first confirm after a return to be for that message.
            self.clients.touch(origin.connection).confirm(self.storage.journal.committed());
            self.send(origin, AT_ONCE, EventKind::Returned(message));
            return Outcome { accepted: true, safe_at: AT_ONCE };
        }
        self.enqueue(message)
    }

    /// Puts `message` in each queue of the current route that takes it.
    #[inline]
    pub(super) fn enqueue(&mut self, message: Message) -> Outcome {
        self.storage.buffer.admit(&message, self.route.len());
        let (size, mut accepted) = (message.body_size().into(), true);
        let queued = Queued { message, arrived: self.now };
        self.places.clear();
        for at in 0..self.route.len() {
            let id = self.route[at];
            let refuses = self.refuses(id, 1, size);
            let queue = self.queues.get_mut(&id).expect("a route names only queues that are there");
            if !refuses {
                self.places.extend(queue.push(queued.clone(), &mut self.storage));
            } else if queue.settings.overflow == Overflow::RefuseAndDeadLetter
                && queue.settings.dead_letter.is_some()
            {
                queue.dead_letters.refused.push_back(queued.message.clone());
            }
            accepted &= !refuses;
            self.agenda.wake(queue);
        }
        let safe_at = if self.places.is_empty() {
            AT_ONCE
        } else {
            self.storage.journal.enqueue(&self.places, &queued)
        };
        Outcome { accepted, safe_at }
    }

    /// Whether a queue turns away this many messages, with bodies of this many bytes.
    #[inline]
    pub(super) fn refuses(&mut self, id: QueueId, count: u64, bytes: u64) -> bool {
        let is_full = |engine: &Self| engine.queues.get(&id).is_some_and(|queue| queue.refuses(count, bytes));
        is_full(self) && {
            // What its consumers have room for, or has expired, is not waiting.
            self.dispatch(id);
            self.expire_heads(id);
            is_full(self)
        }
    }
}
