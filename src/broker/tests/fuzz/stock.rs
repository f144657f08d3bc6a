//! A small store with a bit of everything in it, and a broker that puts all of a store to use.

use std::path::PathBuf;
use std::time::Duration;

use crate::broker::tests::rig::{Rig, Spec, TINY, dead_letters_to, persistent};
use crate::engine::Buffers;
use crate::model::*;
use crate::store::StoreError;
use crate::store::memory::Memory;

const QUEUES: [&str; 4] = ["plain", "ranked", "late", "dead"];
pub const STREAM: &str = "stream";

/// A store as a kill would leave it.
pub struct Stock {
    disk: Memory,
    now: Timestamp,
}

/// A broker whose messages are all in one run. The last of them has this padding.
pub fn with_a_run(padding: usize) -> Rig {
    let mut rig = Rig::new(Buffers::default());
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

/// A broker with a compacted stream, whose messages are in one segment. They have come 100 ms apart.
pub fn with_a_segment() -> Rig {
    let mut rig = Rig::new(Buffers::default());
    rig.declare(STREAM, [(QUEUE_TYPE, Value::text("stream")), (COMPACT, Value::Bool(true))]);
    for number in 0..8 {
        rig.publish_with(STREAM, persistent(number), None, &[(MESSAGE_KEY, Value::U32(number % 2))]);
        rig.pass(100);
    }
    rig.restart(0)
}

/// Subscribes to a queue without acks, or with an argument, to a stream.
pub fn subscribe(rig: &mut Rig, channel: ChannelNumber, queue: &str, argument: Option<(&str, &str)>) {
    let arguments = argument.map(|(name, text)| (name, Value::text(text))).into_iter().collect();
    let (queue, tag) = (queue.into(), queue.into());
    let (no_ack, exclusive, creates_queue) = (argument.is_none(), false, false);
    rig.send(channel, Control::OpenChannel);
    rig.send(channel, Control::SetPrefetch { count: 100, scope: PrefetchScope::NewConsumers });
    rig.send(
        channel,
        Call::Subscribe(Subscription { queue, tag, no_ack, exclusive, creates_queue, arguments }),
    );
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
    /// the rest, has the stream compacted, and starts once more. Returns how many messages were delivered.
    pub fn serve_with(&self, extension: &str, bytes: &[u8]) -> Result<usize, StoreError> {
        let disk = self.disk.copy();
        disk.replace(&self.newest(extension), bytes);
        let mut rig = Rig::open(disk, self.now + Duration::from_millis(4500), TINY)?;
        rig.try_finish()?;
        let readers = [(STREAM_OFFSET, "first"), (STREAM_OFFSET, "5s"), (CONSUMER_GROUP, "group")];
        let takers =
            QUEUES.map(|queue| (queue, None)).into_iter().chain(readers.map(|one| (STREAM, Some(one))));
        for (channel, (queue, argument)) in (2..).zip(takers) {
            subscribe(&mut rig, channel, queue, argument);
            rig.try_finish()?;
        }
        let count = |event: &Event| match &event.kind {
            EventKind::Streamed(streamed) => streamed.portion.messages.len(),
            other => matches!(other, EventKind::Delivered { .. }).into(),
        };
        let delivered = rig.events.iter().map(count).sum();
        // A compaction falls due, and then the checkpoints before and after it.
        for seconds in [60, 2, 2] {
            rig.now = rig.now + Duration::from_secs(seconds);
            rig.try_finish()?;
        }
        rig.try_kill(|_, _| {})?.try_finish()?;
        Ok(delivered)
    }
}
