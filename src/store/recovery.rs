//! Opening a store: the last checkpoint, then the journal after it.

use super::catalog::{self, Catalog, Update};
use super::error::Result;
use super::folder::Folder;
use super::{Checkpointer, Merger, Reclaimer, RunReader, Store, definitions, journal, run};
use crate::model::{Changes, Cursor, Head, Item, Record, Recover};

pub const CATALOG: &str = "catalog";
pub const JOURNAL: &str = "journal";
pub const RUNS: &str = "runs";

impl Store {
    /// An `established` store has been opened before, so it cannot be empty.
    pub(super) fn open(
        shard: &Folder,
        mut catalog: Box<dyn Catalog>,
        established: bool,
        state: &mut impl Recover,
    ) -> Result<Self> {
        let (journal, runs) = (shard.child(JOURNAL), shard.child(RUNS));
        let on_disk = run::list(&runs)?;

        let mut head = None;
        catalog::load(&*catalog, |item| {
            if let Item::Head(found) = item {
                head = Some(found);
            }
            state.restore(item)
        })?;
        let head = match head {
            Some(head) => head,
            None if established || !on_disk.is_empty() => {
                return Err(shard.missing("the catalog is empty".into()));
            }
            None => Head { sealed: true, ..Head::default() },
        };

        let last = journal::replay(&journal, &head, |batch| {
            let mut input = Cursor(batch);
            while !input.0.is_empty() {
                let (record, message) = Record::read(&mut input)?;
                state.apply(record, message)?;
            }
            Ok(())
        })?;

        let sealed = head.sealed && last == head.index;
        if !sealed {
            let entries = last.0 - head.index.0;
            tracing::warn!(
                "the last stop was not clean: replayed {entries} journal entries, and marked every message redelivered"
            );
        }
        let needed = state.recovered(last, sealed);
        if let Some(run) = needed.iter().find(|run| on_disk.binary_search(&run.id).is_err()) {
            return Err(runs.missing(format!("{} is not there", run::name(run.id))));
        }
        for id in on_disk.into_iter().filter(|id| needed.binary_search_by_key(id, |run| run.id).is_err()) {
            runs.remove(&run::name(id))?;
        }
        // A new journal may need the room of some dead runs. The rest would only delay the start.
        let mut reclaimer = Reclaimer::new(runs.clone());
        reclaimer.owe(u64::MAX);
        for _ in 0..4 {
            if !reclaimer.step()? {
                break;
            }
        }

        let unsealed = Update::new(&*catalog, Head { sealed: false, ..head }, &Changes::default())?;
        let faults = definitions::faults(shard)?;
        // A first start that was cut short may have left a copy that is not yet durable.
        if !established || !faults.is_empty() {
            for fault in faults.iter().filter(|_| established) {
                tracing::warn!("{fault} (it is only a copy, and is written again)");
            }
            definitions::write(shard, &*catalog, &unsealed)?;
        }

        // The seal comes off before anything is delivered, and only once there is a journal to find.
        let mut journal = journal::JournalWriter::start(journal, last)?;
        if head.sealed {
            unsealed.commit(&mut *catalog)?;
        }
        journal.trim(head.index)?;
        Ok(Self {
            journal,
            checkpointer: Checkpointer { shard: shard.clone(), catalog, doubts_copy: !sealed },
            merger: Merger { folder: runs.clone() },
            reclaimer,
            runs: RunReader::new(runs),
        })
    }
}
