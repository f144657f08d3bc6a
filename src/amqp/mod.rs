//! The AMQP 0-9-1 front end.
//!
//! `serve` runs a connection over its socket, and has a `login` checked. The rest does no I/O: `connection` takes
//! frames and events, and gives requests and frames.

mod channel;
mod connection;
mod content;
mod events;
mod fault;
mod handshake;
mod label;
mod login;
mod position;
mod reply_to;
mod routine;
mod serve;
pub mod wire;

pub use serve::serve;
#[cfg(any(test, fuzzing))]
pub use {connection::Connection, connection::Phase};
