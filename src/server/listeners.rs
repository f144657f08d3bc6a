//! Accepting connections, until the broker stops.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::serve::{Listener, ListenerExt};
use rustix::net::sockopt;
use tokio::net::TcpSocket;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::gate::Gate;
use super::{Cause, Config};
use crate::broker::Broker;
use crate::{amqp, http};

const BACKLOG: u32 = 4096;

/// TCP finds a dead peer that turned heartbeats off in two minutes, as heartbeats would have.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_PROBES: u32 = 6;

/// How long clients have to hear of a stop before their sockets are closed on them.
const GRACE: Duration = Duration::from_secs(2);

/// Clients that connect to these wait in the system's backlog until the listeners start.
pub struct Sockets {
    amqp: (Gate, SocketAddr),
    http: (Gate, SocketAddr),
}

impl Sockets {
    pub(super) fn bind(config: &Config) -> Result<Self, Cause> {
        Ok(Self { amqp: listen(config.amqp, "--amqp")?, http: listen(config.http, "--http")? })
    }
}

pub struct Listeners {
    pub amqp: SocketAddr,
    pub http: SocketAddr,
    tasks: Tasks,
}

#[derive(Clone, Default)]
struct Tasks {
    tracker: TaskTracker,
    out_of_time: CancellationToken,
}

impl Tasks {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.out_of_time.clone().run_until_cancelled_owned(task));
    }
}

impl Listeners {
    pub fn start(sockets: Sockets, broker: &Broker) -> Self {
        let Sockets { amqp: (amqp_listener, amqp), http: (http_listener, http) } = sockets;
        let tasks = Tasks::default();
        tasks.spawn(accept_amqp(amqp_listener, broker.clone(), tasks.clone()));
        tasks.spawn(serve_http(http_listener, broker.clone()));
        tracing::info!("listening for AMQP on {amqp}");
        tracing::info!("listening for HTTP on {http}");
        Self { amqp, http, tasks }
    }

    /// Waits for the connections of a broker that has stopped.
    pub async fn finish(&self) {
        let Tasks { tracker, out_of_time } = &self.tasks;
        tracker.close();
        if timeout(GRACE, tracker.wait()).await.is_err() {
            out_of_time.cancel();
            tracker.wait().await;
        }
    }
}

fn listen(address: SocketAddr, flag: &'static str) -> Result<(Gate, SocketAddr), Cause> {
    let bind = || -> io::Result<_> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit these. Output is batched already, so Nagle's algorithm would only delay it.
        socket.set_nodelay(true)?;
        socket.set_keepalive(true)?;
        sockopt::set_tcp_keepidle(&socket, KEEPALIVE_IDLE)?;
        sockopt::set_tcp_keepintvl(&socket, KEEPALIVE_INTERVAL)?;
        sockopt::set_tcp_keepcnt(&socket, KEEPALIVE_PROBES)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((Gate(socket.listen(BACKLOG)?), bound))
    };
    bind().map_err(|source| Cause::Listen { address, flag, source })
}

async fn accept_amqp(mut gate: Gate, broker: Broker, tasks: Tasks) {
    loop {
        let (mut stream, peer) = tokio::select! {
            accepted = gate.accept() => accepted,
            () = broker.stopped() => return,
        };
        let broker = broker.clone();
        tasks.spawn(async move {
            let (reader, writer) = stream.split();
            amqp::serve(reader, writer, peer, broker).await;
        });
    }
}

async fn serve_http(gate: Gate, broker: Broker) {
    let routes = http::routes(broker.clone()).into_make_service_with_connect_info::<SocketAddr>();
    // axum gives the peer's address for a listener that is not its own only through this.
    let listener = gate.tap_io(|_| {});
    // It retries after every error, so it returns only when told to.
    let _ = axum::serve(listener, routes).with_graceful_shutdown(async move { broker.stopped().await }).await;
}
