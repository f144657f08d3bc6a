//! Reading back from runs and segments, and setting aside those that are dead.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use super::file::Run;
use super::{DEAD, name};
use crate::model::{Loaded, Page, Place, Queued, Read, RunId, Sequence};
use crate::store::error::Result;
use crate::store::folder::Folder;
use crate::store::segment::SegmentReader;

const MAX_OPEN: usize = 16;

/// A page ends once it has this much in it.
const PAGE_SIZE: usize = 256 << 10;

pub struct RunReader {
    folder: Folder,
    /// Most recently used first.
    open: VecDeque<Run>,
    segments: SegmentReader,
}

impl RunReader {
    pub(in crate::store) fn new(folder: Folder) -> Self {
        Self { folder, open: VecDeque::new(), segments: SegmentReader::default() }
    }

    /// Sets the disk to work on a read, so that it serves several at once.
    pub fn announce(&mut self, read: Read) -> Result<()> {
        if let Read::Page { run, from, .. } = read {
            let run = self.open(run)?;
            run.index
                .messages
                .get(run.block_for(from))
                .into_iter()
                .for_each(|(_, span)| run.file.will_read(span.bytes()));
        }
        Ok(())
    }

    pub fn read(&mut self, read: Read) -> Result<Loaded> {
        Ok(match read {
            Read::Page { run, from, end } => Loaded::Page(page(self.open(run)?, from, end)?),
            Read::Segment { file, from, end, bytes } => {
                Loaded::Page(self.segments.page(&self.folder, file, from, end, bytes)?)
            }
            Read::Offset { file, search, end } => Loaded::Offset(
                search,
                SegmentReader::offset_at(&self.folder, file, search.time)?.unwrap_or(end),
            ),
            Read::Deadlines { run: id, block, from } => {
                let run = self.open(id)?;
                let blocks = &run.index.deadlines;
                let block = block.max(blocks.partition_point(|(first, _)| *first < from).saturating_sub(1));
                // The next is then ready in time. Left to itself, the system would read megabytes ahead in every run.
                blocks.iter().skip(block).take(2).for_each(|(_, span)| run.file.will_read(span.bytes()));
                let next = blocks.get(block + 1).map(|(first, _)| (*first, block + 1));
                Loaded::Deadlines { run: id, deadlines: run.deadlines(block)?, next }
            }
        })
    }

    /// Leaves a dead run to the [`Reclaimer`](super::Reclaimer).
    pub fn bury(&mut self, run: RunId) -> Result<()> {
        self.close(run);
        self.folder.rename(&name(run), &Folder::name(run.number(), DEAD))
    }

    fn open(&mut self, id: RunId) -> Result<&Run> {
        let run = self.close(id).map_or_else(|| Run::open(&self.folder, id), Ok)?;
        self.open.truncate(MAX_OPEN - 1);
        self.open.push_front(run);
        Ok(&self.open[0])
    }

    fn close(&mut self, id: RunId) -> Option<Run> {
        self.open.remove(self.open.iter().position(|run| run.index.run == id)?)
    }
}

fn page(run: &Run, from: Place, end: Sequence) -> Result<Page> {
    let (mut block, mut end) = (run.block_for(from), Place { sequence: end, ..from });
    let (mut messages, mut size) = (Vec::new(), 0);
    while run.first_in(block).is_some_and(|first| first < end) {
        run.scan(block, |found| {
            if found.place >= end || size >= PAGE_SIZE {
                end = end.min(found.place);
                return Ok(ControlFlow::Break(()));
            }
            if found.place >= from {
                let message = run.message(&found)?;
                size += message.as_bytes().len();
                messages.push((found.place.sequence, Queued { message, arrived: found.arrived }));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        block += 1;
    }
    messages.shrink_to_fit();
    Ok(Page { lane: from.lane, sequences: from.sequence..end.sequence, messages })
}
