//! Many consumers, each on a connection of its own, served by one thread.

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};

use crate::client::{Consumer, Delivery};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Crowd {
    pub members: Vec<Consumer>,
    epoll: OwnedFd,
    events: Vec<Event>,
}

impl Crowd {
    pub fn new(members: Vec<Consumer>) -> Self {
        let epoll = epoll::create(CreateFlags::CLOEXEC).unwrap();
        for (index, member) in (0..).zip(&members) {
            epoll::add(&epoll, &member.client.wire, EventData::new_u64(index), EventFlags::IN).unwrap();
        }
        Self { events: Vec::with_capacity(members.len()), members, epoll }
    }

    /// Waits for deliveries, which must be on their way.
    pub fn serve(&mut self, each: impl FnMut(usize, Delivery)) {
        self.serve_within(PATIENCE, each);
        assert!(!self.events.is_empty(), "a message did not arrive");
    }

    /// Acks each delivery that is there, or that comes first, and shows it with the index of its member.
    pub fn serve_within(&mut self, wait: Duration, mut each: impl FnMut(usize, Delivery)) {
        self.events.clear();
        let wait = Timespec::try_from(wait).unwrap();
        epoll::wait(&self.epoll, spare_capacity(&mut self.events), Some(&wait)).unwrap();
        for index in self.events.iter().map(|event| event.data.u64() as usize) {
            let member = &mut self.members[index];
            loop {
                let delivery = member.hold();
                member.ack(delivery);
                each(index, delivery);
                if !member.client.wire.has_input() {
                    break member.client.wire.flush();
                }
            }
        }
    }
}
