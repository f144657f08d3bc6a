//! What an operator sees of a stream.

use super::Stream;
use super::cursor::Cursor;
use super::group::Group;
use super::partition::Partition;
use crate::engine::delivery::ConsumerRef;
use crate::model::{CursorStatus, GroupStatus, MemberStatus, Name, PartitionStatus, StreamStatus};

impl Stream {
    pub fn status(
        &self,
        name: Name,
        consumers: usize,
        describe: impl Fn(ConsumerRef) -> MemberStatus,
    ) -> StreamStatus {
        let group = |(name, group): (&Name, &Group)| {
            let mut members: Vec<_> = group.members().collect();
            members.sort_unstable();
            let cursors = group.cursors.iter().zip(&self.partitions);
            GroupStatus {
                name: name.clone(),
                partitions: cursors.map(|(cursor, partition)| cursor.status(partition, &members)).collect(),
                members: members.into_iter().map(&describe).collect(),
            }
        };
        StreamStatus {
            name,
            consumers,
            partitions: self.partitions.iter().map(Partition::status).collect(),
            groups: self.names.iter().map(|(name, id)| group((name, &self.groups[id]))).collect(),
        }
    }
}

impl Partition {
    fn status(&self) -> PartitionStatus {
        let ends = self.segments.front().zip(self.segments.back());
        PartitionStatus {
            offsets: self.first()..self.next,
            load: self.load,
            segments: self.segments.len(),
            arrivals: ends.map(|(first, last)| (first.oldest, last.newest)),
            copied_below: self.copied_below,
        }
    }
}

impl Cursor {
    fn status(&self, partition: &Partition, members: &[ConsumerRef]) -> CursorStatus {
        let offset = self.progress.offset().max(partition.first());
        CursorStatus {
            offset,
            lag: partition.next.0.saturating_sub(offset.0),
            unacked: self.unacked(),
            member: self.owner.and_then(|owner| members.binary_search(&owner).ok()),
        }
    }
}
