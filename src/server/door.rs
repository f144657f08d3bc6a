//! A connection on its way in: through TLS, and on to its protocol or to the leader.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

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
use super::gate::{Accepted, Gate, Place, Places};
use super::sockets::Service;
use crate::broker::Limits;
use crate::transport::{Arrival, NodeTls, Stream, Tls, Via, mistake};
use crate::{amqp, http, metrics, mqtt, stomp};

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

#[derive(Clone, Default)]
pub struct Tasks {
    pub tracker: TaskTracker,
    pub out_of_time: CancellationToken,
}

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Boxed, or each wrapper would keep room for a copy of it.
        self.tracker.spawn(self.out_of_time.clone().run_until_cancelled_owned(Box::pin(task)));
    }
}

/// What the connections of one listener share.
pub struct Door {
    pub source: Source,
    pub service: Service,
    pub tls: Option<Tls>,
    pub limits: Limits,
    pub for_messaging: Places,
    pub for_http: Places,
    pub tasks: Tasks,
}

impl Door {
    pub async fn accept(self: Arc<Self>, mut gate: Gate) {
        loop {
            let accepted = tokio::select! {
                accepted = gate.accept() => accepted,
                () = self.source.stopped() => return,
            };
            match self.service {
                Service::Cluster => self.tasks.spawn(self.clone().take_node(accepted)),
                _ => self.tasks.spawn(self.clone().take_client(accepted)),
            }
        }
    }

    async fn take_client(self: Arc<Self>, Accepted { stream, peer, is_surplus, place }: Accepted) {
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

    async fn take_node(self: Arc<Self>, Accepted { stream, peer, place: _place, .. }: Accepted) {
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
