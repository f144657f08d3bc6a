//! Every limit that can be set. `docs/limits.md` says what happens past each.

use std::time::Duration;

use crate::engine::{self, Quotas};
use crate::model::MAX_BODY;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub buffers: engine::Buffers,
    pub quotas: Quotas,
    /// What all connections together have read and the engine has not yet served.
    pub intake: usize,
    /// The journal that a node keeps for others that are behind.
    pub catch_up: usize,

    pub connections: usize,
    pub channels: usize,
    pub frame: usize,
    pub message: usize,
    /// The bodies on their way in on one connection, by the sizes that they announce.
    pub unfinished: usize,

    pub http_connections: usize,
    pub http_head: usize,
    pub http_body: usize,
    /// The body of an import.
    pub definitions: usize,

    pub handshake: Duration,
    pub heartbeat: Duration,
    /// Zero is no limit.
    pub mqtt_keep_alive: Duration,
    pub keepalive: Duration,
    pub stall: Duration,
    pub close: Duration,
    pub http_timeout: Duration,
}

impl Limits {
    /// The defaults for a process that may take this much memory.
    pub fn within(memory: usize) -> Self {
        let part = |usual: usize, one_in: usize| usual.min(memory / one_in);
        let (mut buffers, mut quotas) = (engine::Buffers::default(), Quotas { memory, ..Quotas::default() });
        buffers.write_buffer = part(buffers.write_buffer, 16);
        buffers.cache = part(buffers.cache, 16);
        buffers.uncommitted = part(buffers.uncommitted, 32);
        quotas.transactions = part(quotas.transactions, 8);
        quotas.rows = part(quotas.rows, 8);
        quotas.unread_replies = part(quotas.unread_replies, 64);
        quotas.unacked = part(quotas.unacked, 1 << 10);
        Self {
            buffers,
            quotas,
            intake: part(512 << 20, 16),
            catch_up: 256 << 20,
            connections: part(100_000, 12 << 10),
            channels: 2047,
            frame: 128 << 10,
            message: part(MAX_BODY, 16),
            unfinished: part(512 << 20, 16),
            http_connections: part(1000, 2 << 20),
            http_head: 64 << 10,
            http_body: part(2 << 20, 1 << 10),
            definitions: part(256 << 20, 16),
            handshake: Duration::from_secs(10),
            heartbeat: Duration::from_secs(60),
            mqtt_keep_alive: Duration::ZERO,
            keepalive: Duration::from_secs(120),
            stall: Duration::from_secs(60),
            close: Duration::from_secs(3),
            http_timeout: Duration::from_secs(30),
        }
    }
}
