//! The data folder as a whole: its lock, its format version and its layout.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path};
use std::sync::Arc;

use super::catalog::SledCatalog;
use super::disk::RealDisk;
use super::error::{Context, Result, StoreError};
use super::folder::Folder;
use super::recovery::{JOURNAL, RUNS};
use super::{FORMAT_VERSION, SHARD, Store};
use crate::model::{Malformed, Recover};

const FORMAT: &str = "FORMAT";

/// Keeps other brokers out for as long as it lives.
pub struct DataFolder {
    _lock: File,
}

impl DataFolder {
    /// Opens the store in `path`, making it if there is none, and gives `state` what it holds.
    pub fn open(path: &Path, state: &mut impl Recover) -> Result<(Self, Store)> {
        let root = Folder { disk: Arc::new(RealDisk), path: path::absolute(path).cannot("find", path)? };
        create_folder(&root.path)?;
        let lock = lock(&root.path)?;
        let established = check_format(&root.path.join(FORMAT))?;

        let news = if established { "using" } else { "creating" };
        tracing::info!("HutchMQ {} is {news} the data folder {:?}", env!("CARGO_PKG_VERSION"), root.path);

        let shard = root.child(&format!("shard-{SHARD}"));
        let catalog = shard.path.join("catalog");
        [&shard.path.join(JOURNAL), &shard.path.join(RUNS), &catalog]
            .into_iter()
            .try_for_each(|path| create_folder(path))?;
        let store = Store::open(&shard, Box::new(SledCatalog::open(catalog)?), established, state)?;

        // Written last, so a folder that has it has everything else.
        if !established {
            write_format(&root)?;
        }
        Ok((Self { _lock: lock }, store))
    }
}

/// Creates a folder, private to its owner, with the folders above it, durably.
fn create_folder(path: &Path) -> Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path).cannot("create the folder", path)?;
    File::open(parent).and_then(|parent| parent.sync_all()).cannot("sync", parent)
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
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        read => read.cannot("read", path)?,
    };
    match text.trim_end().strip_prefix("hutchmq ").and_then(|version| version.parse().ok()) {
        Some(1..=FORMAT_VERSION) => Ok(true),
        Some(found @ 1..) => Err(StoreError::NewerFormat { path: path.to_owned(), found }),
        _ => {
            let cause = Malformed("it should hold the word hutchmq and a format version");
            Err(StoreError::Damaged { path: path.to_owned(), offset: 0, cause })
        }
    }
}

fn write_format(root: &Folder) -> Result<()> {
    let draft = root.path.join("FORMAT.new");
    let write = |mut file: File| writeln!(file, "hutchmq {FORMAT_VERSION}").and_then(|()| file.sync_all());
    File::create(&draft).and_then(write).cannot("write", &draft)?;
    root.rename("FORMAT.new", FORMAT)?;
    root.sync()
}
