//! Who belongs. Every node comes in as a learner, and the leader gives it a vote once it has caught up, together with
//! taking that of any earlier node of its number.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::Duration;

use futures_util::future::join_all;
use openraft::ChangeMembers;
use openraft::impls::BasicNode;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::status::View;
use super::types::Raft;
use crate::model::{Index, MAX_NODES, NodeId, NodeNumber, is_node_address};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How often a node that is out of reach is asked whether it has come back as another.
const PROBE_EVERY: Duration = Duration::from_millis(500);
/// For a change to commit.
const PATIENCE: Duration = Duration::from_secs(10);

type Change = ChangeMembers<NodeId, BasicNode>;

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("the cluster has no node {0}")]
    NoSuchNode(NodeNumber),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Cluster {
    /// Takes in the node at `address` as a learner, or notes that a member has moved there.
    pub async fn add(&self, number: NodeNumber, address: String) -> Result<(), ChangeError> {
        let refused =
            |why: String| ChangeError::Refused(format!("cannot add node {number} at {address:?}: {why}"));
        if !is_node_address(&address) {
            return Err(refused("write the address as HOST:PORT".into()));
        }
        let found = self.probe(&address).await.map_err(|error| match error.kind() {
            ErrorKind::ConnectionRefused => refused(format!("{error} (start it first)")),
            _ => refused(error.to_string()),
        })?;
        found.misfit(number, self.identity().cluster).map_or(Ok(()), |why| Err(refused(why)))?;

        let _turn = self.0.changing.lock().await;
        let view = self.leaders_view()?;
        let node = BasicNode::new(&address);
        if let Some(known) = view.members.addresses.get(&found.node) {
            return if *known == address {
                Ok(())
            } else {
                self.change(Change::SetNodes([(found.node, node)].into())).await
            };
        } else if view.named(number).any(|namesake| view.is_reachable(namesake)) {
            return Err(refused(
                "a member with that id is running (stop it first, or give this node another id)".into(),
            ));
        } else if view.named(number).next().is_none() && view.nodes().count() >= MAX_NODES {
            return Err(refused(format!("a cluster has at most {MAX_NODES} nodes")));
        }
        let earlier = view.named(number).filter(|namesake| !view.voters().contains(namesake)).collect();
        self.change(Change::Batch(vec![
            Change::RemoveNodes(earlier),
            Change::AddNodes([(found.node, node)].into()),
        ]))
        .await?;
        tracing::info!("node {number} at {address:?} has joined as a learner");
        Ok(())
    }

    pub async fn remove(&self, number: NodeNumber) -> Result<(), ChangeError> {
        let _turn = self.0.changing.lock().await;
        let view = self.leaders_view()?;
        let (voters, learners): (BTreeSet<_>, BTreeSet<_>) =
            view.named(number).partition(|node| view.voters().contains(node));
        if voters.is_empty() && learners.is_empty() {
            return Err(ChangeError::NoSuchNode(number));
        }
        let rest = &view.voters() - &voters;
        if 2 * rest.iter().filter(|node| view.is_reachable(**node)).count() <= rest.len() {
            let why = format!(
                "without node {number} no majority could be reached (add a node, or remove those that are down)"
            );
            return Err(ChangeError::Refused(why));
        }
        self.change(Change::Batch(vec![Change::RemoveNodes(learners), Change::RemoveVoters(voters)])).await?;
        tracing::info!("node {number} has been removed");
        Ok(())
    }

    async fn change(&self, change: Change) -> Result<(), ChangeError> {
        let unavailable =
            |why: String| ChangeError::Unavailable(format!("the change may not have been made: {why}"));
        match timeout(PATIENCE, self.raft().await.change_membership(change, false)).await {
            Ok(changed) => changed.map(drop).map_err(|error| unavailable(error.to_string())),
            Err(_) => Err(unavailable("no majority has answered in time".into())),
        }
    }

    pub(super) async fn tend_members(&self, raft: &Raft) {
        tokio::select! {
            biased;
            () = self.promote_learners(raft) => {}
            () = self.take_back_emptied(raft) => {}
        }
    }

    async fn promote_learners(&self, raft: &Raft) {
        // A learner has caught up if it has what had committed at the last look.
        let mut goal = Index(u64::MAX);
        loop {
            sleep(LOOK_EVERY).await;
            let _turn = self.0.changing.lock().await;
            let view = View::of(raft);
            let (voters, is_leading) = (view.voters(), view.term_led().is_some());
            let is_ready = |node: &NodeId| {
                !voters.contains(node) && view.is_reachable(*node) && view.matched(*node) >= goal
            };
            let ready: BTreeSet<_> = view.nodes().filter(is_ready).collect();
            goal = if is_leading { view.committed().max(Index(1)) } else { Index(u64::MAX) };
            if view.is_forming() && ready.len() + 1 < view.nodes().count() {
                continue;
            }
            // An earlier leader may have left a change half done. Any further one ends it.
            let is_half_done = view.members.voters.len() > 1;
            if !is_leading || ready.is_empty() && !is_half_done {
                continue;
            }
            let ready = if is_half_done { BTreeSet::new() } else { ready };
            let is_replaced = |old: &NodeId| ready.iter().any(|new| new.number() == old.number());
            let replaced = voters.into_iter().filter(is_replaced).collect();
            let change =
                Change::Batch(vec![Change::AddVoterIds(ready.clone()), Change::RemoveVoters(replaced)]);
            match self.change(change).await {
                Ok(()) => {
                    ready.iter().for_each(|node| tracing::info!("node {node} has caught up, and votes"))
                }
                Err(error) => tracing::debug!("cannot promote the learners: {error}"),
            }
        }
    }

    /// A node that has lost its disk answers at its old address under its old number.
    async fn take_back_emptied(&self, raft: &Raft) {
        loop {
            sleep(PROBE_EVERY).await;
            let view = View::of(raft);
            let is_lost = |node: &NodeId| {
                view.term_led().is_some()
                    && !view.named(node.number()).any(|namesake| view.is_reachable(namesake))
            };
            let take_back = async |node: NodeId| {
                let address = &view.members.addresses[&node];
                if self
                    .probe(address)
                    .await
                    .is_ok_and(|found| !view.members.addresses.contains_key(&found.node))
                    && View::of(raft).members.addresses.contains_key(&node)
                    && let Err(error) = self.add(node.number(), address.clone()).await
                {
                    tracing::debug!("{error}");
                }
            };
            join_all(view.nodes().filter(is_lost).map(take_back)).await;
        }
    }
}
