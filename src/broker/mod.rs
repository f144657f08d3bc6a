//! Drives the engine against the store and the clock, and gives front ends their way in.

mod clock;
mod driver;
mod link;
#[cfg(test)]
mod tests;
mod workers;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use driver::{Driver, Input};
pub use link::{CallError, Link};
use tokio::sync::mpsc;
use tokio::task::{self, JoinHandle};

use crate::engine::{Engine, Limits};
use crate::model::{ConnectionId, Name};
use crate::store::DataFolder;
pub use crate::store::StoreError;

/// Who is at the other end of a connection.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub user: Name,
}

/// The handle that front ends hold.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    /// Unbounded, because each sender bounds what it has on the way.
    inputs: mpsc::UnboundedSender<Input>,
    connections_made: AtomicU64,
    peers: DashMap<ConnectionId, Peer>,
}

impl Broker {
    /// Recovers from `data_dir` and starts. The task ends once the broker has stopped and closed its files.
    pub async fn start(
        data_dir: PathBuf,
        consumer_timeout: Option<Duration>,
    ) -> Result<(Self, JoinHandle<Result<(), StoreError>>), StoreError> {
        let (engine, folder, store) = blocking(move || {
            let mut engine = Engine::new(Limits::default());
            engine.consumer_timeout = consumer_timeout;
            DataFolder::open(&data_dir, &mut engine).map(|(folder, store)| (engine, folder, store))
        })
        .await?;

        let (inputs, receiver) = mpsc::unbounded_channel();
        let workers = workers::Workers::start(folder, store, &inputs);
        let task = task::spawn(Driver::new(engine, workers).run(receiver));
        Ok((
            Self(Arc::new(Shared { inputs, connections_made: AtomicU64::new(0), peers: DashMap::new() })),
            task,
        ))
    }

    pub fn connect(&self, peer: Peer) -> Link {
        let id = ConnectionId(self.0.connections_made.fetch_add(1, Ordering::Relaxed));
        self.0.peers.insert(id, peer);
        Link::new(self.clone(), id)
    }

    pub fn peer(&self, connection: ConnectionId) -> Option<Peer> {
        self.0.peers.get(&connection).map(|peer| peer.clone())
    }

    /// Serves no more requests, confirms what it has taken, ends every link and seals the store.
    pub fn stop(&self) {
        self.send(Input::Stop);
    }

    /// Resolves once the broker has stopped, for whatever reason.
    pub async fn stopped(&self) {
        self.0.inputs.closed().await;
    }

    /// A broker that has stopped ignores its input. Front ends learn of that as their links end.
    fn send(&self, input: Input) {
        let _ = self.0.inputs.send(input);
    }
}

/// Runs `work` where it may block. A panic in it goes on in the caller.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
