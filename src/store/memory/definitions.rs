//! Checking the copy of the definitions, which a broker writes and never uses.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Memory;
use crate::model::{
    Cursor, Definition, DefinitionKey, Index, Item, Malformed, Message, Record, Recover, RunInfo,
};
use crate::store::block::{BLOCK_HEAD, Kind, Span};
use crate::store::error::Result;
use crate::store::folder::{Folder, PREAMBLE};
use crate::store::{catalog, definitions};

type Definitions = BTreeMap<DefinitionKey, Definition>;

/// The definitions as recovery finds them, and as it would if it started from the copy.
#[derive(Default)]
struct Both {
    by_catalog: Definitions,
    by_copy: Definitions,
}

fn note(definitions: &mut Definitions, item: Item) -> Result<(), Malformed> {
    if let Item::Definition(definition) = item {
        definitions.insert(definition.key(), definition);
    }
    Ok(())
}

impl Recover for Both {
    fn restore(&mut self, item: Item) -> Result<(), Malformed> {
        note(&mut self.by_catalog, item)
    }

    fn apply(&mut self, record: Record<'_>, _: Option<Message>) -> Result<(), Malformed> {
        for definitions in [&mut self.by_catalog, &mut self.by_copy] {
            match &record {
                Record::Define(new) => _ = definitions.insert(new.key(), new.clone().into_owned()),
                Record::Undefine(key) => _ = definitions.remove(key),
                _ => {}
            }
        }
        Ok(())
    }

    fn recovered(&mut self, _: Index, _: bool) -> Vec<RunInfo> {
        Vec::new()
    }
}

impl Memory {
    /// Panics unless the copy is whole, and with the journal gives the same definitions as the catalog.
    pub fn check_definitions(&self) {
        if self.state().established {
            let disk = self.copy();
            let by_copy = disk.copied_definitions().expect("the copy of the definitions is whole");
            let mut both = Both { by_copy, ..Both::default() };
            disk.open(&mut both).expect("the store opens");
            assert!(both.by_copy == both.by_catalog, "the copy has {:?}", both.by_copy.keys());
        }
    }

    fn copied_definitions(&self) -> Result<Definitions> {
        let file = Folder { disk: Arc::new(self.clone()), path: PathBuf::new() }.open(definitions::NAME)?;
        let (mut offset, mut found) = (PREAMBLE as u64, Definitions::new());
        while offset + (BLOCK_HEAD as u64) < file.size {
            let size = Cursor(&file.read(offset + 4, 4)?).u32().unwrap();
            let span = Span { offset, size };
            file.read_block(Kind::Items, span, |bucket| {
                catalog::decode(&bucket, |item| note(&mut found, item))
            })?;
            offset = span.end();
        }
        file.read_block(Kind::End, Span { offset, size: 0 }, |_| Ok(found))
    }
}
