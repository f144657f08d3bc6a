//! Definitions in RabbitMQ's JSON: a whole file, and one user, policy or queue at a time.

mod export;
mod fields;
mod file;
mod import;
mod mirroring;
mod notes;
mod plan;
pub mod read;
#[cfg(test)]
mod tests;
pub mod write;

pub use export::export;
pub use fields::{Fields, Invalid};
pub use import::{ImportError, Options, import};

use crate::model::{QueueDefinition, RESERVED};

/// The global parameter that tells one installation from all others, and so never travels.
pub const CLUSTER_ID: &str = "internal_cluster_id";

/// The components of `parameters` that mean something here.
const OPERATOR_POLICY: &str = "operator_policy";
const VHOST_LIMITS: &str = "vhost-limits";

fn is_built_in(exchange: &str) -> bool {
    exchange.is_empty() || exchange.starts_with(RESERVED)
}

/// Its client gets a new name when it connects again, so an imported one would fill with nobody to read it.
fn is_temporary(queue: &QueueDefinition) -> bool {
    queue.name.starts_with(RESERVED) && (queue.auto_delete || !queue.durable)
}
