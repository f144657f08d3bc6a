//! Accepting connections, until the broker stops.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use humantime::format_duration;
use rustix::net::sockopt::set_tcp_user_timeout;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::gate::{Gate, Places, Visitor};
use super::sockets::{Service, Socket, Sockets};
use crate::broker::Broker;
use crate::transport::{Arrival, Stream, Tls, mistake};
use crate::{amqp, http, metrics};

/// How many AMQP clients past the limit are being told so at once. Any more are simply closed.
const SURPLUS: usize = 64;

pub struct Listeners {
    pub amqp: SocketAddr,
    pub http: SocketAddr,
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

/// What the connections of one listener share.
struct Door {
    broker: Broker,
    tls: Option<Tls>,
    /// With none, it is for AMQP.
    routes: Option<Router>,
}

impl Listeners {
    pub fn start(sockets: Sockets, broker: &Broker) -> Self {
        let (tasks, limits) = (Tasks::default(), broker.limits());
        let for_amqp = Places::new("max_connections", limits.connections, SURPLUS);
        let for_http = Places::new("max_http_connections", limits.http_connections, 0);
        let (amqp, http) = (sockets.amqp.address, sockets.http.address);
        let api = http::routes(broker.clone(), sockets.protocols());
        for Socket { listener, address, service, tls } in sockets.into_iter() {
            let (name, places, routes) = match service {
                Service::Amqp => ("AMQP", &for_amqp, None),
                Service::Http => ("HTTP", &for_http, Some(api.clone())),
                Service::Metrics => ("metrics", &for_http, Some(metrics::routes(broker.clone()))),
            };
            tracing::info!(
                "listening for {name}{} on {address}",
                if tls.is_some() { " over TLS" } else { "" }
            );
            let door = Arc::new(Door { broker: broker.clone(), tls, routes });
            tasks.spawn(door.accept(Gate::new(listener, places.clone()), tasks.clone()));
        }
        Self { amqp, http, tasks, grace: limits.stop }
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
    async fn accept(self: Arc<Self>, mut gate: Gate, tasks: Tasks) {
        loop {
            let visitor = tokio::select! {
                visitor = gate.accept() => visitor,
                () = self.broker.stopped() => return,
            };
            // A task of each kind, so that neither has the size of the other.
            match self.routes.clone() {
                Some(routes) => tasks.spawn(self.clone().serve_http(visitor, routes)),
                None => tasks.spawn(self.clone().serve_amqp(visitor)),
            }
        }
    }

    async fn serve_amqp(self: Arc<Self>, Visitor { stream, peer, is_surplus, place: _place }: Visitor) {
        let Some((stream, arrival)) = self.open(stream, peer).await else { return };
        amqp::serve(stream, arrival, is_surplus, self.broker.clone()).await;
    }

    async fn serve_http(
        self: Arc<Self>,
        Visitor { stream, peer, place: _place, .. }: Visitor,
        routes: Router,
    ) {
        // The system ends the connection of a client that takes none of its answer for this long.
        if let Err(error) =
            set_tcp_user_timeout(&stream, self.broker.limits().http_timeout.as_millis() as u32)
        {
            tracing::debug!("cannot limit the time of the HTTP connection from {peer}: {error}");
        }
        let Some((stream, arrival)) = self.open(stream, peer).await else { return };
        http::serve(stream, arrival, routes, self.broker.clone()).await;
    }

    /// Goes through the handshake of TLS, if the listener has it.
    async fn open(&self, stream: TcpStream, peer: SocketAddr) -> Option<(Stream, Arrival)> {
        let mut arrival = Arrival::plain(peer, stream.local_addr().ok()?);
        let Some(tls) = &self.tls else { return Some((Stream::Plain(stream), arrival)) };
        let patience = self.broker.limits().handshake;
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
