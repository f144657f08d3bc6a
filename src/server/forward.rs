//! Any node takes clients. One that does not lead passes each connection on whole, with what it knows of the client, so no
//! protocol has to know of the cluster.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy, split};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::front::Front;
use super::sockets::Service;
use crate::cluster::{Cluster, Leader, MAX_NOTE, Wire, receive, send};
use crate::transport::{Arrival, Stream};

/// How long a new client waits for a leader. An election takes less.
const PATIENCE: Duration = Duration::from_secs(2);
const TRY_EVERY: Duration = Duration::from_millis(20);

/// The time for a leader's last words to get through.
const GRACE: Duration = Duration::from_millis(100);

/// The most in a record of TLS.
const BUFFER: usize = 16 << 10;

/// What goes before a client's own bytes. The leader answers once it serves.
#[derive(Serialize, Deserialize)]
pub struct Introduction {
    pub service: Service,
    pub is_surplus: bool,
    pub arrival: Arrival,
}

#[derive(Clone)]
pub struct Forwarder {
    pub cluster: Cluster,
    /// While this node serves.
    pub front: watch::Receiver<Option<Arc<Front>>>,
}

pub enum Destination {
    Here(Arc<Front>),
    There(Box<dyn Wire>, Leader),
    Nowhere,
}

impl Forwarder {
    /// Resolves once this node serves.
    pub async fn here(&self) -> Arc<Front> {
        let mut front = self.front.clone();
        let serving = front.wait_for(|front| front.as_ref().is_some_and(|front| !front.broker.has_stopped()));
        match serving.map(|front| front.ok()?.clone()).await {
            Some(front) => front,
            None => pending().await,
        }
    }

    pub async fn find(&self, client: &Introduction) -> Destination {
        tokio::select! {
            biased;
            front = self.here() => Destination::Here(front),
            () = self.cluster.stopped() => Destination::Nowhere,
            () = sleep(PATIENCE) => Destination::Nowhere,
            (wire, leader) = self.there(client) => Destination::There(wire, leader),
        }
    }

    async fn there(&self, client: &Introduction) -> (Box<dyn Wire>, Leader) {
        let mut leaders = self.cluster.leader();
        loop {
            let leader = leaders.borrow_and_update().clone().filter(|leader| !leader.is_own);
            let attempt = async {
                let Some(leader) = leader else { return pending().await };
                loop {
                    match self.introduce(&leader, client).await {
                        Ok(wire) => return (wire, leader),
                        Err(_) => sleep(TRY_EVERY).await,
                    }
                }
            };
            tokio::select! {
                found = attempt => return found,
                _ = leaders.changed() => {}
            }
        }
    }

    async fn introduce(&self, leader: &Leader, client: &Introduction) -> io::Result<Box<dyn Wire>> {
        let mut wire = self.cluster.tunnel(leader).await?;
        send(&mut wire, client).await?;
        receive::<()>(&mut wire, MAX_NOTE).await.map(|()| wire)
    }

    /// The leader's side of that.
    pub async fn admit(&self, wire: &mut impl Wire) -> io::Result<(Introduction, Arc<Front>)> {
        let admit = async {
            let client = receive(wire, MAX_NOTE).await?;
            let front = self.here().await;
            send(wire, &()).await.map(|()| (client, front))
        };
        timeout(PATIENCE, admit).await?
    }

    /// Carries bytes both ways, until the leader closes the connection or leads no more.
    pub async fn relay(&self, stream: Stream, wire: Box<dyn Wire>, leader: Leader) {
        let ((from_client, to_client), (from_leader, to_leader)) = (split(stream.whole()), split(wire));
        let mut leaders = self.cluster.leader();
        let last_words = async {
            tokio::select! {
                () = carry(from_leader, to_client) => {}
                () = leaders.wait_for(|now| now.as_ref() != Some(&leader)).map(drop).then(|()| sleep(GRACE)) => {}
            }
        };
        let mut upwards = Box::pin(carry(from_client, to_leader).fuse());
        tokio::select! {
            () = last_words => {}
            () = upwards.as_mut().then(|()| pending()) => {}
        }
        // To close a socket with input unread would reset it, and the client might lose what it has not read yet.
        if !upwards.is_terminated() {
            let _ = timeout(GRACE, upwards).await;
        }
    }
}

/// Whichever side fails, the other learns of it by the end of its input.
async fn carry(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = copy(&mut BufReader::with_capacity(BUFFER, from), &mut to).await;
    let _ = to.shutdown().await;
}
