//! The ways into a stream beside a routed publish, and what such a publish is checked for.

use crate::engine::Engine;
use crate::engine::storage::Storage;
use crate::engine::stream::{Partition, named_partition};
use crate::model::{
    Index, Message, QueueId, Queued, Refusal, STREAM_GAP, STREAM_OFFSET, STREAM_PARTITION, Sequence,
    TableBuf, Timestamp, Value,
};

impl Engine {
    /// Checks that the streams of the current route have the partition that a client's message names.
    #[inline]
    pub(super) fn check_partition(&self, message: &Message) -> Result<(), Refusal> {
        let streams = self.route.iter().filter_map(|id| Some((self.streams.get(id)?.partitions.len(), id)));
        let Some((count, id)) = streams.min() else { return Ok(()) };
        match message.headers().get(STREAM_PARTITION) {
            Some(value) if named_partition(value, count).is_none() => Err(Refusal::NoSuchPartition {
                resource: self.queues[id].resource(),
                value: value.to_string(),
                count,
            }),
            _ => Ok(()),
        }
    }

    /// Deals with a diverted publish if it says where it stands in another broker's stream, and the current route is
    /// a stream. It is safe once the returned index has committed, even if it has been copied before.
    pub(super) fn copy_to_stream(&mut self, message: &Message) -> Option<Index> {
        let id = *self.route.first()?;
        let (stream, headers) = (self.streams.get_mut(&id)?, message.headers());
        let number = named_partition(headers.get(STREAM_PARTITION)?, stream.partitions.len())?;
        let offset = u64::try_from(headers.get(STREAM_OFFSET)?.as_integer()?).ok();
        // Half of the offsets are left for what follows.
        let offset = offset.filter(|offset| *offset < Sequence::LAST.0 / 2).map(Sequence)?;
        let is_gap = headers.get(STREAM_GAP) == Some(Value::Bool(true));
        if !stream.partitions[number].admit_copy(offset, is_gap, &mut self.storage) {
            return Some(self.storage.journal.sync());
        }
        let is_its_own =
            |(key, _): &(&[u8], _)| ![STREAM_PARTITION, STREAM_OFFSET].map(str::as_bytes).contains(key);
        let message = message.with_headers(TableBuf::from_iter(headers.iter().filter(is_its_own)).as_table());
        let partition = stream.prepare_at(number, &message, self.now, &mut self.storage);
        let safe_at = append(partition, message, self.now, &mut self.storage);
        self.queues.get_mut(&id)?.incoming.add(0, 1, self.now);
        Some(safe_at)
    }

    /// Adds a message that joins nothing else to a stream. It is safe once the returned index has committed.
    pub(super) fn append_to_stream(&mut self, id: QueueId, message: Message) -> Index {
        let stream = self.streams.get_mut(&id).expect("the stream was just looked up");
        append(
            stream.prepare_for(&message, self.now, &mut self.storage),
            message,
            self.now,
            &mut self.storage,
        )
    }
}

fn append(partition: &mut Partition, message: Message, arrived: Timestamp, storage: &mut Storage) -> Index {
    storage.admit(&message, 1);
    let queued = Queued { message, arrived };
    let safe_at = storage.journal.enqueue(&[partition.back()], &queued);
    partition.push(queued, storage);
    safe_at
}
