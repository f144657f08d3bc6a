//! What each request changes, and what its answer promises.

use std::collections::BTreeSet;
use std::mem;

use super::super::act::{Act, Group, Reader};
use super::super::plan::{Post, QUEUE, Stream};
use super::{Channel, Consumer, Cursor, Log, Model, Moment, Place, Route, Session, Stored, Transaction};
use crate::model::{Control, EventKind, GroupChange, Listing, Reply, Start, TransactionStep, Verdict};

impl Model<'_> {
    /// Returns the moment that is safe once the answer has been heard.
    pub(super) fn request(&mut self, channel: Channel, act: Act, answer: Option<&EventKind>) -> Moment {
        match act {
            Act::Control(Control::OpenChannel) => self.session(channel).open = true,
            Act::Control(Control::CloseChannel) => return self.close(channel),
            Act::Control(Control::CloseConnection) => {
                let channels: Vec<_> =
                    self.sessions.keys().filter(|one| one.0 == channel.0).copied().collect();
                return channels.into_iter().map(|channel| self.close(channel)).max().unwrap_or(0);
            }
            _ if !self.session(channel).open => {}
            _ if self.is_refused(act, answer) => {
                assert!(matches!(answer, Some(EventKind::Refused(..))), "{act:?} is not refused");
                self.close(channel);
            }
            _ => {
                assert!(!matches!(answer, Some(EventKind::Refused(..))), "{act:?} is refused: {answer:?}");
                return self.serve(channel, act, answer);
            }
        }
        0
    }

    fn session(&mut self, channel: Channel) -> &mut Session {
        self.sessions.entry(channel).or_default()
    }

    fn is_refused(&self, act: Act, answer: Option<&EventKind>) -> bool {
        let count = |stream: Stream| self.state.get(&stream).map_or(0, |stored| stored.logs.len());
        let lacks = |stream, partition: Option<usize>| partition.unwrap_or(0) >= count(stream);
        match act {
            // A redeclare may repeat an argument that an operator has changed since, and then does nothing.
            Act::Declare(stream, partitions) => {
                partitions < count(stream) && matches!(answer, Some(EventKind::Refused(..)))
            }
            Act::Change(stream, partitions) => lacks(stream, None) || partitions < count(stream),
            Act::Bind(stream) => lacks(stream, None),
            Act::Publish(post) => {
                let named = post.partition.map(usize::from);
                self.route(post).iter().any(|(stream, _)| *stream != QUEUE && lacks(*stream, named))
            }
            Act::Subscribe(_, reader) => lacks(reader.stream, reader.partition.map(usize::from)),
            Act::ChangeGroup(stream, group, change) => self.state.get(&stream).is_none_or(|stored| {
                self.members(stored.id, group).any(|(_, one)| one.is_subscribed || !one.holds.is_empty())
                    || match change {
                        GroupChange::Delete => !stored.groups.contains_key(&group),
                        GroupChange::Reset { partition, .. } => lacks(stream, partition.map(usize::from)),
                    }
            }),
            _ => false,
        }
    }

    fn serve(&mut self, channel: Channel, act: Act, answer: Option<&EventKind>) -> Moment {
        match act {
            Act::Control(Control::SetPrefetch { count, .. }) => self.session(channel).prefetch = count.into(),
            Act::Control(_) | Act::EnableConfirms => {}
            Act::Transaction(TransactionStep::Begin) => {
                self.session(channel).transaction = Some(Transaction::default());
            }
            Act::Transaction(TransactionStep::Rollback) => self.roll_back(channel),
            Act::Transaction(TransactionStep::Commit) => self.commit(channel),
            Act::Declare(stream, partitions) | Act::Change(stream, partitions) => {
                self.grow(stream, partitions)
            }
            Act::Bind(stream) => self.state.get_mut(&stream).unwrap().is_bound = true,
            Act::Delete(stream) => {
                let deleted = self.state.remove(&stream).map(|stored| stored.id);
                self.consumers.values_mut().for_each(|one| one.is_subscribed &= Some(one.stream) != deleted);
                self.note("streams deleted", deleted.is_some().into());
            }
            Act::Publish(post) => {
                let route = self.route(post);
                let moment = if route.is_empty() { 0 } else { self.moment };
                self.session(channel).confirms.push(moment);
                match &mut self.session(channel).transaction {
                    Some(transaction) => transaction.publishes.push((post, route)),
                    None => self.append(post, route),
                }
            }
            Act::Subscribe(tag, reader) => self.subscribe(channel, tag, reader),
            Act::Cancel(tag) => {
                self.consumers.get_mut(&tag).into_iter().for_each(|one| one.is_subscribed = false)
            }
            Act::Settle { tag, multiple, verdict } => {
                let unacked = &mut self.session(channel).unacked;
                for (tag, held) in
                    Vec::from_iter(unacked.extract_if(..=tag, |own, _| multiple || *own == tag))
                {
                    match &mut self.session(channel).transaction {
                        Some(transaction) => transaction.settlements.push((tag, held, verdict)),
                        None => self.settle(held, verdict),
                    }
                }
            }
            Act::ChangeGroup(stream, group, change) => self.change_group(stream, group, change),
            Act::Inspect { files } => {
                let Some(EventKind::Replied(_, reply)) = answer else { panic!("no answer") };
                let Reply::Listing(Listing::Streams(statuses)) = &**reply else { panic!("not a listing") };
                self.inspect(statuses, files);
            }
        }
        if self.state == *self.states.latest() {
            return 0;
        }
        self.states.set(self.moment, self.state.clone());
        self.moment
    }

    fn close(&mut self, channel: Channel) -> Moment {
        for consumer in self.consumers.values_mut().filter(|one| one.channel == channel) {
            (consumer.is_subscribed, consumer.holds) = (false, BTreeSet::new());
        }
        self.session(channel).open = false;
        self.session(channel).settled_at
    }

    /// Declares a stream, or adds to its partitions. Every group reads a new one from its start.
    fn grow(&mut self, stream: Stream, partitions: usize) {
        self.ids += 1;
        let stored = self.state.entry(stream).or_insert(Stored { id: self.ids, ..Stored::default() });
        let partitions = partitions.max(stored.logs.len());
        let has_grown = (1..partitions).contains(&stored.logs.len());
        stored.logs.resize_with(partitions, Log::default);
        for cursors in stored.groups.values_mut() {
            cursors.resize_with(partitions, || Cursor::at(0, &mut self.ids));
        }
        self.note("streams grown", has_grown.into());
    }

    fn route(&self, post: Post) -> Route {
        let is_target = |stream: Stream, stored: &Stored| post.to.map_or(stored.is_bound, |to| to == stream);
        let targets = self.state.iter().filter(|(stream, stored)| is_target(**stream, stored));
        targets.map(|(stream, stored)| (*stream, stored.id)).collect()
    }

    fn append(&mut self, post: Post, route: Route) {
        for (stream, id) in route {
            if let Some(Stored { logs, .. }) = self.state.get_mut(&stream).filter(|stored| stored.id == id) {
                let partition = post.partition_among(logs.len());
                logs[partition].append(post, self.moment, self.now);
            }
        }
    }

    fn roll_back(&mut self, channel: Channel) {
        let Session { transaction, unacked, .. } = self.session(channel);
        let Transaction { settlements, .. } = mem::take(transaction.as_mut().unwrap());
        unacked.extend(settlements.into_iter().map(|(tag, held, _)| (tag, held)));
    }

    fn commit(&mut self, channel: Channel) {
        let Transaction { publishes, settlements } =
            mem::take(self.session(channel).transaction.as_mut().unwrap());
        settlements.into_iter().for_each(|(_, held, verdict)| self.settle(held, verdict));
        let has_both = self.session(channel).settled_at == self.moment && !publishes.is_empty();
        self.note("transactions with an ack and a publish", has_both.into());
        publishes.into_iter().for_each(|(post, route)| self.append(post, route));
    }

    fn subscribe(&mut self, channel: Channel, tag: u32, reader: Reader) {
        let prefetch = self.session(channel).prefetch;
        let Stored { id, logs, groups, .. } = self.state.get_mut(&reader.stream).unwrap();
        let starts = || logs.iter().map(|log| log.offset_for(reader.start));
        if let Some(group) = reader.group {
            let cursors = || {
                starts()
                    .zip(&*logs)
                    .map(|(offset, log)| Cursor::at(offset.min(log.end()), &mut self.ids))
                    .collect()
            };
            groups.entry(group).or_insert_with(cursors);
        }
        let (next, holds) = (starts().enumerate().collect(), BTreeSet::new());
        let consumer = Consumer { channel, reader, stream: *id, prefetch, is_subscribed: true, holds, next };
        self.consumers.insert(tag, consumer);
        self.note("seeks by time", matches!(reader.start, Start::Time(_)).into());
    }

    fn settle(&mut self, (tag, (partition, offset)): (u32, Place), verdict: Verdict) {
        let consumer = self.consumers.get_mut(&tag).unwrap();
        consumer.holds.remove(&(partition, offset));
        let stored =
            self.state.get_mut(&consumer.reader.stream).filter(|stored| stored.id == consumer.stream);
        if let Some((stored, group)) =
            stored.zip(consumer.reader.group).filter(|_| verdict != Verdict::Requeue)
        {
            stored.groups.get_mut(&group).unwrap()[partition].settle(offset);
            self.sessions.get_mut(&consumer.channel).unwrap().settled_at = self.moment;
            self.settlements.push((self.now, self.moment));
        }
    }

    fn change_group(&mut self, stream: Stream, group: Group, change: GroupChange) {
        let Stored { logs, groups, .. } = self.state.get_mut(&stream).unwrap();
        let GroupChange::Reset { to, partition } = change else {
            groups.remove(&group);
            return self.note("groups deleted", 1);
        };
        let new = || logs.iter().map(|_| Cursor::at(0, &mut self.ids)).collect();
        for ((cursor, log), number) in groups.entry(group).or_insert_with(new).iter_mut().zip(&*logs).zip(0..)
        {
            if partition.is_none_or(|only| only == number) {
                *cursor = Cursor::at(log.offset_for(to).min(log.end()), &mut self.ids);
            }
        }
        self.note("groups reset", 1);
    }
}
