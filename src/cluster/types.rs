//! Our words in openraft's. It numbers its log from 0, and the journal from 1.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use openraft::impls::leader_id_std::LeaderId;
use openraft::impls::{BasicNode, OneshotResponder};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::vote::RaftLeaderId;
use openraft::vote::leader_id_std::CommittedLeaderId;
use openraft::{EntryPayload, LogId, Membership};
use serde::{Deserialize, Serialize};

use super::storage::Machine;
use crate::model::{Ballot, Index, Members, NodeId, Position, Record, Stamp};
use crate::store::Logged;

openraft::declare_raft_types!(
    pub Types:
        D = Records,
        R = (),
        NodeId = NodeId,
        LeaderId = LeaderId<u64, NodeId>,
        Responder<T> = OneshotResponder<Self, T>,
        AsyncRuntime = Runtime,
);

#[cfg(not(test))]
type Runtime = openraft::impls::TokioRuntime;
#[cfg(test)]
type Runtime = super::seeded::Seeded;

pub type Raft = openraft::Raft<Types, Machine>;
pub type Metrics = openraft::RaftMetrics<Types>;
pub type Entry = EntryOf<Types>;
pub type Vote = VoteOf<Types>;
/// None is the position before the first batch.
pub type Reached = Option<LogIdOf<Types>>;

/// One of the engine's batches.
#[derive(Clone, Serialize, Deserialize)]
pub struct Records(pub Bytes);

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl fmt::Display for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub fn position(reached: Reached) -> Position {
    reached.map_or(Position::default(), |id| Position { term: id.leader_id.term, index: Index(id.index + 1) })
}

pub fn reached(Position { term, index }: Position) -> Reached {
    Some(LogId::new(CommittedLeaderId::new(term), index.0.checked_sub(1)?))
}

pub fn vote(ballot: Ballot) -> Vote {
    Vote { leader_id: LeaderId::new(ballot.term, ballot.candidate), committed: ballot.has_won }
}

pub fn ballot(vote: &Vote) -> Ballot {
    Ballot { term: vote.leader_id.term, candidate: vote.leader_id.voted_for, has_won: vote.committed }
}

fn membership(Members { voters, addresses }: Members) -> Membership<NodeId, BasicNode> {
    let nodes = addresses.into_iter().map(|(id, address)| (id, BasicNode::new(address)));
    Membership::new(voters, nodes.collect::<BTreeMap<_, _>>()).expect("each voter is stored with its address")
}

pub fn members(membership: &Membership<NodeId, BasicNode>) -> Members {
    let addresses = membership.nodes().map(|(id, node)| (*id, node.addr.clone())).collect();
    Members { voters: membership.get_joint_config().clone(), addresses }
}

pub fn meta(Stamp { position, members }: Stamp) -> SnapshotMetaOf<Types> {
    let stored = |(since, members)| StoredMembershipOf::<Types>::new(reached(since), membership(members));
    SnapshotMetaOf::<Types> {
        last_log_id: reached(position),
        last_membership: members.map(stored).unwrap_or_default(),
    }
}

pub fn logged(entry: Entry) -> Logged {
    let records = match entry.payload {
        EntryPayload::Blank => Bytes::new(),
        EntryPayload::Normal(records) => records.0,
        EntryPayload::Membership(membership) => Record::batch_of_members(&members(&membership)),
    };
    Logged { position: position(Some(entry.log_id)), records }
}

/// The first entry of a term is an empty batch like any other.
pub fn entry(Logged { position, records }: Logged) -> Entry {
    let payload = match Record::members_in(&records) {
        Some(members) => EntryPayload::Membership(membership(members)),
        None if records.is_empty() => EntryPayload::Blank,
        None => EntryPayload::Normal(Records(records)),
    };
    Entry { log_id: reached(position).expect("the journal starts at 1"), payload }
}
