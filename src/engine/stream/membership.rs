//! Members join and leave, and are told of the partitions that may have something for them.

use std::collections::BTreeSet;
use std::mem;

use super::cursor::Cursor;
use super::group::{Group, GroupId};
use super::{Reading, Stream};
use crate::engine::delivery::{ConsumerId, ConsumerRef, Consumers};
use crate::engine::settings::StreamSettings;
use crate::engine::storage::Storage;
use crate::model::{
    ChannelNumber, ConnectionId, LaneId, Name, PartitionNumber, Progress, Sequence, Timestamp,
};

/// Names a consumer by what its deliveries know of it, even after it has been cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(pub ConnectionId, pub ChannelNumber, pub ConsumerId);

impl From<ConsumerRef> for MemberId {
    fn from(who: ConsumerRef) -> Self {
        Self(who.connection, who.channel, who.id)
    }
}

pub struct Member {
    who: ConsumerRef,
    pub group: GroupId,
    pin: Option<PartitionNumber>,
    /// The partitions that may have something for it.
    pub due: BTreeSet<PartitionNumber>,
    /// The partition that it is at, and how many messages it has gone through there.
    pub stint: (PartitionNumber, usize),
    pub unacked: u64,
    /// It has left its queue's line for want of messages.
    pub is_idle: bool,
    has_left: bool,
}

impl Stream {
    pub fn has_group(&self, name: &Name) -> bool {
        self.names.contains_key(name)
    }

    /// Whether a consumer that reads so may join its group.
    pub fn agrees_with(&self, reading: &Reading) -> bool {
        let group = reading.group.as_ref().and_then(|name| self.names.get(name)).map(|id| &self.groups[id]);
        group.is_none_or(|group| group.members().next().is_none() || group.filter == reading.filter)
    }

    pub(super) fn add_group(
        &mut self,
        name: Option<Name>,
        only: Option<PartitionNumber>,
        cursors: Vec<Cursor>,
    ) -> GroupId {
        self.wide_groups += usize::from(only.is_none());
        self.groups_made += 1;
        let id = GroupId(self.groups_made);
        self.names.extend(name.clone().map(|name| (name, id)));
        self.groups.insert(id, Group::new(name, only, cursors));
        id
    }

    pub(super) fn remove_group(&mut self, id: GroupId) {
        self.wide_groups -= usize::from(self.groups.remove(&id).is_some_and(|group| !group.is_narrow));
    }

    /// Adds a consumer that is in its queue's line. `starts` are the offsets for its group, if that is new.
    pub fn join(
        &mut self,
        who: ConsumerRef,
        reading: Reading,
        starts: Vec<(PartitionNumber, Sequence)>,
        line: &mut Consumers,
        storage: &mut Storage,
    ) {
        let Reading { partition: pin, group: name, filter, .. } = reading;
        let id = match name {
            None => self.add_group(
                None,
                pin,
                starts.into_iter().map(|(_, start)| Cursor::at(Progress::at(start))).collect(),
            ),
            Some(name) => {
                starts.into_iter().for_each(|(number, start)| self.reset(&name, number, start, storage));
                self.names[&name]
            }
        };
        let group = self.group(id);
        (group.filter, group.users) = (filter, group.users + 1);
        match pin {
            Some(number) => group.pinned.insert((number, who)),
            None => group.free.insert(who),
        };
        let due = BTreeSet::new();
        let member =
            Member { who, group: id, pin, due, stint: (0, 0), unacked: 0, is_idle: false, has_left: false };
        self.members.insert(who.into(), member);
        self.rebalance(id, line);
    }

    /// Its partitions get new owners, each of whom waits for what it still holds there.
    pub fn leave(&mut self, who: ConsumerRef, line: &mut Consumers) {
        let member = self.members.get_mut(&who.into()).expect("a stream's consumers are its members");
        (member.has_left, member.is_idle) = (true, false);
        let (id, pin) = (member.group, member.pin);
        match pin {
            Some(number) => self.group(id).pinned.remove(&(number, who)),
            None => self.group(id).free.remove(&who),
        };
        self.numbers().for_each(|number| _ = self.waiting.remove(&(number, who.into())));
        self.rebalance(id, line);
        self.forget_if_done(who.into());
    }

    /// Forgets a member that has left and holds nothing.
    pub(super) fn forget_if_done(&mut self, member: MemberId) {
        if let Member { has_left: true, unacked: 0, group: id, .. } = self.members[&member] {
            self.members.remove(&member);
            self.group(id).users -= 1;
            if self.group(id).name.is_none() {
                self.remove_group(id);
            }
        }
    }

    /// Takes the settings that a change of arguments or policies has led to.
    pub fn change(&mut self, settings: StreamSettings, line: &mut Consumers) {
        self.settings = settings;
        if settings.partitions > self.partitions.len() {
            self.grow();
            let mut groups: Vec<_> = self.groups.keys().copied().collect();
            groups.sort_unstable();
            groups.into_iter().for_each(|id| self.rebalance(id, line));
        }
        self.tend_all();
    }

    #[inline]
    pub(super) fn group(&mut self, id: GroupId) -> &mut Group {
        self.groups.get_mut(&id).expect("a group goes after its members")
    }

    fn rebalance(&mut self, id: GroupId, line: &mut Consumers) {
        self.group(id).rebalance().into_iter().for_each(|number| self.offer(id, number, line));
    }

    /// Tells of a partition whichever member of a group may read it now.
    pub(super) fn offer(&mut self, id: GroupId, number: PartitionNumber, line: &mut Consumers) {
        let group = &self.groups[&id];
        let reader = group.cursors[usize::from(number - group.first)].reader();
        reader
            .and_then(|reader| self.members.get_mut(&reader))
            .into_iter()
            .for_each(|member| member.tell(number, line));
    }

    /// A partition's oldest batch has committed.
    pub fn commit(&mut self, lane: LaneId, line: &mut Consumers) {
        let Some(number) = lane.partition() else { return };
        self.partitions[usize::from(number)].commit();
        self.tend_by(number, Timestamp::default());
        self.announce(lane, line);
    }

    /// Tells the members that wait at a partition that there is more to read.
    pub fn announce(&mut self, lane: LaneId, line: &mut Consumers) {
        let Some(number) = lane.partition() else { return };
        for (_, member) in
            self.waiting.extract_if((number, MemberId::FIRST)..(number + 1, MemberId::FIRST), |_| true)
        {
            self.members.get_mut(&member).expect("one that leaves waits no more").tell(number, line);
        }
    }
}

impl MemberId {
    const FIRST: Self = Self(ConnectionId(0), 0, ConsumerId::FIRST);
}

impl Member {
    fn tell(&mut self, number: PartitionNumber, line: &mut Consumers) {
        self.due.insert(number);
        if mem::take(&mut self.is_idle) {
            line.wait_turn(self.who);
        }
    }
}
