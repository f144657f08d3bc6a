//! Consumer groups under random joins, leaves, settlements, growth and crashes.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use proptest::prelude::*;

use super::rig::{Rig, TINY, look_up, number, persistent};
use crate::model::*;
use crate::testing::seeded;

const STREAM: &str = "events";
const GROUPS: [&str; 2] = ["a", "b"];
const MOST_PARTITIONS: usize = 7;

/// A partition and an offset.
type Place = (usize, u64);

/// It has a connection and a channel to itself. Both have its number, which is its tag too.
struct Member {
    group: usize,
    prefetch: usize,
    is_subscribed: bool,
    holds: BTreeMap<DeliveryTag, Place>,
}

#[derive(Default)]
struct Group {
    /// The member that each partition is assigned to.
    owners: Vec<Option<ChannelNumber>>,
    delivered: BTreeSet<Place>,
    acked: BTreeSet<Place>,
    /// Those whose acks a crash may undo, with the members that sent them.
    unsafe_acks: BTreeMap<Place, ChannelNumber>,
    /// Those whose acks a crash may have undone. They may come again.
    doubtful: BTreeSet<Place>,
}

struct Trial {
    rig: Rig,
    random: Rng,
    /// The numbers of each partition's messages.
    logs: Vec<Vec<u32>>,
    groups: [Group; 2],
    members: BTreeMap<ChannelNumber, Member>,
    joined: ChannelNumber,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let (mut rig, mut random) = (Rig::new(TINY), Rng::with_seed(seed));
        let count = random.usize(1..=5);
        let kind = (QUEUE_TYPE, Value::text("stream"));
        rig.declare(STREAM, [kind, (PARTITIONS, Value::I64(count as i64)), (SEGMENT_SIZE, Value::I64(500))]);
        for group in GROUPS {
            let change = GroupChange::Reset { to: Start::First, partition: None };
            rig.call(1, Call::ChangeGroup { stream: STREAM.into(), group: group.into(), change });
        }
        let (groups, members) = Default::default();
        Self { rig, random, logs: vec![Vec::new(); count], groups, members, joined: 1 }
    }

    fn send(&mut self, member: ChannelNumber, command: impl Into<Command>) {
        let request = Request { channel: member, label: Label(0), command: command.into() };
        self.rig.engine.handle_request(ConnectionId(member.into()), request).expect("it needs no disk");
    }

    fn publish(&mut self) {
        let (number, partition) = (self.logs.concat().len() as u32, self.random.usize(..self.logs.len()));
        self.logs[partition].push(number);
        self.rig.publish_with(
            STREAM,
            persistent(number),
            None,
            &[(STREAM_PARTITION, Value::I64(partition as i64))],
        );
    }

    fn join(&mut self, group: usize) {
        self.joined += 1;
        let (id, count) = (self.joined, self.random.u16(1..6));
        self.rig.engine.connect_for_test(ConnectionId(id.into()));
        self.send(id, Control::OpenChannel);
        self.send(id, Control::SetPrefetch { count, scope: PrefetchScope::NewConsumers });
        // The group has its offsets, so this one must not count.
        let arguments = [(CONSUMER_GROUP, Value::text(GROUPS[group])), (STREAM_OFFSET, Value::text("next"))];
        let (queue, tag, arguments) = (STREAM.into(), id.to_string().into(), arguments.into_iter().collect());
        let (no_ack, exclusive, creates_queue) = (false, false, false);
        self.send(
            id,
            Call::Subscribe(Subscription { queue, tag, no_ack, exclusive, creates_queue, arguments }),
        );
        self.members.insert(
            id,
            Member { group, prefetch: count.into(), is_subscribed: true, holds: BTreeMap::new() },
        );
    }

    fn settle(&mut self, id: ChannelNumber, tag: DeliveryTag, verdict: Verdict) {
        let member = self.members.get_mut(&id).unwrap();
        let (group, place) = (&mut self.groups[member.group], member.holds.remove(&tag).unwrap());
        if verdict != Verdict::Requeue {
            group.acked.insert(place);
            group.unsafe_acks.insert(place, id);
        }
        self.send(id, Command::Settle { tag, multiple: false, verdict });
    }

    fn ack_all(&mut self, id: ChannelNumber) {
        for tag in Vec::from_iter(self.members[&id].holds.keys().copied()) {
            self.settle(id, tag, Verdict::Ack);
        }
    }

    fn cancel(&mut self, id: ChannelNumber) {
        self.members.get_mut(&id).unwrap().is_subscribed = false;
        self.send(id, Call::Cancel { tag: id.to_string().into() });
    }

    fn close(&mut self, id: ChannelNumber) {
        let member = self.members.remove(&id).unwrap();
        self.groups[member.group].unsafe_acks.retain(|_, by| *by != id);
        self.send(id, Control::CloseChannel);
    }

    fn disconnect(&mut self, id: ChannelNumber) {
        self.members.remove(&id);
        self.rig.engine.handle_disconnected(ConnectionId(id.into()));
    }

    fn grow(&mut self) {
        let count = MOST_PARTITIONS.min(self.logs.len() + self.random.usize(1..3));
        self.logs.resize(count, Vec::new());
        self.rig.change(STREAM, [(PARTITIONS, Value::I64(count as i64))]);
    }

    fn go_down(mut self) -> Self {
        let how = self.random.u8(..3);
        for group in &mut self.groups {
            group.doubtful.extend(group.unsafe_acks.keys().filter(|_| how > 0));
            group.unsafe_acks.clear();
        }
        self.members.clear();
        let end: [fn(Rig) -> Rig; 3] = [|rig| rig.restart(0), Rig::kill, Rig::cut_power];
        Self { rig: end[usize::from(how)](self.rig), ..self }
    }

    fn step(mut self) -> Self {
        let anyone = self.random.choice(self.members.keys().copied());
        match (self.random.u8(..40), anyone) {
            (0, _) => self = self.go_down(),
            (1, _) => self.grow(),
            (2..10, _) => (0..self.random.u8(1..6)).for_each(|_| self.publish()),
            (draw @ 10..17, _) | (draw, None) => self.join(usize::from(draw % 3 == 0)),
            (17, Some(id)) => self.close(id),
            (18, Some(id)) => self.disconnect(id),
            (19..21, Some(id)) => self.cancel(id),
            (21, Some(id)) => {
                // The other way round, the acks would make room for more.
                self.cancel(id);
                self.ack_all(id);
            }
            (draw, Some(id)) => {
                let verdict =
                    [Verdict::Ack, Verdict::Ack, Verdict::Reject, Verdict::Requeue][usize::from(draw % 4)];
                let tag = self.random.choice(self.members[&id].holds.keys().copied());
                tag.into_iter().for_each(|tag| self.settle(id, tag, verdict));
            }
        }
        self.check();
        self
    }

    /// Lets the broker come to rest, and judges all that it has done.
    fn check(&mut self) -> StreamStatus {
        self.rig.finish();
        let Reply::Listing(listing) = self.rig.call(1, look_up(Lookup::Stream(STREAM.into()))) else {
            panic!("not a listing")
        };
        let status = listing.streams().remove(0);
        status.groups.iter().enumerate().for_each(|(group, status)| self.check_assignment(group, status));
        for Event { channel, kind } in std::mem::take(&mut self.rig.events) {
            match kind {
                EventKind::Streamed(streamed) => self.take(channel, *streamed),
                other => assert!(matches!(other, EventKind::Replied(..)), "{other:?}"),
            }
        }
        for (group, status) in status.groups.iter().enumerate() {
            for (partition, cursor) in status.partitions.iter().enumerate() {
                self.check_partition(group, partition, cursor);
            }
        }
        status
    }

    fn check_assignment(&mut self, group: usize, status: &GroupStatus) {
        let subscribed = self.members.iter().filter(|(_, one)| one.group == group && one.is_subscribed);
        let members: Vec<_> = subscribed.map(|(id, _)| *id).collect();
        assert_eq!(Vec::from_iter(status.members.iter().map(|member| member.channel)), members);
        let after: Vec<_> =
            status.partitions.iter().map(|cursor| cursor.member.map(|at| members[at])).collect();
        let before = std::mem::replace(&mut self.groups[group].owners, after.clone());
        if members.is_empty() {
            return;
        }
        let shares = |owners: &[Option<ChannelNumber>]| {
            let share = |id: &ChannelNumber| owners.iter().filter(|owner| **owner == Some(*id)).count();
            let mut shares: Vec<_> = members.iter().map(share).collect();
            shares.sort_unstable();
            shares
        };
        let even: Vec<_> = (0..members.len()).map(|rank| (after.len() + rank) / members.len()).collect();
        assert_eq!(shares(&after), even, "the assignment is uneven");
        // So a change to one group moves nothing in the other.
        let can_stay: usize = shares(&before).into_iter().zip(even).map(|(had, has)| had.min(has)).sum();
        let stayed = before.iter().zip(&after).filter(|(before, after)| before == after).count();
        assert_eq!(stayed, can_stay, "more moves than it takes, from {before:?} to {after:?}");
    }

    /// The members of a group that hold messages of a partition, with those.
    fn held(&self, group: usize, partition: usize) -> impl Iterator<Item = (ChannelNumber, u64)> {
        let members = self.members.iter().filter(move |(_, member)| member.group == group);
        let all = members.flat_map(|(id, member)| member.holds.values().map(|place| (*id, *place)));
        all.filter(move |(_, place)| place.0 == partition).map(|(id, place)| (id, place.1))
    }

    /// The first offset of a partition that is neither acked nor held, which may be its end.
    fn first_owed(&self, group: usize, partition: usize) -> u64 {
        let is_held = |offset| self.held(group, partition).any(|(_, held)| held == offset);
        (0..)
            .find(|offset| !self.groups[group].acked.contains(&(partition, *offset)) && !is_held(*offset))
            .unwrap()
    }

    fn take(&mut self, id: ChannelNumber, Streamed { first_tag, portion, .. }: Streamed) {
        let (at, partition) = (self.members[&id].group, usize::from(portion.partition));
        for ((Sequence(offset), message), count) in portion.messages.into_iter().zip(0..) {
            let place = (partition, offset);
            assert_eq!(number(&message), self.logs[partition][offset as usize]);
            assert!(offset <= self.first_owed(at, partition), "{place:?} skips a message");
            for (holder, held) in self.held(at, partition) {
                assert_eq!(holder, id, "two members are on partition {partition}");
                assert_ne!(held, offset, "{place:?} is out twice");
            }
            let group = &mut self.groups[at];
            assert_eq!(group.owners[partition], Some(id), "{place:?} goes to another than its owner");
            assert!(!group.acked.remove(&place) || group.doubtful.remove(&place), "{place:?} was acked");
            assert!(group.delivered.insert(place) || portion.redelivered, "{place:?} is not marked");
            self.members.get_mut(&id).unwrap().holds.insert(first_tag + count, place);
        }
    }

    fn check_partition(&self, at: usize, partition: usize, cursor: &CursorStatus) {
        let (group, end) = (&self.groups[at], self.logs[partition].len() as u64);
        let is_acked = |offset| group.acked.contains(&(partition, offset));
        let CursorStatus { offset: Sequence(offset), lag, unacked, .. } = *cursor;
        assert!((0..offset).all(is_acked), "the offset has passed an unacked message");
        assert!(!is_acked(offset) || group.doubtful.contains(&(partition, offset)), "the offset lags");
        assert_eq!((lag, unacked), (end - offset, self.held(at, partition).count() as u64));
        // Only a partition that is on its way to another member may pause.
        if let Some(id) = group.owners[partition]
            && self.members[&id].holds.len() < self.members[&id].prefetch
            && self.held(at, partition).all(|(holder, _)| holder == id)
        {
            assert_eq!(self.first_owed(at, partition), end, "partition {partition} pauses");
        }
    }

    /// Acks all that comes, until every group has had every message.
    fn finish(mut self) {
        (0..GROUPS.len()).for_each(|group| self.join(group));
        loop {
            let status = self.check();
            if self.members.values().all(|member| member.holds.is_empty()) {
                let mut cursors = status.groups.iter().flat_map(|group| &group.partitions);
                return assert!(cursors.all(|cursor| cursor.lag == 0), "{status:?}");
            }
            Vec::from_iter(self.members.keys().copied()).into_iter().for_each(|id| self.ack_all(id));
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn group_skips_nothing_and_shares_its_partitions_whoever_comes_and_goes(seed: u64, steps in 0..200) {
        (0..steps).fold(Trial::new(seed), |trial, _| trial.step()).finish();
    }
}
