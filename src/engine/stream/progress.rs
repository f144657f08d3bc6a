//! The groups' progress on its way to the journal, and an operator's changes to it.

use std::mem;

use super::Stream;
use super::cursor::Cursor;
use super::group::GroupId;
use crate::engine::storage::Storage;
use crate::model::{ItemKey, Name, PartitionNumber, Progress, Record, Sequence};

impl Stream {
    /// A cursor of a named group has changed.
    pub(super) fn note_progress(&mut self, id: GroupId, number: PartitionNumber, storage: &mut Storage) {
        self.partitions[usize::from(number)].touch(storage);
        self.uncatalogued.insert((number, id));
        if !self.groups[&id].cursors[usize::from(number)].news.is_empty()
            && self.unjournalled.insert((number, id))
        {
            storage.advanced.insert(self.id);
        }
    }

    /// Writes a record for each cursor that has settled anything.
    pub fn journal_progress(&mut self, storage: &mut Storage) {
        for (number, id) in mem::take(&mut self.unjournalled) {
            let Some(group) = self.groups.get_mut(&id) else { continue };
            let (cursor, partition) =
                (&mut group.cursors[usize::from(number)], &self.partitions[usize::from(number)]);
            if let Some(group) = group.name.clone() {
                let (next, settled) = (partition.place(cursor.progress.next), mem::take(&mut cursor.news));
                storage.journal.write(&Record::Advance { group, next, settled });
            }
        }
    }

    /// A group by its name. One that is not there is made, at the start of each partition.
    pub(super) fn named(&mut self, name: &Name) -> GroupId {
        self.names.get(name).copied().unwrap_or_else(|| {
            self.add_group(Some(name.clone()), None, self.numbers().map(|_| Cursor::default()).collect())
        })
    }

    /// Whether a group has members, or deliveries that are not settled.
    pub fn is_in_use(&self, name: &Name) -> bool {
        self.names.get(name).is_some_and(|id| self.groups[id].users > 0)
    }

    /// Starts a group that is not in use anew from an offset. Beyond the end it would skip messages and show no lag.
    pub fn reset(&mut self, name: &Name, number: PartitionNumber, offset: Sequence, storage: &mut Storage) {
        let (id, offset) = (self.named(name), offset.min(self.partitions[usize::from(number)].next));
        self.group(id).cursors[usize::from(number)] = Cursor::at(Progress::at(offset));
        self.note_progress(id, number, storage);
        storage
            .journal
            .write(&Record::Reset(name.clone(), self.partitions[usize::from(number)].place(offset)));
    }

    /// Deletes a group that is not in use.
    pub fn disband(&mut self, name: &Name, storage: &mut Storage) {
        let Some(id) = self.names.remove(name) else { return };
        self.remove_group(id);
        self.partitions
            .iter()
            .for_each(|partition| storage.changes.delete(ItemKey::Progress(partition.lane, name.clone())));
        storage.journal.write(&Record::Disband(self.id, name.clone()));
    }
}
