//! Reading all that can be read of a journal, past any damage, and changing nothing.

use std::ops::Range;

use memchr::memmem;

use super::entry::{ENTRY_HEAD, Entry, SEGMENT_HEAD, Salt, segment_head};
use super::{MAGIC, OR_FALLEN_BACK, SEGMENT, marker, segment_name};
use crate::model::{Cursor, Head, Index, MAX_ENTRY, Malformed};
use crate::store::error::Result;
use crate::store::findings::{Finding, Findings};
use crate::store::folder::{File, Folder, PREAMBLE};

const FIRST_ENTRY: usize = PREAMBLE + SEGMENT_HEAD;

/// Every entry of a batch but the last has this size.
const FULL_ENTRY: usize = ENTRY_HEAD + MAX_ENTRY;

pub trait Follower {
    fn batch(&mut self, records: &[u8]) -> Result<(), Malformed>;
    /// Some batches are lost here.
    fn gap(&mut self);
}

/// Gives `follower` each whole batch after `head`, or with none, each that there is. Returns the last index.
pub fn salvage(
    folder: &Folder,
    head: Option<&Head>,
    follower: &mut impl Follower,
    findings: &mut Findings,
) -> Result<Index> {
    let numbers = findings.note(folder.numbers(SEGMENT))?;
    let segments: Vec<_> = numbers.iter().flatten().copied().map(Index).collect();
    let wanted = head.map(|head| head.index + 1).or(segments.first().copied()).unwrap_or(Index(1));
    // With no catalog, it is a clean stop that explains a journal with no segments.
    let sealed = head.map_or(segments.is_empty(), |head| head.sealed);
    let mut reading = Reading { wanted, sealed, follower, findings };

    if segments.first().map_or(!sealed, |first| *first > wanted) {
        let what = format_args!("no segment holds entry {}{OR_FALLEN_BACK}", wanted.0);
        reading.lose(Finding::new(&folder.path, what), None);
    }
    let start = segments.iter().rposition(|first| *first <= wanted).unwrap_or(0);
    let mut next = wanted;
    for (at, &first) in segments.iter().enumerate().skip(start) {
        match Segment::read(folder, first, reading.findings)? {
            Some(segment) => next = next.max(reading.segment(&segment, segments.get(at + 1).copied())),
            None => reading.follower.gap(),
        }
    }
    if numbers.is_some() && (head.is_some() || !segments.is_empty()) {
        let marked = marker::check(folder, &head.copied().unwrap_or_default(), &segments);
        if reading.findings.note(marked)?.is_none() {
            reading.follower.gap();
        }
    }
    Ok(Index(next.0.saturating_sub(1)))
}

struct Segment {
    file: File,
    bytes: Vec<u8>,
    first: Index,
    salt: Salt,
    is_cut_short: bool,
}

impl Segment {
    /// None if there is no telling its entries from other bytes.
    fn read(folder: &Folder, first: Index, findings: &mut Findings) -> Result<Option<Self>> {
        let Some(file) = findings.note(folder.open(&segment_name(first)))? else { return Ok(None) };
        findings.note(file.check_preamble(MAGIC))?;
        let Some(bytes) = findings.note(file.read(0, file.size as usize))? else { return Ok(None) };
        let Some(head) = bytes.get(PREAMBLE..FIRST_ENTRY) else {
            let fault = Finding::new(&file.path, "the file ends before its first entry");
            findings.faults.push(fault.at(file.size..file.size));
            return Ok(None);
        };
        let mut fields = Cursor(head);
        let (salt, _, size) = (fields.array().unwrap_or_default(), fields.u64(), fields.u64().unwrap_or(0));

        let (salt, is_cut_short) = if head == segment_head(salt, first, size) {
            (Some(salt), file.size < size)
        } else {
            let fault = Finding::new(&file.path, "the segment's head fails its checksum");
            findings.faults.push(fault.at(PREAMBLE as u64..FIRST_ENTRY as u64));
            (salt_of_entries(&bytes, first), false)
        };
        if is_cut_short {
            findings.faults.push(Finding::new(&file.path, "the file ends too soon").at(file.size..size));
        }
        Ok(salt.map(|salt| Self { file, bytes, first, salt, is_cut_short }))
    }

    fn entry(&self, offset: usize) -> Option<(Entry, &[u8])> {
        Entry::read(self.salt, &self.bytes[offset..])
    }

    /// Where entries, sound or not, begin from `offset` on.
    fn starts(&self, offset: usize) -> impl Iterator<Item = usize> {
        memmem::find_iter(&self.bytes[offset..], &self.salt).map(move |start| offset + start)
    }

    fn finding(&self, bytes: Range<usize>, what: impl std::fmt::Display) -> Finding {
        Finding::new(&self.file.path, what).at(bytes.start as u64..bytes.end as u64)
    }
}

