//! Starting to read a stream, and changing a consumer group. Either may have to find offsets on disk first.

use std::collections::BTreeMap;

use super::Origin;
use super::streams::halves;
use crate::engine::Engine;
use crate::engine::arguments::Arguments;
use crate::engine::delivery::ConsumerRef;
use crate::engine::stream::{Located, MAX_CURSORS, Reading, Stream};
use crate::model::{
    AT_ONCE, Call, ConnectionId, GroupChange, Index, LaneId, Name, PartitionNumber, QueueId, Refusal, Reply,
    Search, Sequence, Start, TableBuf, Timestamp,
};

/// Where to start, in one partition or in each.
type Wish = (Start, Option<PartitionNumber>);
type Offsets = Vec<(PartitionNumber, Sequence)>;

/// What the call that a connection waits with has asked of the disk.
pub struct Searches {
    /// When it first asked, which is what an interval counts back from.
    began: Timestamp,
    found: BTreeMap<LaneId, (Timestamp, Option<Sequence>)>,
}

impl Engine {
    /// Returns whether a call on stream `id` must wait for offsets.
    pub(super) fn awaits_offsets(&mut self, by: ConnectionId, id: QueueId, call: &Call) -> bool {
        let start = match call {
            Call::ChangeGroup { change: GroupChange::Reset { to, partition }, .. } => Some((*to, *partition)),
            Call::Subscribe(subscription) => self
                .reading(id, &subscription.arguments)
                .ok()
                .flatten()
                .and_then(|reading| self.start_for(id, &reading)),
            _ => None,
        };
        start.is_some_and(|start| self.offsets(by, id, start).is_none())
    }

    /// The offsets that are not known yet are asked for.
    fn offsets(&mut self, by: ConnectionId, id: QueueId, (start, only): Wish) -> Option<Offsets> {
        let searches =
            self.searches.entry(by).or_insert(Searches { began: self.now, found: BTreeMap::new() });
        let partitions = (0..).zip(&self.streams.get(&id)?.partitions);
        let offsets = partitions.filter(|(number, _)| only.is_none_or(|only| only == *number)).map(
            |(number, partition)| {
                let offset = match partition.locate(start, searches.began, by, &self.storage) {
                    Located::Known(offset) => Some(offset),
                    Located::OnDisk(search, read) => {
                        let ask = || {
                            self.storage.reads.want(read);
                            (search.time, None)
                        };
                        searches.found.entry(search.lane).or_insert_with(ask).1
                    }
                };
                offset.map(|offset| (number, offset))
            },
        );
        offsets.collect::<Vec<_>>().into_iter().collect()
    }

    /// A search has been answered, or with no offset, its segment has gone and it must be made again.
    pub(in crate::engine) fn searched(
        &mut self,
        Search { by, lane, time }: Search,
        offset: Option<Sequence>,
    ) {
        let Some(Searches { found, .. }) = self.searches.get_mut(&by) else { return };
        if found.get(&lane) == Some(&(time, None)) {
            found.remove(&lane);
            found.extend(offset.map(|offset| (lane, (time, Some(offset)))));
        }
    }

    /// What a consumer asks of queue `id`, if that is a stream.
    fn reading(&self, id: QueueId, arguments: &TableBuf) -> Result<Option<Reading>, Refusal> {
        let parse = |stream: &Stream| {
            Reading::parse(&Arguments::new(self.queues[&id].resource(), arguments), stream.partitions.len())
        };
        self.streams.get(&id).map(|stream| parse(stream)).transpose()
    }

    /// None if its group has offsets already.
    fn start_for(&self, id: QueueId, reading: &Reading) -> Option<Wish> {
        reading
            .group
            .as_ref()
            .is_none_or(|name| !self.streams[&id].has_group(name))
            .then_some((reading.start, reading.only()))
    }

