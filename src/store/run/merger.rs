//! Carrying out a merge. The engine keeps one small enough to read whole, and then write like a checkpoint.

use std::ops::ControlFlow;

use foldhash::HashMap;

use super::file::Run;
use crate::model::{Compacted, Compaction, Merge, MergePart, Message, Page, Place, Queued, RunInfo};
use crate::store::error::{Result, StoreError};
use crate::store::folder::Folder;
use crate::store::segment;

pub struct Merger {
    pub(in crate::store) folder: Folder,
}

impl Merger {
    /// Returns the new run, which is durable, or none if the disk has no room for it.
    pub fn merge(&mut self, Merge { run, load, mut parts }: Merge) -> Result<Option<RunInfo>> {
        parts.sort_unstable_by_key(|part| (part.extent.run, part.lane, part.extent.sequences.start));
        let mut pages = Vec::with_capacity(parts.len());
        for parts in parts.chunk_by(|a, b| a.extent.run == b.extent.run) {
            pages.extend(read(&Run::open(&self.folder, parts[0].extent.run)?, parts)?);
        }
        pages.sort_unstable_by_key(|page| (page.lane, page.sequences.start));
        match super::write(&self.folder, run, &pages, load) {
            Err(StoreError::NoRoom(_)) => Ok(None),
            written => written.map(Some),
        }
    }

    pub fn compact(&mut self, compaction: &mut Compaction) -> Result<Compacted> {
        segment::compact(&self.folder, compaction)
    }
}

/// A page for each of `parts`, which are in order. It reads no block twice, and none that it does not need.
fn read(run: &Run, parts: &[MergePart]) -> Result<Vec<Page>> {
    let start = |part: &MergePart| Place { lane: part.lane, sequence: part.extent.sequences.start };
    let end = |part: &MergePart| Place { lane: part.lane, sequence: part.extent.sequences.end };
    let empty = |part: &MergePart| Page {
        lane: part.lane,
        sequences: part.extent.sequences.clone(),
        messages: Vec::new(),
    };
    let mut pages: Vec<_> = parts.iter().map(empty).collect();
    // So that a message that several queues share stays one.
    let mut shared = HashMap::<u64, Message>::default();

    let (mut at, mut block) = (0, 0);
    while let Some(part) = parts.get(at) {
        block = block.max(run.block_for(start(part)));
        if run.first_in(block).is_none_or(|first| first >= end(part)) {
            at += 1;
            continue;
        }
        run.scan(block, |found| {
            at += parts[at..].iter().take_while(|part| end(part) <= found.place).count();
            let Some(part) = parts.get(at) else { return Ok(ControlFlow::Break(())) };
            let Place { lane, sequence } = found.place;
            if lane == part.lane && part.extent.contains(sequence) {
                let offset = found.at.err().map(|span| span.offset);
                let known = offset.and_then(|offset| shared.get(&offset)).cloned();
                let queued = Queued {
                    message: known.map_or_else(|| run.message(&found), Ok)?,
                    arrived: found.arrived,
                };
                if part.keeps(sequence, &queued) {
                    shared.extend(offset.map(|offset| (offset, queued.message.clone())));
                    pages[at].messages.push((sequence, queued));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        block += 1;
    }
    Ok(pages)
}
