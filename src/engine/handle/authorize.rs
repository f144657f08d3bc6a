//! Which permissions each call and each publish needs. They are RabbitMQ's. A redrive checks each target as it finds it.
//! A message's `user_id` is checked as its properties are read, by `Properties::check_user_id`.

use super::Origin;
use crate::engine::Engine;
use crate::engine::access::{Grant, Right};
use crate::engine::arguments::name;
use crate::engine::router::{ALTERNATE_EXCHANGE, Router};
use crate::model::{
    Action, Binding, Browse, Call, ConnectionId, DEAD_LETTER_EXCHANGE, ExchangeKind, Message, Name, Parts,
    Refusal, Resource, Topology, Value,
};

impl Engine {
    pub(super) fn authorize(&self, origin: Origin, call: &Call) -> Result<(), Refusal> {
        if !call.needs_channel() {
            return Ok(());
        }
        let seat = self.clients.seat(origin.connection);
        let (grant, router) = (&*seat.grant, &self.hosts[seat.host].router);
        let queue = |name: &Name| Resource::Queue(name.clone());
        match call {
            Call::Topology(change) => {
                let dead_letter_exchange = |name: &Name| {
                    let queue = &self.queues[&router.queue(name).ok()?];
                    queue.settings.dead_letter.as_ref().map(|target| Value::text(&target.exchange))
                };
                authorize_topology(grant, router, change, dead_letter_exchange)
            }
            // A queue for replies is the consumer's own.
            Call::Subscribe(subscription) if subscription.creates_queue => Ok(()),
            Call::Subscribe(subscription) => grant.check(Right::Read, queue(&subscription.queue)),
            Call::Get { queue: name, .. } | Call::Purge(name) | Call::ChangeGroup { stream: name, .. } => {
                grant.check(Right::Read, queue(name))
            }
            Call::Browse(Browse { source, action, .. }) => {
                grant.check(Right::Read, source.clone())?;
                // To read an exchange is only to bind to it, and it holds messages for all of its queues.
                if let Resource::Exchange(_) = source {
                    grant.check(Right::Configure, source.clone())?;
                }
                if let Action::Move(target) = action {
                    grant.check(Right::Write, queue(target))
                } else {
                    Ok(())
                }
            }
            Call::ImportMessages { queue: name, .. } => grant.check(Right::Write, queue(name)),
            Call::Divert(name) => authorize_divert(grant, name),
            Call::Enter(_)
            | Call::Admin(_)
            | Call::List(_)
            | Call::Control(_)
            | Call::Cancel { .. }
            | Call::EnableConfirms
            | Call::Transaction(_)
            | Call::Answer(_) => Ok(()),
        }
    }

    /// For a connection that does not publish freely.
    #[inline(never)]
    pub(super) fn authorize_publish(
        &mut self,
        connection: ConnectionId,
        message: &Message,
    ) -> Result<(), Refusal> {
        let (parts, seat) = (message.parts(), self.clients.touch(connection).seat.as_mut());
        let seat = seat.ok_or(Refusal::NotEntered)?;
        let exchange = match seat.writable.take().filter(|known| known.as_bytes() == parts.exchange) {
            Some(known) => known,
            None => {
                let exchange: Name = String::from_utf8_lossy(parts.exchange).into();
                seat.grant.check(Right::Write, Resource::Exchange(exchange.clone()))?;
                exchange
            }
        };
        let (exchange, grant) = (seat.writable.insert(exchange), &seat.grant);
        authorize_keys(grant, &self.hosts[seat.host].router, exchange, parts)
    }

