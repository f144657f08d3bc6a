//! How much of the broker its clients may take.

use crate::model::Refusal;

pub const MEMORY_HIGH_PERCENT: u64 = 80;

/// `docs/limits.md` says what happens past each of these. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Quotas {
    /// The memory of the whole process, and what publishers must leave of the disk.
    pub memory: usize,
    pub min_free_disk: usize,

    pub queues: usize,
    pub exchanges: usize,
    pub bindings: usize,
    pub entities: usize,
    /// The rows of all virtual hosts.
    pub rows: usize,

    /// For each queue: the messages that rest, those that wait for their key, and the ids that it remembers.
    pub retrying: usize,
    pub behind_keys: usize,
    pub ids: usize,

    /// The rest are for each connection.
    pub consumers: usize,
    pub unacked: usize,
    pub transactions: usize,
    /// Consumers wait while this much of their deliveries has not reached the socket's buffer.
    pub unread_deliveries: usize,
    /// A client that leaves this much of its answers unread gets no more requests served.
    pub unread_replies: usize,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            memory: usize::MAX,
            min_free_disk: 256 << 20,
            queues: 1_000_000,
            exchanges: 1_000_000,
            bindings: 10_000_000,
            entities: 1_000_000,
            rows: 1 << 30,
            retrying: 1_000_000,
            behind_keys: 50_000_000,
            ids: 10_000_000,
            consumers: 10_000,
            unacked: 4_000_000,
            transactions: 256 << 20,
            unread_deliveries: 1 << 20,
            unread_replies: 16 << 20,
        }
    }
}

impl Quotas {
    /// The memory in use from which publishers wait.
    pub fn memory_watermark(&self) -> u64 {
        self.memory as u64 / 100 * MEMORY_HIGH_PERCENT
    }
}

/// Checks that there may be one more of something than the `count` there are.
pub fn one_more(count: usize, limit: usize, setting: &'static str) -> Result<(), Refusal> {
    if count < limit { Ok(()) } else { Err(Refusal::LimitReached { setting, limit }) }
}
