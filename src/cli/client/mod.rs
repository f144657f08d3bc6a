//! The AMQP client behind `publish` and `consume`: one connection with one channel.

mod connection;
mod handshake;
mod inbox;

pub use connection::Connection;
pub use handshake::Broker;
pub use inbox::{Delivery, Event};

use crate::model::ChannelNumber;

const CHANNEL: ChannelNumber = 1;
