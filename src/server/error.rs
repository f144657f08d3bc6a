//! Why a broker did not start, or stopped.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use crate::broker::{CallError, StoreError};

const NODES_WAY_OUT: &str = ". But if the rest of the cluster serves, empty this node's folder instead, and it catches up with nothing lost";

/// Why a broker did not start, or stopped. It displays as a whole message for a person.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    Store(StoreError),
    #[error("{0}{advice}", advice = if .0.is_damage() { NODES_WAY_OUT } else { "" })]
    Node(StoreError),
    #[error("cannot listen on {address}: {}", explain(source, flag))]
    Listen { address: SocketAddr, flag: &'static str, source: io::Error },
    #[error("{0}")]
    Setting(String),
    #[error("cannot set up the data folder: {0}")]
    Setup(#[from] CallError),
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(cause)
    }
}

fn explain(error: &io::Error, flag: &str) -> String {
    match error.kind() {
        ErrorKind::AddrInUse => format!("address in use (is another broker running? choose one with {flag})"),
        ErrorKind::AddrNotAvailable => format!("this machine has no such address (choose one with {flag})"),
        _ => format!("{error} (choose another address with {flag})"),
    }
}
