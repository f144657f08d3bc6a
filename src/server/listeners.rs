//! Accepting connections, until the broker stops.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::door::{Door, Source, Tasks};
use super::gate::{Gate, Places};
use super::sockets::{Service, Socket, Sockets};
use crate::broker::Limits;

/// The longest that a stop waits for clients.
const GRACE: Duration = Duration::from_secs(2);

/// How many clients past the limit are being told so at once. Any more are simply closed.
const SURPLUS: usize = 64;

/// The connections that nodes have for themselves, beside one for each client that they forward.
const NODES_OWN: usize = 256;

pub struct Listeners {
    pub amqp: SocketAddr,
    pub http: SocketAddr,
    pub mqtt: Option<SocketAddr>,
    pub stomp: Option<SocketAddr>,
    tasks: Tasks,
    /// How long clients have to hear of a stop before their sockets are closed on them.
    grace: Duration,
}

impl Listeners {
    pub fn start(sockets: Sockets, source: &Source, limits: Limits) -> Self {
        let tasks = Tasks::default();
        let for_messaging = Places::new("max_connections", limits.connections, SURPLUS);
        let for_http = Places::new("max_http_connections", limits.http_connections, 0);
        let for_nodes =
            Places::new("max_connections", limits.connections + limits.http_connections + NODES_OWN, 0);
        let (amqp, http) = (sockets.amqp.address, sockets.http.address);
        let (mqtt, stomp) = (sockets.plain(Service::Mqtt), sockets.plain(Service::Stomp));
        for Socket { listener, address, service, tls } in sockets.into_iter() {
            let (name, places) = match service {
                Service::Amqp => ("AMQP", &for_messaging),
                Service::Mqtt => ("MQTT", &for_messaging),
                Service::Stomp => ("STOMP", &for_messaging),
                Service::Http => ("HTTP", &for_http),
                Service::Metrics => ("metrics", &for_http),
                Service::Cluster => ("other nodes", &for_nodes),
            };
            tracing::info!(
                "listening for {name}{} on {address}",
                if tls.is_some() { " over TLS" } else { "" }
            );
            let may_forward = matches!(source, Source::Node(..)) && service != Service::Cluster;
            let (source, for_messaging, for_http) = (source.clone(), for_messaging.clone(), for_http.clone());
            let door = Arc::new(Door {
                source,
                service,
                tls,
                limits,
                for_messaging,
                for_http,
                tasks: tasks.clone(),
            });
            tasks.spawn(door.accept(Gate::new(listener, places.clone(), 1 + u64::from(may_forward))));
        }
        Self { amqp, http, mqtt, stomp, tasks, grace: limits.close.min(GRACE) }
    }

    /// Waits for the connections of a broker that has stopped.
    pub async fn finish(&self) {
        let Tasks { tracker, out_of_time } = &self.tasks;
        tracker.close();
        if timeout(self.grace, tracker.wait()).await.is_err() {
            out_of_time.cancel();
            tracker.wait().await;
        }
    }
}
