//! Accepts connections up to a limit, but never the last file descriptors: a store that cannot open a file
//! has to stop.

use std::fmt::Display;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

/// About twice what the store has open at most.
const RESERVED: u64 = 64;

/// An accept that failed would fail again at once.
const PAUSE: Duration = Duration::from_millis(100);

/// Clients that try again and again must not fill the log.
const LOG_EVERY: Duration = Duration::from_secs(1);

pub struct Gate {
    listener: TcpListener,
    places: Places,
    /// A client takes two if it is forwarded, and may be long after it was accepted.
    descriptors_each: u64,
    quiet_until: Instant,
}

/// The connections that a protocol may have, over all of its listeners.
#[derive(Clone)]
pub struct Places {
    /// The name of the setting that limits them.
    setting: &'static str,
    regular: Arc<Semaphore>,
    surplus: Arc<Semaphore>,
}

pub struct Accepted {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    /// It is past the limit, and was let in only to be told so.
    pub is_surplus: bool,
    pub place: Place,
}

/// To be held for as long as the connection lasts.
pub type Place = OwnedSemaphorePermit;

impl Places {
    pub fn new(setting: &'static str, regular: usize, surplus: usize) -> Self {
        let [regular, surplus] = [regular, surplus].map(|count| Arc::new(Semaphore::new(count)));
        Self { setting, regular, surplus }
    }

    /// With whether it is a surplus one.
    pub fn take(&self) -> Option<(Place, bool)> {
        let mut kinds = [(&self.regular, false), (&self.surplus, true)].into_iter();
        kinds.find_map(|(places, is_surplus)| Some((places.clone().try_acquire_owned().ok()?, is_surplus)))
    }

    pub fn refusal(&self) -> String {
        format!("too many connections (raise {})", self.setting)
    }
}

impl Gate {
    pub fn new(listener: TcpListener, places: Places, descriptors_each: u64) -> Self {
        Self { listener, places, descriptors_each, quiet_until: Instant::now() }
    }

    pub async fn accept(&mut self) -> Accepted {
        loop {
            match self.listener.accept().await {
                Ok((stream, peer)) if is_affordable(&stream, self.descriptors_each) => {
                    if let Some((place, is_surplus)) = self.places.take() {
                        return Accepted { stream, peer, is_surplus, place };
                    }
                    self.warn(format!("refused a connection from {peer}: {}", self.places.refusal()));
                }
                Ok((_, peer)) => self.warn(format!(
                    "refused a connection from {peer}: too many open files (raise the limit with `ulimit -n`)"
                )),
                Err(error) => {
                    self.warn(format!("cannot accept a connection: {error}"));
                    sleep(PAUSE).await;
                }
            }
        }
    }

    fn warn(&mut self, text: impl Display) {
        if Instant::now() >= self.quiet_until {
            self.quiet_until = Instant::now() + LOG_EVERY;
            tracing::warn!("{text}");
        }
    }
}

/// A new descriptor is always the lowest one free, so to keep the highest needs no counting, and holds
/// whatever else the process has open.
fn is_affordable(stream: &TcpStream, each: u64) -> bool {
    getrlimit(Resource::Nofile)
        .current
        .is_none_or(|limit| (stream.as_raw_fd() as u64 + RESERVED) * each < limit)
}
