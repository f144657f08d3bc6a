//! Accepting connections, until the broker stops.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use humantime::format_duration;
use rustix::net::sockopt::set_tcp_user_timeout;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::forward::{Destination, Forwarder, Introduction};
use super::front::Front;
use super::gate::{Gate, Place, Places, Visitor};
use super::sockets::{Service, Socket, Sockets};
use crate::broker::Limits;
use crate::transport::{Arrival, NodeTls, Stream, Tls, Via, mistake};
use crate::{amqp, http, metrics, mqtt, stomp};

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

#[derive(Clone, Default)]
struct Tasks {
    tracker: TaskTracker,
    out_of_time: CancellationToken,
}

impl Tasks {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Boxed, or each wrapper would keep room for a copy of it.
        self.tracker.spawn(self.out_of_time.clone().run_until_cancelled_owned(Box::pin(task)));
    }
}

/// Where clients are served.
#[derive(Clone)]
pub enum Source {
    Single(Arc<Front>),
    Node(Forwarder, NodeTls),
}

impl Source {
    pub fn stop(&self) {
        match self {
            Self::Single(front) => front.broker.stop(),
            Self::Node(forwarder, _) => forwarder.cluster.leave(),
        }
    }

    pub async fn stopped(&self) {
        match self {
            Self::Single(front) => front.broker.stopped().await,
            Self::Node(forwarder, _) => forwarder.cluster.stopped().await,
        }
    }
}

/// What the connections of one listener share.
struct Door {
    source: Source,
    service: Service,
    tls: Option<Tls>,
    limits: Limits,
    for_messaging: Places,
    for_http: Places,
    tasks: Tasks,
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
        Self { amqp, http, mqtt, stomp, tasks, grace: limits.stop }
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

impl Door {
    async fn accept(self: Arc<Self>, mut gate: Gate) {
        loop {
            let visitor = tokio::select! {
                visitor = gate.accept() => visitor,
                () = self.source.stopped() => return,
            };
            match self.service {
                Service::Cluster => self.tasks.spawn(self.clone().take_node(visitor)),
                _ => self.tasks.spawn(self.clone().take_client(visitor)),
            }
        }
    }

    async fn take_client(self: Arc<Self>, Visitor { stream, peer, is_surplus, place }: Visitor) {
        // The system ends the connection of a client that takes none of its answer for this long.
        if !self.service.is_messaging()
            && let Err(error) = set_tcp_user_timeout(&stream, self.limits.http_timeout.as_millis() as u32)
        {
            tracing::debug!("cannot limit the time of the HTTP connection from {peer}: {error}");
        }
        let Some((stream, arrival)) = self.open(stream, peer).await else { return };
        let client = Introduction { service: self.service, is_surplus, arrival };
        match &self.source {
            Source::Single(front) => self.tasks.spawn(self.serve(stream, client, front, place)),
            Source::Node(forwarder, _) => self.forward(forwarder, stream, client, place).await,
        }
    }

    /// Boxed, so that no kind of connection has the size of another, or of a handshake.
    fn serve(
        &self,
        stream: Stream,
        client: Introduction,
        front: &Front,
        place: Place,
    ) -> impl Future<Output = ()> + use<> {
        let (Introduction { service, is_surplus, arrival }, broker) = (client, front.broker.clone());
        let serving: BoxFuture<'_, ()> = match service {
            Service::Amqp => Box::pin(amqp::serve(stream, arrival, is_surplus, broker)),
            Service::Mqtt => Box::pin(mqtt::serve(stream, arrival, is_surplus, front.mqtt.clone())),
            Service::Stomp => Box::pin(stomp::serve(stream, arrival, is_surplus, broker)),
            _ => {
                let (routes, limits) = (front.routes(service), self.limits);
                Box::pin(async move { http::serve(stream, arrival, routes, limits, broker.stopped()).await })
            }
        };
        serving.map(|()| drop(place))
    }

    async fn forward(&self, forwarder: &Forwarder, stream: Stream, client: Introduction, place: Place) {
        let Forwarder { cluster, front } = forwarder;
        // On that listener each node speaks for itself, or a scrape of them all would count everything several times.
        let destination = match client.service {
            Service::Metrics => front.borrow().clone().map_or(Destination::Nowhere, Destination::Here),
            _ => forwarder.find(&client).await,
        };
        let routes = match (destination, client.service) {
            (Destination::Here(front), _) => {
                return self.tasks.spawn(self.serve(stream, client, &front, place));
            }
            (Destination::There(wire, leader), _) => return forwarder.relay(stream, wire, leader).await,
            (Destination::Nowhere, Service::Http) => http::unavailable(cluster.trouble()),
            (Destination::Nowhere, Service::Metrics) => metrics::follower_routes(cluster.clone()),
            (Destination::Nowhere, _) => {
                return tracing::debug!("turned {} away: {}", client.arrival.address, cluster.trouble());
            }
        };
        let over = async {
            tokio::select! {
                _ = forwarder.here() => {}
                () = cluster.stopped() => {}
            }
        };
        http::serve(stream, client.arrival, routes, self.limits, over).await;
    }

    async fn take_node(self: Arc<Self>, Visitor { stream, peer, place: _place, .. }: Visitor) {
        let Source::Node(forwarder, tls) = &self.source else { return };
        let take = async {
            let mut wire = timeout(self.limits.handshake, tls.accept(stream)).await??;
            let Some(node) = forwarder.cluster.answer(&mut wire).await? else { return Ok(None) };
            let (mut client, front) = forwarder.admit(&mut wire).await?;
            let places = if client.service.is_messaging() { &self.for_messaging } else { &self.for_http };
            let (place, is_surplus) = places.take().ok_or_else(|| io::Error::other(places.refusal()))?;
            (client.is_surplus, client.arrival.via) =
                (client.is_surplus || is_surplus, Some(Via(node.number())));
            io::Result::Ok(Some((node, self.serve(wire.into(), client, &front, place))))
        };
        let taken = tokio::select! {
            taken = Box::pin(take) => taken,
            () = self.source.stopped() => return,
        };
        match taken {
            // Or the clients of a node that has died would hold their deliveries until their heartbeats ran out.
            Ok(Some((node, serving))) => tokio::select! {
                () = serving => {}
                () = forwarder.cluster.has_lost(node) => {}
            },
            Ok(None) => {}
            // The other end says in its own log what it makes of that.
            Err(error) => tracing::debug!("lost the connection from the node at {peer}: {error}"),
        }
    }

    /// Goes through the handshake of TLS, if the listener has it.
    async fn open(&self, stream: TcpStream, peer: SocketAddr) -> Option<(Stream, Arrival)> {
        let mut arrival = Arrival::plain(peer, stream.local_addr().ok()?);
        let Some(tls) = &self.tls else { return Some((Stream::Plain(stream), arrival)) };
        let patience = self.limits.handshake;
        let late = |_| Err(io::Error::other(format!("it took longer than {}", format_duration(patience))));
        match Box::pin(timeout(patience, tls.accept(stream, &mut arrival))).await.unwrap_or_else(late) {
            Ok(stream) => return Some((stream, arrival)),
            // That is how a load balancer checks a port.
            Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                tracing::debug!("lost the connection from {peer}: {error}")
            }
            Err(error) => {
                let cause = mistake(&error).map_or_else(|| error.to_string(), str::to_owned);
                tracing::warn!("the TLS handshake with {peer} failed: {cause}")
            }
        }
        None
    }
}
