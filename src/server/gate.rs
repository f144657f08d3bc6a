//! Accepts connections, but never the last file descriptors: a store that cannot open a file has to stop.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use axum::serve::Listener;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

/// About twice what the store has open at most.
const RESERVED: u64 = 64;

/// What failed would fail again at once, and fill the log.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Gate(pub TcpListener);

impl Listener for Gate {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            match self.0.accept().await {
                Ok((stream, peer)) if is_affordable(&stream) => return (stream, peer),
                Ok((_, peer)) => {
                    tracing::warn!(
                        "refused a connection from {peer}: too many open files (raise the limit with `ulimit -n`)"
                    );
                }
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            sleep(PAUSE).await;
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// A new descriptor is always the lowest one free, so to keep the highest needs no counting, and holds
/// whatever else the process has open.
fn is_affordable(stream: &TcpStream) -> bool {
    getrlimit(Resource::Nofile).current.is_none_or(|limit| stream.as_raw_fd() as u64 + RESERVED < limit)
}
