//! What a node stores of its cluster.
//!
//! These types are stored: see `docs/storage.md` before changing one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Index, Place, QueueId, Record, Timestamp};

/// What operators call a node.
pub type NodeNumber = u16;

pub const MAX_NODES: usize = 15;

/// Whether it is `HOST:PORT`. The host need not be known yet.
pub fn is_node_address(address: &str) -> bool {
    if let Ok(address) = address.parse::<SocketAddr>() {
        return !address.ip().is_unspecified() && address.port() != 0;
    }
    let is_name = |host: &str| {
        (1..=253).contains(&host.len())
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    address.rsplit_once(':').is_some_and(|(host, port)| is_name(host) && port.parse::<NonZeroU16>().is_ok())
}

/// A node together with its data folder. One that has lost its folder comes back as a stranger, who has made no
/// promises and has no vote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u64);

impl NodeId {
    pub fn new(number: NodeNumber, random: u64) -> Self {
        Self(u64::from(number) << 48 | random >> 16)
    }

    pub fn number(self) -> NodeNumber {
        (self.0 >> 48) as NodeNumber
    }
}

/// As openraft's tests name nodes.
#[cfg(test)]
impl From<u64> for NodeId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}

/// Names a batch of the journal across a cluster. A single broker's have term 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub term: u64,
    pub index: Index,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Members {
    /// One set, or two while it changes. A node in none is a learner.
    pub voters: Vec<BTreeSet<NodeId>>,
    pub addresses: BTreeMap<NodeId, String>,
}

impl Members {
    pub fn is_sound(&self) -> bool {
        self.voters.iter().flatten().all(|voter| self.addresses.contains_key(voter))
    }
}

/// How far some state has come in the journal, and who the members were by then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub position: Position,
    /// With the batch that named them.
    pub members: Option<(Position, Members)>,
}

impl Stamp {
    /// Moves past a batch, and returns whether that names the members.
    pub fn pass(&mut self, position: Position, records: &[u8]) -> bool {
        self.position = position;
        Record::members_in(records).map(|members| self.members = Some((position, members))).is_some()
    }
}

/// What a node must not forget, beside its journal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pledge {
    pub node: NodeId,
    /// A cluster is named for its founder. None until the node is in one.
    pub cluster: Option<NodeId>,
    pub ballot: Option<Ballot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ballot {
    pub term: u64,
    pub candidate: NodeId,
    pub has_won: bool,
}

/// What a leader's checkpoint knows that no other record says. The next leader must go on from there too, or it
/// would use again the times and numbers of transient things, which the checkpoint's runs still name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frontier {
    pub time: Timestamp,
    pub deadlines_met: Timestamp,
    pub next_queue: QueueId,
    /// The backs of the lanes that may have transient messages.
    pub backs: Vec<Place>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_is_one_host_that_others_can_reach_and_a_port() {
        for address in ["10.0.0.1:25672", "[::1]:1", "mq-0.mq_nodes.svc.:25672"] {
            assert!(is_node_address(address), "{address}");
        }
        for address in
            ["a:1;2=b:2", "a:12=b:2", "0.0.0.0:1", "[::]:1", "::1:1", "a", ":1", "a:0", "tcp://a:1", "a b:1"]
        {
            assert!(!is_node_address(address), "{address}");
        }
    }
}
