//! Streams: logs that are read without being consumed. A stream is also a [`Queue`](super::queue::Queue), which has
//! its name, its settings and the line of its consumers, while its messages and their readers are here.
//!
//! Each consumer is a *member* of a *group*, which has a *cursor* in each partition. One that names no group has a
//! nameless one to itself, which remembers nothing.

mod balance;
mod compaction;
mod cursor;
mod feed;
mod group;
mod membership;
mod partition;
mod partitioner;
mod progress;
mod reading;
mod retention;
mod status;
mod stored;
mod window;

use std::collections::{BTreeMap, BTreeSet};

pub use compaction::Pass;
use group::{Group, GroupId};
use membership::Member;
pub use membership::MemberId;
pub use partition::Partition;
pub use partitioner::named_partition;
pub use reading::Reading;
pub use window::Located;

use super::IdMap;
use super::settings::StreamSettings;
use super::storage::Storage;
use crate::model::{LaneId, Load, Message, Name, PartitionNumber, QueueId, Timestamp};

/// The most partitions times groups that read them all, nameless ones included.
pub const MAX_CURSORS: usize = 1_000_000;

pub struct Stream {
    id: QueueId,
    settings: StreamSettings,
    pub partitions: Vec<Partition>,
    /// Counts the messages that have been spread over the partitions for want of a key.
    spread: usize,
    /// When to see to each partition's retention and compaction.
    timers: BTreeSet<(Timestamp, PartitionNumber)>,
    groups: IdMap<GroupId, Group>,
    names: BTreeMap<Name, GroupId>,
    groups_made: u64,
    /// Those that have a cursor in every partition.
    wide_groups: usize,
    members: IdMap<MemberId, Member>,
    /// The members to tell when a partition has more for them.
    waiting: BTreeSet<(PartitionNumber, MemberId)>,
    /// The cursors that have moved since the journal's last batch, and since the last checkpoint.
    unjournalled: BTreeSet<(PartitionNumber, GroupId)>,
    uncatalogued: BTreeSet<(PartitionNumber, GroupId)>,
}

impl Stream {
    pub fn new(id: QueueId, settings: StreamSettings) -> Self {
        let mut stream = Self {
            id,
            settings,
            partitions: Vec::new(),
            spread: 0,
            timers: BTreeSet::new(),
            groups: IdMap::default(),
            names: BTreeMap::new(),
            groups_made: 0,
            wide_groups: 0,
            members: IdMap::default(),
            waiting: BTreeSet::new(),
            unjournalled: BTreeSet::new(),
            uncatalogued: BTreeSet::new(),
        };
        stream.grow();
        stream
    }

    fn numbers(&self) -> impl Iterator<Item = PartitionNumber> + use<> {
        0..self.partitions.len() as PartitionNumber
    }

    /// Adds the partitions that the settings call for. Every group reads a new one from its start.
    fn grow(&mut self) {
        let (id, new) = (self.id, self.partitions.len()..self.settings.partitions);
        self.partitions
            .extend(new.map(|number| Partition::new(LaneId::of_partition(id, number as PartitionNumber))));
        self.groups
            .values_mut()
            .filter(|group| !group.is_narrow)
            .for_each(|group| group.cursors.resize_with(self.partitions.len(), Default::default));
    }

    /// Whether it may have so many partitions, with so many groups more.
    pub fn has_cursors_for(&self, partitions: usize, more_groups: usize) -> bool {
        partitions * (self.wide_groups + more_groups) <= MAX_CURSORS
    }

    #[inline]
    pub fn partition(&mut self, lane: LaneId) -> Option<&mut Partition> {
        self.partitions.get_mut(usize::from(lane.partition()?))
    }

    /// The partition for a message that arrives `now`, which is ready for it to be pushed.
    #[inline]
    pub fn prepare_for(
        &mut self,
        message: &Message,
        now: Timestamp,
        storage: &mut Storage,
    ) -> &mut Partition {
        let number = partitioner::pick(message, self.partitions.len(), &mut self.spread);
        self.prepare_at(number, message, now, storage)
    }

    /// The same for a message that goes to the partition of this number.
    #[inline]
    pub fn prepare_at(
        &mut self,
        number: usize,
        message: &Message,
        now: Timestamp,
        storage: &mut Storage,
    ) -> &mut Partition {
        let partition = &mut self.partitions[number];
        partition.roll_if_due(message, now, &self.settings, storage);
        partition
    }

    /// The number of messages that it retains, and their size.
    pub fn load(&self) -> Load {
        let mut load = Load::default();
        self.partitions.iter().for_each(|partition| load.add(partition.load));
        load
    }
}
