//! Reading the journal back, and telling a write that a crash tore from damage to what was synced.

use std::collections::VecDeque;

use super::entry::{ENTRY_HEAD, FIRST_ENTRY, SEGMENT_HEAD, Salt, read_segment_head};
use super::window::{LARGEST_ENTRY, Window};
use super::{MAGIC, OR_FALLEN_BACK, SEGMENT, Spot, marker, segment_name};
use crate::model::{Head, Index, Malformed, Position};
use crate::store::error::Result;
use crate::store::folder::{Folder, PREAMBLE};

pub(super) const BAD_ENTRY: Malformed =
    Malformed("an entry that was synced is missing or fails its checksum");

/// A batch that has been read back.
pub struct Found {
    pub position: Position,
    pub spot: Spot,
    pub records: Vec<u8>,
}

/// Gives `apply` the records of each whole batch after `head`, makes them durable, and returns the last index.
pub fn replay(
    folder: &Folder,
    head: &Head,
    mut apply: impl FnMut(&[u8]) -> Result<(), Malformed>,
) -> Result<Index> {
    let visit = |batch: Found| if batch.position.index > head.index { apply(&batch.records) } else { Ok(()) };
    scan(folder, head, head.index, visit)
}

/// The same from the start of the segment in which the checkpoint ends. To end before `least` is damage.
pub(super) fn scan(
    folder: &Folder,
    head: &Head,
    least: Index,
    mut visit: impl FnMut(Found) -> Result<(), Malformed>,
) -> Result<Index> {
    let mut segments: Vec<_> = folder.numbers(SEGMENT)?.into_iter().map(Index).collect();
    marker::check(folder, head, &segments)?;
    let wanted = head.index + 1;
    // A stop that was cut short as it deleted the journal can leave any of it, even a spare under its old name.
    segments.retain(|first| !head.sealed || *first >= wanted);
    let Some(start) = segments.iter().rposition(|first| *first <= wanted) else {
        let nothing_follows = head.sealed && segments.is_empty();
        return if nothing_follows {
            Ok(head.index)
        } else {
            Err(folder.missing(format!("no segment holds entry {}{OR_FALLEN_BACK}", wanted.0)))
        };
    };

    let mut next = wanted;
    for (at, &first) in segments.iter().enumerate().skip(start) {
        let mut segment = Segment::read(folder, first)?;
        let end = segments.get(at + 1).copied();
        while end != Some(segment.next) {
            let offset = segment.offset;
            let Some(batch) = segment.next_batch()? else { break };
            visit(batch).map_err(|cause| segment.window.file.damaged(offset, cause))?;
        }
        next = segment.next;
        match end {
            Some(end) if next == end => {}
            None if next > least => segment.cut_tail(folder)?,
            _ => return Err(segment.window.file.damaged(segment.offset, BAD_ENTRY)),
        }
    }
    Ok(Index(next.0 - 1))
}

struct Segment {
    window: Window,
    first: Index,
    salt: Salt,
    /// Where the next batch should be, and its index.
    offset: u64,
    next: Index,
    /// The index and the offset of each batch that no later one knows to have been synced.
    unproven: VecDeque<(Index, u64)>,
}

impl Segment {
    fn read(folder: &Folder, first: Index) -> Result<Self> {
        let file = folder.open(&segment_name(first))?;
        file.check_preamble(MAGIC)?;
        let head = file.read(PREAMBLE as u64, SEGMENT_HEAD)?;
        let (salt, size) =
            read_segment_head(&head, first).map_err(|cause| file.damaged(PREAMBLE as u64, cause))?;
        if file.size < size {
            return Err(file.damaged(file.size, Malformed("the file ends too soon")));
        }
        Ok(Self {
            window: Window::new(file),
            first,
            salt,
            offset: FIRST_ENTRY,
            next: first,
            unproven: VecDeque::new(),
        })
    }

    /// The next batch, if all of its entries are there and sound.
    fn next_batch(&mut self) -> Result<Option<Found>> {
        let (mut offset, mut records) = (self.offset, Vec::new());
        while let Some((entry, part)) =
            self.window.entry(self.salt, offset)?.filter(|(entry, _)| entry.position.index == self.next)
        {
            records.extend_from_slice(part);
            offset += (ENTRY_HEAD + part.len()) as u64;
            if !entry.continues {
                self.unproven.push_back((self.next, self.offset));
                while self.unproven.pop_front_if(|(first, _)| *first <= entry.synced).is_some() {}
                let spot = Spot { segment: self.first, salt: self.salt, bytes: self.offset..offset };
                (self.offset, self.next) = (offset, self.next + 1);
                return Ok(Some(Found { position: entry.position, spot, records }));
            }
        }
        Ok(None)
    }

    /// Deals with what follows the last whole batch of the last segment.
    fn cut_tail(&mut self, folder: &Folder) -> Result<()> {
        let (mut from, mut torn_to) = (self.offset, None);
        while let Some(start) = self.window.find(self.salt, from)? {
            if self.window.entry(self.salt, start)?.is_some_and(|(entry, _)| entry.synced >= self.next) {
                return Err(self.window.file.damaged(self.offset, BAD_ENTRY));
            }
            (from, torn_to) = (start + 1, Some(start + LARGEST_ENTRY));
        }
        let file = &self.window.file;
        if let Some(end) = torn_to {
            let mut copy = folder.write(&Folder::name(self.next.0, "torn"))?;
            copy.write(&file.read(self.offset, (end.min(file.size) - self.offset) as usize)?)?;
            copy.sync()?;
            tracing::warn!(
                "{} ends in a write that a crash cut short, at offset {}; nothing in it was known to be synced, \
                 and {} keeps a copy",
                file.path.display(),
                self.offset,
                copy.path.display(),
            );
        }
        // After a kill or a failed sync, what was just replayed may be only in the system's cache.
        let from = self.unproven.front().map_or(self.offset, |(_, offset)| *offset);
        file.secure(from, &file.read(from, (self.offset - from) as usize)?)
    }
}
