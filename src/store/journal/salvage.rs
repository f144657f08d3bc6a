//! Reading all that can be read of a journal, past any damage, and changing nothing.

use std::mem;
use std::ops::Range;

use super::entry::{ENTRY_HEAD, Entry, FIRST_ENTRY, Salt, read_segment_head};
use super::window::{LARGEST_ENTRY, Window};
use super::{MAGIC, OR_FALLEN_BACK, SEGMENT, marker, segment_name};
use crate::model::{Head, Index, Malformed, Position};
use crate::store::error::Result;
use crate::store::findings::{Finding, Findings};
use crate::store::folder::{Folder, PREAMBLE};

pub trait Follower {
    fn batch(&mut self, records: &[u8]) -> Result<(), Malformed>;
    /// Some batches are lost here.
    fn gap(&mut self);
    /// What a lost batch seems to hold. It has failed its checksum, so it serves only to say what is lost.
    fn glimpse(&mut self, records: &[u8]);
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
    let mut reading = Reading { wanted, next: wanted, sealed, follower, findings };

    if segments.first().map_or(!sealed, |first| *first > wanted) {
        let what = format_args!("no segment holds entry {}{OR_FALLEN_BACK}", wanted.0);
        reading.lose(Finding::new(&folder.path, what), None);
    }
    let start = segments.iter().rposition(|first| *first <= wanted).unwrap_or(0);
    for (at, &first) in segments.iter().enumerate().skip(start) {
        let read = Segment::open(folder, first, reading.findings).and_then(|segment| {
            segment
                .map(|mut segment| reading.segment(&mut segment, segments.get(at + 1).copied()))
                .transpose()
        });
        if reading.findings.note(read)?.flatten().is_none() {
            reading.follower.gap();
        }
    }
    if numbers.is_some() && (head.is_some() || !segments.is_empty()) {
        let marked = marker::check(folder, &head.copied().unwrap_or_default(), &segments);
        if reading.findings.note(marked)?.is_none() {
            reading.follower.gap();
        }
    }
    Ok(Index(reading.next.0.saturating_sub(1)))
}

struct Segment {
    window: Window,
    first: Index,
    salt: Salt,
    is_cut_short: bool,
}

impl Segment {
    /// None if there is no telling its entries from other bytes.
    fn open(folder: &Folder, first: Index, findings: &mut Findings) -> Result<Option<Self>> {
        let file = folder.open(&segment_name(first))?;
        findings.note(file.check_preamble(MAGIC))?;
        if file.size < FIRST_ENTRY {
            return Err(file.damaged(file.size, Malformed("the file ends before its first entry")));
        }
        let mut window = Window::new(file);
        let (salt, size) = match read_segment_head(window.from(PREAMBLE as u64)?, first) {
            Ok((salt, size)) => (Some(salt), size),
            Err(cause) => {
                findings.faults.push(Finding::new(&window.file.path, cause).at(PREAMBLE as u64..FIRST_ENTRY));
                (salt_of_entries(&mut window, first)?, 0)
            }
        };
        let file = &window.file;
        let is_cut_short = file.size < size;
        if is_cut_short {
            findings.faults.push(Finding::new(&file.path, "the file ends too soon").at(file.size..size));
        }
        Ok(salt.map(|salt| Self { window, first, salt, is_cut_short }))
    }

    /// The first sound entry from `offset` on that `suits`, and where it is.
    fn search(&mut self, mut offset: u64, suits: impl Fn(&Entry) -> bool) -> Result<Option<(u64, Entry)>> {
        while let Some(at) = self.window.find(self.salt, offset)? {
            match self.window.entry(self.salt, at)? {
                Some((entry, _)) if suits(&entry) => return Ok(Some((at, entry))),
                _ => offset = at + 1,
            }
        }
        Ok(None)
    }

    fn finding(&self, bytes: Range<u64>, what: impl std::fmt::Display) -> Finding {
        Finding::new(&self.window.file.path, what).at(bytes)
    }
}

/// The salt of the first sound entry. Those that an earlier use of the file left have lower indexes.
fn salt_of_entries(window: &mut Window, first: Index) -> Result<Option<Salt>> {
    for offset in FIRST_ENTRY..window.file.size.min(FIRST_ENTRY + 2 * LARGEST_ENTRY) {
        let bytes = window.from(offset)?;
        if let Some(&salt) = bytes.first_chunk().filter(|salt| **salt != Salt::default())
            && Entry::read(salt, bytes).is_some_and(|(entry, _)| entry.position.index >= first)
        {
            return Ok(Some(salt));
        }
    }
    Ok(None)
}

