//! The AMQP client behind `publish`, `consume` and `bench`: one connection with one channel.

mod connection;
mod handshake;
mod inbox;
mod ledger;

pub use connection::Connection;
pub use handshake::Broker;
pub use inbox::{Delivery, Event, GARBLED, RESUMED, note_pause};
pub use ledger::Ledger;

use crate::model::ChannelNumber;

const CHANNEL: ChannelNumber = 1;
