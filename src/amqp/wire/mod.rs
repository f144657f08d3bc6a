//! AMQP 0-9-1 as bytes: frames, methods and reply codes, for the server and the command line's client.
//!
//! `proto-spec/` describes the same in words.

mod codec;
mod field;
mod frame;
mod method;
mod reply;
#[cfg(test)]
mod tests;

pub use codec::*;
pub use frame::*;
pub use method::*;
pub use reply::*;

/// What a client sends first, and what the server answers to anything else.
pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";
