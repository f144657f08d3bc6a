//! Consumers that share a stream's partitions.

use std::collections::BTreeSet;

use super::cursor::Cursor;
use super::reading::Filter;
use crate::engine::delivery::ConsumerRef;
use crate::model::{Name, PartitionNumber};

/// Never reused while the broker runs, and never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(pub u64);

pub struct Group {
    /// Without one, it keeps no account of what is settled, and goes with its only member.
    pub name: Option<Name>,
    /// One for each partition from the `first` on. A nameless group whose member asks for a partition has only that.
    pub cursors: Vec<Cursor>,
    pub first: PartitionNumber,
    pub is_narrow: bool,
    /// What one member passes over no other would get, so all have the same.
    pub filter: Option<Filter>,
    /// The members that have asked for a partition, and those that take any, in order of arrival.
    pub pinned: BTreeSet<(PartitionNumber, ConsumerRef)>,
    pub free: BTreeSet<ConsumerRef>,
    /// Those, and any that have left and still hold deliveries.
    pub users: usize,
}

impl Group {
    pub fn new(name: Option<Name>, only: Option<PartitionNumber>, cursors: Vec<Cursor>) -> Self {
        Self {
            name,
            cursors,
            first: only.unwrap_or(0),
            is_narrow: only.is_some(),
            filter: None,
            pinned: BTreeSet::new(),
            free: BTreeSet::new(),
            users: 0,
        }
    }

    pub fn members(&self) -> impl Iterator<Item = ConsumerRef> {
        self.free.iter().chain(self.pinned.iter().map(|(_, who)| who)).copied()
    }
}
