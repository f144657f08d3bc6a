//! Processes on loopback that make a cluster.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::net::TcpSocket;

use super::{Endpoints, Process, wait_for};

/// Indexed by the ids of its nodes, which run from 1 to 4.
pub struct Cluster {
    nodes: BTreeMap<u16, Process>,
    /// Each is bound and does not listen. So a node can listen there, and the system gives the port to nobody else.
    ports: [TcpSocket; 4],
    secret: NamedTempFile,
    /// What the nodes call each other.
    pub host: &'static str,
}

impl Cluster {
    /// No node runs yet.
    pub fn plan() -> Self {
        let reserve = |()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseaddr(true).and_then(|()| socket.bind(([127, 0, 0, 1], 0).into())).unwrap();
            socket
        };
        let (ports, secret) = ([(); 4].map(reserve), NamedTempFile::new().unwrap());
        let cluster = Self { nodes: BTreeMap::new(), ports, secret, host: "127.0.0.1" };
        cluster.set_secret("the secret of these nodes");
        cluster
    }

    #[track_caller]
    pub fn of_three() -> Self {
        Self::plan().form(&[1, 2, 3], &[])
    }

    #[track_caller]
    pub fn form(mut self, ids: &[u16], more_flags: &[&str]) -> Self {
        ids.iter().for_each(|id| self.start(*id, ids, more_flags));
        self.settle(ids);
        self
    }

    /// For the nodes that start from now on.
    pub fn set_secret(&self, secret: &str) {
        fs::write(&self.secret, format!("{secret}\n")).unwrap();
    }

    fn socket(&self, id: u16) -> SocketAddr {
        self.ports[usize::from(id) - 1].local_addr().unwrap()
    }

    pub fn address(&self, id: u16) -> String {
        format!("{}:{}", self.host, self.socket(id).port())
    }

    pub fn flags(&self, id: u16, peers: &[u16]) -> [String; 4] {
        let peers = Vec::from_iter(peers.iter().map(|peer| format!("{peer}={}", self.address(*peer))));
        [
            format!("--node-id={id}"),
            format!("--cluster={}", self.socket(id)),
            format!("--peers={}", peers.join(",")),
            format!("--cluster-secret-file={}", self.secret.path().display()),
        ]
    }

    /// Starts a node on an empty folder, in place of any with that id.
    #[track_caller]
    pub fn start(&mut self, id: u16, peers: &[u16], more_flags: &[&str]) {
        self.nodes.remove(&id);
        let flags = self.flags(id, peers);
        self.nodes
            .insert(id, Process::start_with(&[&flags.each_ref().map(String::as_str), more_flags].concat()));
    }

    /// Restarts a single broker as a cluster of one.
    #[track_caller]
    pub fn adopt(&mut self, id: u16, mut broker: Process) {
        broker.restart_with(&self.flags(id, &[id]).each_ref().map(String::as_str));
        self.nodes.insert(id, broker);
        self.settle(&[id]);
    }

    /// Waits until each of these nodes serves, votes and has the whole journal. Returns the leader, and the rest.
    #[track_caller]
    pub fn settle(&self, ids: &[u16]) -> (u16, Vec<u16>) {
        let mut leader = 0;
        wait_for(Ok(()), || {
            for id in ids {
                let status = status(&self[*id]).ok_or_else(|| format!("node {id} does not serve"))?;
                let selves = status["nodes"].as_array().unwrap().iter().filter(|node| node["id"] == *id);
                let state = |node: &Value| json!([node["role"] == "learner", node["reachable"], node["lag"]]);
                leader = status["leader"].as_u64().unwrap() as u16;
                if Vec::from_iter(selves.map(state)) != [json!([false, true, 0])] || !ids.contains(&leader) {
                    return Err(status.to_string());
                }
            }
            Ok(())
        });
        (leader, ids.iter().copied().filter(|id| *id != leader).collect())
    }

    /// Waits until the node turns its clients away, and returns what it tells them.
    #[track_caller]
    pub fn refusal(&self, id: u16) -> Value {
        let (api, mut reply) = (self[id].api(), None);
        wait_for(Some(503), || {
            reply = api.try_get("health/checks/ready-to-serve-clients");
            reply.as_ref().map(|reply| reply.status)
        });
        reply.unwrap().json
    }
}

fn status(node: &Endpoints) -> Option<Value> {
    node.api().try_get("cluster").filter(|reply| reply.status == 200).map(|reply| reply.json)
}

impl Index<u16> for Cluster {
    type Output = Process;

    fn index(&self, id: u16) -> &Process {
        &self.nodes[&id]
    }
}

impl IndexMut<u16> for Cluster {
    fn index_mut(&mut self, id: u16) -> &mut Process {
        self.nodes.get_mut(&id).unwrap()
    }
}
