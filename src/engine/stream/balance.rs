//! Sharing out a group's partitions evenly, with as few moves as that takes.

use std::collections::{BTreeMap, BTreeSet};

use super::group::Group;
use crate::engine::delivery::ConsumerRef;
use crate::model::PartitionNumber;

impl Group {
    /// Gives each partition an owner if it can have one, and returns those that have a new one. A partition goes to the
    /// first member that has asked for it. Of the others, no member gets two more than another.
    pub fn rebalance(&mut self) -> Vec<PartitionNumber> {
        let before: Vec<_> = self.cursors.iter().map(|cursor| cursor.owner).collect();
        // Members that stand by are many, but no more of them can be needed than there are partitions.
        let mut shares: BTreeMap<ConsumerRef, Vec<usize>> =
            self.free.iter().take(self.cursors.len()).map(|who| (*who, Vec::new())).collect();
        let mut orphans = Vec::new();
        for (at, cursor) in self.cursors.iter_mut().enumerate() {
            let number = self.first + at as PartitionNumber;
            let asking = self.pinned.range((number, ConsumerRef::FIRST)..).next();
            match (asking.filter(|(asked, _)| *asked == number), cursor.owner) {
                (Some((_, who)), _) => cursor.owner = Some(*who),
                (None, Some(owner)) if self.free.contains(&owner) => {
                    shares.entry(owner).or_default().push(at)
                }
                (None, _) => {
                    cursor.owner = None;
                    orphans.push(at);
                }
            }
        }
        orphans.reverse();
        let mut by_load: BTreeSet<_> = shares.iter().map(|(who, share)| (share.len(), *who)).collect();
        while let Some((least, taker)) = by_load.pop_first() {
            let take_from_busiest = || {
                let (most, giver) = by_load.pop_last().filter(|(most, _)| *most > least + 1)?;
                by_load.insert((most - 1, giver));
                // One that the giver holds nothing of can move at once.
                let share = shares.get_mut(&giver)?;
                let is_idle =
                    |at: &usize| self.cursors[*at].held.is_none_or(|(holder, _)| holder != giver.into());
                Some(share.remove(share.iter().rposition(is_idle).unwrap_or(most - 1)))
            };
            let Some(at) = orphans.pop().or_else(take_from_busiest) else { break };
            self.cursors[at].owner = Some(taker);
            shares.entry(taker).or_default().push(at);
            by_load.insert((least + 1, taker));
        }
        let moved = self
            .cursors
            .iter()
            .zip(before)
            .zip(self.first..)
            .filter(|((cursor, before), _)| cursor.owner != *before);
        moved.map(|(_, number)| number).collect()
    }
}
