//! Appending to the journal, and reusing the segments that a checkpoint has made unnecessary.

use std::collections::VecDeque;

use super::entry::{Entry, Salt, segment_head};
use super::{MAGIC, SEGMENT, Spot, marker, segment_name};
use crate::model::{Batch, Index, MAX_ENTRY, Position};
use crate::store::error::{Context, Result};
use crate::store::folder::{FileWriter, Folder};

/// A segment is closed once it has this much in it. A batch is never split between two.
const SEGMENT_SIZE: u64 = if cfg!(any(test, fuzzing)) { 4 << 10 } else { 32 << 20 };

/// Old segments are kept to be written over while there are fewer files than this, or no other. A sync of blocks that
/// a file already has touches no metadata, and takes about half as long.
const FILES_KEPT: usize = 4;
const SPARE: &str = "spare";

pub struct JournalWriter {
    files: Files,
    segment: FileWriter,
    salt: Salt,
    written: Index,
    synced: Index,
}

struct Files {
    folder: Folder,
    /// The first index of each segment, oldest first.
    segments: VecDeque<Index>,
    spares: Vec<u64>,
}

impl JournalWriter {
    /// Starts a segment after the entry `last`, which is synced. Whatever follows that on disk is void.
    pub(in crate::store) fn start(folder: Folder, last: Index) -> Result<Self> {
        let segments =
            folder.numbers(SEGMENT)?.into_iter().map(Index).filter(|first| *first <= last).collect();
        let mut files = Files { segments, spares: folder.numbers(SPARE)?, folder };
        let (segment, salt) = files.start_segment(last + 1)?;
        Ok(Self { files, segment, salt, written: last, synced: last })
    }

    pub fn append(&mut self, batch: &Batch) -> Result<()> {
        self.write(Position { term: 0, index: batch.index }, batch.records.slices()).map(drop)
    }

    pub(super) fn write<'a>(
        &mut self,
        position: Position,
        slices: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Spot> {
        assert_eq!(position.index, self.written + 1, "the journal has no holes");
        let (start, mut slices, mut slice) = (self.segment.offset, slices.peekable(), &[][..]);
        let mut entry = Entry { position, synced: self.synced, continues: true, resumes: false };
        while entry.continues {
            let (mut records, mut room) = (Vec::new(), MAX_ENTRY);
            while room > 0
                && let Some(next) = if slice.is_empty() { slices.next() } else { Some(slice) }
            {
                let part;
                (part, slice) = next.split_at(next.len().min(room));
                room -= part.len();
                records.push(part);
            }
            entry.continues = !slice.is_empty() || slices.peek().is_some();
            let head = entry.head(self.salt, &records);
            records.insert(0, &head);
            self.segment.write_parts(&records)?;
            entry.resumes = true;
        }
        self.written = position.index;
        let segment = *self.files.segments.back().expect("the segment that is being written stays");
        let spot = Spot { segment, salt: self.salt, bytes: start..self.segment.offset };
        if self.segment.offset >= SEGMENT_SIZE {
            // So only the last segment can be torn.
            self.sync()?;
            (self.segment, self.salt) = self.files.start_segment(self.written + 1)?;
        }
        Ok(spot)
    }

    /// Goes on after `last`, which may be behind what was written or beyond it.
    pub(super) fn go_on_after(&mut self, last: Index) -> Result<()> {
        // What stays must be durable before a later segment says that it is there.
        self.sync()?;
        let Files { folder, segments, .. } = &mut self.files;
        // From the newest back, each after the marker has left it, so that a crash leaves no hole.
        while let Some(first) = segments.pop_back_if(|first| *first > last + 1) {
            marker::set(folder, segments.back().copied().unwrap_or_default())?;
            folder.sync()?;
            folder.remove(&segment_name(first))?;
            folder.sync()?;
        }
        segments.pop_back_if(|first| *first > last);
        (self.segment, self.salt) = self.files.start_segment(last + 1)?;
        (self.written, self.synced) = (last, last);
        Ok(())
    }

    /// Makes what was appended survive the process, though not a power cut.
    pub fn flush(&mut self) -> Result<()> {
        self.segment.flush()
    }

    /// Makes what was appended durable, and returns its last index.
    #[track_caller]
    pub fn sync(&mut self) -> Result<Index> {
        self.segment.sync()?;
        self.synced = self.written;
        Ok(self.synced)
    }

    /// Lets go of the segments that hold nothing after `checkpoint`.
    pub fn trim(&mut self, checkpoint: Index) -> Result<()> {
        let Files { folder, segments, spares } = &mut self.files;
        while segments.get(1).is_some_and(|next| *next <= checkpoint + 1)
            && let Some(first) = segments.pop_front()
        {
            let is_oversized = folder.open(&segment_name(first))?.size > 2 * SEGMENT_SIZE;
            if (segments.len() + spares.len() < FILES_KEPT || spares.is_empty()) && !is_oversized {
                folder.rename(&segment_name(first), &Folder::name(first.0, SPARE))?;
                spares.push(first.0);
            } else {
                folder.remove(&segment_name(first))?;
            }
        }
        Ok(())
    }

    /// Deletes the journal, once a sealed checkpoint holds all of it.
    pub fn delete(self) -> Result<()> {
        let Files { folder, segments, spares } = self.files;
        marker::set(&folder, self.written + 1)?;
        let spares = spares.into_iter().map(|number| Folder::name(number, SPARE));
        segments.into_iter().map(segment_name).chain(spares).try_for_each(|name| folder.remove(&name))?;
        folder.sync()
    }
}

impl Files {
    fn start_segment(&mut self, first: Index) -> Result<(FileWriter, Salt)> {
        let mut salt = Salt::default();
        self.folder.disk.random(&mut salt).cannot("get random bytes for", &self.folder.path)?;

        // It gets a segment's name only with a whole head, and is written to only once it has that name.
        let spare = Folder::name(self.spares.pop().unwrap_or(0), SPARE);
        let mut segment = self.folder.write(&spare)?;
        // With room for the batch that crosses the line.
        let size = SEGMENT_SIZE + SEGMENT_SIZE / 32;
        segment.allocate(size)?;
        segment.write_preamble(MAGIC)?;
        segment.write(&segment_head(salt, first, size))?;
        segment.sync()?;
        self.folder.rename(&spare, &segment_name(first))?;
        self.folder.sync()?;
        marker::set(&self.folder, first)?;
        segment.path.set_file_name(segment_name(first));
        self.segments.push_back(first);
        Ok((segment, salt))
    }
}
