//! Reading all that can be read of a segment.

use super::file::{Open, is_sound};
use super::{FIRST_BLOCK, Head, Salt};
use crate::model::{Place, Queued, RunId, SegmentFile, Sequence};
use crate::store::error::Result;
use crate::store::findings::Findings;
use crate::store::folder::Folder;
use crate::store::run::name;

/// How far into a file whose head is damaged its salt is looked for.
const SALT_WITHIN: u64 = 4 << 20;

/// Visits the sound messages in order, up to `size` or with none to the end. Returns the place of the first.
pub fn salvage(
    folder: &Folder,
    run: RunId,
    size: Option<u64>,
    findings: &mut Findings,
    mut visit: impl FnMut(Sequence, Queued) -> Result<()>,
) -> Result<Option<Place>> {
    let Some(segment) = open(folder, run, size, findings)? else { return Ok(None) };
    let (mut position, mut first, mut messages) = (FIRST_BLOCK, None, Vec::new());
    while position < segment.size {
        match segment.scan(position, 0, |offset, queued| messages.push((offset, queued))) {
            Ok(next) => {
                if first.is_none() {
                    first = segment.first_head(position..next)?.map(|(_, head)| head.first);
                }
                position = next;
            }
            Err(error) => {
                // Where the disk itself fails, the rest is given up.
                let next = segment.first_head(position + 1..segment.size).ok().flatten();
                let next = next.map_or(segment.size, |(next, _)| next);
                findings.note_at(position..next, Err::<(), _>(error))?;
                messages.clear();
                position = next;
            }
        }
        messages.drain(..).try_for_each(|(offset, queued)| visit(offset, queued))?;
    }
    Ok(first)
}

fn open(folder: &Folder, run: RunId, size: Option<u64>, findings: &mut Findings) -> Result<Option<Open>> {
    let Some(file) = findings.note(folder.open(&name(run)))? else { return Ok(None) };
    let size = size.unwrap_or(file.size);
    if let Some(sound) = findings.note(Open::new(folder, SegmentFile { run, size }))? {
        return Ok(Some(sound));
    }
    let start =
        Findings::default().note(file.read(0, file.size.min(SALT_WITHIN) as usize))?.unwrap_or_default();
    let salt = (0..start.len()).find_map(|at| salt_of_block(&start[at..]));
    Ok(salt.map(|salt| Open { size: size.min(file.size), file, salt }))
}

/// The salt that `bytes` start with, if a sound block does that another follows, or nothing.
fn salt_of_block(bytes: &[u8]) -> Option<Salt> {
    let salt = *bytes.first_chunk()?;
    let head = Head::read(salt, bytes).ok()?;
    let (block, rest) = bytes.split_at_checked(head.size)?;
    (rest.iter().zip(salt).all(|(byte, same)| *byte == same) && is_sound(head, block)).then_some(salt)
}
