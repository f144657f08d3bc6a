//! Reading pages and deadlines back from runs, and deleting the runs that are dead.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use super::file::Run;
use super::name;
use crate::model::{Loaded, Page, Place, Queued, Read, RunId, Sequence};
use crate::store::error::Result;
use crate::store::folder::Folder;

const MAX_OPEN: usize = 16;

/// A page ends with its block, or once it has this much in it.
const PAGE_SIZE: usize = 256 << 10;

pub struct RunReader {
    folder: Folder,
    /// Most recently used first.
    open: VecDeque<Run>,
}

impl RunReader {
    pub(in crate::store) fn new(folder: Folder) -> Self {
        Self { folder, open: VecDeque::new() }
    }

    pub fn read(&mut self, read: Read) -> Result<Loaded> {
        let id = read.run();
        let run = self.close(id).map_or_else(|| Run::open(&self.folder, id), Ok)?;
        let loaded = match read {
            Read::Page { from, end, .. } => Loaded::Page(page(&run, from, end)?),
            Read::Deadlines { block, from, .. } => {
                let blocks = &run.index.deadlines;
                let block = block.max(blocks.partition_point(|(first, _)| *first < from).saturating_sub(1));
                let next = blocks.get(block + 1).map(|(first, _)| (*first, block + 1));
                Loaded::Deadlines { run: id, deadlines: run.deadlines(block)?, next }
            }
        };
        self.open.truncate(MAX_OPEN - 1);
        self.open.push_front(run);
        Ok(loaded)
    }

    pub fn delete(&mut self, run: RunId) -> Result<()> {
        self.close(run);
        self.folder.remove(&name(run))
    }

    fn close(&mut self, id: RunId) -> Option<Run> {
        self.open.remove(self.open.iter().position(|run| run.index.run == id)?)
    }
}

fn page(run: &Run, from: Place, end: Sequence) -> Result<Page> {
    let block = run.block_for(from);
    let end = Place { sequence: end, ..from };
    let mut end = run.first_in(block + 1).map_or(end, |next| next.min(end));
    let (mut messages, mut size) = (Vec::new(), 0);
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
    messages.shrink_to_fit();
    Ok(Page { lane: from.lane, sequences: from.sequence..end.sequence, messages })
}
