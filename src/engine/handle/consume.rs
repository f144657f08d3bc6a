//! Subscribing and cancelling, and the limits on what consumers hold.

use super::Origin;
use super::streams::halves;
use crate::engine::Engine;
use crate::engine::arguments::{Arguments, integer};
use crate::engine::delivery::{Consumer, ConsumerRef, Prefetch, SharedLimit};
use crate::engine::quotas::one_more;
use crate::engine::settings::consumer_timeout;
use crate::model::{
    AT_ONCE, Index, Name, PrefetchScope, QueueDefinition, QueueId, Refusal, Reply, Subscription, TableBuf,
};

impl Engine {
    pub(super) fn set_prefetch(&mut self, origin: Origin, count: u16, scope: PrefetchScope) {
        self.clients.eased.push(SharedLimit::Prefetch(origin.connection, origin.channel));
        let channel = self.clients.touch(origin.connection).channel(origin.channel);
        if scope == PrefetchScope::Channel {
            channel.prefetch.limit = count;
            return;
        }
        // As in RabbitMQ, this lifts the channel's own limit.
        (channel.consumer_prefetch, channel.prefetch.limit) = (count, 0);
        for consumer in channel.consumers.values_mut().filter(|_| scope == PrefetchScope::EachConsumer) {
            consumer.prefetch.limit = count;
            if consumer.resume() {
                let queue = self.queues.get_mut(&consumer.queue).expect("a consumer goes with its queue");
                queue.consumers.wait_turn(consumer.who);
                self.agenda.wake(queue);
            }
        }
    }

    /// The reply waits for the returned index.
    pub(super) fn subscribe(
        &mut self,
        origin: Origin,
        subscription: Subscription,
    ) -> Result<(Reply, Index), Refusal> {
        let Subscription { queue: name, tag, no_ack, exclusive, creates_queue, arguments } = subscription;
        one_more(self.clients.touch(origin.connection).consumers(), self.quotas.consumers, "max_consumers")?;
        let channel = self.channel(origin);
        if channel.tags.contains_key(&tag) {
            return Err(Refusal::ConsumerTagInUse(tag));
        }
        let prefetch = Prefetch { limit: channel.consumer_prefetch, used: 0 };
        let shares_prefetch = channel.prefetch.limit > 0;
        if creates_queue {
            let definition = QueueDefinition {
                name: name.clone(),
                durable: false,
                auto_delete: true,
                arguments: TableBuf::default(),
            };
            self.declare_queue(origin.connection, definition, false, true)?;
        }

        let id = self.accessible_queue(origin.connection, &name)?;
        let reading = self.check_reading(id, &arguments)?;
        // A stream's turn could change the offsets that have been found for the consumer.
        if reading.is_none() {
            self.catch_up(id);
        }
        let queue = self.queues.get_mut(&id).expect("the queue was just looked up");
        let given = Arguments::new(queue.resource(), &arguments);
        let priority = given.get("x-priority", integer)?.unwrap_or(0);
        let timeout = consumer_timeout(&given)?.or(queue.settings.consumer_timeout).or(self.consumer_timeout);
        queue.settings.check_subscribe(&queue.definition, exclusive, shares_prefetch)?;
        queue.settings.check_consumer(&queue.definition, &arguments, no_ack, prefetch.limit)?;
        // As in RabbitMQ, a stream's consumers take nothing from each other.
        let (exclusive, priority) = if reading.is_some() { (false, 0) } else { (exclusive, priority) };
        if queue.consumers.exclusive || exclusive && !queue.consumers.all.is_empty() {
            return Err(Refusal::ExclusiveConsumer(queue.resource()));
        }

        let who = self.clients.new_consumer(origin.connection, origin.channel, priority);
        queue.consumers.exclusive = exclusive;
        queue.consumers.all.insert(who);
        if !queue.settings.single_active_consumer {
            queue.consumers.wait_turn(who);
        }
        self.agenda.wake(queue);

        let channel = self.channel(origin);
        channel.tags.insert(tag.clone(), who.id);
        let consumer = Consumer {
            who,
            tag: tag.clone(),
            queue: id,
            no_ack,
            exclusive,
            arguments,
            prefetch,
            timeout,
            parked: false,
        };
        // Most channels have one.
        if channel.consumers.is_empty() {
            channel.consumers.reserve_exact(1);
        }
        channel.consumers.insert(who.id, consumer);
        Ok((Reply::Consumer(tag), reading.map_or(AT_ONCE, |reading| self.join_stream(id, who, reading))))
    }

    /// The consumer keeps its unsettled deliveries. Cancelling one that is not there is no error.
    pub(super) fn cancel(&mut self, origin: Origin, tag: Name) -> Reply {
        if let Some(who) = self.channel(origin).tagged(&tag) {
            let queue = self.remove_consumer(who).queue;
            self.after_consumer_left(queue);
        }
        Reply::Consumer(tag)
    }

    /// An auto-delete queue goes with its last consumer.
    pub(super) fn after_consumer_left(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get(&id) else { return };
        if queue.definition.auto_delete && queue.consumers.all.is_empty() && !self.storage.rows.are_using(id)
        {
            self.retire(id);
        } else {
            self.renew(id);
            self.wake(id);
        }
    }

    pub(super) fn remove_consumer(&mut self, who: ConsumerRef) -> Consumer {
        let client = self.clients.touch(who.connection);
        client.unpark(who);
        let channel = client.channel(who.channel);
        let consumer = channel.consumers.swap_remove(&who.id).expect("a consumer is removed once");
        channel.tags.remove(&consumer.tag);
        if let Some((queue, stream)) = halves(&mut self.queues, &mut self.streams, consumer.queue) {
            self.effort += stream.partitions.len();
            stream.leave(who, &mut queue.consumers);
        }
        self.queue(consumer.queue).consumers.remove(who);
        consumer
    }
}
