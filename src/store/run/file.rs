//! An open run, and the decoding of its blocks.

use std::ops::ControlFlow;

use super::{Directory, FOOTER, Line, MAGIC, Stored, name};
use crate::model::{Cursor, Deadline, Malformed, Message, Place, RunId, Timestamp, take_encoded};
use crate::store::block::{Kind, Span};
use crate::store::error::Result;
use crate::store::folder::{File, Folder};

pub struct Run {
    pub(super) file: File,
    pub(super) index: Directory,
}

/// A message in a block, not yet copied out of it.
pub struct Found<'a> {
    pub place: Place,
    pub arrived: Timestamp,
    pub at: Result<&'a [u8], Span>,
    /// The offset of its block.
    block: u64,
}

impl Run {
    pub fn open(folder: &Folder, id: RunId) -> Result<Self> {
        let file = folder.open(&name(id))?;
        file.check_preamble(MAGIC)?;
        Ok(Self { index: Self::read_index(&file, id)?, file })
    }

    pub(super) fn read_index(file: &File, id: RunId) -> Result<Directory> {
        let footer_at = file.size.saturating_sub(FOOTER as u64);
        let footer = file.read(footer_at, FOOTER)?;
        let mut footer = Cursor(&footer);
        let span = footer.u64().and_then(|offset| Ok(Span { offset, size: footer.u32()? })).ok();
        let span = span.filter(|span| span.end() == footer_at);
        let span =
            span.ok_or_else(|| file.damaged(footer_at, Malformed("the file does not end with its index")))?;
        file.read_block(Kind::Index, span, |block| {
            let index: Directory = take_encoded(&mut Cursor(&block))?;
            let is_ours = index.run == id && index.messages.is_sorted_by(|a, b| a.0 < b.0);
            if is_ours { Ok(index) } else { Err(Malformed("the index is not that of this run")) }
        })
    }

    /// The number of the block that would hold the message at `place`.
    pub fn block_for(&self, place: Place) -> usize {
        self.index.messages.partition_point(|(first, _)| *first <= place).saturating_sub(1)
    }

    /// The first place in a block, if there is one of that number.
    pub fn first_in(&self, block: usize) -> Option<Place> {
        self.index.messages.get(block).map(|(first, _)| *first)
    }

    /// Visits the messages of a block in order, until `visit` breaks.
    pub fn scan(&self, block: usize, visit: impl FnMut(Found<'_>) -> Result<ControlFlow<()>>) -> Result<()> {
        self.index.messages.get(block).map_or(Ok(()), |(_, span)| self.scan_at(*span, visit))
    }

    pub(super) fn scan_at(
        &self,
        span: Span,
        mut visit: impl FnMut(Found<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let contents = self.file.read_block(Kind::Messages, span, Ok)?;
        let mut lines = Lines { input: Cursor(&contents), base: None, last: None, block: span.offset };
        while let Some(found) = lines.next().map_err(|cause| self.file.damaged(span.offset, cause))? {
            if visit(found)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// A copy of its own, so that no message pins a block.
    pub fn message(&self, found: &Found<'_>) -> Result<Message> {
        match found.at {
            Ok(here) => Message::from_bytes(here).map_err(|cause| self.file.damaged(found.block, cause)),
            Err(shared) => self.file.read_shared(shared),
        }
    }

    pub fn deadlines(&self, block: usize) -> Result<Vec<(Deadline, Option<Message>)>> {
        let Some((_, span)) = self.index.deadlines.get(block) else { return Ok(Vec::new()) };
        self.file.read_block(Kind::Deadlines, *span, |block| {
            let (mut input, mut deadlines, mut at) = (Cursor(&block), Vec::new(), Timestamp(0));
            while !input.0.is_empty() {
                let deadline: Deadline = take_encoded(&mut input)?;
                at.0 = at.0.saturating_add(deadline.at.0);
                let size = if deadline.place.lane.holds_until_due() { take_encoded(&mut input)? } else { 0 };
                let message = (size > 0).then(|| Message::from_bytes(input.take(size)?)).transpose()?;
                deadlines.push((Deadline { at, ..deadline }, message));
            }
            Ok(deadlines)
        })
    }
}

struct Lines<'a> {
    input: Cursor<'a>,
    /// What the next line counts from, and the place of the last message.
    base: Option<(Place, Timestamp)>,
    last: Option<Place>,
    block: u64,
}

impl<'a> Lines<'a> {
    #[inline]
    fn next(&mut self) -> Result<Option<Found<'a>>, Malformed> {
        while !self.input.0.is_empty() {
            match take_encoded(&mut self.input)? {
                Line::Start { place, arrived } => self.base = Some((place, arrived)),
                Line::Message { skipped, later, at } => {
                    let (place, arrived) =
                        self.base.as_mut().ok_or(Malformed("a block does not name its lane"))?;
                    place.sequence.0 = place.sequence.0.saturating_add(skipped);
                    arrived.0 = arrived.0.saturating_add(later);
                    if self.last.replace(*place) >= Some(*place) {
                        return Err(Malformed("a block's messages are out of order"));
                    }
                    let at = match at {
                        Stored::Here(size) => Ok(self.input.take(size)?),
                        Stored::Shared(span) => Err(span),
                    };
                    return Ok(Some(Found { place: *place, arrived: *arrived, at, block: self.block }));
                }
            }
        }
        Ok(None)
    }
}
