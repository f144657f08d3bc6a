//! The STOMP front end, for 1.0 to 1.2. `proto-spec/stomp.md` has the mapping.
//!
//! `serve` takes a client through its login. The rest does no I/O: `connection` takes frames and events, and gives
//! requests and frames.

mod arguments;
pub mod codec;
mod connection;
mod consuming;
mod content;
mod destination;
mod fault;
mod sending;
mod serve;

#[cfg(any(test, fuzzing))]
pub use connection::{Connection, Terms};
pub use serve::serve;

use crate::model::ChannelNumber;

/// For all but the publishes of transactions, each of which has a channel of its own.
const MAIN: ChannelNumber = 1;
