//! Keeping track of the leader, and keeping the journal short.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{io, mem};

use futures_util::FutureExt;
use tokio::time::sleep;

use super::status::{View, until};
use super::types::{self, Raft};
use super::{Cluster, HEARTBEAT, SILENCE};
use crate::model::{Index, NodeId};

#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    pub(super) node: NodeId,
    pub(super) address: String,
    pub is_own: bool,
    term: u64,
}

enum Need {
    Snapshot,
    Purge(Index),
    Stop(io::Error),
}

impl Cluster {
    /// Resolves once this node, as the leader, no longer hears from that one.
    pub async fn has_lost(&self, node: NodeId) {
        // It may have heard of this leader a moment before this one has its answer.
        sleep(SILENCE / 2).await;
        self.0.reachable.subscribe().wait_for(|nodes| !nodes.contains(&node)).map(drop).await;
        // If it is this node that has stopped leading, its clients are told so meanwhile.
        sleep(SILENCE / 4).await;
    }

    /// Returns only if openraft has stopped.
    pub(super) async fn keep_watch(&self, raft: &Raft) -> io::Result<()> {
        loop {
            let look = |view: &View| {
                self.note_leader(view);
                let reachable = view.nodes().filter(|node| view.is_reachable(*node)).collect();
                self.0.reachable.send_if_modified(|known| mem::replace(known, reachable) != *known);
                self.need(view)
            };
            let asked = match until(raft, look).await {
                Need::Snapshot => raft.trigger().snapshot().await,
                Need::Purge(last) => {
                    self.0.purge_goal.store(last.0, Ordering::Relaxed);
                    raft.trigger().purge_log(last.0 - 1).await
                }
                Need::Stop(error) => return Err(error),
            };
            asked.map_err(io::Error::other)?;
            sleep(HEARTBEAT / 5).await;
        }
    }

    fn note_leader(&self, view: &View) {
        let leader = view.leader().and_then(|node| {
            let address = view.members.addresses.get(&node)?.clone();
            Some(Leader { node, address, is_own: node == self.0.id, term: view.metrics.current_term })
        });
        if *self.0.leader.borrow() != leader {
            match &leader {
                Some(Leader { node, term, is_own: false, .. }) => {
                    tracing::info!("following node {node} in term {term}")
                }
                Some(_) => {}
                None => tracing::info!("there is no leader"),
            }
            self.0.leader.send_replace(leader);
        }
    }

    /// More stays while a snapshot is on its way, for its receiver to go on from.
    fn kept(&self) -> u64 {
        let is_sending = Arc::strong_count(&self.0.sending) > 1;
        self.settings().kept.saturating_mul(if is_sending { 4 } else { 1 })
    }

    fn need(&self, view: &View) -> Option<Need> {
        if let Err(fatal) = &view.metrics.running_state {
            return Some(Need::Stop(io::Error::other(fatal.clone())));
        }
        let surplus = self.journal().files().surplus(self.kept()).filter(|last| *last > self.purge_goal())?;
        let covered = types::position(view.metrics.snapshot).index;
        match surplus.min(covered) {
            last if last > self.purge_goal() => Some(Need::Purge(last)),
            _ => (types::position(view.metrics.last_applied).index > covered).then_some(Need::Snapshot),
        }
    }
}
