//! How a queue goes. What has died in it is no longer the queue's to lose, so its dead letters leave first.

use std::time::Duration;

use super::Origin;
use crate::engine::Engine;
use crate::model::{AT_ONCE, BindingFilter, DefinitionKey, EventKind, QueueId};

/// How soon a queue that is due to go is looked at again, while it still owes dead letters.
const LINGER: Duration = Duration::from_millis(10);
const LINGER_FOR_DISK: Duration = Duration::from_secs(1);

impl Engine {
    /// Starts a queue's `x-expires` again.
    pub(super) fn renew(&mut self, id: QueueId) {
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        if let Some(period) = queue.settings.expires {
            queue.lifespan.unused_since = Some(self.now);
            self.agenda.wake_by(queue, self.now + period);
        }
    }

    /// Deletes a queue that has lost its last consumer or its owner. Calls that name it wait until it is gone.
    pub(super) fn retire(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        queue.lifespan.retired_at = Some(self.now);
        self.catch_up(id);
        self.drop_if_due(id);
    }

    /// Deletes a queue that has retired, or been unused for its `x-expires`, unless it owes dead letters.
    pub(in crate::engine) fn drop_if_due(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let end = match (queue.lifespan.retired_at, queue.settings.expires) {
            (Some(retired_at), _) => retired_at,
            (None, Some(_)) if self.storage.rows.are_using(id) => return,
            // Held dead letters keep it, and their next try wakes it.
            (None, Some(period)) if queue.consumers.all.is_empty() && !queue.dead_letters.has_held() => {
                *queue.lifespan.unused_since.get_or_insert(self.now) + period
            }
            _ => return,
        };
        if end > self.now {
            self.agenda.wake_by(queue, end);
        } else if queue.owes_dead_letters(self.now, self.storage.deadlines.next_at() > end) {
            let pause = if self.storage.alarms.holds_letters { LINGER_FOR_DISK } else { LINGER };
            self.agenda.wake_by(queue, self.now + pause);
        } else {
            self.drop_queue(id);
        }
    }

    /// Removes a queue with its messages and bindings, and tells its consumers.
    pub(super) fn drop_queue(&mut self, id: QueueId) {
        while let Some(&who) = self.queue(id).consumers.all.first() {
            let consumer = self.remove_consumer(who).tag;
            let to = Origin { connection: who.connection, channel: who.channel };
            self.send(to, AT_ONCE, EventKind::Cancelled { consumer });
        }
        let queue = self.queue(id);
        let (host, resource, durable, owner) =
            (queue.host, queue.resource(), queue.definition.durable, queue.lifespan.owner);
        if let Some(owner) = owner {
            self.clients.disown(owner, id);
        }
        let unused = self.drop_bindings(host, &BindingFilter::To(resource));
        self.drop_exchanges(host, unused);
        self.undefine(DefinitionKey::Queue(id), durable);
    }
}
