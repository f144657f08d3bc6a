//! The data folder as a whole: its lock, its format version and its layout.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{self, Path};
use std::sync::Arc;

use super::catalog::{Catalog, SledCatalog};
use super::disk::{ReadOnlyDisk, RealDisk};
use super::error::{Context, Result, StoreError};
use super::folder::Folder;
use super::recovery::{CATALOG, JOURNAL, RUNS};
use super::{FORMAT_VERSION, NodeStore, Store, definitions, node};
use crate::model::{Malformed, NodeNumber, Position, Recover};

pub const FORMAT: &str = "FORMAT";

/// The folder of shard [`SHARD`](super::SHARD).
pub const SHARD_NAME: &str = "shard-0";

/// A shard that a repair has written and not yet put in place.
pub const REPAIRED: &str = "shard-0.repaired";

/// An empty file that is in a backup until all the rest is.
const UNFINISHED: &str = "UNFINISHED";

/// Keeps other brokers out for as long as it lives.
pub struct DataFolder {
    _lock: File,
}

impl DataFolder {
    /// Opens a single broker's store in `path`, making it if there is none, and gives `state` what it holds.
    pub fn open(path: &Path, state: &mut impl Recover) -> Result<(Self, Store)> {
        Self::open_with(path, |shard, catalog, established| match node::release(shard)? {
            true => Store::open(shard, catalog, established, state),
            false => Err(StoreError::InCluster { path: path.to_owned() }),
        })
    }

    /// The same for a node of a cluster. A single broker's store becomes one, if that has been stopped cleanly.
    pub fn open_node(path: &Path, number: NodeNumber) -> Result<(Self, NodeStore)> {
        Self::open_with(path, |shard, catalog, established| {
            NodeStore::open(shard, catalog, established, number)
        })
    }

    /// Whether a single broker has used `path` last.
    pub fn is_single(path: &Path) -> Result<bool> {
        let shard = root(path)?.child(SHARD_NAME);
        Ok(path.join(FORMAT).exists() && shard.path.is_dir() && !node::is_node(&shard)?)
    }

    /// Makes a node's store a single broker's, which takes all of its journal as committed. Returns the end of that.
    pub fn detach(path: &Path, dry_run: bool) -> Result<Position> {
        let shard = Stopped::open(path)?.shard();
        if !node::is_node(&shard)? {
            return Err(StoreError::NotInCluster { path: path.to_owned() });
        }
        let (_locked, mut store) = Self::open_node(path, node::read_pledge(&shard)?.node.number())?;
        let last = store.log.last();
        if dry_run {
            Ok(last)
        } else {
            store.inbox.discard().and_then(|()| store.pledge.remove()).map(|()| last)
        }
    }

    fn open_with<T>(
        path: &Path,
        open: impl FnOnce(&Folder, Box<dyn Catalog>, bool) -> Result<T>,
    ) -> Result<(Self, T)> {
        let root = root(path)?;
        create_folder(&root.path)?;
        let lock = lock(&root.path)?;
        refuse_unfinished_backup(&root)?;
        refuse_unfinished_repair(&root)?;
        let shard = root.child(SHARD_NAME);
        let established = check_format(&root.path.join(FORMAT))?;
        // Also what a crash at the very end of a first start leaves, so it is no reason to refuse.
        if !established && shard.path.join(definitions::NAME).exists() {
            tracing::warn!("{} is not there, and is written again", root.path.join(FORMAT).display());
        }

        let news = if established { "using" } else { "creating" };
        tracing::info!("HutchMQ {} is {news} the data folder {:?}", env!("CARGO_PKG_VERSION"), root.path);

        // A folder that holds other things may be anybody's, such as /tmp. An empty one may be a volume of root's.
        if root.names()?.is_empty() {
            let _ = make_private(&root.path);
        }
        create_shard(&shard.path)?;
        if let Err(cause) = make_private(&shard.path) {
            tracing::warn!("cannot make {} private to its owner: {cause}", shard.path.display());
        }
        let catalog = shard.path.join(CATALOG);
        let store = open(&shard, Box::new(SledCatalog::open(catalog)?), established)?;

        // Written last, so a folder that has it has everything else.
        if !established {
            write_format(&root)?;
        }
        Ok((Self { _lock: lock }, store))
    }
}

/// A data folder that no broker has, nor can have while this lives.
pub struct Stopped {
    root: Folder,
    _lock: File,
}

impl Stopped {
    pub fn open(path: &Path) -> Result<Self> {
        let root = root(path)?;
        let parts = [FORMAT, SHARD_NAME, REPAIRED, UNFINISHED];
        if !root.path.is_dir() || !root.names()?.iter().any(|name| parts.contains(&name.as_str())) {
            return Err(StoreError::NoDataFolder { path: root.path });
        }
        let lock = lock(&root.path).map_err(|error| match error {
            StoreError::Locked { path } => StoreError::NotStopped { path },
            other => other,
        })?;
        refuse_unfinished_backup(&root)?;
        Ok(Self { root, _lock: lock })
    }

