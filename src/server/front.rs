//! What clients are served by. A single broker has one for good, and a node a new one each time that it leads.

use std::sync::Arc;

use axum::Router;
use tokio::sync::watch;

use super::Cause;
use super::setup::Setup;
use super::sockets::Service;
use crate::broker::{Broker, Node};
use crate::http::Protocols;
use crate::mqtt::Roll;
use crate::{http, metrics};

pub struct Front {
    pub broker: Broker,
    pub mqtt: Roll,
    api: Router,
    metrics: Router,
}

impl Front {
    pub fn new(broker: Broker, protocols: Protocols) -> Arc<Self> {
        Arc::new(Self {
            mqtt: Roll::start(broker.clone()),
            api: http::routes(broker.clone(), protocols),
            metrics: metrics::routes(broker.clone()),
            broker,
        })
    }

    pub fn routes(&self, service: Service) -> Router {
        if service == Service::Metrics { self.metrics.clone() } else { self.api.clone() }
    }

    /// Keeps a front for whichever broker leads, until the node stops. The first that gets through it has the `setup`,
    /// and as for a single broker, a fault in that stops the node.
    pub(super) async fn follow(
        Node { cluster, mut leading }: Node,
        setup: Setup,
        protocols: Protocols,
        fronts: watch::Sender<Option<Arc<Self>>>,
    ) -> Result<(), Cause> {
        let mut leader = cluster.leader();
        let has_followed = tokio::select! {
            biased;
            _ = leading.wait_for(Option::is_some) => false,
            _ = leader.wait_for(|leader| leader.as_ref().is_some_and(|leader| !leader.is_own)) => true,
        };
        if has_followed {
            setup.note_following();
        }
        let mut setup = Some(setup);
        loop {
            let broker = leading.borrow_and_update().clone();
            if let Some((broker, pending)) = broker.as_ref().zip(setup.as_ref()) {
                match pending.apply(broker, has_followed).await {
                    Ok(()) => setup = None,
                    Err(_) if broker.has_stopped() => {}
                    Err(cause) => {
                        cluster.leave();
                        return Err(cause);
                    }
                }
            }
            fronts.send_replace(broker.map(|broker| Self::new(broker, protocols.clone())));
            if leading.changed().await.is_err() {
                return Ok(());
            }
        }
    }
}
