//! Definitions in RabbitMQ's JSON: a whole file, and one user, policy or queue at a time.

mod fields;
mod file;
mod notes;
mod plan;
pub mod read;
#[cfg(test)]
mod tests;
pub mod write;

pub use fields::{Fields, Invalid};
pub use file::Unreadable;

/// The version of RabbitMQ whose JSON this is.
pub const RABBITMQ_VERSION: &str = "4.2.0";

/// The components of `parameters` that mean something here.
const OPERATOR_POLICY: &str = "operator_policy";
const VHOST_LIMITS: &str = "vhost-limits";

/// Queues and exchanges whose names start with this are made by a broker, and no import can declare them.
const RESERVED: &str = "amq.";
