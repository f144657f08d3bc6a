//! What a node needs of the world, so that tests can bring one whose network and disks are simulated.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

/// A connection to a node that has shown that it knows the secret.
pub trait Wire: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Wire for T {}

pub trait Surroundings: Send + Sync {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Wire>>>;
    /// Does some work where it may block.
    fn unblock(&self, work: Box<dyn FnOnce() + Send>);
    fn random(&self) -> u64;
    /// A sync of the journal has taken so long.
    fn synced(&self, took: Duration);
}

pub type World = Arc<dyn Surroundings>;

pub async fn on_disk<T: Send + 'static>(world: &World, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, outcome) = oneshot::channel();
    world.unblock(Box::new(move || _ = done.send(work())));
    outcome.await.expect("work on the disk ends only with its outcome")
}
