//! Subscribing and cancelling, and the limits on what consumers hold.

use super::Origin;
use crate::engine::Engine;
use crate::engine::delivery::{Consumer, ConsumerRef, Prefetch, SharedLimit};
use crate::model::{Name, PrefetchScope, Refusal, Reply, Subscription};

impl Engine {
    pub(super) fn set_prefetch(&mut self, origin: Origin, count: u16, scope: PrefetchScope) {
        let channel = self.channel(origin);
        match scope {
            // As in RabbitMQ, this lifts the channel's own limit.
            PrefetchScope::NewConsumers => (channel.consumer_prefetch, channel.prefetch.limit) = (count, 0),
            PrefetchScope::Channel => channel.prefetch.limit = count,
        }
        self.clients.eased.push(SharedLimit::Prefetch(origin.connection, origin.channel));
    }

    pub(super) fn subscribe(&mut self, origin: Origin, subscription: Subscription) -> Result<Reply, Refusal> {
        let Subscription { queue, tag, no_ack, exclusive } = subscription;
        if self.channel(origin).tags.contains_key(&tag) {
            return Err(Refusal::ConsumerTagInUse(tag));
        }
        let queue = self.current_queue(origin.connection, &queue)?;
        let who = ConsumerRef {
            id: self.clients.new_consumer_id(),
            connection: origin.connection,
            channel: origin.channel,
        };

        let source = self.queue(queue);
        if source.has_exclusive_consumer || exclusive && !source.consumers.is_empty() {
            return Err(Refusal::ExclusiveConsumer(source.resource()));
        }
        source.has_exclusive_consumer = exclusive;
        source.consumers.insert(who);
        source.turns.push_back(who);
        self.wake(queue);

        let channel = self.channel(origin);
        let prefetch = Prefetch { limit: channel.consumer_prefetch, used: 0 };
        channel.tags.insert(tag.clone(), who.id);
        channel
            .consumers
            .insert(who.id, Consumer { tag: tag.clone(), queue, no_ack, exclusive, prefetch, parked: false });
        Ok(Reply::Consumer(tag))
    }

    /// The consumer keeps its unsettled deliveries. Cancelling one that is not there is no error.
    pub(super) fn cancel(&mut self, origin: Origin, tag: Name) -> Reply {
        if let Some(&id) = self.channel(origin).tags.get(&tag) {
            self.unsubscribe(ConsumerRef { id, connection: origin.connection, channel: origin.channel });
        }
        Reply::Consumer(tag)
    }

    /// Removes a consumer, and with the last one an auto-delete queue.
    pub(super) fn unsubscribe(&mut self, who: ConsumerRef) {
        let id = self.remove_consumer(who).queue;
        let queue = self.queue(id);
        if queue.definition.auto_delete && queue.consumers.is_empty() {
            self.drop_queue(id);
        }
    }

    pub(super) fn remove_consumer(&mut self, who: ConsumerRef) -> Consumer {
        let client = self.clients.touch(who.connection);
        client.unpark(who);
        let channel = client.channel(who.channel);
        let consumer = channel.consumers.remove(&who.id).expect("a consumer is removed once");
        channel.tags.remove(&consumer.tag);

        let queue = self.queue(consumer.queue);
        queue.consumers.remove(&who);
        queue.turns.retain(|other| *other != who);
        queue.has_exclusive_consumer = false;
        consumer
    }
}
