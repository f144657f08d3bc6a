//! The first half of a survey: the catalog, the copy of the definitions and the journal.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::Ledger;
use crate::model::{
    Cursor, Definition, DefinitionKey, Head, Index, Item, Malformed, Record, Recover, RunId, take_encoded,
};
use crate::store::catalog::{self, SledCatalog};
use crate::store::definitions;
use crate::store::error::Result;
use crate::store::findings::{Finding, Findings};
use crate::store::folder::Folder;
use crate::store::journal::{self, Follower};
use crate::store::recovery::{CATALOG, JOURNAL};

pub type Definitions = BTreeMap<DefinitionKey, Definition>;

pub struct Records {
    /// None unless all of the catalog is sound.
    pub head: Option<Head>,
    pub last: Index,
    pub ledger: Ledger,
    pub definitions: Definitions,
    /// No definition as of the last checkpoint is lost.
    pub knows_definitions: bool,
    /// The runs that a broker would need, if one could get as far as to say.
    pub needed: Option<BTreeSet<RunId>>,
}

/// The ledger, and beside it a real recovery for as long as that holds out.
struct Readers<R> {
    ledger: Ledger,
    recovery: Option<R>,
}

impl Records {
    pub fn read<R: Recover>(shard: &Folder, recovery: R, findings: &mut Findings) -> Result<Self> {
        let mut readers = Readers { ledger: Ledger::default(), recovery: Some(recovery) };
        let (head, catalogued) = findings.note(readers.read_catalog(shard))?.unzip();
        if head.is_none() {
            readers = Readers { ledger: Ledger::default(), recovery: None };
        }
        let (copied, is_copy_whole) = definitions::read(shard, findings)?;
        let last = journal::salvage(&shard.child(JOURNAL), head.as_ref(), &mut readers, findings)?;

        let Readers { ledger, recovery } = readers;
        let sealed = head.is_some_and(|head| head.sealed && head.index == last);
        let needed =
            recovery.map(|mut state| state.recovered(last, sealed).iter().map(|run| run.id).collect());

        let copied =
            ledger.update(copied.into_iter().map(|definition| (definition.key(), definition)).collect());
        let (definitions, knows_definitions) = match catalogued.map(|catalogued| ledger.update(catalogued)) {
            Some(catalogued) if ledger.gaps == 0 => {
                if is_copy_whole && copied != catalogued {
                    let path = shard.path.join(definitions::NAME);
                    findings.faults.push(Finding::new(&path, "it differs from the catalog"));
                }
                (catalogued, true)
            }
            // The copy is never the older of the two.
            _ if is_copy_whole => (copied, true),
            catalogued => (catalogued.into_iter().flatten().chain(copied).collect(), false),
        };
        Ok(Self { head, last, ledger, definitions, knows_definitions, needed })
    }

    /// Whether the broker stopped cleanly, and nothing that it then knew of its messages is lost.
    pub fn is_sealed(&self) -> bool {
        self.ledger.gaps == 0 && self.head.is_some_and(|head| head.sealed && head.index == self.last)
    }
}

impl Ledger {
    fn update(&self, mut definitions: Definitions) -> Definitions {
        for (key, latest) in &self.defined {
            match latest {
                Some(definition) => definitions.insert(key.clone(), definition.clone()),
                None => definitions.remove(key),
            };
        }
        definitions
    }
}

impl<R: Recover> Readers<R> {
    fn read_catalog(&mut self, shard: &Folder) -> Result<(Head, Definitions)> {
        let (mut head, mut definitions) = (None, Definitions::new());
        let visit = |item: Item| {
            match &item {
                Item::Head(found) => (head, self.ledger.time) = (Some(*found), found.time),
                Item::Definition(definition) => _ = definitions.insert(definition.key(), definition.clone()),
                Item::Run(_) | Item::Segment(_) | Item::Partition(..) | Item::Progress(..) => {
                    self.ledger.logs.restore(&item)
                }
                Item::Extent(lane, extent) => self.ledger.lane(*lane).restore_extent(extent),
                Item::Lane(lane, state) => self.ledger.lane(*lane).restore(state),
                Item::Pack(_, pack) => pack
                    .changes()
                    .try_for_each(|change| change.map(|(key, row)| self.ledger.set_row(key, row)))?,
                Item::Members(..) => {}
            }
            self.recovery.as_mut().map_or(Ok(()), |recovery| recovery.restore(item))
        };
        let folder = shard.child(CATALOG);
        SledCatalog::inspect(&folder.path, |catalog| catalog::load(catalog, visit))?;
        Ok((head.ok_or_else(|| folder.missing("the catalog is empty".into()))?, definitions))
    }
}

impl<R: Recover> Follower for Readers<R> {
    fn batch(&mut self, records: &[u8]) -> Result<(), Malformed> {
        let (mut input, mut outcome) = (Cursor(records), Ok(()));
        while !input.0.is_empty() {
            let (record, message) = Record::read(&mut input).inspect_err(|_| self.gap())?;
            self.ledger.apply(&record, message.as_ref());
            if let Some(Err(cause)) = self.recovery.as_mut().map(|recovery| recovery.apply(record, message)) {
                (self.recovery, outcome) = (None, Err(cause));
            }
        }
        outcome
    }

    fn gap(&mut self) {
        self.ledger.gaps += 1;
        self.recovery = None;
    }

    fn glimpse(&mut self, records: &[u8]) {
        let mut input = Cursor(records);
        while let Ok(record) = take_encoded(&mut input) {
            if let Record::Enqueue { places, size, .. } = record {
                self.ledger.glimpsed.extend(places.iter());
                input.0 = input.0.get(size..).unwrap_or_default();
            }
        }
    }
}