    pub fn refuse_unfinished_repair(&self) -> Result<()> {
        refuse_unfinished_repair(&self.root)
    }

    pub fn check_format(&self) -> Result<()> {
        if check_format(&self.root.path.join(FORMAT))? { Ok(()) } else { Err(no_format(&self.root)) }
    }

    /// It can only be read.
    pub fn shard(&self) -> Folder {
        Folder { disk: Arc::new(ReadOnlyDisk), path: self.root.path.join(SHARD_NAME) }
    }

    pub fn writable(&self) -> Folder {
        self.root.clone()
    }
}

/// A backup's folder. From its first file to its last, no broker opens it.
pub struct Unfinished {
    root: Folder,
    _lock: File,
}

impl Unfinished {
    pub fn claim(path: &Path) -> Result<Self> {
        let root = root(path)?;
        create_folder(&root.path)?;
        match lock(&root.path) {
            Ok(lock) if root.names()?.is_empty() => Ok(Self { root, _lock: lock }),
            Ok(_) | Err(StoreError::Locked { .. }) => Err(StoreError::NotEmpty { path: root.path }),
            Err(error) => Err(error),
        }
    }

    /// Returns where the shard goes.
    pub fn begin(&self) -> Result<Folder> {
        self.root.write(UNFINISHED)?;
        self.root.sync().map(|()| self.root.child(SHARD_NAME))
    }

    pub fn finish(self) -> Result<()> {
        write_format(&self.root)?;
        self.root.remove(UNFINISHED)?;
        self.root.sync()
    }
}

fn root(path: &Path) -> Result<Folder> {
    Ok(Folder { disk: Arc::new(RealDisk), path: path::absolute(path).cannot("find", path)? })
}

fn refuse_unfinished_backup(root: &Folder) -> Result<()> {
    if root.has(UNFINISHED)? { Err(StoreError::UnfinishedBackup { path: root.path.clone() }) } else { Ok(()) }
}

fn refuse_unfinished_repair(root: &Folder) -> Result<()> {
    if root.has(REPAIRED)? { Err(StoreError::UnfinishedRepair { path: root.path.clone() }) } else { Ok(()) }
}

fn no_format(root: &Folder) -> StoreError {
    root.missing(format!("{FORMAT} is not there"))
}

pub fn create_shard(path: &Path) -> Result<()> {
    [JOURNAL, RUNS, CATALOG].into_iter().try_for_each(|part| create_folder(&path.join(part)))
}

/// Creates a folder, private to its owner, with the folders above it, durably.
pub fn create_folder(path: &Path) -> Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path).cannot("create the folder", path)?;
    File::open(parent).and_then(|parent| parent.sync_all()).cannot("sync", parent)
}

/// Only its owner can.
fn make_private(folder: &Path) -> io::Result<()> {
    let is_open = fs::metadata(folder)?.permissions().mode() & 0o077 != 0;
    if is_open { fs::set_permissions(folder, Permissions::from_mode(0o700)) } else { Ok(()) }
}

/// The lock is on the folder itself, so there is no file whose deletion would let a second broker in.
fn lock(path: &Path) -> Result<File> {
    let folder = File::open(path).cannot("open", path)?;
    match folder.try_lock() {
        Ok(()) => Ok(folder),
        Err(TryLockError::WouldBlock) => Err(StoreError::Locked { path: path.to_owned() }),
        Err(TryLockError::Error(error)) => Err(error).cannot("lock", path),
    }
}

/// Returns whether the file is there.
fn check_format(path: &Path) -> Result<bool> {
    let text = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        read => read.cannot("read", path)?,
    };
    match String::from_utf8_lossy(&text)
        .trim_end()
        .strip_prefix("hutchmq ")
        .and_then(|version| version.parse().ok())
    {
        Some(1..=FORMAT_VERSION) => Ok(true),
        Some(found @ 1..) => Err(StoreError::NewerFormat { path: path.to_owned(), found }),
        _ => {
            let cause = Malformed("it should hold the word hutchmq and a format version");
            Err(StoreError::Damaged { path: path.to_owned(), offset: 0, cause })
        }
    }
}

pub fn write_format(root: &Folder) -> Result<()> {
    let draft = root.path.join("FORMAT.new");
    let write = |mut file: File| writeln!(file, "hutchmq {FORMAT_VERSION}").and_then(|()| file.sync_all());
    File::create(&draft).and_then(write).cannot("write", &draft)?;
    root.rename("FORMAT.new", FORMAT)?;
    root.sync()
}
