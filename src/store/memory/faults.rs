//! Which operation fails, and how.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::panic::Location;

use super::Memory;

/// A place in the store's source that asks for a sync. `#[track_caller]` brings it here.
pub type Site = &'static Location<'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// This operation never happens, and nor does any after it.
    Crash,
    /// This sync fails. Later ones succeed.
    FailedSync,
    /// From this operation on, nothing can grow.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Read,
    Create,
    Write,
    Grow,
    Sync,
    /// Some file systems find room for new blocks only now.
    SyncGrown,
    Rename,
    Remove,
    SyncFolder,
    ReadCatalog,
    WriteCatalog,
    SyncCatalog,
}

impl Fault {
    fn can_strike(self, operation: Operation) -> bool {
        use Operation::*;
        match self {
            Self::Crash => true,
            Self::FailedSync => matches!(operation, Sync | SyncGrown | SyncFolder | SyncCatalog),
            Self::Full => matches!(operation, Create | Grow | SyncGrown | WriteCatalog),
        }
    }
}

#[derive(Default)]
pub struct Faults {
    /// With the number of operations that it lets pass first.
    planned: Option<(Fault, u32)>,
    /// It counts none before a sync in this file of the source.
    awaits: Option<&'static str>,
    struck: Option<(Fault, Operation)>,
    pub halted: bool,
    pub full: bool,
    /// No file can be read past this offset.
    pub readable: Option<u64>,
    sites: BTreeSet<Site>,
    skipped: Option<Site>,
}

impl Faults {
    pub fn new(skipped: Option<Site>) -> Self {
        Self { skipped, ..Self::default() }
    }

    /// Notes a sync's site, and returns whether the sync is to do nothing.
    pub fn skips(&mut self, site: Site) -> bool {
        self.sites.insert(site);
        self.awaits.take_if(|file| site.file().ends_with(*file));
        self.skipped == Some(site)
    }

    pub fn admit(&mut self, operation: Operation) -> io::Result<()> {
        let fault = match &mut self.planned {
            _ if self.halted => return Err(io::Error::other("the process has ended")),
            _ if self.full && Fault::Full.can_strike(operation) => Fault::Full,
            _ if self.awaits.is_some() => return Ok(()),
            Some((fault, 0)) if fault.can_strike(operation) => self.planned.take().unwrap().0,
            Some((fault, spared)) if fault.can_strike(operation) => {
                *spared -= 1;
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.struck = Some((fault, operation));
        self.halted |= fault == Fault::Crash;
        self.full |= fault == Fault::Full;
        Err(if fault == Fault::Full { ErrorKind::StorageFull.into() } else { io::Error::other("a fault") })
    }
}

impl Memory {
    /// Runs `work` under a fault that first spares so many of the operations that it could strike.
    /// Returns what was struck, if anything.
    pub fn suffer<T>(
        &self,
        planned: Option<(Fault, u32)>,
        work: impl FnOnce() -> T,
    ) -> (T, Option<(Fault, Operation)>) {
        self.state().faults.planned = planned;
        let outcome = work();
        let faults = &mut self.state().faults;
        (faults.planned, faults.awaits, faults.halted) = (None, None, false);
        (outcome, faults.struck.take())
    }

    /// The next [`suffer`](Self::suffer) spares all that comes before a sync in this file of the source.
    pub fn aim_at(&self, file: &'static str) {
        self.state().faults.awaits = Some(file);
    }

    pub fn fail_reads_past(&self, offset: u64) {
        self.state().faults.readable = Some(offset);
    }

    pub fn make_room(&self) {
        self.state().faults.full = false;
    }

    /// Every site that has asked for a sync.
    pub fn sites(&self) -> BTreeSet<Site> {
        self.state().faults.sites.clone()
    }
}
