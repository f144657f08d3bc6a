//! The addresses that a broker listens on. Clients wait in the system's backlog until the listeners start.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use rustix::net::sockopt;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpSocket};

use super::{Cause, Config};
use crate::broker::Limits;
use crate::http::Protocols;
use crate::transport::Tls;

const BACKLOG: u32 = 4096;

/// TCP finds a dead peer that turned heartbeats off. It waits for half of its time, and probes for the rest.
const KEEPALIVE_PROBES: u32 = 6;

pub struct Sockets {
    pub amqp: Socket,
    pub http: Socket,
    others: Vec<Socket>,
}

pub struct Socket {
    pub listener: TcpListener,
    pub address: SocketAddr,
    pub service: Service,
    pub tls: Option<Tls>,
}

/// Nodes send it to each other, so a new one goes at the end.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    Amqp,
    Http,
    Metrics,
    Cluster,
    Mqtt,
    Stomp,
}

impl Service {
    /// Whether its clients publish and consume, and count against `max_connections`.
    pub fn is_messaging(self) -> bool {
        matches!(self, Self::Amqp | Self::Mqtt | Self::Stomp)
    }
}

impl Sockets {
    pub(super) fn bind(config: &Config, limits: &Limits) -> Result<Self, Cause> {
        let bind = |address, flag, service, tls| match listen(address, limits.keepalive) {
            Ok((listener, address)) => Ok(Socket { listener, address, service, tls }),
            Err(source) => Err(Cause::Listen { address, flag, source }),
        };
        let amqp = bind(config.amqp, "--amqp", Service::Amqp, None)?;
        let http = bind(config.http, "--http", Service::Http, None)?;
        let mut others = Vec::new();
        for (address, flag, service) in [
            (config.mqtt, "--mqtt", Service::Mqtt),
            (config.stomp, "--stomp", Service::Stomp),
            (config.metrics, "--metrics", Service::Metrics),
        ] {
            others.extend(address.map(|address| bind(address, flag, service, None)).transpose()?);
        }
        for (secure, flag, service) in [
            (&config.amqps, "--amqps", Service::Amqp),
            (&config.mqtts, "--mqtts", Service::Mqtt),
            (&config.stomps, "--stomps", Service::Stomp),
            (&config.https, "--https", Service::Http),
        ] {
            if let Some((address, files)) = secure.clone() {
                others.push(bind(address, flag, service, Some(Tls::load(files).map_err(Cause::Setting)?))?);
            }
        }
        if let Some(node) = &config.node {
            others.push(bind(node.address, "--cluster", Service::Cluster, None)?);
        }
        Ok(Self { amqp, http, others })
    }

    /// Whether other machines can try to log in.
    pub fn are_exposed(&self) -> bool {
        let mut all = self.others.iter().chain([&self.amqp, &self.http]);
        all.any(|socket| {
            (socket.service.is_messaging() || socket.service == Service::Http)
                && !socket.address.ip().to_canonical().is_loopback()
        })
    }

    pub fn protocols(&self) -> Protocols {
        let word = |socket: &Socket| match (socket.service, socket.tls.is_some()) {
            (Service::Amqp, false) => "amqp",
            (Service::Amqp, true) => "amqp/ssl",
            (Service::Mqtt, false) => "mqtt",
            (Service::Mqtt, true) => "mqtt/ssl",
            (Service::Stomp, false) => "stomp",
            (Service::Stomp, true) => "stomp/ssl",
            (Service::Http, false) => "http",
            (Service::Http, true) => "https",
            (Service::Metrics, _) => "http/prometheus",
            (Service::Cluster, _) => "clustering",
        };
        let all = [&self.amqp, &self.http].into_iter().chain(&self.others);
        all.map(|socket| (word(socket), socket.address)).collect()
    }

    /// Where a service is offered without TLS.
    pub fn plain(&self, service: Service) -> Option<SocketAddr> {
        self.others
            .iter()
            .find(|socket| socket.service == service && socket.tls.is_none())
            .map(|socket| socket.address)
    }

    pub fn into_iter(self) -> impl Iterator<Item = Socket> {
        self.others.into_iter().chain([self.amqp, self.http])
    }
}

fn listen(address: SocketAddr, keepalive: Duration) -> io::Result<(TcpListener, SocketAddr)> {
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
}
