//! How a connection opens: each end says who it is, and goes on only with the node that it has meant, in its own cluster.

use std::io;
use std::sync::PoisonError;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::select_ok;
use serde::{Deserialize, Serialize};

use super::wire::{MAX_NOTE, receive, send, within};
use crate::cluster::{Cluster, Wire};
use crate::model::{Index, NodeId, NodeNumber, Pledge};
use crate::store::SHARD;

/// For the name to be resolved, and for TCP, TLS and the greeting.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Raft,
    Snapshot,
    /// The rest is a client's connection.
    Client,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    /// Each shard is a Raft group of its own.
    shard: u32,
    from: NodeId,
    cluster: Option<NodeId>,
    /// With none, it only asks who is there.
    errand: Option<(NodeId, Purpose)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    pub cluster: Option<NodeId>,
    pub has_data: bool,
    /// Those that it was started with.
    pub peers: Vec<NodeNumber>,
}

impl Identity {
    /// Why the node that should have this number cannot be in `cluster`, if it cannot.
    pub fn misfit(&self, number: NodeNumber, cluster: Option<NodeId>) -> Option<String> {
        Some(match self.cluster {
            _ if self.node.number() != number => format!("node {} answers there", self.node),
            None if self.has_data => "it has data of its own (a node joins with an empty data folder)".into(),
            Some(_) if self.cluster != cluster => "it belongs to another cluster".into(),
            _ => return None,
        })
    }
}

impl Cluster {
    pub(in crate::cluster) fn identity(&self) -> Identity {
        let Pledge { node, cluster, .. } = *self.journal().pledge().borrow();
        let peers = self.settings().peers.keys().copied().collect();
        Identity { node, cluster, has_data: self.journal().last().index > Index(0), peers }
    }

    /// Who answers at an address.
    pub(in crate::cluster) async fn probe(&self, address: &str) -> io::Result<Identity> {
        Ok(self.greet(address, None).await?.1)
    }

    /// Tries the address in `--peers` too, for if most nodes have moved, none can be told so by a commit.
    pub(in crate::cluster) async fn dial(
        &self,
        node: NodeId,
        address: &str,
        purpose: Purpose,
    ) -> io::Result<Box<dyn Wire>> {
        let given =
            self.settings().peers.get(&node.number()).map(String::as_str).filter(|given| *given != address);
        let tries =
            given.into_iter().chain([address]).map(|address| Box::pin(self.dial_at(node, address, purpose)));
        let dialled = select_ok(tries).await.map(|(wire, _)| wire);
        self.note_contact(node, address, dialled.as_ref().err());
        dialled
    }

    /// Logs each change in why a node cannot be reached.
    fn note_contact(&self, node: NodeId, address: &str, error: Option<&io::Error>) {
        let mut complaints = self.0.complaints.lock().unwrap_or_else(PoisonError::into_inner);
        match error.map(ToString::to_string) {
            None => {
                complaints.remove(&node).into_iter().for_each(|_| tracing::info!("node {node} answers again"))
            }
            Some(why) if complaints.get(&node) == Some(&why) => {}
            Some(why) => {
                tracing::warn!("cannot reach node {node} at {address:?}: {why}");
                complaints.insert(node, why);
            }
        }
    }

    async fn dial_at(&self, node: NodeId, address: &str, purpose: Purpose) -> io::Result<Box<dyn Wire>> {
        let (wire, found) = self.greet(address, Some((node, purpose))).await?;
        match found.misfit(node.number(), self.identity().cluster) {
            Some(why) => Err(io::Error::other(why)),
            None if found.node != node => Err(io::Error::other("it has another data folder than before")),
            None => Ok(wire),
        }
    }

    async fn greet(
        &self,
        address: &str,
        errand: Option<(NodeId, Purpose)>,
    ) -> io::Result<(Box<dyn Wire>, Identity)> {
        let Identity { node: from, cluster, .. } = self.identity();
        within(PATIENCE, async {
            let mut wire = self.journal().world().connect(address).await?;
            send(&mut wire, &Hello { shard: SHARD, from, cluster, errand }).await?;
            let found = receive(&mut wire, MAX_NOTE).await?;
            Ok((wire, found))
        })
        .await
    }

    /// Returns who the other end is and what it has come for, if it is to have that. An empty node joins the first cluster that counts
    /// it as a member.
    pub(super) async fn welcome(&self, wire: &mut impl Wire) -> io::Result<Option<(NodeId, Purpose)>> {
        let Hello { shard, from, cluster, errand } = within(PATIENCE, receive(wire, MAX_NOTE)).await?;
        let own = self.identity();
        self.0.is_called.fetch_or(cluster.is_some() && errand.is_some(), Ordering::Relaxed);
        let purpose = errand.filter(|(to, _)| *to == own.node && shard == SHARD).map(|(_, purpose)| purpose);
        if let (Some(Purpose::Raft), Some(cluster), None, false) =
            (purpose, cluster, own.cluster, own.has_data)
        {
            self.journal().join(cluster).await?;
        }
        let own = self.identity();
        send(wire, &own).await?;
        Ok(purpose.filter(|_| cluster.is_some() && cluster == own.cluster).map(|purpose| (from, purpose)))
    }
}
