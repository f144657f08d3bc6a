//! Reading all that can be read of a run, with its index or without.

use std::ops::ControlFlow;

use foldhash::HashMap;

use super::file::{Found, Run};
use super::{Directory, MAGIC, name};
use crate::model::{Message, Place, Queued, RunId};
use crate::store::block::{Kind, Span};
use crate::store::error::Result;
use crate::store::findings::Findings;
use crate::store::folder::Folder;

pub struct Salvage {
    run: Run,
    /// The large messages that have been read, by offset, so that each stays one. None is a damaged one.
    shared: HashMap<u64, Option<Message>>,
}

impl Salvage {
    pub fn open(folder: &Folder, id: RunId) -> Result<Self> {
        let run = Run { file: folder.open(&name(id))?, index: Directory { run: id, ..Directory::default() } };
        Ok(Self { run, shared: HashMap::default() })
    }

    /// Returns the blocks of messages, and verifies all that [`read`](Self::read) will not.
    pub fn blocks(&mut self, findings: &mut Findings) -> Result<Vec<Span>> {
        let run = &mut self.run;
        findings.note(run.file.check_preamble(MAGIC))?;
        let Some(index) = findings.note(Run::read_index(&run.file, run.index.run))? else {
            return run.file.walk(Kind::Messages, Kind::Index, findings).map(|walk| walk.blocks);
        };
        run.index = index;
        for (block, (_, span)) in run.index.deadlines.iter().enumerate() {
            findings.note_at(span.bytes(), run.deadlines(block))?;
        }
        Ok(run.index.messages.iter().map(|(_, span)| *span).collect())
    }

    /// The sound messages of a block, in order.
    pub fn read(&mut self, block: Span, findings: &mut Findings) -> Result<Vec<(Place, Queued)>> {
        let (Self { run, shared }, mut messages) = (self, Vec::new());
        let mut message = |found: &Found<'_>, findings: &mut Findings| match found.at {
            Ok(_) => run.message(found).map(Some),
            Err(span) if shared.contains_key(&span.offset) => Ok(shared[&span.offset].clone()),
            Err(span) => {
                let message = findings.note_at(span.bytes(), run.message(found))?;
                Ok(shared.entry(span.offset).or_insert(message).clone())
            }
        };
        let scanned = run.scan_at(block, |found| {
            let queued = message(&found, findings)?.map(|message| Queued { message, arrived: found.arrived });
            messages.extend(queued.map(|queued| (found.place, queued)));
            Ok(ControlFlow::Continue(()))
        });
        findings.note_at(block.bytes(), scanned)?;
        Ok(messages)
    }
}
