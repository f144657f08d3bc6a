//! What an operator sees of a stream.

use std::collections::BTreeMap;

use super::cursor::Cursor;
use super::group::Group;
use super::partition::Partition;
use super::{MemberId, Stream};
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
            let indexes = members.iter().map(|who| MemberId::from(*who)).zip(0..).collect();
            let cursors = group.cursors.iter().zip(&self.partitions);
            GroupStatus {
                name: name.clone(),
                partitions: cursors.map(|(cursor, partition)| cursor.status(partition, &indexes)).collect(),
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
            last: self.last(),
            load: self.load,
            segments: self.segments.len(),
            arrivals: ends.map(|(first, last)| (first.oldest, last.newest)),
            copied_below: self.copied_below,
        }
    }
}

impl Cursor {
    fn status(&self, partition: &Partition, indexes: &BTreeMap<MemberId, usize>) -> CursorStatus {
        let offset = self.progress.offset().max(partition.first());
        CursorStatus {
            offset,
            lag: partition.next.0.saturating_sub(offset.0),
            unacked: self.unacked(),
            holder: self.held.and_then(|(holder, _)| indexes.get(&holder).copied()),
            member: self.owner.and_then(|owner| indexes.get(&owner.into()).copied()),
        }
    }
}
