//! Deliveries that have been read, and wait their turn.

use std::mem;

use super::Delivery;

const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Waiting {
    deliveries: Vec<Delivery>,
    bytes: usize,
}

impl Waiting {
    pub fn push(&mut self, delivery: Delivery) {
        self.bytes += delivery.properties.len() + delivery.body.len();
        self.deliveries.push(delivery);
    }

    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    /// The socket is left unread while it is.
    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub fn take(&mut self) -> Vec<Delivery> {
        mem::take(self).deliveries
    }
}
