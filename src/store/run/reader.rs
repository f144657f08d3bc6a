//! Reading pages and deadlines back from runs, and deleting the runs that are dead.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{BLOCK_HEAD, Directory, FOOTER, Kind, Line, MAGIC, Span, Stored, block_head, name};
use crate::model::{
    Cursor, Deadline, Loaded, Malformed, Message, Page, Place, Queued, Read, RunId, Timestamp, take_encoded,
};
use crate::store::error::Result;
use crate::store::folder::{File, Folder};

const MAX_OPEN: usize = 16;

/// A page ends with its block, or once it has this much in it.
const PAGE_SIZE: usize = 256 << 10;

const NOT_HERE: Malformed = Malformed("a message that the catalog names is not in the run");

pub struct RunReader {
    folder: Folder,
    /// Most recently used first.
    open: VecDeque<(RunId, Run)>,
}

impl RunReader {
    pub(in crate::store) fn new(folder: Folder) -> Self {
        Self { folder, open: VecDeque::new() }
    }

    pub fn read(&mut self, read: Read) -> Result<Loaded> {
        let id = read.run();
        let run = self.close(id).map_or_else(|| Run::open(&self.folder, id), Ok)?;
        let loaded = match read {
            Read::Page(_, place) => Loaded::Page(run.page(place)?),
            Read::Deadlines(_, block) => {
                let next = run.index.deadlines.get(block + 1).map(|(first, _)| *first);
                Loaded::Deadlines { run: id, block, deadlines: run.deadlines(block)?, next }
            }
        };
        self.open.truncate(MAX_OPEN - 1);
        self.open.push_front((id, run));
        Ok(loaded)
    }

    pub fn delete(&mut self, run: RunId) -> Result<()> {
        self.close(run);
        self.folder.remove(&name(run))
    }

    fn close(&mut self, id: RunId) -> Option<Run> {
        let at = self.open.iter().position(|(open, _)| *open == id)?;
        self.open.remove(at).map(|(_, run)| run)
    }
}

struct Run {
    file: File,
    index: Directory,
}

impl Run {
    fn open(folder: &Folder, id: RunId) -> Result<Self> {
        let mut run = Self { file: folder.open(&name(id))?, index: Directory::default() };
        run.file.check_preamble(MAGIC)?;
        let footer_at = run.file.size()?.saturating_sub(FOOTER as u64);
        let footer = run.file.read(footer_at, FOOTER)?;
        let mut footer = Cursor(&footer);
        let span = footer.u64().and_then(|offset| Ok(Span { offset, size: footer.u32()? })).ok();
        let span = span.filter(|span| {
            span.offset.checked_add(BLOCK_HEAD as u64 + u64::from(span.size)) == Some(footer_at)
        });
        let span = span
            .ok_or_else(|| run.file.damaged(footer_at, Malformed("the file does not end with its index")))?;
        run.index = run.decode(Kind::Index, span, |block| take_encoded(&mut Cursor(&block)))?;
        Ok(run)
    }

    /// Reads a block, checks it, and gives its contents to `decode`.
    fn decode<T>(
        &self,
        kind: Kind,
        span: Span,
        decode: impl FnOnce(Bytes) -> Result<T, Malformed>,
    ) -> Result<T> {
        let mut head = Bytes::from(self.file.read(span.offset, BLOCK_HEAD + span.size as usize)?);
        let contents = head.split_off(BLOCK_HEAD);
        let sound = head[..] == block_head(kind, &contents);
        let decoded = if sound { decode(contents) } else { Err(Malformed("a block fails its checksum")) };
        decoded.map_err(|cause| self.file.damaged(span.offset, cause))
    }

    fn page(&self, from: Place) -> Result<Page> {
        let blocks = &self.index.messages;
        let block = blocks[..blocks.partition_point(|(first, _)| *first <= from)].last();
        let (_, span) = block.ok_or_else(|| self.file.damaged(0, NOT_HERE))?;

        let (mut messages, mut size) = (Vec::new(), 0);
        for (place, arrived, found) in self.decode(Kind::Messages, *span, |block| lane_from(&block, from))? {
            let message = match found {
                Found::Here(message) => message,
                Found::Shared(_) if size >= PAGE_SIZE => break,
                Found::Shared(span) => self.decode(Kind::Shared, span, Message::from_bytes)?,
            };
            size += message.as_bytes().len();
            messages.push((place.sequence, Queued { message, arrived }));
        }
        Ok(Page { lane: from.lane, messages })
    }

    fn deadlines(&self, block: usize) -> Result<Vec<Deadline>> {
        let Some((_, span)) = self.index.deadlines.get(block) else { return Ok(Vec::new()) };
        self.decode(Kind::Deadlines, *span, |block| {
            let (mut input, mut deadlines, mut at) = (Cursor(&block), Vec::new(), Timestamp(0));
            while !input.0.is_empty() {
                let deadline: Deadline = take_encoded(&mut input)?;
                at.0 = at.0.saturating_add(deadline.at.0);
                deadlines.push(Deadline { at, ..deadline });
            }
            Ok(deadlines)
        })
    }
}

enum Found {
    Here(Message),
    Shared(Span),
}

/// The message at `from` and those after it in its lane. They are copied, so that none pins the block.
fn lane_from(block: &[u8], from: Place) -> Result<Vec<(Place, Timestamp, Found)>, Malformed> {
    let (mut input, mut found, mut last) = (Cursor(block), Vec::new(), None);
    while !input.0.is_empty() {
        match take_encoded(&mut input)? {
            Line::Start { place, .. } if place.lane > from.lane => break,
            Line::Start { place, arrived } => last = Some((place, arrived)),
            Line::Message { skipped, later, at } => {
                let (place, arrived) = last.as_mut().ok_or(Malformed("a block does not name its lane"))?;
                place.sequence.0 = place.sequence.0.saturating_add(skipped);
                arrived.0 = arrived.0.saturating_add(later);
                let message = match at {
                    Stored::Here(size) if *place < from => input.take(size).map(|_| None)?,
                    Stored::Here(size) => {
                        Some(Found::Here(Message::from_bytes(Bytes::copy_from_slice(input.take(size)?))?))
                    }
                    Stored::Shared(span) => (*place >= from).then_some(Found::Shared(span)),
                };
                found.extend(message.map(|message| (*place, *arrived, message)));
            }
        }
    }
    if found.first().is_some_and(|(place, ..)| *place == from) { Ok(found) } else { Err(NOT_HERE) }
}
