//! Judging what consumers get.

use super::{Channel, Consumer, Cursor, Model};
use crate::model::Streamed;

impl Model<'_> {
    pub(super) fn deliver(&mut self, channel: Channel, Streamed { consumer, first_tag, portion }: &Streamed) {
        let (tag, partition) = (consumer.parse().unwrap(), usize::from(portion.partition));
        for ((offset, message), count) in portion.messages.iter().zip(0..) {
            let (offset, consumer) = (offset.0 as usize, &self.consumers[&tag]);
            let what = format_args!("offset {offset} of partition {partition} for consumer {tag}");
            assert!(consumer.is_subscribed && consumer.channel == channel, "{what} goes astray");
            assert!(consumer.holds.len() < consumer.prefetch, "{what} is beyond the prefetch");
            let (reader, log) = (consumer.reader, &self.state[&consumer.reader.stream].logs[partition]);
            assert!(log.has(offset, message), "{what} is another message");
            let entry = log.0[offset];
            let is_compacted = self.is_compacted && self.mix.streams[reader.stream].tombstone_ttl.is_some();
            assert!(!is_compacted || entry.outlasts_compaction(), "{what} has been compacted away");
            assert!(reader.filter.passes(&entry.post), "{what} is against the filter");
            assert!(
                reader.partition.is_none_or(|only| usize::from(only) == partition),
                "{what} is unasked for"
            );
            let skipped = self.first_owed(consumer, partition).filter(|first| *first < offset);
            assert_eq!(skipped, None, "{what} skips a message");

            if let Some(cursor) = self.cursor(consumer, partition) {
                assert!(!cursor.is_done(offset), "{what} is settled, or before the group's start");
                assert!(!consumer.holds.contains(&(partition, offset)), "{what} is out already");
                assert!(self.may_read(tag, partition), "{what} makes two members on one partition");
                assert!(
                    self.is_marked_right(cursor, offset, portion.redelivered),
                    "{what} has the wrong mark"
                );
                self.delivered.insert((cursor.id, offset));
            } else {
                assert!(consumer.next.get(&partition) <= Some(&offset), "{what} goes back");
                assert!(!portion.redelivered, "{what} is marked");
            }
            let consumer = self.consumers.get_mut(&tag).unwrap();
            consumer.next.insert(partition, offset + 1);
            consumer.holds.insert((partition, offset));
            self.sessions
                .get_mut(&channel)
                .unwrap()
                .unacked
                .insert(*first_tag + count, (tag, (partition, offset)));
            // So no crash gives its offset to another message.
            self.promise(entry.moment);
            self.note(if reader.group.is_some() { "deliveries in groups" } else { "other deliveries" }, 1);
            self.note("redeliveries", portion.redelivered.into());
        }
    }

    fn cursor(&self, Consumer { reader, .. }: &Consumer, partition: usize) -> Option<&Cursor> {
        reader.group.map(|group| &self.state[&reader.stream].groups[&group][partition])
    }

    pub(super) fn is_marked_right(&self, cursor: &Cursor, offset: usize, is_marked: bool) -> bool {
        match self.delivered.contains(&(cursor.id, offset)) {
            true => is_marked,
            false => !is_marked || self.has_crashed || offset < cursor.doubted_below,
        }
    }

    /// Whether no other member of a consumer's group holds anything of a partition.
    pub(super) fn may_read(&self, tag: u32, partition: usize) -> bool {
        let Consumer { stream, reader, .. } = self.consumers[&tag];
        let mut members = reader.group.into_iter().flat_map(|group| self.members(stream, group));
        members.all(|(other, one)| *other == tag || one.holds.iter().all(|place| place.0 != partition))
    }

    /// The first message of a partition that a consumer has to get yet.
    pub(super) fn first_owed(&self, consumer: &Consumer, partition: usize) -> Option<usize> {
        let (reader, cursor) = (consumer.reader, self.cursor(consumer, partition));
        let from = cursor.map_or(consumer.next.get(&partition).copied().unwrap_or(0), |cursor| cursor.offset);
        let (log, plan) = (&self.state[&reader.stream].logs[partition], &self.mix.streams[reader.stream]);
        log.owed(from..log.end(), reader.filter, plan, self.now).find(|offset| {
            cursor.is_none_or(|cursor| !cursor.is_done(*offset))
                && !consumer.holds.contains(&(partition, *offset))
        })
    }
}
