//! The engine leads while this node does and has a majority. Its batches go to openraft, in order and with none left out.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use openraft::impls::OneshotResponder;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep, timeout};

use super::network::MAX_BATCH;
use super::status::{View, until};
use super::types::{self, Raft, Records};
use super::{ChangeError, Cluster, News, SILENCE, Tenure};
use crate::model::{Index, NodeId, NodeNumber, Position};

/// Before a write that was refused is tried again. A leader takes none while its lease has run out.
const PAUSE: Duration = Duration::from_millis(10);

/// For the last batches of an engine that retires to commit.
const RETIRE_WITHIN: Duration = Duration::from_secs(5);
const STUCK_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    Stay,
    HandOver(NodeId),
    Leave,
}

impl Cluster {
    /// Begins to hand over, to this node or else to the one that is furthest.
    pub fn transfer_leader(&self, to: Option<NodeNumber>) -> Result<NodeNumber, ChangeError> {
        let view = self.leaders_view()?;
        if to == Some(self.number()) {
            return Ok(self.number());
        }
        let successor = match (to, view.successor(to)) {
            (_, Some(successor)) => successor,
            (Some(to), _) if view.named(to).next().is_none() => return Err(ChangeError::NoSuchNode(to)),
            (Some(to), _) => {
                return Err(ChangeError::Refused(format!("node {to} is a learner, or cannot be reached")));
            }
            (None, _) => return Err(ChangeError::Refused("no other node that votes can be reached".into())),
        };
        match self.change_wish(|wish| (wish == Wish::Stay).then_some(Wish::HandOver(successor))) {
            true => Ok(successor.number()),
            false => Err(ChangeError::Unavailable("the leader is handing over already".into())),
        }
    }

    fn change_wish(&self, change: impl FnOnce(Wish) -> Option<Wish>) -> bool {
        self.0.wish.send_if_modified(|wish| change(*wish).map(|new| *wish = new).is_some())
    }

    async fn wishes(&self, test: impl Fn(Wish) -> bool) {
        self.0.wish.subscribe().wait_for(|wish| test(*wish)).map(drop).await;
    }

    pub(super) async fn wishes_to_leave(&self) {
        self.wishes(|wish| wish == Wish::Leave).await;
    }

    /// Returns once the node has left.
    pub(super) async fn lead_when_elected(&self, raft: &Raft) {
        while !self.is_leaving() {
            self.change_wish(|wish| matches!(wish, Wish::HandOver(_)).then_some(Wish::Stay));
            let term = tokio::select! {
                biased;
                () = self.wishes_to_leave() => break,
                term = until(raft, |view| view.term_led().filter(|_| !view.is_forming())) => term,
            };
            let wish = tokio::select! {
                biased;
                () = self.lead(raft, term) => *self.0.wish.borrow(),
                successor = self.gets_stuck(raft) => Wish::HandOver(successor),
            };
            // Before anything more is written, which the engine would take for its own.
            self.machine().tell(News::Deposed);
            if let Wish::HandOver(successor) = wish {
                hand_over(raft, successor).await;
            }
        }
        raft.runtime_config().elect(false);
        if let Some(successor) = View::of(raft).successor(None) {
            hand_over(raft, successor).await;
        }
    }

    async fn lead(&self, raft: &Raft, term: u64) {
        let began = Instant::now();
        let is_lost =
            |view: &View| view.term_led() != Some(term) || !view.has_majority() && began.elapsed() > SILENCE;
        let mut lost = Box::pin(until(raft, |view| is_lost(view).then_some(())));
        // Once this has been applied, so has all that any engine has written before.
        let written = tokio::select! {
            biased;
            () = &mut lost => return,
            () = self.wishes_to_leave() => return,
            written = raft.write_blank() => written,
        };
        let Some(start) = written
            .ok()
            .map(|written| types::position(Some(written.log_id)))
            .filter(|start| start.term == term)
        else {
            return sleep(PAUSE).await;
        };

        let (batches, proposals) = unbounded_channel();
        self.machine().tell(News::Elected(Tenure { term, batches }));
        let retiring = async {
            self.wishes(|wish| wish != Wish::Stay).await;
            self.machine().tell(News::Retire);
            sleep(RETIRE_WITHIN).await;
        };
        tokio::select! {
            biased;
            () = lost => match View::of(raft).term_led() {
                Some(_) => tracing::warn!("no majority of the nodes answers, so this one closes its clients (if they are lost, see `hutchmq cluster detach --help`)"),
                None => tracing::warn!("this node leads no more, and closes its clients"),
            },
            () = self.propose(raft, start, proposals) => {}
            () = retiring => {}
        }
    }

    /// Resolves with a node that could do better, if this one's disk or engine stands still. Its heartbeats would go on.
    async fn gets_stuck(&self, raft: &Raft) -> NodeId {
        let mut moved = [(Index(0), Instant::now()); 2];
        let successor = until(raft, |view| {
            let applied = types::position(view.metrics.last_applied).index;
            let parts = [(self.journal().synced(), self.journal().last().index), (applied, view.committed())];
            for ((reached, goal), moved) in parts.into_iter().zip(&mut moved) {
                if reached >= goal || reached != moved.0 {
                    *moved = (reached, Instant::now());
                }
            }
            view.successor(None).filter(|_| moved.iter().any(|(_, time)| time.elapsed() > STUCK_AFTER))
        });
        successor.inspect(|_| tracing::warn!("this node's disk or engine stands still")).await
    }

    /// Returns once the engine has ended, or cannot go on.
    async fn propose(&self, raft: &Raft, start: Position, mut proposals: UnboundedReceiver<Bytes>) {
        let leader = types::reached(start).expect("it is that of an entry").leader_id;
        let (mut batches, mut accepted) = (Vec::new(), self.journal().accepted());
        while proposals.recv_many(&mut batches, usize::MAX).await > 0 {
            if batches.iter().any(|batch| batch.len() > MAX_BATCH) {
                return tracing::error!(
                    "a step is too large to replicate, and is undone (lower max_transaction_size)"
                );
            }
            self.journal().room().await;
            // The next go only once these are in the log. If they overtook some that were refused, they would leave a hole.
            loop {
                let goal = *accepted.borrow() + batches.len() as u64;
                let (responder, answer) = OneshotResponder::new_pair();
                let mut responder = Some(responder);
                let writes =
                    Vec::from_iter(batches.iter().map(|batch| (Records(batch.clone()), responder.take())));
                if raft.write_many(writes).with_leader(leader).await.is_err() {
                    return;
                }
                tokio::select! {
                    biased;
                    () = accepted.wait_for(|count| *count >= goal).map(drop) => break,
                    answer = answer => match answer {
                        Ok(Ok(_)) => break,
                        _ => sleep(PAUSE).await,
                    }
                }
            }
            batches.clear();
        }
    }
}

async fn hand_over(raft: &Raft, successor: NodeId) {
    tracing::info!("handing over to node {successor}");
    if raft.trigger().transfer_leader(successor).await.is_ok() {
        let has_moved = |view: &View| view.leader().filter(|_| view.term_led().is_none());
        let _ = timeout(SILENCE, until(raft, has_moved)).await;
    }
}