    /// Checks that a consumer with these arguments may read queue `id`, if that is a stream.
    pub(super) fn check_reading(
        &self,
        id: QueueId,
        arguments: &TableBuf,
    ) -> Result<Option<Reading>, Refusal> {
        let Some(reading) = self.reading(id, arguments)? else { return Ok(None) };
        match &reading.group {
            _ if self.start_for(id, &reading).is_some() => {
                self.admit_group(id, reading.group.is_some(), reading.only().is_none())?
            }
            Some(name) if !self.streams[&id].agrees_with(&reading) => {
                return Err(Refusal::OtherFilter(self.queues[&id].resource(), name.clone()));
            }
            _ => {}
        }
        Ok(Some(reading))
    }

    fn admit_group(&self, id: QueueId, is_named: bool, is_wide: bool) -> Result<(), Refusal> {
        if let Some(alarm) = self.storage.alarms.exhausted(is_named) {
            return Err(Refusal::Exhausted(alarm));
        }
        self.check_cursors(id, self.streams[&id].partitions.len(), is_wide.into())
    }

    pub(super) fn check_cursors(
        &self,
        id: QueueId,
        partitions: usize,
        more_groups: usize,
    ) -> Result<(), Refusal> {
        match self.streams[&id].has_cursors_for(partitions, more_groups) {
            true => Ok(()),
            false => {
                Err(Refusal::TooManyCursors { resource: self.queues[&id].resource(), limit: MAX_CURSORS })
            }
        }
    }

    /// Makes a new consumer a member. It may know of that once the returned index has committed, from when on no
    /// crash lets its group start elsewhere.
    pub(super) fn join_stream(&mut self, id: QueueId, who: ConsumerRef, reading: Reading) -> Index {
        let starts = self.start_for(id, &reading).map(|start| self.found_offsets(who.connection, id, start));
        let is_named = reading.group.is_some();
        if is_named && starts.is_some() {
            self.storage.journal.note_definition();
        }
        let (queue, stream) =
            halves(&mut self.queues, &mut self.streams, id).expect("the stream was just looked up");
        self.effort += stream.partitions.len();
        stream.join(who, reading, starts.unwrap_or_default(), &mut queue.consumers, &mut self.storage);
        if is_named { self.storage.journal.defined_at } else { AT_ONCE }
    }

    fn found_offsets(&mut self, by: ConnectionId, id: QueueId, wish: Wish) -> Offsets {
        self.offsets(by, id, wish).expect("the call has waited for them")
    }

    /// The reply waits for the returned index.
    pub(super) fn change_group(
        &mut self,
        origin: Origin,
        name: &Name,
        group: &Name,
        change: GroupChange,
    ) -> Result<(Reply, Index), Refusal> {
        let id = self.accessible_queue(origin.connection, name)?;
        let resource = self.queues[&id].resource();
        let Some(stream) = self.streams.get(&id) else { return Err(Refusal::NotAStream(resource)) };
        let (count, created) = (stream.partitions.len(), !stream.has_group(group));
        match change {
            _ if stream.is_in_use(group) => return Err(Refusal::GroupInUse(resource, group.clone())),
            GroupChange::Delete if created => return Err(Refusal::NoSuchGroup(resource, group.clone())),
            GroupChange::Delete => self
                .streams
                .get_mut(&id)
                .into_iter()
                .for_each(|stream| stream.disband(group, &mut self.storage)),
            GroupChange::Reset { partition: Some(number), .. } if usize::from(number) >= count => {
                return Err(Refusal::NoSuchPartition { resource, value: number.to_string(), count });
            }
            GroupChange::Reset { to, partition } => {
                if created {
                    self.admit_group(id, true, true)?;
                }
                let offsets = self.found_offsets(origin.connection, id, (to, partition));
                let stream = self.streams.get_mut(&id).expect("the stream was just looked up");
                offsets
                    .into_iter()
                    .for_each(|(number, offset)| stream.reset(group, number, offset, &mut self.storage));
            }
        }
        self.effort += count;
        Ok((Reply::Put { created }, self.storage.journal.note_definition()))
    }
}
