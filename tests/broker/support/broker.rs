//! A broker inside the test's own process.

use std::net::SocketAddr;
use std::ops::Deref;
use std::thread;

use hutchmq::{Config, Server};
use tempfile::TempDir;

use super::{Api, Client, Raw, block_on};

/// Where a broker listens, and the clients for it.
#[derive(Clone, Copy, Debug)]
pub struct Endpoints {
    pub amqp: SocketAddr,
    pub http: SocketAddr,
}

impl Endpoints {
    pub fn amqp_url(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.amqp)
    }

    pub fn http_url(&self) -> String {
        format!("http://{}", self.http)
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        Client::connect(&self.amqp_url())
    }

    /// A frame-level client that has logged in and opened channel 1.
    #[track_caller]
    pub fn raw(&self) -> Raw {
        self.dial().tuned(131_072, 0)
    }

    /// A frame-level client that has sent nothing yet.
    #[track_caller]
    pub fn dial(&self) -> Raw {
        Raw::dial(self.amqp)
    }

    pub fn api(&self) -> Api {
        Api::new(self.http_url())
    }
}

/// Runs on free ports in a temporary folder, and must stop without an error when dropped.
pub struct Broker {
    server: Option<Server>,
    endpoints: Endpoints,
    _folder: TempDir,
}

impl Broker {
    #[track_caller]
    pub fn start() -> Self {
        Self::with_limits(&[])
    }

    #[track_caller]
    pub fn with_limits(limits: &[(&str, &str)]) -> Self {
        Self::launch(limits, None)
    }

    /// Also listens for MQTT and STOMP.
    #[track_caller]
    pub fn with_all_protocols(limits: &[(&str, &str)]) -> Self {
        Self::launch(limits, Some(([127, 0, 0, 1], 0).into()))
    }

    pub fn mqtt(&self) -> SocketAddr {
        self.server.as_ref().and_then(Server::mqtt_addr).unwrap()
    }

    pub fn stomp(&self) -> SocketAddr {
        self.server.as_ref().and_then(Server::stomp_addr).unwrap()
    }

    #[track_caller]
    fn launch(limits: &[(&str, &str)], others: Option<SocketAddr>) -> Self {
        let folder = TempDir::new().unwrap();
        let mut config = Config::new(folder.path());
        (config.mqtt, config.stomp) = (others, others);
        limits.iter().for_each(|(key, value)| config.set_limit(key, value).unwrap());
        let server = block_on(Server::start(config)).unwrap();
        let endpoints = Endpoints { amqp: server.amqp_addr(), http: server.http_addr() };
        Self { server: Some(server), endpoints, _folder: folder }
    }
}

impl Deref for Broker {
    type Target = Endpoints;

    fn deref(&self) -> &Endpoints {
        &self.endpoints
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // A second panic would abort the other tests too.
        if let Some(server) = self.server.take().filter(|_| !thread::panicking()) {
            block_on(server.stop()).unwrap();
        }
    }
}
