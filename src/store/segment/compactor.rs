//! Carrying out a step of a compaction.

use std::mem;

use super::FIRST_BLOCK;
use super::file::Open;
use super::writer::Writer;
use crate::model::{
    Compacted, Compaction, CompactionStep, Kept, LaneId, Latest, Malformed, Queued, RunId, Segment,
    SegmentFile, Sequence,
};
use crate::store::error::Result;
use crate::store::folder::Folder;
use crate::store::run::name;

/// What it writes is durable when it returns.
pub fn compact(folder: &Folder, Compaction { lane, latest, step }: &mut Compaction) -> Result<Compacted> {
    match step {
        CompactionStep::Learn(file) => {
            Open::new(folder, *file)?.all(|offset, queued| {
                latest.learn(offset, queued.message.stream_key().as_deref());
                Ok(!latest.is_full)
            })?;
            Ok(Compacted::Learned)
        }
        CompactionStep::Rewrite { inputs, output, expired_below } => {
            match (Sieve { folder, latest, expired_below: *expired_below }).rewrite(*lane, inputs, *output) {
                Err(error) if error.is_for_want_of_room() => {
                    folder.remove_if_there(&name(*output)).map(|()| Compacted::NoRoom)
                }
                done => done,
            }
        }
    }
}

struct Sieve<'a> {
    folder: &'a Folder,
    latest: &'a Latest,
    expired_below: Sequence,
}

impl Sieve<'_> {
    fn rewrite(&self, lane: LaneId, inputs: &[SegmentFile], output: RunId) -> Result<Compacted> {
        let mut kept = Kept::default();
        if let [lone] = inputs
            && Open::new(self.folder, *lone)?
                .all(|offset, queued| Ok(self.keeps(offset, &queued, &mut kept)))?
        {
            return Ok(Compacted::Unchanged(kept));
        }
        let mut kept = Kept::default();
        let mut writer = Writer::open(self.folder, SegmentFile { run: output, size: 0 }, lane)?;
        let mut next = Sequence(0);
        for input in inputs {
            let input = Open::new(self.folder, *input)?;
            input.all(|offset, queued| {
                if offset < mem::replace(&mut next, offset + 1) {
                    return Err(input.file.damaged(FIRST_BLOCK, Malformed("offsets go back")));
                }
                if self.keeps(offset, &queued, &mut kept) {
                    writer.add(offset, &queued)?;
                }
                Ok(true)
            })?;
        }
        let written = writer.finish()?;
        self.folder.sync().map(|()| Compacted::Rewritten(written, kept))
    }

    /// Whether a message stays. If so, it is counted.
    fn keeps(&self, offset: Sequence, queued: &Queued, kept: &mut Kept) -> bool {
        // Later messages are for the next pass.
        if let Some(key) = queued.message.stream_key().filter(|_| offset < self.latest.offsets.end) {
            let is_tombstone = queued.message.body_size() == 0;
            if self.latest.replaces(offset, &key) || is_tombstone && offset < self.expired_below {
                return false;
            }
            kept.has_tombstones |= is_tombstone;
        }
        kept.load.add(Segment::load_of(queued));
        (kept.end, kept.newest) = (offset + 1, queued.arrived);
        true
    }
}
