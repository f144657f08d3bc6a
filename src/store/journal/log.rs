//! The journal as a cluster's log: others read it while it grows, and its end may be cut off.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::entry::{ENTRY_HEAD, Entry};
use super::replay::{BAD_ENTRY, scan};
use super::{JournalWriter, Spot, segment_name};
use crate::model::{Head, Index, Position};
use crate::store::error::Result;
use crate::store::folder::Folder;

/// About how much is read at once.
const STRETCH: u64 = if cfg!(test) { 1 << 10 } else { 512 << 10 };

/// A batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub position: Position,
    pub records: Bytes,
}

pub struct Log {
    writer: JournalWriter,
    reader: LogReader,
    /// The batches since the last sync, which nobody can read yet.
    unsynced: Vec<(Index, Spot)>,
    opened: (Position, Position),
}

#[derive(Clone)]
pub struct LogReader {
    folder: Folder,
    stretches: Arc<Mutex<Stretches>>,
}

/// A sparse index of the batches that are synced, oldest first.
#[derive(Default)]
struct Stretches(VecDeque<Stretch>);

/// Neighbouring batches of one segment.
#[derive(Clone)]
struct Stretch {
    first: Index,
    last: Index,
    spot: Spot,
    /// The size of all that went before.
    behind: u64,
}

impl Stretches {
    fn add(&mut self, index: Index, spot: Spot) {
        match self.0.back_mut() {
            Some(open)
                if open.spot.salt == spot.salt && spot.bytes.end - open.spot.bytes.start <= STRETCH =>
            {
                (open.last, open.spot.bytes.end) = (index, spot.bytes.end);
            }
            _ => self.0.push_back(Stretch { first: index, last: index, spot, behind: self.end() }),
        }
    }

    fn end(&self) -> u64 {
        self.0.back().map_or(0, |last| last.behind + last.spot.bytes.end - last.spot.bytes.start)
    }

    /// The first that ends at `index` or later.
    fn from(&self, index: Index) -> Option<&Stretch> {
        self.0.get(self.0.partition_point(|stretch| stretch.last < index))
    }
}

impl Log {
    /// Keeps the segment in which the checkpoint ends, and those after it.
    pub(in crate::store) fn open(folder: Folder, head: &Head) -> Result<Self> {
        let (mut stretches, mut ends) = (Stretches::default(), None);
        // A snapshot, or a majority of others, may have brought the checkpoint further than this journal has come.
        scan(&folder, head, Index(0), |batch| {
            stretches.add(batch.position.index, batch.spot);
            ends.get_or_insert((batch.position, batch.position)).1 = batch.position;
            Ok(())
        })?;
        // With nothing after the checkpoint, no segment is left.
        let ends = ends.filter(|(_, last)| last.index > head.index);
        let opened = ends
            .map_or((head.position(), head.position()), |(first, last)| (first.min(head.position()), last));
        stretches.0.retain(|_| ends.is_some());
        let mut writer = JournalWriter::start(folder.clone(), opened.1.index)?;
        writer.trim(head.index)?;
        let reader = LogReader { folder, stretches: Arc::new(Mutex::new(stretches)) };
        Ok(Self { writer, reader, unsynced: Vec::new(), opened })
    }

    /// As it was opened, it had all the batches after this one.
    pub fn base(&self) -> Position {
        self.opened.0
    }

    /// And it ended with this one.
    pub fn last(&self) -> Position {
        self.opened.1
    }

    pub fn reader(&self) -> LogReader {
        self.reader.clone()
    }

    pub fn append(&mut self, batch: &Logged) -> Result<()> {
        let spot = self.writer.write(batch.position, [&batch.records[..]].into_iter())?;
        self.unsynced.push((batch.position.index, spot));
        Ok(())
    }

    /// Makes what was appended durable and readable, and returns its last index.
    #[track_caller]
    pub fn sync(&mut self) -> Result<Index> {
        let last = self.writer.sync()?;
        let mut stretches = self.reader.stretches();
        self.unsynced.drain(..).for_each(|(index, spot)| stretches.add(index, spot));
        Ok(last)
    }

    /// Makes the next batch the one after `last`, durably. Any that are there from that one on are void.
    pub fn go_on_after(&mut self, last: Index) -> Result<()> {
        if self.sync()? == last {
            return Ok(());
        }
        {
            let Stretches(stretches) = &mut *self.reader.stretches();
            while stretches.pop_back_if(|stretch| stretch.first > last).is_some() {}
            stretches.back_mut().into_iter().for_each(|stretch| stretch.last = stretch.last.min(last));
        }
        self.writer.go_on_after(last)
    }

    /// Lets go of the segments that hold nothing after `last`.
    pub fn trim(&mut self, last: Index) -> Result<()> {
        while self.reader.stretches().0.pop_front_if(|stretch| stretch.last <= last).is_some() {}
        self.writer.trim(last)
    }
}

impl LogReader {
    fn stretches(&self) -> MutexGuard<'_, Stretches> {
        self.stretches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Some batches from this one on, or none if it is not there.
    pub fn read(&self, from: Index) -> Result<Vec<Logged>> {
        let find = || self.stretches().from(from).filter(|stretch| stretch.first <= from).cloned();
        let Some(stretch) = find() else { return Ok(Vec::new()) };
        match self.read_stretch(&stretch, from) {
            // Its file has been cut or trimmed meanwhile.
            Err(_) if find().is_none_or(|now| now.spot.salt != stretch.spot.salt) => Ok(Vec::new()),
            read => read,
        }
    }

    fn read_stretch(&self, Stretch { last, spot, .. }: &Stretch, from: Index) -> Result<Vec<Logged>> {
        let file = self.folder.open(&segment_name(spot.segment))?;
        let bytes = file.read(spot.bytes.start, (spot.bytes.end - spot.bytes.start) as usize)?;
        let (mut batches, mut records, mut at) = (Vec::new(), Vec::new(), 0);
        loop {
            let damaged = || file.damaged(spot.bytes.start + at as u64, BAD_ENTRY);
            let (Entry { position, continues, .. }, part) =
                Entry::read(spot.salt, &bytes[at..]).ok_or_else(damaged)?;
            at += ENTRY_HEAD + part.len();
            if position.index < from {
                continue;
            }
            records.extend_from_slice(part);
            if !continues {
                batches.push(Logged { position, records: mem::take(&mut records).into() });
                if position.index == *last {
                    return Ok(batches);
                }
            }
        }
    }

    /// About the size of the batches from this one on.
    pub fn size_from(&self, index: Index) -> u64 {
        let stretches = self.stretches();
        stretches.from(index).map_or(0, |stretch| stretches.end() - stretch.behind)
    }

    /// The last batch before the segments that hold the newest `kept` bytes, if there is one.
    pub fn surplus(&self, kept: u64) -> Option<Index> {
        let stretches = self.stretches();
        let at = stretches.0.partition_point(|stretch| stretch.behind + kept <= stretches.end());
        let segment = stretches.0.get(at.checked_sub(1)?)?.spot.segment;
        (segment > stretches.0[0].spot.segment).then(|| Index(segment.0 - 1))
    }
}
