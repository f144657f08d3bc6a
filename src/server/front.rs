//! What clients are served by. A single broker has one for good, and a node a new one each time that it leads.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use tokio::sync::watch;

use super::setup::Setup;
use super::sockets::Service;
use crate::broker::Broker;
use crate::cluster::Leader;
use crate::{http, metrics};

/// As in [`Sockets::protocols`](super::sockets::Sockets::protocols).
pub type Protocols = Vec<(&'static str, SocketAddr)>;

pub struct Front {
    pub broker: Broker,
    api: Router,
    metrics: Router,
}

impl Front {
    pub fn new(broker: Broker, protocols: Protocols) -> Arc<Self> {
        Arc::new(Self {
            api: http::routes(broker.clone(), protocols),
            metrics: metrics::routes(broker.clone()),
            broker,
        })
    }

    pub fn routes(&self, service: Service) -> Router {
        if service == Service::Metrics { self.metrics.clone() } else { self.api.clone() }
    }

    /// Keeps a front for whichever broker is `leading`. The first that gets through it has the `setup`.
    pub fn follow(
        mut leading: watch::Receiver<Option<Broker>>,
        mut leader: watch::Receiver<Option<Leader>>,
        setup: Setup,
        protocols: Protocols,
    ) -> watch::Receiver<Option<Arc<Self>>> {
        let ((fronts, front), mut setup) = (watch::channel(None), Some(setup));
        tokio::spawn(async move {
            let has_followed = tokio::select! {
                biased;
                _ = leading.wait_for(Option::is_some) => false,
                _ = leader.wait_for(|leader| leader.as_ref().is_some_and(|leader| !leader.is_own)) => true,
            };
            setup.iter().filter(|_| has_followed).for_each(Setup::note_following);
            loop {
                let broker = leading.borrow_and_update().clone();
                if let Some((broker, pending)) = broker.as_ref().zip(setup.as_ref()) {
                    match pending.apply(broker, has_followed).await {
                        Err(_) if broker.has_stopped() => {}
                        // To stop would only hand the fault to the next node.
                        done => {
                            done.err().into_iter().for_each(|cause| tracing::error!("{cause}"));
                            setup = None;
                        }
                    }
                }
                fronts.send_replace(broker.map(|broker| Self::new(broker, protocols.clone())));
                if leading.changed().await.is_err() {
                    return drop(fronts.send_replace(None));
                }
            }
        });
        front
    }
}
