//! The AMQP 0-9-1 front end.
//!
//! `socket` moves bytes and keeps time, with `inlet` and `timers`, and has a `login` checked. The rest does no I/O: `connection` takes
//! frames and events, and gives requests and frames.

mod channel;
mod connection;
mod content;
mod events;
mod fault;
mod handshake;
mod inlet;
mod label;
mod login;
mod position;
mod reply_to;
mod routine;
mod socket;
mod timers;
pub mod wire;

pub use socket::serve;
#[cfg(any(test, fuzzing))]
pub use {connection::Connection, connection::Phase};
