//! Listings for operators.

use crate::engine::Engine;
use crate::engine::delivery::{Channel, Consumer};
use crate::engine::host::Host;
use crate::engine::queue::Queue;
use crate::model::{
    Activity, ChannelNumber, ChannelStatus, ConnectionId, ConnectionStatus, ConsumerStatus, Flow, Listing,
    Lookup, MemberStatus, Query, QueueStatus, Refusal, Resource, StreamStatus, Totals, VhostStatus,
};

const PAGE: usize = 1000;

impl Engine {
    pub(super) fn list(&self, query: Query) -> Result<Listing, Refusal> {
        Ok(match query {
            Query::Entity(key) => Listing::Entities(vec![self.registry.get(&key)?.clone()]),
            Query::Entities { after } => Listing::Entities(
                self.registry.after(after).take(PAGE).map(|(_, entity)| entity.clone()).collect(),
            ),
            Query::Vhost(name) => {
                Listing::Vhosts(vec![self.vhost_status(&self.hosts[self.hosts.id(&name)?])])
            }
            Query::Vhosts { after } => Listing::Vhosts(
                self.hosts.after(after).take(PAGE).map(|host| self.vhost_status(host)).collect(),
            ),
            Query::Totals => Listing::Totals(Box::new(Totals {
                flow: self.hosts.flow(self.now),
                routed: self.routed,
                connections: self.clients.seating.connections,
                channels: self.clients.seating.channels,
                queues: self.queue_churn,
                dead_lettered: self.storage.deaths.dead_lettered,
                dropped: self.storage.deaths.dropped,
            })),
            Query::Connections { after } => Listing::Connections(self.connections_after(after)),
            Query::In(vhost, lookup) => self.look_up(&self.hosts[self.hosts.id(&vhost)?], lookup)?,
        })
    }

    fn look_up(&self, host @ Host { router, .. }: &Host, lookup: Lookup) -> Result<Listing, Refusal> {
        let scheduled_in = |id| self.queues[&id].scheduled().count;
        Ok(match lookup {
            Lookup::Exchange(name) => {
                let exchange = router.exchanges.get(name.as_bytes());
                Listing::Exchanges(vec![
                    exchange
                        .ok_or(Refusal::NotFound(Resource::Exchange(name)))?
                        .status(scheduled_in, self.now),
                ])
            }
            Lookup::Exchanges { after } => Listing::Exchanges(
                router
                    .exchanges
                    .after(after)
                    .take(PAGE)
                    .map(|exchange| exchange.status(scheduled_in, self.now))
                    .collect(),
            ),
            Lookup::Queue(name) => {
                let queue = &self.queues[&router.queue(&name)?];
                let consumers =
                    queue.consumers.all.iter().map(|who| self.consumer_status(self.clients.consumer(*who)));
                Listing::Queue(Box::new(self.queue_status(queue)), consumers.collect())
            }
            Lookup::Queues { after } => {
                let queues =
                    router.queues.after(after).map(|id| &self.queues[id]).filter(|queue| queue.is_listed());
                Listing::Queues(queues.take(PAGE).map(|queue| self.queue_status(queue)).collect())
            }
            Lookup::Stream(name) => {
                let status = self.stream_status(&self.queues[&router.queue(&name)?]);
                Listing::Streams(vec![status.ok_or(Refusal::NotAStream(Resource::Queue(name)))?])
            }
            Lookup::Streams { after } => {
                // Partitions and cursors fill the page too.
                let (streams, mut size) =
                    (router.queues.after(after).filter(|id| self.streams.contains_key(id)), 0);
                let page = streams.map_while(|id| {
                    let status = (size < PAGE).then(|| self.stream_status(&self.queues[id]))??;
                    size += status.partitions.len() * (1 + status.groups.len());
                    Some(status)
                });
                Listing::Streams(if self.streams.is_empty() { Vec::new() } else { page.collect() })
            }
            Lookup::Bindings { filter, after } => {
                Listing::Bindings(router.bindings(&filter, after).take(PAGE).cloned().collect())
            }
            Lookup::Rows(scan) => Listing::Rows(self.scan(host, scan)?),
            Lookup::Route(message) => {
                Listing::Route(router.trace(&message, |id| self.queues[&id].definition.name.clone())?)
            }
        })
    }

