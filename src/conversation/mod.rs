//! What AMQP, MQTT and STOMP share: a socket that is read within the broker's budget, its time limits, and WebSocket.
//!
//! A protocol is a [`Conversation`], which does no I/O. It takes bytes and events, and gives requests and bytes.

mod inlet;
mod outlet;
mod requests;
mod socket;
mod timers;
mod visitor;
mod websocket;

use bytes::BytesMut;
pub use outlet::Outlet;
pub use requests::Requests;
pub use socket::{Socket, note_end};
pub use timers::Pace;
pub use visitor::{Greeter, MAX_GREETING, Visitor};

use crate::model::{Alarm, Event, Peer, Rope};

pub trait Conversation {
    fn peer(&self) -> &Peer;
    fn pace(&self) -> Pace;
    /// Whether it has more to ask of the engine, or to hear from it.
    fn is_open(&self) -> bool;

    /// Takes the whole frames from `input`. Returns whether any was more than a heartbeat.
    fn handle_input(&mut self, input: &mut BytesMut) -> bool;
    fn handle_events(&mut self, events: Vec<Event>);
    fn handle_stop(&mut self);
    /// The client is about to be dropped. What is written now may still reach it.
    fn handle_timeout(&mut self, _why: &str) {}

    fn requests(&mut self) -> &mut Requests;
    fn output(&mut self) -> &mut Rope;
    /// Writes something that the client must ignore, if the protocol has such a thing.
    fn beat(&mut self);

    /// Whether the client's publishes wait for disk or memory.
    fn is_blocked(&self) -> bool;
    /// Says during which alarm, if any, there is no room to read the rest of the client's message.
    fn starve(&mut self, alarm: Option<Alarm>);

    /// For a protocol that takes a message from the input in parts: the memory of those that it has, and whether any
    /// are missing.
    fn unfinished(&self) -> usize {
        0
    }

    fn is_mid_message(&self) -> bool {
        false
    }

    /// Whether it leaves its input where it is until the engine has answered.
    fn is_paused(&self) -> bool {
        false
    }

    /// All output has been written. Writes what it has held back, if it can, and returns the weight of the deliveries
    /// that it still holds.
    fn resume(&mut self) -> usize {
        0
    }
}
