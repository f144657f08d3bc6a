//! Replication through openraft: the journal is its log, and a checkpoint its snapshot.
//!
//! `storage` and `network` are what openraft asks for. `founding` makes a cluster of empty nodes, `tenure` lets the engine
//! lead while this node does, `members` changes who belongs, and `watch` knows the leader and keeps the journal short.

mod founding;
mod members;
mod network;
#[cfg(test)]
pub mod seeded;
mod status;
mod storage;
mod surroundings;
mod tenure;
#[cfg(test)]
mod tests;
mod types;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub use members::ChangeError;
pub use network::{MAX_NOTE, receive, send};
use network::{Peers, Purpose};
use openraft::{Config, SnapshotPolicy};
pub use status::{NodeStatus, Role, Status};
use storage::Journal;
pub use storage::{Exported, Machine, News, Tenure};
pub use surroundings::{Surroundings, Wire};
use tenure::Wish;
use tokio::sync::watch::{Receiver, Sender};
use tokio::sync::{Mutex, SetOnce};
use tokio_util::sync::CancellationToken;
use types::Raft;
pub use watch::Leader;

use crate::model::{Index, NodeId, NodeNumber};
use crate::store::StoreError;

const HEARTBEAT: Duration = Duration::from_millis(50);

/// A follower stands for election after the longer of these, and then a random time between them, without a word from its
/// leader. So a leader's death costs 0.8 s at most, and a split vote 0.4 s more.
const ELECTION: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(400)];

/// After this long without a majority, or without its leader, a node closes its clients.
const SILENCE: Duration = Duration::from_secs(1);

/// So many bytes of the journal take a noticeable time to send or to replay.
const FAR: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The nodes that found the cluster, this one among them, with their addresses.
    pub peers: BTreeMap<NodeNumber, String>,
    /// How much of the journal is kept for nodes that are behind, in bytes.
    pub kept: u64,
}

/// This node's part in its cluster.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    id: NodeId,
    settings: Settings,
    machine: Machine,
    /// Once the node is in a cluster.
    raft: SetOnce<Raft>,
    leader: Sender<Option<Leader>>,
    /// The members that this node hears from, while it leads.
    reachable: Sender<BTreeSet<NodeId>>,
    wish: Sender<Wish>,
    /// One change of members at a time.
    changing: Mutex<()>,
    /// What has last been logged of each node that cannot be reached.
    complaints: std::sync::Mutex<BTreeMap<NodeId, String>>,
    purge_goal: AtomicU64,
    may_have_leftovers: AtomicBool,
    /// A node of some cluster has called, while this one is in none.
    is_called: AtomicBool,
    /// Each snapshot on its way has a clone.
    sending: Arc<()>,
    /// It leads no more and never will, and then, it has stopped.
    has_left: CancellationToken,
    stopped: CancellationToken,
}

impl Cluster {
    pub fn start(machine: Machine, settings: Settings) -> Self {
        let cluster = Self(Arc::new(Shared {
            id: machine.journal().pledge().borrow().node,
            settings,
            machine,
            raft: SetOnce::new(),
            leader: Sender::new(None),
            reachable: Sender::default(),
            wish: Sender::new(Wish::Stay),
            changing: Mutex::new(()),
            complaints: Default::default(),
            purge_goal: AtomicU64::new(0),
            may_have_leftovers: AtomicBool::new(true),
            is_called: AtomicBool::new(false),
            sending: Arc::default(),
            has_left: CancellationToken::new(),
            stopped: CancellationToken::new(),
        }));
        let running = cluster.clone();
        cluster.journal().spawn(async move {
            if let Some(Err(error)) = running.0.stopped.run_until_cancelled(running.run()).await {
                running.journal().fail(StoreError::Replication(error.to_string()));
            }
            running.0.has_left.cancel();
        });
        cluster
    }

    async fn run(&self) -> io::Result<()> {
        tokio::select! {
            biased;
            () = self.wishes_to_leave() => return Ok(()),
            entered = self.found_or_join() => entered?,
        }
        let (log, machine) = (self.journal().clone(), self.machine().clone());
        let raft = Raft::new(self.0.id, config()?, Peers(self.clone()), log, machine)
            .await
            .map_err(io::Error::other)?;
        self.0.raft.set(raft.clone()).map_err(io::Error::other)?;
        let leading = async {
            self.lead_when_elected(&raft).await;
            self.0.has_left.cancel();
            pending().await
        };
        tokio::select! {
            biased;
            ended = self.keep_watch(&raft) => ended,
            () = self.tend_members(&raft) => Ok(()),
            () = leading => Ok(()),
        }
    }

    /// Begins a stop, by handing over if this node leads.
    pub fn leave(&self) {
        self.0.wish.send_replace(Wish::Leave);
    }

    /// Its engine has ended then, or follows.
    pub async fn has_left(&self) {
        self.0.has_left.cancelled().await;
    }

    pub fn is_leaving(&self) -> bool {
        *self.0.wish.borrow() == Wish::Leave
    }

    /// Follows the end of the last engine.
    pub async fn stop(&self) -> Result<(), StoreError> {
        let failure = self.journal().take_failure();
        self.0.stopped.cancel();
        self.0.leader.send_replace(None);
        if let Some(raft) = self.0.raft.get() {
            let _ = raft.shutdown().await;
        }
        self.machine().close().await;
        failure.map_or(Ok(()), Err)
    }

    /// Resolves if the node cannot go on. [`stop`](Self::stop) then returns the cause.
    pub async fn failed(&self) {
        self.journal().failed().await;
    }

    pub async fn stopped(&self) {
        self.0.stopped.cancelled().await;
    }

    pub fn number(&self) -> NodeNumber {
        self.0.id.number()
    }

    /// The leader, for as long as this node hears from it.
    pub fn leader(&self) -> Receiver<Option<Leader>> {
        self.0.leader.subscribe()
    }

    /// A connection for one client.
    pub async fn tunnel(&self, leader: &Leader) -> io::Result<Box<dyn Wire>> {
        self.dial(leader.node, &leader.address, Purpose::Client).await
    }

    pub fn machine(&self) -> &Machine {
        &self.0.machine
    }

    fn journal(&self) -> &Journal {
        self.0.machine.journal()
    }

    fn settings(&self) -> &Settings {
        &self.0.settings
    }

    async fn raft(&self) -> &Raft {
        self.0.raft.wait().await
    }

    /// The journal is to begin after this.
    fn purge_goal(&self) -> Index {
        Index(self.0.purge_goal.load(Ordering::Relaxed)).max(self.journal().base().index)
    }
}

fn config() -> io::Result<Arc<Config>> {
    let config = Config {
        heartbeat_interval: HEARTBEAT.as_millis() as u64,
        election_timeout_min: ELECTION[0].as_millis() as u64,
        election_timeout_max: ELECTION[1].as_millis() as u64,
        // So that a node that returns unseats nobody.
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(false),
        // `watch` purges by bytes, and the journal gives out portions by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 16 << 10,
        // Or an engine that is being rebuilt would hold up heartbeats and votes.
        enable_unbounded_state_machine_buffer: Some(true),
        backoff: Some("20ms 40ms ...250ms".into()),
        ..Config::default()
    };
    config.validate().map(Arc::new).map_err(io::Error::other)
}
