//! The AMQP client behind `publish`, `consume`, `bench` and `migrate`: one connection with one channel.

mod broker;
mod connection;
mod handshake;
mod inbox;
mod ledger;
mod waiting;

pub use broker::{AMQP, Broker};
pub use connection::Connection;
pub use handshake::Dialer;
pub use inbox::{Delivery, Event, GARBLED, RESUMED, note_pause};
pub use ledger::Ledger;
pub use waiting::Waiting;

use crate::model::ChannelNumber;

const CHANNEL: ChannelNumber = 1;
