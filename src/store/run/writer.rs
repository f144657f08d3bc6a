//! Writing a run from the pages of a checkpoint.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Directory, Kind, Line, MAGIC, Span, Stored, block_head, name};
use crate::model::{Deadline, Page, Place, Queued, RunId, SHARED_FROM, Timestamp, put_encoded};
use crate::store::error::Result;
use crate::store::folder::{FileWriter, Folder};

/// A block of messages is closed once it has this much in it.
const BLOCK_SIZE: usize = if cfg!(test) { 256 } else { 64 << 10 };

/// Every run may have one block of deadlines in memory, so they are small.
const DEADLINES_PER_BLOCK: usize = if cfg!(test) { 4 } else { 512 };

/// Writes and syncs a run. `pages` are in order of lanes.
pub fn write(folder: &Folder, run: RunId, pages: &[Arc<Page>]) -> Result<()> {
    let mut file = folder.write(&name(run))?;
    file.write_preamble(MAGIC)?;
    let mut writer = Writer {
        file,
        index: Directory::default(),
        block: Vec::new(),
        ends: None,
        shared: HashMap::default(),
    };
    let mut deadlines = Vec::new();
    for page in pages {
        for (sequence, queued) in &page.messages {
            let place = Place { lane: page.lane, sequence: *sequence };
            writer.add(place, queued)?;
            deadlines.extend(Deadline::of(place, queued));
        }
    }
    writer.close_block()?;
    deadlines.sort_unstable();
    deadlines.chunks(DEADLINES_PER_BLOCK).try_for_each(|block| writer.add_deadlines(block))?;
    writer.finish()
}

struct Writer {
    file: FileWriter,
    index: Directory,
    /// The open block of messages, with the place of its first and the place and arrival of its last.
    block: Vec<u8>,
    ends: Option<(Place, Place, Timestamp)>,
    /// The large messages written so far. The copies of one in several queues share an address.
    shared: HashMap<*const u8, Span>,
}

impl Writer {
    fn add(&mut self, place: Place, Queued { message, arrived }: &Queued) -> Result<()> {
        let (skipped, later) = match self.ends {
            Some((_, last, then)) if last.lane == place.lane && then <= *arrived => {
                (place.sequence.0 - last.sequence.0, arrived.0 - then.0)
            }
            _ => {
                put_encoded(&mut self.block, &Line::Start { place, arrived: *arrived });
                (0, 0)
            }
        };
        self.ends = Some((self.ends.map_or(place, |(first, ..)| first), place, *arrived));

        let bytes = message.as_bytes();
        if bytes.len() < SHARED_FROM {
            put_encoded(&mut self.block, &Line::Message { skipped, later, at: Stored::Here(bytes.len()) });
            self.block.extend_from_slice(bytes);
        } else {
            let span = self
                .shared
                .get(&bytes.as_ptr())
                .copied()
                .map_or_else(|| self.write_block(Kind::Shared, bytes), Ok)?;
            self.shared.insert(bytes.as_ptr(), span);
            put_encoded(&mut self.block, &Line::Message { skipped, later, at: Stored::Shared(span) });
        }
        if self.block.len() >= BLOCK_SIZE { self.close_block() } else { Ok(()) }
    }

    fn close_block(&mut self) -> Result<()> {
        if let Some((first, ..)) = self.ends.take() {
            let block = mem::take(&mut self.block);
            let span = self.write_block(Kind::Messages, &block)?;
            self.index.messages.push((first, span));
        }
        Ok(())
    }

    fn add_deadlines(&mut self, deadlines: &[Deadline]) -> Result<()> {
        let (mut block, mut previous) = (Vec::new(), 0);
        for deadline in deadlines {
            let at = Timestamp(deadline.at.0 - mem::replace(&mut previous, deadline.at.0));
            put_encoded(&mut block, &Deadline { at, ..*deadline });
        }
        let span = self.write_block(Kind::Deadlines, &block)?;
        self.index.deadlines.push((deadlines[0].at, span));
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        let mut index = Vec::new();
        put_encoded(&mut index, &self.index);
        let span = self.write_block(Kind::Index, &index)?;
        self.file.write(&span.offset.to_be_bytes())?;
        self.file.write(&span.size.to_be_bytes())?;
        self.file.sync()
    }

    fn write_block(&mut self, kind: Kind, contents: &[u8]) -> Result<Span> {
        let span = Span { offset: self.file.offset, size: contents.len() as u32 };
        self.file.write(&block_head(kind, contents))?;
        self.file.write(contents)?;
        Ok(span)
    }
}