struct Reading<'a, F> {
    /// The first entry that the catalog does not include.
    wanted: Index,
    /// The index after the last whole batch.
    next: Index,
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

    /// Reads up to `end`, where the next segment starts.
    fn segment(&mut self, segment: &mut Segment, end: Option<Index>) -> Result<()> {
        // The batch in hand: where it starts, where its next entry should be, and its index.
        let (mut start, mut offset, mut next) = (FIRST_ENTRY, FIRST_ENTRY, segment.first);
        let mut records = Vec::new();
        loop {
            // Kept up as it goes, since any read may fail.
            self.next = self.next.max(next);
            if end.is_some_and(|end| next >= end) {
                break;
            }
            let found = segment.window.entry(segment.salt, offset)?;
            if let Some((entry, part)) = found.filter(|(entry, _)| entry.position.index == next) {
                records.extend_from_slice(part);
                offset += (ENTRY_HEAD + part.len()) as u64;
                if !entry.continues {
                    self.batch(segment, start..offset, next, &mem::take(&mut records));
                    (start, next) = (offset, next + 1);
                }
                continue;
            }

            if end.is_none() && !self.is_damage(segment, start..offset, next)? {
                break;
            }
            records.extend(Entry::stated_records(segment.window.from(offset)?));
            self.follower.glimpse(&mem::take(&mut records));
            let starts_later = |Entry { position: Position { index, .. }, resumes, .. }: &Entry| {
                !resumes && *index > next && end.is_none_or(|end| *index < end)
            };
            let Some((at, Entry { position: Position { index, .. }, .. })) =
                segment.search(offset, starts_later)?
            else {
                let what = match end {
                    Some(end) => format!("{} neither here nor in {}", are(next..end), segment_name(next)),
                    None => format!("the entries from {} on are lost", next.0),
                };
                self.lose(segment.finding(start..start, what), end);
                break;
            };
            self.lose(segment.finding(start..at, format_args!("{} damaged", are(next..index))), Some(index));
            (start, offset, next) = (at, at, index);
        }
        Ok(())
    }

    fn batch(&mut self, segment: &Segment, at: Range<u64>, index: Index, records: &[u8]) {
        if index >= self.wanted
            && let Err(cause) = self.follower.batch(records)
        {
            self.findings.faults.push(segment.finding(at, cause));
        }
    }

    /// Whether the last segment should have more of the batch of which it has these `bytes`, rather than end or
    /// have been torn there.
    fn is_damage(&mut self, segment: &mut Segment, bytes: Range<u64>, index: Index) -> Result<bool> {
        let start = bytes.start;
        if index < self.wanted {
            // A stop may have been cut short as it deleted a journal that it no longer needed.
            return Ok(!self.sealed);
        }
        if segment.window.find(segment.salt, start)?.is_none() {
            let ends_here = segment.window.file.size < start + size_of::<Salt>() as u64;
            return Ok(segment.is_cut_short && ends_here);
        }
        if segment.is_cut_short || segment.search(bytes.end, |entry| entry.synced >= index)?.is_some() {
            return Ok(true);
        }
        let what = "a crash cut a write short here; nothing from here on was known to be synced";
        self.findings.notes.push(segment.finding(start..start, what));
        Ok(false)
    }
}

fn are(entries: Range<Index>) -> String {
    match (entries.start.0, entries.end.0 - 1) {
        (first, last) if first == last => format!("entry {first} is"),
        (first, last) => format!("entries {first} to {last} are"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::entry::segment_head;
    use super::*;
    use crate::model::MAX_ENTRY;
    use crate::store::folder::preamble;
    use crate::store::memory::Memory;

    /// The first byte of each batch, and nothing for a gap.
    impl Follower for Vec<Option<u8>> {
        fn batch(&mut self, records: &[u8]) -> Result<(), Malformed> {
            self.push(Some(records[0]));
            Ok(())
        }

        fn gap(&mut self) {
            self.push(None);
        }

        fn glimpse(&mut self, _: &[u8]) {}
    }

    #[test]
    fn a_read_that_fails_costs_only_the_rest_of_the_segment() {
        let (disk, salt) = (Memory::default(), *b"any salt");
        let folder = Folder { disk: Arc::new(disk.clone()), path: "journal".into() };
        let mut segment = [&preamble(MAGIC)[..], &segment_head(salt, Index(1), 0)].concat();
        for number in 1..=8 {
            let entry = Entry {
                position: Position { term: 0, index: Index(number.into()) },
                synced: Index(0),
                continues: false,
                resumes: false,
            };
            let records = vec![number; MAX_ENTRY];
            segment.extend([&entry.head(salt, &[&records])[..], &records].concat());
        }
        disk.replace(&folder.path.join(segment_name(Index(1))), &segment);
        disk.fail_reads_past(FIRST_ENTRY + 5 * LARGEST_ENTRY);

        let (mut seen, mut findings) = (Vec::new(), Findings::default());
        let last = salvage(&folder, None, &mut seen, &mut findings).unwrap();
        assert_eq!((last, seen), (Index(5), vec![Some(1), Some(2), Some(3), Some(4), Some(5), None]));
        let [fault] = &findings.faults[..] else { panic!("{findings:?}") };
        assert!(fault.to_string().starts_with("journal/00000000000000000001.log: "), "{fault}");
    }
}
