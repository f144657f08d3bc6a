//! What can go wrong on disk. All but one of these stop the broker: after a failed sync nothing can be confirmed.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::FORMAT_VERSION;
use crate::model::{Index, Malformed, NodeNumber};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

const WAY_OUT: &str = "`hutchmq check` lists all damage, and `hutchmq repair` saves what can be saved";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {}: {source}{}", path.display(), advice(source))]
    Io { action: &'static str, path: PathBuf, source: io::Error },

    /// A write that failed for want of room, and has left nothing that counts.
    #[error(transparent)]
    NoRoom(Box<StoreError>),

    #[error("{} is damaged at offset {offset}: {cause} ({WAY_OUT})", path.display())]
    Damaged { path: PathBuf, offset: u64, cause: Malformed },

    #[error("{} is incomplete: {what} ({WAY_OUT})", path.display())]
    Missing { path: PathBuf, what: String },

    #[error("cannot use the catalog in {}: {source} ({WAY_OUT})", path.display())]
    Catalog { path: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },

    #[error("{} is in use by another broker (stop that one, or choose a folder with --data-dir)", path.display())]
    Locked { path: PathBuf },

    #[error("{} is in use by a broker, or by a check, repair or backup (stop that first)", path.display())]
    NotStopped { path: PathBuf },

    #[error("{} is not a data folder (name one with --data-dir)", path.display())]
    NoDataFolder { path: PathBuf },

    #[error("a repair of {} was interrupted (run `hutchmq repair` again to finish it)", path.display())]
    UnfinishedRepair { path: PathBuf },

    #[error("{} is a backup that was not finished (delete it, and take another)", path.display())]
    UnfinishedBackup { path: PathBuf },

    #[error(
        "{} belongs to a node of a cluster (start it with --node-id, --cluster and --peers; if the cluster is \
         lost, `hutchmq cluster detach` makes it a single broker's)",
        path.display()
    )]
    InCluster { path: PathBuf },

    #[error("{} belongs to no cluster (start it as a single broker)", path.display())]
    NotInCluster { path: PathBuf },

    #[error("{} belongs to node {found} (give that as --node-id, or choose a folder with --data-dir)", path.display())]
    OtherNode { path: PathBuf, found: NodeNumber },

    #[error("entry {} of the cluster's journal does not fit this node's state: {cause} (empty its data folder, and it catches up from the others)", index.0)]
    Diverged { index: Index, cause: Malformed },

    #[error("replication has stopped: {0}")]
    Replication(String),

    #[error("{} is not empty (a backup needs a new or an empty folder)", path.display())]
    NotEmpty { path: PathBuf },

    #[error("cannot copy the catalog to {}: {source} (name another folder in TMPDIR)", path.display())]
    NoScratch { path: PathBuf, source: io::Error },

    #[error("cannot receive the backup: {0} (the broker's log may say more)")]
    Transfer(io::Error),

    #[error("the repaired copy is not sound, so nothing was changed: {0} (try again on another disk)")]
    BadCopy(String),

    #[error(
        "{} has format {found}, and this version of HutchMQ reads up to format {FORMAT_VERSION} \
         (use the newer version that wrote it)",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u32 },

    #[error(
        "a part of the storage panicked, which is a bug in HutchMQ (what was confirmed is safe; start it again)"
    )]
    Panicked,
}

impl StoreError {
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Missing { .. } | Self::Catalog { .. })
    }

    /// For a write that may be tried again.
    pub(super) fn or_no_room(self) -> Self {
        if self.is_for_want_of_room() { Self::NoRoom(Box::new(self)) } else { self }
    }

    pub(super) fn is_for_want_of_room(&self) -> bool {
        matches!(self, Self::Io { source, .. } if is_disk_full(source))
    }
}

pub(super) fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::PermissionDenied
        | ErrorKind::ReadOnlyFilesystem
        | ErrorKind::AlreadyExists
        | ErrorKind::NotADirectory => " (choose a folder that this user can write to)",
        _ if is_disk_full(error) => " (free some space and try again)",
        _ => "",
    }
}

/// Says what an I/O error happened to.
pub trait Context<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| StoreError::Io { action, path: path.to_owned(), source })
    }
}
