//! A small store with a bit of everything in it, and a broker that puts all of a store to use.

use std::path::PathBuf;
use std::time::Duration;

use crate::broker::tests::rig::{Rig, Spec, TINY, dead_letters_to, persistent};
use crate::engine::Limits;
use crate::model::{Call, Control, Subscription, TableBuf, Timestamp, Value};
use crate::store::StoreError;
use crate::store::memory::Memory;

const QUEUES: [&str; 4] = ["plain", "ranked", "late", "dead"];

/// A store as a kill would leave it.
pub struct Stock {
    disk: Memory,
    now: Timestamp,
}

/// A broker whose messages are all in one run. The last of them has this padding.
pub fn with_a_run(padding: usize) -> Rig {
    let mut rig = Rig::new(Limits::default());
    rig.declare("dead", []);
    rig.declare("plain", []);
    rig.declare("ranked", [("x-max-priority", Value::I64(2))].into_iter().chain(dead_letters_to("dead")));
    rig.bind("amq.fanout", "plain");
    rig.bind("amq.fanout", "ranked");
    for number in 0..8 {
        let ttl = (number % 3 > 0).then_some(1000 * u64::from(number));
        rig.publish("amq.fanout", Spec { priority: number as u8 % 2, ttl, ..persistent(number) });
    }
    rig.publish("amq.fanout", Spec { padding, ..persistent(8) });
    rig.restart(0)
}

impl Stock {
    pub fn of(mut rig: Rig) -> Self {
        rig.finish();
        Self { disk: rig.disk.copy(), now: rig.now }
    }

    fn newest(&self, extension: &str) -> PathBuf {
        self.disk.files(extension).pop().unwrap()
    }

    pub fn read(&self, extension: &str) -> Vec<u8> {
        self.disk.read(&self.newest(extension))
    }

    /// Starts on a copy in which the newest file of a kind has these bytes, lets some messages expire, takes
    /// the rest, and starts once more. Returns how many messages were delivered.
    pub fn serve_with(&self, extension: &str, bytes: &[u8]) -> Result<usize, StoreError> {
        let disk = self.disk.copy();
        disk.replace(&self.newest(extension), bytes);
        let mut rig = Rig::open(disk, self.now + Duration::from_millis(4500), TINY)?;
        rig.try_finish()?;
        for (channel, queue) in (2..).zip(QUEUES) {
            let (queue, tag, arguments) = (queue.into(), queue.into(), TableBuf::default());
            let (no_ack, exclusive, creates_queue) = (true, false, false);
            rig.send(channel, Control::OpenChannel);
            rig.send(
                channel,
                Call::Subscribe(Subscription { queue, tag, no_ack, exclusive, creates_queue, arguments }),
            );
            rig.try_finish()?;
        }
        let delivered = rig.deliveries().len();
        rig.try_kill(|_, _| {})?.try_finish()?;
        Ok(delivered)
    }
}
