//! The AMQP 0-9-1 front end.
//!
//! `socket` moves bytes and keeps time. The rest does no I/O: `connection` takes frames and events, and
//! gives requests and frames.

mod channel;
mod connection;
mod content;
mod events;
mod fault;
mod handshake;
mod label;
mod reply_to;
mod socket;
pub mod wire;

pub use socket::serve;
