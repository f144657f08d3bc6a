//! Adding to segments.

use super::file::Open;
use super::{BLOCK_HEAD, BLOCK_SIZE, Head, MAGIC, Salt, salt_with_checksum};
use crate::model::{
    Append, LaneId, Load, Place, Queued, RunId, RunInfo, SegmentFile, Sequence, Timestamp, put_encoded,
};
use crate::store::error::{Context, Result};
use crate::store::folder::{File, Folder, preamble};
use crate::store::run::name;

/// Blocks are gathered up to this size.
const WRITE_BUFFER: usize = 256 << 10;
/// So many files are written before the first of them is synced, so that the disk works on them together.
const FILES_AT_ONCE: usize = 16;

/// Adds a checkpoint's messages to their segments, durably. After an error it may be done again.
pub fn append(folder: &Folder, appends: &[Append]) -> Result<Vec<RunInfo>> {
    let write = |Append { file, page, offsets }: &Append| {
        let mut writer = Writer::open(folder, *file, page.lane)?;
        page.within(offsets).iter().try_for_each(|(offset, queued)| writer.add(*offset, queued))?;
        writer.hand_over().map(|()| writer)
    };
    let mut written = Vec::with_capacity(appends.len());
    for appends in appends.chunks(FILES_AT_ONCE) {
        for writer in appends.iter().map(write).collect::<Result<Vec<_>>>()? {
            written.push(writer.finish()?);
        }
    }
    if appends.iter().any(|append| append.file.size == 0) {
        folder.sync()?;
    }
    Ok(written)
}

pub struct Writer {
    file: File,
    run: RunId,
    salt: Salt,
    lane: LaneId,
    /// What has not been written, and where it goes.
    bytes: Vec<u8>,
    position: u64,
    /// Where in those the open block starts, with the offset and arrival of its first message.
    block: Option<(usize, Sequence, Timestamp)>,
    /// What the next message's steps count from.
    last: (Sequence, Timestamp),
}

impl Writer {
    /// Goes on at the end of a segment, or makes one that has no size yet.
    pub fn open(folder: &Folder, segment: SegmentFile, lane: LaneId) -> Result<Self> {
        let SegmentFile { run, size: position } = segment;
        let (file, salt, bytes) = if position == 0 {
            let mut salt = Salt::default();
            folder.disk.random(&mut salt).cannot("get random bytes for", &folder.path)?;
            (
                folder.open_or_create(&name(run))?,
                salt,
                [&preamble(MAGIC), &*salt_with_checksum(salt)].concat(),
            )
        } else {
            Open::new(folder, segment).map(|Open { file, salt, .. }| (file, salt, Vec::new()))?
        };
        Ok(Self { file, run, salt, lane, bytes, position, block: None, last: Default::default() })
    }

    /// Offsets rise from one message to the next, and arrivals do not fall.
    #[inline]
    pub fn add(&mut self, offset: Sequence, Queued { message, arrived }: &Queued) -> Result<()> {
        let (start, ..) = *self.block.get_or_insert_with(|| {
            self.last = (offset, *arrived);
            self.bytes.extend([0; BLOCK_HEAD]);
            (self.bytes.len() - BLOCK_HEAD, offset, *arrived)
        });
        let (message, later) = (message.as_bytes(), arrived.0.saturating_sub(self.last.1.0));
        put_encoded(&mut self.bytes, &(offset.0 - self.last.0.0, later, message.len()));
        self.bytes.extend_from_slice(message);
        self.last = (offset + 1, Timestamp(self.last.1.0 + later));
        if self.bytes.len() - start < BLOCK_SIZE {
            return Ok(());
        }
        self.close_block();
        if self.bytes.len() < WRITE_BUFFER { Ok(()) } else { self.hand_over() }
    }

    fn close_block(&mut self) {
        if let Some((start, sequence, arrived)) = self.block.take() {
            Head::write(self.salt, Place { lane: self.lane, sequence }, arrived, &mut self.bytes[start..]);
        }
    }

    /// Gives the system all that has been added.
    fn hand_over(&mut self) -> Result<()> {
        self.close_block();
        self.file.write_for_sync(self.position, &self.bytes)?;
        self.position += self.bytes.len() as u64;
        self.bytes.clear();
        self.bytes.shrink_to(2 * WRITE_BUFFER);
        Ok(())
    }

    /// Makes the contents durable. The name of a new file is not, until its folder has been synced.
    #[track_caller]
    pub fn finish(mut self) -> Result<RunInfo> {
        self.hand_over()?;
        self.file.sync()?;
        Ok(RunInfo { id: self.run, size: self.position, load: Load::default(), deadlines: None })
    }
}
