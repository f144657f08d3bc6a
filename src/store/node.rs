//! The store of a node in a cluster. Its journal is opened apart from its checkpoint, since only the cluster knows how
//! much of it has committed.

use super::backup::Manifest;
use super::block::{BLOCK_HEAD, Kind, Span};
use super::catalog::{self, Catalog, Update};
use super::error::{Context, Result, StoreError};
use super::folder::{Folder, Magic, PREAMBLE};
use super::recovery::{JOURNAL, RUNS, keep_only};
use super::{Archive, Checkpointer, Inbox, Log, definitions, run};
use crate::model::{
    Changes, Cursor, Head, Item, NodeId, NodeNumber, Pledge, Recover, Stamp, put_encoded, take_encoded,
};

const MAGIC: &Magic = b"HUTCHNOD";
const NAME: &str = "node";
const DRAFT: &str = "node.new";

pub struct NodeStore {
    pub log: Log,
    pub pledge: PledgeFile,
    pub inbox: Inbox,
    pub checkpointer: Checkpointer,
    /// The checkpoint's.
    pub stamp: Stamp,
}

pub struct PledgeFile {
    shard: Folder,
    pub pledge: Pledge,
}

impl NodeStore {
    pub(super) fn open(
        shard: &Folder,
        catalog: Box<dyn Catalog>,
        established: bool,
        number: NodeNumber,
    ) -> Result<Self> {
        // Until it has joined a cluster, it may take another id.
        let pledge = is_node(shard)?.then(|| read_pledge(shard)).transpose()?;
        let pledge = pledge.filter(|pledge| pledge.cluster.is_some() || pledge.node.number() == number);
        if let Some(found) = pledge.map(|pledge| pledge.node.number()).filter(|found| *found != number) {
            return Err(StoreError::OtherNode { path: shard.path.clone(), found });
        }
        let mut checkpointer = Checkpointer { shard: shard.clone(), catalog, doubts_copy: true };
        checkpointer.install_snapshot()?;

        let (mut head, mut manifest) = (None, Manifest::default());
        catalog::load(&*checkpointer.catalog, |item| {
            manifest.note(&item);
            if let Item::Head(found) = item {
                head = Some(found);
            }
            Ok(())
        })?;
        let head = match head {
            Some(head) if head.sealed || pledge.is_some() => head,
            Some(_) => return Err(shard.missing("its last stop as a single broker was not clean".into())),
            None if established || !run::list(&shard.child(RUNS))?.is_empty() => {
                return Err(shard.missing("the catalog is empty".into()));
            }
            None => checkpointer.begin_empty()?,
        };

        let mut random = [0; 8];
        shard.disk.random(&mut random).cannot("get random bytes for", &shard.path)?;
        let new =
            Pledge { node: NodeId::new(number, u64::from_be_bytes(random)), cluster: None, ballot: None };
        let mut file = PledgeFile { shard: shard.clone(), pledge: pledge.unwrap_or(new) };
        if pledge.is_none() {
            file.write(new)?;
        }
        let (log, inbox) = (Log::open(shard.child(JOURNAL), &head)?, Inbox::new(shard));
        Ok(Self { log, pledge: file, inbox, checkpointer, stamp: manifest.stamp })
    }
}

impl Checkpointer {
    fn begin_empty(&mut self) -> Result<Head> {
        let head = Head { sealed: true, ..Head::default() };
        let update = Update::new(&*self.catalog, head, &Changes::default())?;
        definitions::write(&self.shard, &*self.catalog, &update)?;
        update.commit(&mut *self.catalog).map(|()| head)
    }

    /// Gives `state` the last checkpoint, or the snapshot that has come since. No other part of an archive may be at work.
    pub fn restore(mut self, state: &mut impl Recover) -> Result<(Archive, Stamp)> {
        self.install_snapshot()?;
        let mut manifest = Manifest::default();
        catalog::load(&*self.catalog, |item| {
            manifest.note(&item);
            state.restore(item)
        })?;
        let needed: Vec<_> = manifest.runs().into_iter().map(|(run, _)| run).collect();
        let reclaimer = keep_only(&self.shard.child(RUNS), &needed)?;
        self.doubts_copy = true;
        Ok((Archive::new(self, reclaimer), manifest.stamp))
    }
}

impl PledgeFile {
    pub fn write(&mut self, pledge: Pledge) -> Result<()> {
        let mut contents = Vec::new();
        put_encoded(&mut contents, &pledge);
        self.shard.create(DRAFT, MAGIC, |file| file.write_block(Kind::Pledge, &contents))?;
        self.shard.rename(DRAFT, NAME)?;
        self.shard.sync().map(|()| self.pledge = pledge)
    }

    pub(super) fn remove(self) -> Result<()> {
        self.shard.remove(NAME)?;
        self.shard.sync()
    }
}

/// Makes a folder a single broker's, unless it has joined a cluster. Returns whether it is one.
pub(super) fn release(shard: &Folder) -> Result<bool> {
    match is_node(shard)?.then(|| read_pledge(shard)).transpose()? {
        Some(pledge @ Pledge { cluster: None, .. }) => {
            PledgeFile { shard: shard.clone(), pledge }.remove().map(|()| true)
        }
        other => Ok(other.is_none()),
    }
}

pub(super) fn is_node(shard: &Folder) -> Result<bool> {
    shard.has(NAME)
}

pub(super) fn read_pledge(shard: &Folder) -> Result<Pledge> {
    let file = shard.open(NAME)?;
    file.check_preamble(MAGIC)?;
    let size = file.size.saturating_sub((PREAMBLE + BLOCK_HEAD) as u64) as u32;
    file.read_block(Kind::Pledge, Span { offset: PREAMBLE as u64, size }, |bytes| {
        take_encoded(&mut Cursor(&bytes))
    })
}
