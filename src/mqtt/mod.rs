//! The MQTT front end, for 3.1, 3.1.1 and 5. `proto-spec/mqtt.md` has the mapping.
//!
//! A *session* is a queue. Its subscriptions are that queue's bindings, and its unfinished exchanges of QoS 2 are the
//! queue's rows. Retained messages and wills are rows of the virtual host.
//!
//! `serve` takes a client through its `greeting` and to its end, with the `roll` of client ids and its `will`. The rest
//! does no I/O: `connection` takes packets and events, and gives requests and packets.

mod adoption;
mod codec;
mod connection;
mod content;
mod fault;
mod flights;
mod greeting;
mod inbound;
mod outbound;
mod retained;
mod roll;
mod serve;
mod session;
mod subscribing;
mod topic;
mod will;

pub use roll::Roll;
pub use serve::serve;

use crate::model::{ChannelNumber, Label};

/// For what needs no confirm. A refusal here may be survived, so the channel is opened again after each that could come.
const PLAIN: ChannelNumber = 1;
/// For consumers, and for the publishes and edits that are confirmed.
const SURE: ChannelNumber = 2;

/// For a request whose reply says nothing, and whose refusal ends the connection.
const ROUTINE: Label = Label(0);
/// For one whose refusal fails only the subscription in hand.
const TENTATIVE: Label = Label(1);
/// The same for the storing of a will.
const WILL: Label = Label(2);
/// Their replies are awaited.
const ACCEPTED: Label = Label(3);
const CONSUMING: Label = Label(4);
const CHANGED: Label = Label(5);
const RETAINED: Label = Label(6);
const CLOSED: Label = Label(7);
