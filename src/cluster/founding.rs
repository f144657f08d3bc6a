//! How a node comes to be in a cluster. One of the first nodes founds it, as its only voter. The others join as any later
//! node does: as learners, who are promoted once they have caught up.
//!
//! A node that has lost its disk looks like a new one. So a cluster is founded only when every peer answers, and none is
//! in one.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use openraft::storage::RaftLogStorageExt;
use tokio::time::sleep;

use super::network::Identity;
use super::{Cluster, types};
use crate::model::{Members, NodeId, Position, Record};
use crate::store::Logged;

const ASK_EVERY: Duration = Duration::from_millis(200);
const LISTEN_FOR: Duration = Duration::from_secs(1);

impl Cluster {
    pub(super) async fn found_or_join(&self) -> io::Result<()> {
        let mut pledge = self.journal().pledge();
        let addresses = tokio::select! {
            biased;
            () = pledge.wait_for(|pledge| pledge.cluster.is_some()).map(drop) => None,
            addresses = self.turn_to_found() => Some(addresses),
        };
        let Some(addresses) = addresses else { return Ok(()) };

        let index = self.journal().last().index + 1;
        let members = Members { voters: vec![BTreeSet::from([self.0.id])], addresses };
        let first =
            Logged { position: Position { term: 0, index }, records: Record::batch_of_members(&members) };
        // In this order, a crash between the two leaves a node with data, which founds the cluster again.
        self.journal().clone().blocking_append([types::entry(first)]).await.map_err(io::Error::other)?;
        self.journal().join(self.0.id).await?;
        tracing::info!("founding a cluster of {}", members.addresses.len());
        Ok(())
    }

    async fn turn_to_found(&self) -> BTreeMap<NodeId, String> {
        let mut said = String::new();
        loop {
            match self.survey().await {
                Ok(addresses) => return addresses,
                Err(why) if why == said => {}
                Err(why) => {
                    tracing::info!("{why}");
                    said = why;
                }
            }
            sleep(ASK_EVERY).await;
        }
    }

    /// The first members, if it is for this node to found the cluster, or else what it waits for.
    async fn survey(&self) -> Result<BTreeMap<NodeId, String>, String> {
        let (own, peers) = (self.identity(), &self.settings().peers);
        // With nobody to ask, it listens for a cluster that has grown around its old self.
        if peers.len() == 1 {
            self.0.is_called.store(false, Ordering::Relaxed);
            sleep(LISTEN_FOR).await;
            if self.0.is_called.load(Ordering::Relaxed) {
                return Err("a cluster calls at this node's address, so it founds none (it joins if its folder is empty)".into());
            }
        }
        let ask = async |(&number, address): (&_, &String)| {
            let found = if number == self.number() { Ok(self.identity()) } else { self.probe(address).await };
            match found {
                Ok(found) if found.node.number() == number => Ok(found),
                Ok(found) => Err(format!(
                    "waiting for node {number} at {address:?}: node {} answers there",
                    found.node
                )),
                Err(error) => Err(format!("waiting for node {number} at {address:?}: {error}")),
            }
        };
        let answers = join_all(peers.iter().map(ask)).await;
        if let Some(member) = answers.iter().flatten().find(|found| found.cluster.is_some()) {
            let advice = match own.has_data {
                true => {
                    "which this node cannot join, since it has data of its own (start it with an empty data folder)"
                }
                false => "and this node waits to be added (a new one needs `hutchmq cluster add`)",
            };
            return Err(format!("node {} is in a cluster, {advice}", member.node));
        }
        let all: Vec<Identity> = answers.into_iter().collect::<Result<_, _>>()?;
        if let Some(other) = all.iter().find(|found| found.peers != own.peers) {
            return Err(format!("waiting for node {} to have the same --peers as this one", other.node));
        }
        let founder = match all.iter().filter(|found| found.has_data).collect::<Vec<_>>()[..] {
            [] => all[0].node,
            [only] => only.node,
            [one, other, ..] => {
                let (one, other) = (one.node, other.node);
                return Err(format!(
                    "nodes {one} and {other} both have data (start all but one with an empty data folder)"
                ));
            }
        };
        if founder != own.node {
            return Err(format!("waiting for node {founder} to found the cluster"));
        }
        Ok(all.iter().map(|found| found.node).zip(peers.values().cloned()).collect())
    }
}
