//! Serving a connection from another node.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use openraft::raft::AppendEntriesRequest;
use openraft::storage::Snapshot;
use tokio::time::timeout;

use super::Purpose;
use super::snapshot::{STALL, receive_snapshot, with};
use super::wire::{Appended, MAX_FRAME, MAX_NOTE, Request, receive, send, within};
use crate::cluster::types::{self, Raft};
use crate::cluster::{Cluster, FAR, Wire};
use crate::model::{NodeId, Position, Stamp};
use crate::store::{Inbox, Logged};

/// A follower whose engine is far behind its journal takes more only so, or it would be slow to take over.
const SLOWLY: Duration = Duration::from_millis(500);

/// Openraft takes that on trust.
fn follow_in_order(after: Position, batches: &[Logged]) -> bool {
    let positions = || [after].into_iter().chain(batches.iter().map(|batch| batch.position));
    let follows = |(one, next): (Position, Position)| {
        one.term <= next.term && one.index.0.checked_add(1) == Some(next.index.0)
    };
    positions().zip(positions().skip(1)).all(follows)
}

impl Cluster {
    /// Serves a node until it hangs up. If it brings a client instead, this returns at once which node it is.
    pub async fn answer(&self, wire: &mut impl Wire) -> io::Result<Option<NodeId>> {
        match self.welcome(wire).await? {
            None => Ok(None),
            Some((node, Purpose::Client)) => Ok(Some(node)),
            Some((_, Purpose::Snapshot)) => self.take_snapshot(wire).await.map(|()| None),
            Some((_, Purpose::Raft)) => loop {
                let request = receive(wire, MAX_FRAME).await?;
                self.answer_request(self.raft().await, request, wire).await?;
            },
        }
    }

    async fn answer_request(&self, raft: &Raft, request: Request, wire: &mut impl Wire) -> io::Result<()> {
        match request {
            Request::Append { leader, after, batches, committed } => {
                if !follow_in_order(after, &batches) {
                    return Err(io::Error::new(ErrorKind::InvalidData, "its batches are not in order"));
                }
                let has_batches = !batches.is_empty();
                if has_batches {
                    self.let_engine_catch_up().await;
                }
                let request = AppendEntriesRequest {
                    vote: types::vote(leader),
                    prev_log_id: types::reached(after),
                    entries: batches.into_iter().map(types::entry).collect(),
                    leader_commit: types::reached(committed),
                };
                let appended: Appended =
                    raft.append_entries(request).await.map_err(io::Error::other)?.map_err(Into::into);
                send(wire, &appended).await?;
                if has_batches && appended.is_ok() {
                    self.discard_leftovers().await?;
                }
                Ok(())
            }
            Request::Vote(request) => send(wire, &raft.vote(request).await.map_err(io::Error::other)?).await,
            Request::PreVote(request) => {
                send(wire, &raft.pre_vote(request).await.map_err(io::Error::other)?).await
            }
            Request::Transfer(request) => {
                send(wire, &raft.handle_transfer_leader(request).await.map_err(io::Error::other)?).await
            }
        }
    }

    async fn let_engine_catch_up(&self) {
        let is_near = |applied: &Stamp| self.journal().files().size_from(applied.position.index + 1) < FAR;
        let _ = timeout(SLOWLY, self.machine().applied().wait_for(is_near).map(drop)).await;
    }

    async fn take_snapshot(&self, wire: &mut impl Wire) -> io::Result<()> {
        self.0.may_have_leftovers.store(true, Ordering::Relaxed);
        let (stamp, inbox) = receive_snapshot(self.machine(), wire).await?;
        let leader = within(STALL, receive(wire, MAX_NOTE)).await?;
        let snapshot = Snapshot { meta: types::meta(stamp), snapshot: Some(inbox) };
        let installed = self.raft().await.install_full_snapshot(types::vote(leader), snapshot).await;
        send(wire, &types::ballot(&installed.map_err(io::Error::other)?.vote)).await
    }

    /// A node that gets on by the journal has no use for a snapshot that was cut short.
    async fn discard_leftovers(&self) -> io::Result<()> {
        if self.0.may_have_leftovers.load(Ordering::Relaxed)
            && let Ok(inbox) = self.machine().inbox().try_lock_owned()
        {
            self.0.may_have_leftovers.store(false, Ordering::Relaxed);
            with(self.machine(), inbox, Inbox::discard).await?;
        }
        Ok(())
    }
}
