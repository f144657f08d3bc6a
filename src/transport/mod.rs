//! A client's socket, with or without TLS, for every front end.

mod nodes;
mod stream;
mod subject;
mod tls;

use std::net::SocketAddr;
use std::time::Duration;

pub use nodes::NodeTls;
use serde::{Deserialize, Serialize};
pub use stream::{Reader, Stream, Writer};
pub use subject::LoginName;
pub use tls::{ClientCertificates, Tls, TlsFiles, certificate_fault, mistake, provider};

use crate::model::{Name, NodeNumber, Peer, TableBuf, TlsSession};

/// What is known of a client before it has said anything in its own protocol.
#[derive(Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub address: SocketAddr,
    /// The broker's end.
    pub local: SocketAddr,
    pub tls: Option<Box<TlsSession>>,
    /// The user that its certificate names.
    pub certified: Option<Name>,
    #[serde(skip)]
    pub via: Option<Via>,
}

/// The node that has forwarded a client to this one.
#[derive(Clone, Copy, Debug)]
pub struct Via(pub NodeNumber);

impl Arrival {
    pub fn plain(address: SocketAddr, local: SocketAddr) -> Self {
        Self { address, local, tls: None, certified: None, via: None }
    }

    /// With nothing yet of what a protocol adds.
    pub fn peer(&mut self) -> Peer {
        Peer {
            address: self.address,
            local: self.local,
            protocol: "",
            mechanism: "",
            tls: self.tls.take(),
            properties: TableBuf::default(),
            heartbeat: Duration::ZERO,
            frame_max: 0,
            channel_max: 0,
            received: 0.into(),
            sent: 0.into(),
        }
    }
}
