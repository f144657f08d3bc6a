//! Openraft's calls to other nodes. Each of its clients has a connection with one call at a time, so whatever comes
//! during a follower's sync shares the next.

use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use openraft::RaftNetworkFactory;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::impls::BasicNode;
use openraft::network::RPCOption;
use openraft::network::v2::RaftNetworkV2;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, VoteRequest,
};
use openraft::type_config::alias::SnapshotOf;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Purpose;
use super::snapshot::{STALL, send_snapshot};
use super::wire::{Appended, MAX_NOTE, Request, Transferred, Voted, receive, send, send_sized, within};
use crate::cluster::storage::HeldInbox;
use crate::cluster::types::{self, Types, Vote};
use crate::cluster::{Cluster, Wire};
use crate::model::NodeId;

/// The time for an answer, and the bytes that earn a request another second.
const PATIENCE: Duration = Duration::from_secs(2);
const SLOWEST_RATE: usize = 2 << 20;

pub struct Peers(pub Cluster);

pub struct Peer {
    cluster: Cluster,
    node: NodeId,
    address: String,
    /// It is here only between calls, so one that is given up takes its connection with it.
    wire: Option<Box<dyn Wire>>,
}

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, node: NodeId, BasicNode { addr }: &BasicNode) -> Peer {
        Peer { cluster: self.0.clone(), node, address: addr.clone(), wire: None }
    }
}

impl Peer {
    async fn call<T: DeserializeOwned>(
        &mut self,
        request: Request,
        size: usize,
    ) -> Result<T, RPCError<Types>> {
        self.try_call(request, size).await.map_err(|error| Unreachable::new(&error).into())
    }

    async fn try_call<T: DeserializeOwned>(&mut self, request: Request, size: usize) -> io::Result<T> {
        let mut wire = match self.wire.take() {
            Some(wire) => wire,
            None => self.cluster.dial(self.node, &self.address, Purpose::Raft).await?,
        };
        let exchange = async {
            send_sized(&mut wire, &request, size).await?;
            receive(&mut wire, MAX_NOTE).await
        };
        let answer = within(PATIENCE + Duration::from_secs((size / SLOWEST_RATE) as u64), exchange).await?;
        self.wire = Some(wire);
        Ok(answer)
    }

    async fn bring_up(&self, vote: Vote, named: SnapshotOf<Types, Option<HeldInbox>>) -> io::Result<Vote> {
        let mut wire = self.cluster.dial(self.node, &self.address, Purpose::Snapshot).await?;
        // The journal is kept longer from here until the node has had time to go on with it, or to be tried again.
        let ((_under_way, has_ended), sending) = (oneshot::channel::<()>(), self.cluster.0.sending.clone());
        self.cluster.journal().spawn(has_ended.then(|_| sleep(STALL)).map(|()| drop(sending)));
        send_snapshot(self.cluster.machine(), &mut wire).await?;
        // The node would need another at once. The next try sends only what is new.
        if self.cluster.purge_goal() > types::position(named.meta.last_log_id).index {
            return Err(io::Error::other("the journal has moved on meanwhile"));
        }
        send(&mut wire, &types::ballot(&vote)).await?;
        within(10 * STALL, receive(&mut wire, MAX_NOTE)).await.map(types::vote)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Option<HeldInbox>;

    async fn append_entries(
        &mut self,
        AppendEntriesRequest { vote, prev_log_id, entries, leader_commit }: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let (after, committed) = (types::position(prev_log_id), types::position(leader_commit));
        // Openraft purges nothing that is on its way to a follower, so a slow one would keep the journal growing.
        if !entries.is_empty() && after.index < self.cluster.purge_goal() {
            return Err(Unreachable::from_string("it is too far behind for the journal").into());
        }
        let batches: Vec<_> = entries.into_iter().map(types::logged).collect();
        let size = batches.iter().map(|batch| batch.records.len() + 32).sum();
        let request = Request::Append { leader: types::ballot(&vote), after, batches, committed };
        Ok(self.call::<Appended>(request, size).await?.map_err(Into::into))
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Result<Voted, RPCError<Types>> {
        self.call(Request::Vote(request), 0).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<Voted, RPCError<Types>> {
        self.call(Request::PreVote(request), 0).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<Transferred, RPCError<Types>> {
        self.call(Request::Transfer(request), 0).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Option<HeldInbox>>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = self.bring_up(vote, snapshot) => sent.map(SnapshotResponse::new).map_err(|error| {
                tracing::debug!("the snapshot for node {} is cut short: {error}", self.node);
                Unreachable::new(&error).into()
            }),
        }
    }
}
