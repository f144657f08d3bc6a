//! Accepting connections, until the broker stops.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::gate::{Gate, Visitor};
use super::{Cause, Config};
use crate::broker::{Broker, Limits};
use crate::{amqp, http};

const BACKLOG: u32 = 4096;

/// TCP finds a dead peer that turned heartbeats off. It waits for half of its time, and probes for the rest.
const KEEPALIVE_PROBES: u32 = 6;

/// How many AMQP clients past the limit are being told so at once. Any more are simply closed.
const SURPLUS: usize = 64;

/// Clients that connect to these wait in the system's backlog until the listeners start.
pub struct Sockets {
    amqp: (TcpListener, SocketAddr),
    http: (TcpListener, SocketAddr),
}

impl Sockets {
    pub(super) fn bind(config: &Config, limits: &Limits) -> Result<Self, Cause> {
        let listen = |address, flag| listen(address, flag, limits.keepalive);
        Ok(Self { amqp: listen(config.amqp, "--amqp")?, http: listen(config.http, "--http")? })
    }
}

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

impl Listeners {
    pub fn start(sockets: Sockets, broker: &Broker) -> Self {
        let Sockets { amqp: (amqp_listener, amqp), http: (http_listener, http) } = sockets;
        let tasks = Tasks::default();
        let limits = broker.limits();
        let gate = Gate::new(amqp_listener, "max_connections", limits.connections, SURPLUS);
        tasks.spawn(accept(gate, broker.clone(), tasks.clone(), serve_amqp));
        let gate = Gate::new(http_listener, "max_http_connections", limits.http_connections, 0);
        let routes = http::routes(broker.clone());
        let serve = move |visitor, broker| serve_http(visitor, routes.clone(), broker);
        tasks.spawn(accept(gate, broker.clone(), tasks.clone(), serve));
        tracing::info!("listening for AMQP on {amqp}");
        tracing::info!("listening for HTTP on {http}");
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

fn listen(
    address: SocketAddr,
    flag: &'static str,
    keepalive: Duration,
) -> Result<(TcpListener, SocketAddr), Cause> {
    let bind = || -> io::Result<_> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit these. Output is batched already, so Nagle's algorithm would only delay it.
        socket.set_nodelay(true)?;
        socket.set_keepalive(true)?;
        sockopt::set_tcp_keepidle(&socket, keepalive / 2)?;
        sockopt::set_tcp_keepintvl(&socket, keepalive / (2 * KEEPALIVE_PROBES))?;
        sockopt::set_tcp_keepcnt(&socket, KEEPALIVE_PROBES)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?, bound))
    };
    bind().map_err(|source| Cause::Listen { address, flag, source })
}

async fn accept<Task>(mut gate: Gate, broker: Broker, tasks: Tasks, serve: impl Fn(Visitor, Broker) -> Task)
where
    Task: Future<Output = ()> + Send + 'static,
{
    loop {
        tokio::select! {
            visitor = gate.accept() => tasks.spawn(serve(visitor, broker.clone())),
            () = broker.stopped() => return,
        }
    }
}

async fn serve_amqp(Visitor { stream, peer, is_surplus, place: _place }: Visitor, broker: Broker) {
    amqp::serve(stream, peer, is_surplus, broker).await;
}

async fn serve_http(Visitor { stream, peer, place: _place, .. }: Visitor, routes: Router, broker: Broker) {
    http::serve(stream, peer, routes, broker).await;
}
