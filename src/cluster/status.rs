//! What a node knows of its cluster just now.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::FutureExt;
use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::SerdeInstantOf;
use tokio::time::{sleep, timeout};

use super::types::{self, Metrics, Raft, Types};
use super::{ChangeError, Cluster, FAR, HEARTBEAT, SILENCE};
use crate::model::{Index, Members, NodeId, NodeNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Follower,
    /// It has no vote yet.
    Learner,
}

#[derive(Clone, Debug)]
pub struct Status {
    /// The cluster's, or zero while the node is in none.
    pub id: u64,
    pub own: NodeNumber,
    pub role: Role,
    pub term: u64,
    pub leader: Option<NodeNumber>,
    pub committed: u64,
    pub nodes: Vec<NodeStatus>,
}

/// Only the leader knows whether a node is reachable, and its lag.
#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub number: NodeNumber,
    pub address: String,
    pub role: Role,
    pub is_reachable: bool,
    /// The batches that have committed and that it lacks.
    pub lag: u64,
    /// It has so much to catch up with that no commit could count on it soon.
    pub is_far_behind: bool,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Leader => "leader",
            Self::Follower => "follower",
            Self::Learner => "learner",
        }
    }
}

/// Openraft's metrics, in our words.
pub struct View {
    pub metrics: Metrics,
    pub members: Members,
}

fn is_recent(time: Option<&SerdeInstantOf<Types>>) -> bool {
    time.is_some_and(|time| time.elapsed() < SILENCE)
}

impl View {
    pub fn of(raft: &Raft) -> Self {
        Self::new(raft.metrics().borrow_watched().clone())
    }

    fn new(metrics: Metrics) -> Self {
        Self { members: types::members(metrics.membership_config.membership()), metrics }
    }

    pub fn term_led(&self) -> Option<u64> {
        let Metrics { state, vote, current_term, running_state, .. } = &self.metrics;
        (state.is_leader() && vote.committed && running_state.is_ok()).then_some(*current_term)
    }

    pub fn has_majority(&self) -> bool {
        is_recent(self.metrics.last_quorum_acked.as_ref()) || self.voters().iter().eq([&self.metrics.id])
    }

    /// This node if it leads a majority, or the one that it hears from.
    pub fn leader(&self) -> Option<NodeId> {
        let is_heard = self.term_led().is_some() && self.has_majority()
            || is_recent(self.metrics.last_leader_contact.as_ref());
        self.metrics.current_leader.filter(|_| is_heard)
    }

    pub fn voters(&self) -> BTreeSet<NodeId> {
        self.members.voters.iter().flatten().copied().collect()
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.members.addresses.keys().copied()
    }

    /// There are two while one replaces the other.
    pub fn named(&self, number: NodeNumber) -> impl Iterator<Item = NodeId> {
        self.nodes().filter(move |node| node.number() == number)
    }

    /// The members are still those with which an empty node has begun its journal. It takes no client as the only voter.
    pub fn is_forming(&self) -> bool {
        let since = types::position(*self.metrics.committed_membership_config.log_id());
        since.index <= Index(1) && self.nodes().count() > 1
    }

    pub fn is_reachable(&self, node: NodeId) -> bool {
        let heard = self.metrics.heartbeat.as_ref().and_then(|heard| heard.get(&node)?.as_ref());
        node == self.metrics.id || is_recent(heard)
    }

    pub fn committed(&self) -> Index {
        types::position(self.metrics.local_committed).index
    }

    /// The last batch that the leader knows a node to have.
    pub fn matched(&self, node: NodeId) -> Index {
        types::position(self.metrics.replication.as_ref().and_then(|matched| *matched.get(&node)?)).index
    }

    /// The other voter that is furthest, or the one with this number, if this node leads and reaches it.
    pub fn successor(&self, number: Option<NodeNumber>) -> Option<NodeId> {
        let suits = |node: &NodeId| {
            *node != self.metrics.id
                && self.is_reachable(*node)
                && number.is_none_or(|number| node.number() == number)
        };
        self.voters().into_iter().rev().filter(suits).max_by_key(|node| self.matched(*node))
    }

    fn role(&self, node: NodeId) -> Role {
        // A vote counts for sure only once the change that gives it has committed to its end.
        let voters = self.metrics.committed_membership_config.get_joint_config().first();
        match voters.is_some_and(|voters| voters.contains(&node)) {
            _ if self.leader() == Some(node) => Role::Leader,
            true => Role::Follower,
            false => Role::Learner,
        }
    }
}

/// Looks whenever roles or members change, and with each heartbeat for what goes by time.
pub async fn until<T>(raft: &Raft, mut test: impl FnMut(&View) -> Option<T>) -> T {
    let (mut roles, mut pause) = (raft.server_metrics(), HEARTBEAT);
    loop {
        drop(roles.borrow_and_update());
        if let Some(found) = test(&View::of(raft)) {
            return found;
        }
        // Openraft tells of a change just before its metrics show it, so another look follows at once.
        pause = match timeout(pause, roles.changed()).await {
            Ok(Ok(())) => Duration::from_millis(1),
            Ok(Err(_)) => sleep(HEARTBEAT).map(|()| HEARTBEAT).await,
            Err(_) => HEARTBEAT,
        };
    }
}

impl Cluster {
    fn view(&self) -> View {
        self.0.raft.get().map_or_else(|| View::new(Metrics::new_initial(self.0.id)), View::of)
    }

    pub(super) fn leaders_view(&self) -> Result<View, ChangeError> {
        let view = Some(self.view()).filter(|view| view.term_led().is_some());
        view.ok_or_else(|| ChangeError::Unavailable("the leader has changed (try again)".into()))
    }

    pub fn status(&self) -> Status {
        let view = self.view();
        let status = |(&node, address): (_, &String)| NodeStatus {
            number: NodeId::number(node),
            address: address.clone(),
            role: view.role(node),
            is_reachable: view.is_reachable(node),
            is_far_behind: node != self.0.id && self.is_far_behind(view.matched(node)),
            lag: if node == self.0.id { 0 } else { view.committed().0.saturating_sub(view.matched(node).0) },
        };
        Status {
            id: self.identity().cluster.unwrap_or_default().0,
            own: self.number(),
            role: view.role(self.0.id),
            term: view.metrics.current_term,
            leader: view.leader().map(NodeId::number),
            committed: view.committed().0,
            nodes: view.members.addresses.iter().map(status).collect(),
        }
    }

    fn is_far_behind(&self, matched: Index) -> bool {
        matched < self.purge_goal() || self.journal().files().size_from(matched + 1) > FAR
    }

    /// Why this node cannot serve. Anybody may read it, so it names no address.
    pub fn trouble(&self) -> String {
        let (view, own) = (self.view(), self.number());
        let voters = view.voters();
        match view.leader() {
            _ if self.0.raft.get().is_none() => {
                format!("node {own} is in no cluster yet (its log says what it waits for)")
            }
            Some(leader) if leader != self.0.id => {
                format!("node {own} cannot get through to node {leader}, which leads")
            }
            Some(_) => format!("node {own} is taking over as the leader"),
            _ if !voters.contains(&self.0.id) => format!("node {own} has no vote, and hears from no leader"),
            _ => format!(
                "node {own} is without a majority, which takes {} of {} nodes, or has been removed",
                voters.len() / 2 + 1,
                voters.len()
            ),
        }
    }
}
