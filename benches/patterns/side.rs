//! A broker under measurement, and the queues that a case borrows from it.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{process, thread};

use crate::broker::Broker;
use crate::client::{Argument, Client};

pub struct Side {
    address: SocketAddr,
    pub pid: Option<u32>,
    /// Unless this is the peer.
    pub broker: Option<Broker>,
}

impl Side {
    pub fn start(binary: &Path) -> Self {
        let broker = Broker::start(binary);
        Self { address: broker.address, pid: Some(broker.pid()), broker: Some(broker) }
    }

    pub fn peer(address: SocketAddr, pid: Option<u32>) -> Self {
        Self { address, pid, broker: None }
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address, 0)
    }

    /// A new durable queue.
    pub fn queue(&self, arguments: &[Argument]) -> Queue<'_> {
        static DECLARED: AtomicU32 = AtomicU32::new(0);
        let name = format!("patterns-{}-{}", process::id(), DECLARED.fetch_add(1, Ordering::Relaxed));
        let mut client = self.connect();
        client.declare(&name, arguments);
        client.sync();
        client.close();
        Queue { side: self, name }
    }
}

/// Is deleted when it is dropped, also by a case that fails, and on HutchMQ must be empty by then.
pub struct Queue<'a> {
    pub side: &'a Side,
    pub name: String,
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        let delete = || {
            let mut client = self.side.connect();
            let left = client.delete(&self.name);
            client.close();
            left
        };
        // On a thread of its own, since a second panic on this one would abort.
        let left = thread::scope(|scope| scope.spawn(delete).join().ok());
        // RabbitMQ may drop the last acks of a consumer that closes.
        assert!(
            thread::panicking() || left.is_some_and(|left| left == 0 || self.side.broker.is_none()),
            "{} did not end empty",
            self.name
        );
    }
}
