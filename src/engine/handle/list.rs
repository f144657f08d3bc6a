//! Listings for operators.

use crate::engine::Engine;
use crate::model::{ConsumerStatus, Listing, Query, Refusal};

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
                let consumers = queue.consumers.iter().map(|&who| {
                    let consumer = self.clients.consumer(who);
                    ConsumerStatus {
                        connection: who.connection,
                        channel: who.channel,
                        tag: consumer.tag.clone(),
                        no_ack: consumer.no_ack,
                        exclusive: consumer.exclusive,
                        prefetch: consumer.prefetch.limit,
                    }
                });
                Listing::Queue(queue.status(), consumers.collect())
            }
            Query::Queues { after } => Listing::Queues(
                self.router.queues.after(after).take(PAGE).map(|id| self.queues[id].status()).collect(),
            ),
            Query::Bindings { filter, after } => {
                Listing::Bindings(self.router.bindings(&filter, after).take(PAGE).cloned().collect())
            }
        })
    }
}
