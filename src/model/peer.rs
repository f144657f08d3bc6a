//! What a front end knows of a client, for operators to see.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::TableBuf;

#[derive(Debug)]
pub struct Peer {
    pub address: SocketAddr,
    /// The broker's end.
    pub local: SocketAddr,
    pub protocol: &'static str,
    pub mechanism: &'static str,
    pub tls: Option<Box<TlsSession>>,
    /// What the client says of itself.
    pub properties: TableBuf,
    pub heartbeat: Duration,
    pub frame_max: u32,
    pub channel_max: u16,
    /// The bytes so far, which the connection's task counts.
    pub received: AtomicU64,
    pub sent: AtomicU64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TlsSession {
    pub version: Cow<'static, str>,
    pub cipher: Cow<'static, str>,
    /// Of the client's certificate, if it showed one.
    pub subject: Option<String>,
}

impl Peer {
    /// As RabbitMQ names a connection.
    pub fn name(&self) -> String {
        format!("{} -> {}", self.address, self.local)
    }
}
