//! The names of the files. Until its folder is synced, each change of a name may be lost on its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Inode, Luck};

#[derive(Default)]
pub struct Names {
    pub seen: BTreeMap<PathBuf, Inode>,
    stored: BTreeMap<PathBuf, Inode>,
    unsynced: Vec<Change>,
}

/// A creation, a rename or a deletion.
struct Change {
    inode: Inode,
    path: PathBuf,
    /// Whether the file now has this path, or has lost it.
    named: bool,
}

impl Change {
    fn apply(self, names: &mut BTreeMap<PathBuf, Inode>) {
        names.retain(|_, inode| *inode != self.inode);
        if self.named {
            names.insert(self.path, self.inode);
        }
    }
}

impl Names {
    pub fn create(&mut self, path: &Path, inode: Inode) {
        self.seen.insert(path.into(), inode);
        self.unsynced.push(Change { inode, path: path.into(), named: true });
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> Option<()> {
        self.seen.remove(from).map(|inode| self.create(to, inode))
    }

    pub fn remove(&mut self, path: &Path) -> Option<()> {
        let inode = self.seen.remove(path)?;
        self.unsynced.push(Change { inode, path: path.into(), named: false });
        Some(())
    }

    pub fn sync(&mut self, folder: &Path) {
        let changes = self.unsynced.extract_if(.., |change| change.path.parent() == Some(folder));
        changes.for_each(|change| change.apply(&mut self.stored));
    }

    pub fn cut_power(&mut self, lucky: Luck<'_>) {
        self.unsynced.drain(..).filter(|_| lucky()).for_each(|change| change.apply(&mut self.stored));
        self.seen.clone_from(&self.stored);
    }
}
