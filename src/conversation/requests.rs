//! The requests of a connection that the engine has yet to be given.

use std::mem;

use crate::model::{ChannelNumber, Command, DeliveryTag, Label, Request};

/// The most acks in one request.
const MAX_ACKS: u64 = 256;

#[derive(Default)]
pub struct Requests {
    list: Vec<Request>,
    /// The bytes that they refer to.
    size: usize,
}

impl Requests {
    #[inline]
    pub fn push(&mut self, request: Request, size: usize) {
        self.list.push(request);
        self.size += size;
    }

    /// For one that refers to next to nothing.
    pub fn ask(&mut self, channel: ChannelNumber, label: Label, command: impl Into<Command>) {
        self.push(Request::new(channel, label, command), 0);
    }

    /// Acks with consecutive tags become one request. `tag` is not the largest number.
    #[inline]
    pub fn ack(&mut self, on: ChannelNumber, label: Label, tag: DeliveryTag) {
        match self.list.last_mut() {
            Some(Request { channel, command: Command::Ack(tags), .. })
                if *channel == on && tags.end == tag && tag.0 - tags.start.0 < MAX_ACKS =>
            {
                tags.end = tag + 1;
            }
            _ => self.ask(on, label, Command::Ack(tag..tag + 1)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// With about how much memory they take.
    pub fn take(&mut self) -> (Vec<Request>, usize) {
        let Self { list, size } = mem::take(self);
        let size = size + list.capacity() * size_of::<Request>();
        (list, size)
    }
}
