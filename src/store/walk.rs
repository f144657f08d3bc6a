//! Finding the blocks of a file that has no index, past any damage.

use super::block::{BLOCK_HEAD, Kind, Span, is_sound, stated};
use super::error::Result;
use super::findings::{Finding, Findings};
use super::folder::{File, PREAMBLE};

/// After damage, only a block up to this size is looked for. That covers every block of messages.
const LARGEST_SOUGHT: usize = 256 << 10;

#[derive(Default)]
pub struct Walk {
    pub blocks: Vec<Span>,
    /// The file ends with its last block, and nothing before that is damaged.
    pub is_whole: bool,
}

impl File {
    /// The sound blocks of the kind `wanted`, up to one of the kind `last`.
    pub fn walk(&self, wanted: Kind, last: Kind, findings: &mut Findings) -> Result<Walk> {
        let Some(bytes) = findings.note(self.read(0, self.size as usize))? else {
            return Ok(Walk::default());
        };
        let (mut walk, mut offset) = (Walk { blocks: Vec::new(), is_whole: true }, PREAMBLE);
        while offset < bytes.len() {
            let Some((kind, end)) = sound_at(&bytes, offset) else {
                let next = resume(&bytes, offset, wanted);
                let fault = Finding::new(&self.path, "no sound block is here");
                findings.faults.push(fault.at(offset as u64..next as u64));
                (walk.is_whole, offset) = (false, next);
                continue;
            };
            if kind == last as u8 {
                return Ok(walk);
            } else if kind == wanted as u8 {
                walk.blocks.push(Span { offset: offset as u64, size: (end - offset - BLOCK_HEAD) as u32 });
            }
            offset = end;
        }
        if walk.is_whole {
            findings.faults.push(Finding::new(&self.path, "the file ends too soon").at(self.size..self.size));
        }
        Ok(Walk { is_whole: false, ..walk })
    }
}

/// The kind and the end that the head at `offset` states.
fn head_at(bytes: &[u8], offset: usize) -> Option<(u8, usize)> {
    stated(bytes.get(offset..)?).map(|(kind, size)| (kind, offset + BLOCK_HEAD + size))
}

fn sound_at(bytes: &[u8], offset: usize) -> Option<(u8, usize)> {
    head_at(bytes, offset).filter(|(_, end)| bytes.get(offset..*end).is_some_and(is_sound))
}

/// Where to go on after the bad block at `offset`. A body may look like a block, so the head is believed
/// as far as it can be, and a search is the last resort.
fn resume(bytes: &[u8], offset: usize, wanted: Kind) -> usize {
    let is_sought = |at: usize, (kind, end): (u8, usize)| kind == wanted as u8 && end - at <= LARGEST_SOUGHT;
    let may_hold_bodies = |(kind, end): (u8, usize)| {
        kind == Kind::Shared as u8 || kind == Kind::Messages as u8 && end - offset <= LARGEST_SOUGHT
    };
    match head_at(bytes, offset) {
        Some((_, end)) if sound_at(bytes, end).is_some() => end,
        Some(head @ (_, end)) if end > bytes.len() && may_hold_bodies(head) => bytes.len(),
        _ => {
            let mut heads = (offset + 1..bytes.len())
                .filter(|at| head_at(bytes, *at).is_some_and(|head| is_sought(*at, head)));
            heads.find(|at| sound_at(bytes, *at).is_some()).unwrap_or(bytes.len())
        }
    }
}
