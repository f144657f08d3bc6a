//! A whole broker: the store, the engine and the listeners, started and stopped together.

mod config;
mod door;
mod error;
mod forward;
mod front;
mod gate;
mod listeners;
pub(crate) mod settings;
mod setup;
mod sockets;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::panic::resume_unwind;

use bytesize::ByteSize;
pub use config::Config;
pub(crate) use config::{Access, NodeConfig, Secret};
use door::Source;
use error::Cause;
pub use error::Error;
use forward::Forwarder;
use front::Front;
use listeners::Listeners;
use setup::Setup;
use sockets::Sockets;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::broker::{Broker, Node, Options, available_memory, blocking};
use crate::cluster;
use crate::http::Protocols;
use crate::transport::NodeTls;

/// A running broker.
///
/// Dropping it stops the broker in the background, for as long as the runtime lasts. To know that it
/// has stopped cleanly, call [`stop`](Self::stop).
pub struct Server {
    source: Source,
    driver: Driver,
    listeners: Listeners,
}

type Driver = JoinHandle<Result<(), Cause>>;

impl Server {
    /// Opens the data folder, recovers what it holds, and listens. It needs a tokio runtime.
    ///
    /// # Errors
    ///
    /// If an address cannot be listened on, or the data folder is in use, damaged or from a newer version.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let limits = config.limits(available_memory());
        // The addresses first, so that a start beside a running broker leaves no folder behind.
        let sockets = Sockets::bind(&config, &limits)?;
        let setup = Setup::read(config.access.clone(), sockets.are_exposed())?;
        let Config { data_dir, consumer_timeout, access: Access { allow_remote_guest, .. }, node, .. } =
            config;
        let options = Options { data_dir, consumer_timeout, limits, allows_remote_guest: allow_remote_guest };
        let (source, driver) = match node {
            None => start_single(options, setup, sockets.protocols()).await?,
            Some(node) => start_node(options, setup, sockets.protocols(), node).await?,
        };
        let [memory, message] = [limits.quotas.memory, limits.message].map(|bytes| ByteSize(bytes as u64));
        tracing::info!("keeping within {memory} of memory, with messages of up to {message}");
        Ok(Self { listeners: Listeners::start(sockets, &source, limits), source, driver })
    }

    /// The address that AMQP clients connect to.
    pub fn amqp_addr(&self) -> SocketAddr {
        self.listeners.amqp
    }

    /// The address of the HTTP API.
    pub fn http_addr(&self) -> SocketAddr {
        self.listeners.http
    }

    /// The address that MQTT clients connect to, if the configuration has one.
    pub fn mqtt_addr(&self) -> Option<SocketAddr> {
        self.listeners.mqtt
    }

    /// The address that STOMP clients connect to, if the configuration has one.
    pub fn stomp_addr(&self) -> Option<SocketAddr> {
        self.listeners.stomp
    }

    /// A URL that logs an AMQP client on this machine in as `guest`.
    pub fn amqp_url(&self) -> String {
        let mut address = self.amqp_addr();
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        format!("amqp://guest:guest@{address}/%2f")
    }

    /// Resolves if the broker stops by itself, which it does when its disk fails it.
    /// [`stop`](Self::stop) then returns the cause.
    pub async fn failed(&self) {
        self.source.stopped().await;
    }

    /// Syncs everything, tells clients that the broker is stopping, and releases the data folder.
    ///
    /// # Errors
    ///
    /// If the disk failed, now or earlier. What was confirmed before that is safe.
    pub async fn stop(mut self) -> Result<(), Error> {
        self.source.stop();
        let stopped = join(&mut self.driver).await;
        self.listeners.finish().await;
        stopped?;
        tracing::info!("stopped cleanly");
        Ok(())
    }
}

async fn start_single(
    options: Options,
    setup: Setup,
    protocols: Protocols,
) -> Result<(Source, Driver), Cause> {
    let (broker, mut task) = Broker::start(options).await.map_err(Cause::Store)?;
    let mut driver = tokio::spawn(async move { join(&mut task).await.map_err(Cause::Store) });
    if let Err(cause) = setup.apply(&broker, false).await {
        broker.stop();
        // If the disk has failed, that is the cause.
        return Err(join(&mut driver).await.err().unwrap_or(cause));
    }
    Ok((Source::Single(Front::new(broker, protocols)), driver))
}

async fn start_node(
    options: Options,
    setup: Setup,
    protocols: Protocols,
    NodeConfig { number, peers, secret, .. }: NodeConfig,
) -> Result<(Source, Driver), Cause> {
    let tls = blocking(move || NodeTls::new(&secret.0)).await;
    let tls =
        tls.map_err(|error| Cause::Setting(format!("cannot make a key of the cluster's secret: {error}")))?;
    let settings = cluster::Settings { peers, kept: options.limits.catch_up as u64 };
    let (node, mut task) = Node::start(options, number, settings, tls.clone()).await.map_err(Cause::Node)?;
    let ((fronts, front), cluster) = (watch::channel(None), node.cluster.clone());
    let driver = tokio::spawn(async move {
        let (ran, set_up) = tokio::join!(join(&mut task), Front::follow(node, setup, protocols, fronts));
        ran.map_err(Cause::Node).and(set_up)
    });
    Ok((Source::Node(Forwarder { cluster, front }, tls), driver))
}

async fn join<E>(task: &mut JoinHandle<Result<(), E>>) -> Result<(), E> {
    match task.await {
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        stopped => stopped.unwrap_or(Ok(())),
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.source.stop();
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server")
            .field("amqp", &self.amqp_addr())
            .field("http", &self.http_addr())
            .finish_non_exhaustive()
    }
}
