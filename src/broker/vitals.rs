//! What the driver knows of the process and its disk, for operators to see.

use std::fs;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use super::blocking;
use super::latency::Histogram;
use crate::model::NodeNumber;

pub struct Vitals {
    pub started: Instant,
    /// In bytes, as of the last sample. Any call to the engine brings them up to date.
    pub used_memory: AtomicU64,
    pub free_disk: AtomicU64,
    /// Of each sync of the journal, with the write that it finishes.
    pub sync: Histogram,
    /// Of each batch that needs a sync, from the turn that made it to the turn that hears of its commit.
    pub confirm: Histogram,
}

impl Vitals {
    pub(super) fn new() -> Self {
        let (used_memory, free_disk, sync, confirm) = Default::default();
        Self { started: Instant::now(), used_memory, free_disk, sync, confirm }
    }
}

/// It takes a while, since each connection is one.
pub async fn open_files() -> usize {
    blocking(|| fs::read_dir("/proc/self/fd").map_or(0, Iterator::count)).await
}

static NAME: OnceLock<String> = OnceLock::new();

/// This process's, in the form of RabbitMQ's names for nodes.
pub fn node_name() -> &'static str {
    NAME.get_or_init(|| format!("hutchmq@{}", rustix::system::uname().nodename().to_string_lossy()))
}

/// What every node of a cluster calls the one at this address.
pub fn member_name(number: NodeNumber, address: &str) -> String {
    format!("hutchmq-{number}@{}", address.rsplit_once(':').map_or(address, |(host, _)| host))
}

/// Makes that this process's name.
pub(super) fn take_member_name(number: NodeNumber, address: &str) {
    NAME.get_or_init(|| member_name(number, address));
}
