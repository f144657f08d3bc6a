//! An open segment: finding a block in it, and reading on from there.

use std::ops::Range;

use memchr::memmem;

use super::{BLOCK_HEAD, BLOCK_SIZE, CHECKED_FROM, FIRST_BLOCK, Head, MAGIC, Salt, salt_with_checksum};
use crate::model::{Cursor, Malformed, Message, Queued, SegmentFile, Sequence, take_encoded};
use crate::store::error::Result;
use crate::store::folder::{File, Folder, PREAMBLE};
use crate::store::run::name;

/// How much is read at once on the way through a whole file.
const STRIDE: u64 = 1 << 20;

pub struct Open {
    pub file: File,
    pub salt: Salt,
    /// Of the part that counts.
    pub size: u64,
}

impl Open {
    pub fn new(folder: &Folder, SegmentFile { run, size }: SegmentFile) -> Result<Self> {
        let file = folder.open(&name(run))?;
        file.check_preamble(MAGIC)?;
        let head = file.read(PREAMBLE as u64, FIRST_BLOCK as usize - PREAMBLE)?;
        match head.first_chunk().copied().filter(|salt| salt_with_checksum(*salt) == head) {
            None => Err(file.damaged(PREAMBLE as u64, Malformed("the segment's head fails its checksum"))),
            Some(_) if file.size < size => Err(file.damaged(file.size, Malformed("the file ends too soon"))),
            Some(salt) => Ok(Self { file, salt, size }),
        }
    }

    /// Where to read on from, for the first message of which `is_before` would not hold. It halves the file until
    /// two blocks are left. A damaged head can only lead it to a block that is too early, or that fails its checksum.
    pub fn seek(&self, is_before: impl Fn(&Head) -> bool) -> Result<u64> {
        let (mut low, mut high) = (FIRST_BLOCK, self.size);
        while high.saturating_sub(low) > 2 * BLOCK_SIZE as u64 {
            let middle = low.midpoint(high);
            match self.first_head(middle..high)? {
                Some((position, head)) if is_before(&head) => low = position,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// The first block that starts among these bytes.
    pub fn first_head(&self, among: Range<u64>) -> Result<Option<(u64, Head)>> {
        for start in among.clone().step_by(BLOCK_SIZE) {
            let bytes = self.read(start, (BLOCK_SIZE + BLOCK_HEAD) as u64)?;
            let found = memmem::find(&bytes, &self.salt).filter(|at| start + (*at as u64) < among.end);
            if let Some(found) =
                found.and_then(|at| Some((start + at as u64, Head::read(self.salt, &bytes[at..]).ok()?)))
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// As many of these bytes as there are.
    fn read(&self, position: u64, size: u64) -> Result<Vec<u8>> {
        self.file.read(position, size.min(self.size - position) as usize)
    }

    /// Visits the messages of the blocks that lie whole in `size` bytes from `position`, and at least those of one.
    /// Returns where the next block starts.
    pub fn scan(&self, mut position: u64, size: u64, mut visit: impl FnMut(Sequence, Queued)) -> Result<u64> {
        let damaged = |position, cause| self.file.damaged(position, cause);
        let mut bytes = self.read(position, size.max(BLOCK_HEAD as u64))?;
        let first = Head::read(self.salt, &bytes).map_err(|cause| damaged(position, cause))?;
        if first.size as u64 > self.size - position {
            return Err(damaged(position, Malformed("a block reaches past the end of the file")));
        } else if first.size > bytes.len() {
            bytes = self.read(position, first.size as u64)?;
        }
        let mut rest = &bytes[..];
        while let Ok(head) = Head::read(self.salt, rest)
            && let Some(block) = rest.split_off(..head.size)
        {
            decode(head, block, &mut visit).map_err(|cause| damaged(position, cause))?;
            position += head.size as u64;
        }
        Ok(position)
    }

    /// Visits every message in order, for as long as `visit` returns true.
    pub fn all(&self, mut visit: impl FnMut(Sequence, Queued) -> Result<bool>) -> Result<bool> {
        let (mut position, mut messages) = (FIRST_BLOCK, Vec::new());
        while position < self.size {
            position = self.scan(position, STRIDE, |offset, queued| messages.push((offset, queued)))?;
            for (offset, queued) in messages.drain(..) {
                if !visit(offset, queued)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

pub fn is_sound(head: Head, block: &[u8]) -> bool {
    crc32fast::hash(&block[CHECKED_FROM..]) == head.checksum
}

fn decode(head: Head, block: &[u8], visit: &mut impl FnMut(Sequence, Queued)) -> Result<(), Malformed> {
    if !is_sound(head, block) {
        return Err(Malformed("a block fails its checksum"));
    }
    let (mut input, mut offset, mut arrived) =
        (Cursor(&block[BLOCK_HEAD..]), head.first.sequence, head.arrived);
    while !input.0.is_empty() {
        let (skipped, later, size): (u64, u64, usize) = take_encoded(&mut input)?;
        (offset.0, arrived.0) = (offset.0.saturating_add(skipped), arrived.0.saturating_add(later));
        if offset >= Sequence::LAST {
            return Err(Malformed("an offset is out of range"));
        }
        visit(offset, Queued { message: Message::from_bytes(input.take(size)?)?, arrived });
        offset = offset + 1;
    }
    Ok(())
}
