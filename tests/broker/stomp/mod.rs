//! STOMP, a frame at a time.

mod connecting;
mod consuming;
mod destinations;
mod errors;
mod frames;
mod transactions;

use crate::support::stomp::*;
use crate::support::{Broker, Wire};

fn start() -> (Broker, Stomp) {
    let broker = Broker::with_all_protocols(&[]);
    let client = Stomp::open(broker.stomp());
    (broker, client)
}
