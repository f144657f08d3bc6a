//! Writing a run from pages.

use std::borrow::Borrow;
use std::mem;

use foldhash::HashMap;

use super::{Directory, Line, MAGIC, Stored, name};
use crate::model::{
    Deadline, Load, Message, Page, Place, Queued, RunId, RunInfo, SHARED_FROM, Timestamp, put_encoded,
};
use crate::store::block::{Kind, Span};
use crate::store::error::Result;
use crate::store::folder::{FileWriter, Folder};

/// A block of messages is closed once it has this much in it.
const BLOCK_SIZE: usize = if cfg!(any(test, fuzzing)) { 256 } else { 64 << 10 };

/// Every run may have one block of deadlines in memory, so they are small.
const DEADLINES_PER_BLOCK: usize = if cfg!(any(test, fuzzing)) { 4 } else { 128 };

/// One whose deadlines have messages with them is closed at this size.
const DEADLINES_SIZE: usize = 16 << 10;

/// Writes a run and makes it durable. `pages` are in order, and `load` is what the engine counts in them.
pub fn write(folder: &Folder, run: RunId, pages: &[impl Borrow<Page>], load: Load) -> Result<RunInfo> {
    let all = || pages.iter().map(Borrow::<Page>::borrow);
    let info = folder.create(&name(run), MAGIC, |file| {
        let index = Directory { run, ..Directory::default() };
        let mut writer = Writer { file, index, block: Vec::new(), ends: None, shared: HashMap::default() };
        for Page { lane, messages, .. } in all() {
            messages.iter().try_for_each(|(sequence, queued)| {
                writer.add(Place { lane: *lane, sequence: *sequence }, queued)
            })?;
        }
        writer.close_block()?;

        let mut deadlines = Vec::with_capacity(all().flat_map(Page::deadlines).count());
        deadlines.extend(all().flat_map(Page::deadlines));
        deadlines.sort_unstable();
        let mut rest = &deadlines[..];
        while !rest.is_empty() {
            rest = &rest[writer.add_deadlines(rest, |place| message_at(pages, place))?..];
        }
        writer.finish()?;
        let deadlines = deadlines.first().zip(deadlines.last()).map(|(first, last)| (first.at, last.at));
        Ok(RunInfo { id: run, size: file.offset, load, deadlines })
    })?;
    folder.sync().map(|()| info)
}

fn message_at(pages: &[impl Borrow<Page>], Place { lane, sequence }: Place) -> &Message {
    let is_before = |page: &Page| (page.lane, page.sequences.end) <= (lane, sequence);
    let messages = &pages[pages.partition_point(|page| is_before(page.borrow()))].borrow().messages;
    &messages[messages.partition_point(|(other, _)| *other < sequence)].1.message
}

struct Writer<'a> {
    file: &'a mut FileWriter,
    index: Directory,
    /// The open block of messages, with the place of its first and the place and arrival of its last.
    block: Vec<u8>,
    ends: Option<(Place, Place, Timestamp)>,
    /// The large messages written so far. The copies of one in several queues share an address.
    shared: HashMap<*const u8, Span>,
}

impl Writer<'_> {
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
                .map_or_else(|| self.file.write_block(Kind::Shared, bytes), Ok)?;
            self.shared.insert(bytes.as_ptr(), span);
            put_encoded(&mut self.block, &Line::Message { skipped, later, at: Stored::Shared(span) });
        }
        if self.block.len() >= BLOCK_SIZE { self.close_block() } else { Ok(()) }
    }

    fn close_block(&mut self) -> Result<()> {
        if let Some((first, ..)) = self.ends.take() {
            let span = self.file.write_block(Kind::Messages, &self.block)?;
            self.block.clear();
            self.index.messages.push((first, span));
        }
        Ok(())
    }

    /// Writes one block, and returns how many it took. A small message that falls due is copied in after its
    /// deadline, or each would cost a read of its own when its time comes.
    fn add_deadlines<'m>(
        &mut self,
        deadlines: &[Deadline],
        message_at: impl Fn(Place) -> &'m Message,
    ) -> Result<usize> {
        let (mut block, mut previous, mut count) = (Vec::new(), 0, 0);
        while let Some(deadline) =
            deadlines.get(count).filter(|_| count < DEADLINES_PER_BLOCK && block.len() < DEADLINES_SIZE)
        {
            let at = Timestamp(deadline.at.0 - mem::replace(&mut previous, deadline.at.0));
            put_encoded(&mut block, &Deadline { at, ..*deadline });
            if deadline.place.lane.holds_until_due() {
                let bytes = message_at(deadline.place).as_bytes();
                let bytes = if bytes.len() < SHARED_FROM { bytes } else { &[] };
                put_encoded(&mut block, &bytes.len());
                block.extend_from_slice(bytes);
            }
            count += 1;
        }
        let span = self.file.write_block(Kind::Deadlines, &block)?;
        self.index.deadlines.push((deadlines[0].at, span));
        Ok(count)
    }

    fn finish(self) -> Result<()> {
        let mut index = Vec::new();
        put_encoded(&mut index, &self.index);
        let span = self.file.write_block(Kind::Index, &index)?;
        self.file.write(&span.offset.to_be_bytes())?;
        self.file.write(&span.size.to_be_bytes())
    }
}