/// The salt of the first sound entry. Those that an earlier use of the file left have lower indexes.
fn salt_of_entries(bytes: &[u8], first: Index) -> Option<Salt> {
    (FIRST_ENTRY..bytes.len().min(FIRST_ENTRY + 2 * FULL_ENTRY)).find_map(|offset| {
        let salt = *bytes[offset..].first_chunk().filter(|salt| **salt != Salt::default())?;
        Entry::read(salt, &bytes[offset..]).filter(|(entry, _)| entry.index >= first).map(|_| salt)
    })
}

struct Reading<'a, F> {
    /// The first entry that the catalog does not include.
    wanted: Index,
    sealed: bool,
    follower: &'a mut F,
    findings: &'a mut Findings,
}

impl<F: Follower> Reading<'_, F> {
    /// Notes the loss of the entries before `end`.
    fn lose(&mut self, fault: Finding, end: Option<Index>) {
        self.findings.faults.push(fault);
        if end.is_none_or(|end| end > self.wanted) {
            self.follower.gap();
        }
    }

    /// Reads up to `end`, where the next segment starts. Returns the index after the last whole batch.
    fn segment(&mut self, segment: &Segment, end: Option<Index>) -> Index {
        let (mut offset, mut next) = (FIRST_ENTRY, segment.first);
        // The batch in hand. It has no records if its start is lost.
        let (mut start, mut first, mut records) = (offset, next, Some(Vec::new()));
        while end.is_none_or(|end| next < end) {
            if let Some((entry, part)) = segment.entry(offset).filter(|(entry, _)| entry.index == next) {
                records.iter_mut().for_each(|records| records.extend_from_slice(part));
                (offset, next) = (offset + ENTRY_HEAD + part.len(), next + 1);
                if !entry.continues {
                    self.batch(segment, start..offset, first..next, records.replace(Vec::new()));
                    (start, first) = (offset, next);
                }
                continue;
            }

            let later = || {
                let sound = segment.starts(offset).filter_map(|at| Some((at, segment.entry(at)?.0)));
                sound.filter(|(_, entry)| entry.index > next && end.is_none_or(|end| entry.index < end))
            };
            if end.is_none() && !self.is_damage(segment, start, first, later().map(|(_, entry)| entry)) {
                break;
            }
            let Some((at, entry)) = later().next() else {
                let what = match end {
                    Some(end) => format!("{} neither here nor in {}", are(first..end), segment_name(first)),
                    None => format!("the entries from {} on are lost", first.0),
                };
                self.lose(segment.finding(start..start, what), end);
                break;
            };
            let what = format!("{} damaged", are(first..entry.index));
            self.lose(segment.finding(start..at, what), Some(entry.index));
            // A batch goes on only after a full entry, and no sync falls inside one.
            let room = FULL_ENTRY as u64 + (entry.index.0 - next.0 - 1).saturating_mul(ENTRY_HEAD as u64);
            let starts_batch = ((at - offset) as u64) < room || entry.synced + 1 == entry.index;
            (offset, next) = (at, entry.index);
            (start, first, records) = (offset, next, starts_batch.then(Vec::new));
        }
        first
    }

    fn batch(
        &mut self,
        segment: &Segment,
        at: Range<usize>,
        entries: Range<Index>,
        records: Option<Vec<u8>>,
    ) {
        match records {
            Some(_) if entries.start < self.wanted => {}
            Some(records) => {
                if let Err(cause) = self.follower.batch(&records) {
                    self.findings.faults.push(segment.finding(at, cause));
                }
            }
            None => {
                let what = format!("{} the rest of a damaged batch", are(entries.clone()));
                self.lose(segment.finding(at, what), Some(entries.end));
            }
        }
    }

    /// Whether the last segment should have a batch at `start`, rather than end or have been torn there.
    fn is_damage(
        &mut self,
        segment: &Segment,
        start: usize,
        first: Index,
        mut later: impl Iterator<Item = Entry>,
    ) -> bool {
        if first < self.wanted {
            // A stop may have been cut short as it deleted a journal that it no longer needed.
            return !self.sealed;
        }
        let has_remains = segment.starts(start).next().is_some();
        let ends_here = segment.bytes.len() < start + size_of::<Salt>();
        if later.any(|entry| entry.synced >= first) || segment.is_cut_short && (has_remains || ends_here) {
            return true;
        }
        if has_remains {
            let what = "a crash cut a write short here; nothing from here on was known to be synced";
            self.findings.notes.push(segment.finding(start..start, what));
        }
        false
    }
}

fn are(entries: Range<Index>) -> String {
    match (entries.start.0, entries.end.0 - 1) {
        (first, last) if first == last => format!("entry {first} is"),
        (first, last) => format!("entries {first} to {last} are"),
    }
}
