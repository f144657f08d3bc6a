//! Judging what a broker reports when it has nothing left to do: by then, all that should happen has.

use std::time::Duration;

use super::super::act::{Filter, GROUPS};
use super::super::plan::{Plan, QUEUE, Stream};
use super::log::{Entry, RETENTION_STEPS};
use super::{Cursor, Log, Model};
use crate::model::{GroupStatus, Load, PartitionStatus, StreamStatus};

/// A sync follows an ack within this time.
const ACKS_SYNC_WITHIN: Duration = Duration::from_millis(100);

fn load<'a>(entries: impl Iterator<Item = &'a Entry>) -> Load {
    entries
        .fold(Load::default(), |load, entry| Load { count: load.count + 1, bytes: load.bytes + entry.size })
}

impl Model<'_> {
    /// With the number of `files`, the broker waits for no time either.
    pub(super) fn inspect(&mut self, statuses: &[StreamStatus], files: Option<usize>) {
        let streams: Vec<Stream> = statuses.iter().map(|status| status.name.parse().unwrap()).collect();
        assert!(self.state.keys().filter(|stream| **stream != QUEUE).eq(&streams), "{streams:?} are listed");
        for (stream, StreamStatus { partitions, groups, .. }) in streams.into_iter().zip(statuses) {
            let (stored, plan) = (&self.state[&stream], &self.mix.streams[stream]);
            assert_eq!((partitions.len(), groups.len()), (stored.logs.len(), stored.groups.len()));
            for (status, log) in partitions.iter().zip(&stored.logs) {
                self.inspect_partition(status, log, plan, files.is_some());
            }
            groups.iter().for_each(|status| self.inspect_group(stream, status));
        }
        for (tag, consumer) in &self.consumers {
            if consumer.is_subscribed && consumer.reader.group.is_none() {
                (0..self.state[&consumer.reader.stream].logs.len())
                    .filter(|number| {
                        consumer.reader.partition.is_none_or(|only| usize::from(only) == *number)
                    })
                    .for_each(|partition| self.check_is_served(*tag, partition));
            }
        }
        let segments = statuses.iter().flat_map(|status| &status.partitions).map(|it| it.segments).sum();
        assert!(files <= Some(segments), "{files:?} files are kept for {segments} segments");
        let synced = self.settlements.iter().rfind(|(time, _)| *time + ACKS_SYNC_WITHIN <= self.now);
        self.promise(synced.map_or(0, |(_, moment)| *moment));
        self.is_compacted |= files.is_some();
        self.note("inspections", 1);
    }

    fn inspect_partition(&self, status: &PartitionStatus, log: &Log, plan: &Plan, is_final: bool) {
        let first = status.offsets.start.0 as usize;
        assert_eq!(status.offsets.end.0 as usize, log.end(), "the next offset is wrong");
        let lost = log.owed(0..first, Filter::All, plan, self.now).next();
        assert_eq!(lost, None, "a message is dropped too soon: {status:?}");

        let retained = &log.0[first..];
        if let Some((age, oldest)) = plan.max_age.zip(retained.first()) {
            assert!(self.now.since(oldest.arrived) <= age + age / RETENTION_STEPS, "too old: {status:?}");
        }
        if let Some(most) = plan.max_bytes {
            assert!(status.load.bytes <= most || status.load.count == 1, "too large: {status:?}");
        }
        if plan.tombstone_ttl.is_none() {
            assert_eq!(status.load, load(retained.iter()), "the load is wrong");
        } else if is_final {
            let stays = |entry: &&Entry| entry.outlasts_compaction();
            assert_eq!(status.load, load(retained.iter().filter(stays)), "compaction is not complete");
        }
    }

    fn inspect_group(&self, stream: Stream, GroupStatus { name, members, partitions }: &GroupStatus) {
        let (stored, group) = (&self.state[&stream], name.parse().unwrap());
        let tags: Vec<u32> = members.iter().map(|member| member.tag.parse().unwrap()).collect();
        assert_eq!(self.members(stored.id, group).filter(|(_, one)| one.is_subscribed).count(), tags.len());
        for (number, (status, cursor)) in partitions.iter().zip(&stored.groups[&group]).enumerate() {
            let is_right = self.is_offset_of(
                cursor,
                stream,
                GROUPS[group],
                &stored.logs[number],
                status.offset.0 as usize,
            );
            assert!(is_right, "group {group} of stream {stream} has {status:?} for {cursor:?}");
            let held = self.members(stored.id, group).flat_map(|(_, one)| &one.holds);
            assert_eq!(status.unacked, held.filter(|place| place.0 == number).count() as u64);
            match status.member {
                Some(member) => self.check_is_served(tags[member], number),
                None => {
                    let is_elsewhere = |only| usize::from(only) != number;
                    let is_left =
                        tags.iter().all(|tag| self.consumers[tag].reader.partition.is_some_and(is_elsewhere));
                    assert!(is_left, "partition {number} has no member of group {group}");
                }
            }
        }
    }

    /// Whether a group may report `offset`: it is past all that is settled in a row, and past nothing that is owed.
    pub(super) fn is_offset_of(
        &self,
        cursor: &Cursor,
        stream: Stream,
        filter: Filter,
        log: &Log,
        offset: usize,
    ) -> bool {
        let mut passed = log.owed(cursor.offset..offset, filter, &self.mix.streams[stream], self.now);
        (cursor.offset..=cursor.offset.max(log.end())).contains(&offset)
            && passed.all(|one| cursor.is_done(one))
    }

    fn check_is_served(&self, tag: u32, partition: usize) {
        let consumer = &self.consumers[&tag];
        if consumer.holds.len() < consumer.prefetch && self.may_read(tag, partition) {
            let owed = self.first_owed(consumer, partition);
            assert_eq!(owed, None, "consumer {tag} waits in vain at partition {partition}");
        }
    }
}
