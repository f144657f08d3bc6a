//! What nodes say to each other. `docs/cluster.md` has the protocol.

mod answer;
mod greeting;
mod peer;
mod snapshot;
mod wire;

pub use greeting::{Identity, Purpose};
pub use peer::Peers;
#[cfg(test)]
pub use snapshot::{receive_snapshot, send_snapshot};
pub use wire::{MAX_BATCH, MAX_NOTE, receive, send};