    /// Checks that a channel may go on with what it has begun.
    pub(super) fn reauthorize(&self, origin: Origin) -> Result<(), Refusal> {
        let client = self.clients.get(origin.connection).ok_or(Refusal::NotEntered)?;
        let (seat, channel) = (self.clients.seat(origin.connection), &client.channels[&origin.channel]);
        let (grant, router) = (&*seat.grant, &self.hosts[seat.host].router);
        if let Some(queue) = &channel.diverted {
            authorize_divert(grant, queue)?;
        } else if let Some(transaction) = channel.transaction.as_ref().filter(|_| !grant.publishes_freely) {
            for parts in transaction.publishes.iter().map(|publish| publish.message.parts()) {
                let exchange: Name = String::from_utf8_lossy(parts.exchange).into();
                grant.check(Right::Write, Resource::Exchange(exchange.clone()))?;
                authorize_keys(grant, router, &exchange, parts)?;
            }
        }
        let queues = channel.consumers.values().map(|consumer| &self.queues[&consumer.queue]);
        queues
            .filter(|queue| !queue.is_for_replies())
            .try_for_each(|queue| grant.check(Right::Read, queue.resource()))
    }
}

fn authorize_topology<'a>(
    grant: &Grant,
    router: &Router,
    change: &'a Topology,
    dead_letter_exchange: impl Fn(&Name) -> Option<Value<'a>>,
) -> Result<(), Refusal> {
    // What passes messages on to another exchange is bound to it in all but name.
    let declare = |resource: Resource, is_new: bool, onward: Option<Value<'_>>| {
        grant.check(Right::Configure, resource.clone())?;
        let Some(onward) = onward.filter(|_| is_new).and_then(|value| name(value).ok()) else {
            return Ok(());
        };
        grant.check(Right::Read, resource)?;
        grant.check(Right::Write, Resource::Exchange(onward))
    };
    match change {
        Topology::DeclareExchange(exchange) => declare(
            Resource::Exchange(exchange.name.clone()),
            router.exchange(&exchange.name).is_err(),
            exchange.arguments.get(ALTERNATE_EXCHANGE),
        ),
        Topology::DeclareQueue { definition: queue, .. } => declare(
            Resource::Queue(queue.name.clone()),
            router.queue(&queue.name).is_err(),
            queue.arguments.get(DEAD_LETTER_EXCHANGE),
        ),
        Topology::ChangeQueue { name, arguments } => {
            let redirects = arguments.as_table().iter().any(|(key, _)| key.starts_with(b"x-dead-letter-"));
            let onward = arguments.get(DEAD_LETTER_EXCHANGE).filter(|value| *value != Value::Void);
            declare(Resource::Queue(name.clone()), redirects, onward.or_else(|| dead_letter_exchange(name)))
        }
        Topology::DeleteExchange { name, .. } => {
            grant.check(Right::Configure, Resource::Exchange(name.clone()))
        }
        Topology::DeleteQueue { name, .. } => grant.check(Right::Configure, Resource::Queue(name.clone())),
        Topology::Bind(Binding { source, destination, key, .. })
        | Topology::Unbind(Binding { source, destination, key, .. }) => {
            grant.check(Right::Write, destination.clone())?;
            grant.check(Right::Read, Resource::Exchange(source.clone()))?;
            if is_topic(router, source) {
                grant.check_topic(Right::Read, source, key.as_bytes())
            } else {
                Ok(())
            }
        }
        Topology::CheckExchange(_) | Topology::CheckQueue(_) => Ok(()),
    }
}

fn authorize_keys(grant: &Grant, router: &Router, exchange: &Name, parts: Parts<'_>) -> Result<(), Refusal> {
    if grant.limits_topics_of(exchange) && is_topic(router, exchange) {
        parts.chosen_keys().try_for_each(|key| grant.check_topic(Right::Write, exchange, key))?;
    }
    Ok(())
}

fn authorize_divert(grant: &Grant, queue: &Name) -> Result<(), Refusal> {
    let queue = Resource::Queue(queue.clone());
    if grant.is_administrator {
        grant.check(Right::Write, queue)
    } else {
        Err(Refusal::DivertForbidden(queue))
    }
}

fn is_topic(router: &Router, exchange: &Name) -> bool {
    router.exchange(exchange).is_ok_and(|exchange| exchange.routes_as() == Some(ExchangeKind::Topic))
}
