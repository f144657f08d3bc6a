//! Reading a partition: the messages from an offset on, and the offset to start from.

use super::partition::{Partition, Slot, file_of};
use crate::engine::storage::Storage;
use crate::model::{ConnectionId, LARGE, Read, Search, Sequence, Start, Timestamp};

/// All the messages that there are from some offset up to `end`, and perhaps some more.
pub struct Window<'a> {
    pub messages: &'a [Slot],
    pub end: Sequence,
}

/// Why there is no window yet. Either way, the partition's waiting members are told when there is.
pub enum Wait {
    AtEnd,
    Loading,
}

pub enum Located {
    Known(Sequence),
    /// This read finds it.
    OnDisk(Search, Read),
}

fn from(messages: &[Slot], offset: Sequence) -> &[Slot] {
    &messages[messages.partition_point(|(other, _)| *other < offset)..]
}

impl Partition {
    /// Gives `look` a window that starts at `offset` and is not empty of offsets. The more `readers` there are, the
    /// smaller the pages that are read.
    pub(super) fn read<T>(
        &self,
        offset: Sequence,
        readers: usize,
        storage: &mut Storage,
        look: impl FnOnce(Window<'_>) -> T,
    ) -> Result<T, Wait> {
        let show = |messages: &[Slot], end: Sequence| {
            Ok(look(Window { messages: from(messages, offset), end: end.min(self.committed) }))
        };
        if offset >= self.committed {
            return Err(Wait::AtEnd);
        }
        // Retention may have overtaken the reader, or compaction have left nothing here.
        let start =
            self.segments.get(self.segment_at(offset)).map_or(self.next, |segment| segment.offsets.start);
        if offset < start {
            return show(&[], start);
        }
        if offset >= self.buffer_start {
            let (older, newer) = self.buffer.as_slices();
            return match newer.first() {
                Some((wrap, _)) if offset < *wrap => show(older, *wrap),
                Some(_) => show(newer, self.next),
                None => show(older, self.next),
            };
        }
        if let Some(page) = self.frozen.as_ref().filter(|page| offset >= page.sequences.start) {
            return show(&page.messages, page.sequences.end);
        }
        let Some((page, wants_read_ahead)) = storage.cache.page(self.place(offset)) else {
            self.load_from(offset, readers, storage);
            return Err(Wait::Loading);
        };
        if wants_read_ahead && !storage.cache.contains(self.place(page.sequences.end)) {
            self.load_from(page.sequences.end, readers, storage);
        }
        show(&page.messages, page.sequences.end)
    }

    fn load_from(&self, offset: Sequence, readers: usize, storage: &mut Storage) {
        let Some(segment) = self.segments.get(self.segment_at(offset)) else { return };
        let (from, end) = (offset.max(segment.offsets.start), segment.offsets.end.min(self.stored_below()));
        if from < end {
            // A small message takes more memory than disk.
            let (each, page) = (segment.load.share(1), storage.cache.page_size_among(readers));
            let bytes = page * each.bytes / each.weight().max(1);
            let read = Read::Segment { file: file_of(segment, storage), from: self.place(from), end, bytes };
            // Only a large message is to be read alone.
            storage.reads.want_page(read, from + 1, page.min(LARGE as u64 - 1).max(each.bytes));
        }
    }

    /// The offset for `start`, as `by` has asked for it `now`.
    pub fn locate(&self, start: Start, now: Timestamp, by: ConnectionId, storage: &Storage) -> Located {
        Located::Known(match start {
            Start::First => self.first(),
            Start::Last => self.last().unwrap_or(self.next),
            Start::Next => self.next,
            Start::Offset(offset) => offset.max(self.first()),
            Start::Time(time) => return self.position_at(time, by, storage),
            Start::Ago(interval) => return self.position_at(now.before(interval), by, storage),
        })
    }

    fn position_at(&self, time: Timestamp, by: ConnectionId, storage: &Storage) -> Located {
        let Some(segment) = self.segments.get(self.segments.partition_point(|segment| segment.newest < time))
        else {
            return Located::Known(self.next);
        };
        let (older, newer) = self.buffer.as_slices();
        let in_memory = [newer, older, self.frozen.as_ref().map_or(&[], |page| &page.messages)];
        let last_before = |messages: &[Slot]| {
            messages[..messages.partition_point(|(_, queued)| queued.arrived < time)]
                .last()
                .map(|(offset, _)| *offset)
        };
        match in_memory.into_iter().find_map(last_before) {
            _ if segment.oldest >= time => Located::Known(segment.offsets.start),
            Some(offset) => Located::Known(offset + 1),
            None => {
                let (search, end) =
                    (Search { by, lane: self.lane, time }, segment.offsets.end.min(self.stored_below()));
                Located::OnDisk(search, Read::Offset { file: file_of(segment, storage), search, end })
            }
        }
    }
}
