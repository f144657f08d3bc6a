//! What a broker is started with.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

/// Where a broker keeps its data and where it listens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Created if it is not there. Only one broker at a time can use it.
    pub data_dir: PathBuf,
    /// The address for AMQP 0-9-1. Port 0 takes any free one.
    pub amqp: SocketAddr,
    /// The address for the HTTP API. Port 0 takes any free one.
    pub http: SocketAddr,
    /// How long a client may leave a delivery unsettled before its channel is closed, unless
    /// `x-consumer-timeout` says otherwise. With none, it may take as long as its connection lasts.
    pub consumer_timeout: Option<Duration>,
}

impl Config {
    /// A broker on free ports of 127.0.0.1.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        let any_port = (Ipv4Addr::LOCALHOST, 0).into();
        Self { data_dir: data_dir.into(), amqp: any_port, http: any_port, consumer_timeout: None }
    }
}