    fn queue_status(&self, queue: &Queue) -> QueueStatus {
        let status = queue.status(self.now);
        let Some(stream) = self.streams.get(&queue.id) else { return status };
        // As in RabbitMQ, all that a stream retains is ready, whoever has been sent it.
        let load = stream.load();
        QueueStatus { ready: load.count, ready_bytes: load.bytes, ..status }
    }

    fn stream_status(&self, queue: &Queue) -> Option<StreamStatus> {
        let describe = |who| {
            let ConsumerStatus { peer, user, channel, tag, .. } =
                self.consumer_status(self.clients.consumer(who));
            MemberStatus { peer, user, channel, tag }
        };
        Some(self.streams.get(&queue.id)?.status(
            queue.definition.name.clone(),
            queue.consumers.all.len(),
            describe,
        ))
    }

    fn vhost_status(&self, host: &Host) -> VhostStatus {
        VhostStatus {
            vhost: self.registry.vhost(&host.name).clone(),
            flow: Flow(host.flow.read(self.now)),
            exchanges: host.router.exchanges.count(),
            queues: host.queues,
        }
    }

    /// Channels and consumers fill the page too.
    fn connections_after(&self, after: Option<ConnectionId>) -> Vec<ConnectionStatus> {
        let (mut page, mut size) = (Vec::new(), 0);
        for status in self.clients.seating.listed(after).filter_map(|id| self.connection_status(id)) {
            size += 1 + status.channels.iter().map(|channel| 1 + channel.consumers.len()).sum::<usize>();
            page.push(status);
            if size >= PAGE {
                break;
            }
        }
        page
    }

    fn connection_status(&self, id: ConnectionId) -> Option<ConnectionStatus> {
        let (client, seat) = (self.clients.get(id)?, self.clients.seat(id));
        let open = client.channels.iter().filter(|(_, channel)| !channel.is_closing);
        let mut channels: Vec<_> =
            open.map(|(number, channel)| self.channel_status(*number, channel)).collect();
        channels.sort_unstable_by_key(|channel| channel.number);
        Some(ConnectionStatus {
            id,
            peer: seat.peer.clone()?,
            user: seat.grant.user.clone(),
            vhost: self.hosts[seat.host].name.clone(),
            since: seat.since,
            is_held: client.is_held,
            channels,
        })
    }

    fn channel_status(&self, number: ChannelNumber, channel: &Channel) -> ChannelStatus {
        let consumers =
            channel.consumers.values().filter(|consumer| !self.queues[&consumer.queue].is_for_replies());
        ChannelStatus {
            number,
            consumer_prefetch: channel.consumer_prefetch,
            prefetch: channel.prefetch.limit,
            unacked: channel.unacked.count(),
            unconfirmed: channel.confirms.as_ref().map(|confirms| confirms.unconfirmed()),
            uncommitted: channel
                .transaction
                .as_ref()
                .map(|open| (open.publishes.len(), open.settlements.len())),
            flow: Flow(channel.flow.read(self.now)),
            consumers: consumers.map(|consumer| self.consumer_status(consumer)).collect(),
        }
    }

    fn consumer_status(&self, consumer: &Consumer) -> ConsumerStatus {
        let (seat, queue) = (self.clients.seat(consumer.who.connection), &self.queues[&consumer.queue]);
        ConsumerStatus {
            peer: seat.peer.clone(),
            user: seat.grant.user.clone(),
            channel: consumer.who.channel,
            queue: queue.definition.name.clone(),
            tag: consumer.tag.clone(),
            no_ack: consumer.no_ack,
            exclusive: consumer.exclusive,
            prefetch: consumer.prefetch.limit,
            timeout: consumer.timeout,
            arguments: consumer.arguments.clone(),
            activity: match queue.settings.single_active_consumer {
                false => Activity::Up,
                true if queue.consumers.active == Some(consumer.who) => Activity::SingleActive,
                true => Activity::Waiting,
            },
        }
    }
}
