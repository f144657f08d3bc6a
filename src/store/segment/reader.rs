//! Reading pages back from segments, and finding the offset for a time.

use foldhash::HashMap;

use super::BLOCK_SIZE;
use super::file::Open;
use crate::model::{Page, Place, RunId, SegmentFile, Sequence, Timestamp};
use crate::store::error::Result;
use crate::store::folder::Folder;

const MAX_BOOKMARKS: usize = 16 << 10;
/// The system is asked to have so many further pages ready for a reader that goes on in order.
const PAGES_AHEAD: u64 = 4;

#[derive(Default)]
pub struct SegmentReader {
    /// Where in its file each recent page has ended, so that the next needs no search.
    bookmarks: HashMap<(RunId, Sequence), u64>,
}

impl SegmentReader {
    pub fn page(
        &mut self,
        folder: &Folder,
        file: SegmentFile,
        from: Place,
        end: Sequence,
        bytes: u64,
    ) -> Result<Page> {
        let segment = Open::new(folder, file)?;
        let mut position = match self.bookmarks.remove(&(file.run, from.sequence)) {
            Some(position) => {
                segment.file.will_read(position..position + PAGES_AHEAD * bytes);
                position
            }
            None => segment.seek(|head| head.first.sequence <= from.sequence)?,
        };
        let mut messages = Vec::new();
        while messages.is_empty() && position < segment.size {
            position = segment.scan(position, bytes, |offset, queued| {
                messages.extend((offset >= from.sequence).then_some((offset, queued)))
            })?;
        }
        let end = messages.last().filter(|_| position < segment.size).map_or(end, |(last, _)| *last + 1);
        if self.bookmarks.len() >= MAX_BOOKMARKS {
            self.bookmarks.clear();
        }
        self.bookmarks.insert((file.run, end), position);
        messages.shrink_to_fit();
        Ok(Page { lane: from.lane, sequences: from.sequence..end, messages })
    }

    /// The first offset that arrived at `time` or later.
    pub fn offset_at(folder: &Folder, file: SegmentFile, time: Timestamp) -> Result<Option<Sequence>> {
        let segment = Open::new(folder, file)?;
        let (mut position, mut found) = (segment.seek(|head| head.arrived < time)?, None);
        while found.is_none() && position < segment.size {
            position = segment.scan(position, 4 * BLOCK_SIZE as u64, |offset, queued| {
                found = found.or((queued.arrived >= time).then_some(offset))
            })?;
        }
        Ok(found)
    }
}
