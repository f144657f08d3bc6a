//! Opening a store: the last checkpoint, then the journal after it.

use super::catalog::{self, Catalog, Update};
use super::error::Result;
use super::folder::Folder;
use super::{Archive, Checkpointer, Merger, Reclaimer, RunReader, Store, definitions, journal, run};
use crate::model::{Changes, Head, Item, Recover, RunId};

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
        let mut head = None;
        catalog::load(&*catalog, |item| {
            if let Item::Head(found) = item {
                head = Some(found);
            }
            state.restore(item)
        })?;
        let head = match head {
            Some(head) => head,
            None if established || !run::list(&runs)?.is_empty() => {
                return Err(shard.missing("the catalog is empty".into()));
            }
            None => Head { sealed: true, ..Head::default() },
        };

        let last = journal::replay(&journal, &head, |batch| state.apply_all(batch))?;

        let sealed = head.sealed && last == head.index;
        if !sealed {
            let entries = last.0 - head.index.0;
            tracing::warn!(
                "the last stop was not clean: replayed {entries} journal entries, and marked every message redelivered"
            );
        }
        let needed: Vec<_> = state.recovered(last, sealed).iter().map(|run| run.id).collect();
        let reclaimer = keep_only(&runs, &needed)?;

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
        let checkpointer = Checkpointer { shard: shard.clone(), catalog, doubts_copy: !sealed };
        Ok(Self { journal, archive: Archive::new(checkpointer, reclaimer) })
    }
}

impl Archive {
    pub(super) fn new(checkpointer: Checkpointer, reclaimer: Reclaimer) -> Self {
        let runs = checkpointer.shard.child(RUNS);
        Self { checkpointer, merger: Merger { folder: runs.clone() }, reclaimer, runs: RunReader::new(runs) }
    }
}

/// Deletes all runs but those that are `needed`, which are in order and must be there.
pub(super) fn keep_only(runs: &Folder, needed: &[RunId]) -> Result<Reclaimer> {
    let on_disk = run::list(runs)?;
    if let Some(run) = needed.iter().find(|run| on_disk.binary_search(run).is_err()) {
        return Err(runs.missing(format!("{} is not there", run::name(*run))));
    }
    for id in on_disk.into_iter().filter(|id| needed.binary_search(id).is_err()) {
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
    Ok(reclaimer)
}
