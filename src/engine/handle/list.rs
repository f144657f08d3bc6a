//! Listings for operators.

use crate::engine::Engine;
use crate::model::{ConsumerStatus, Listing, Query, REPLY_QUEUES, Refusal};

const PAGE: usize = 1000;

impl Engine {
    pub(super) fn list(&self, query: Query) -> Result<Listing, Refusal> {
        Ok(match query {
            Query::Exchange(name) => Listing::Exchanges(vec![self.router.exchange(&name)?.clone()]),
            Query::Exchanges { after } => {
                let page = self.router.exchanges.after(after).take(PAGE);
                Listing::Exchanges(page.map(|exchange| exchange.definition.clone()).collect())
            }
            Query::Queue(name) => {
                let queue = &self.queues[&self.router.queue(&name)?];
                let consumers = queue.consumers.all.iter().map(|&who| {
                    let consumer = self.clients.consumer(who);
                    ConsumerStatus {
                        connection: who.connection,
                        channel: who.channel,
                        tag: consumer.tag.clone(),
                        no_ack: consumer.no_ack,
                        exclusive: consumer.exclusive,
                        prefetch: consumer.prefetch.limit,
                        active: !queue.settings.single_active_consumer || queue.consumers.active == Some(who),
                    }
                });
                Listing::Queue(queue.status(), consumers.collect())
            }
            Query::Queues { after } => {
                let queues = self.router.queues.after(after).map(|id| &self.queues[id]);
                let listed = queues.filter(|queue| !queue.definition.name.starts_with(REPLY_QUEUES));
                Listing::Queues(listed.take(PAGE).map(|queue| queue.status()).collect())
            }
            Query::Bindings { filter, after } => {
                Listing::Bindings(self.router.bindings(&filter, after).take(PAGE).cloned().collect())
            }
        })
    }
}
