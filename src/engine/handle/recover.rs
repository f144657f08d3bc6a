//! Recovery: the catalog's items, then the journal's records after them.

use std::borrow::Cow;

use crate::engine::queue::{Lane, Queue};
use crate::engine::stream::{Partition, Stream};
use crate::engine::{Engine, IdMap};
use crate::model::{
    Churn, Index, Item, ItemKey, LaneId, Malformed, Message, Owner, QueueId, Queued, Record, Recover, RowKey,
    RunInfo,
};

const INVALID_DEFINITION: Malformed = Malformed("a definition is invalid, or refers to one that is missing");

fn lane(queues: &mut IdMap<QueueId, Box<Queue>>, id: LaneId) -> Result<&mut Lane, Malformed> {
    let is_its_own = |queue: &&mut Box<Queue>| {
        id.side().is_some() || id.partition().is_none() && queue.settings.stream.is_none()
    };
    let queue = queues.get_mut(&id.queue()).filter(is_its_own);
    Ok(queue.ok_or(Malformed("messages belong to a queue that is missing"))?.lane(id))
}

fn stream(streams: &mut IdMap<QueueId, Box<Stream>>, id: QueueId) -> Result<&mut Stream, Malformed> {
    Ok(streams.get_mut(&id).ok_or(Malformed("messages belong to a stream that is missing"))?)
}

fn partition(streams: &mut IdMap<QueueId, Box<Stream>>, id: LaneId) -> Result<&mut Partition, Malformed> {
    stream(streams, id.queue())?
        .partition(id)
        .ok_or(Malformed("messages belong to a partition that is missing"))
}

impl Recover for Engine {
    fn restore(&mut self, item: Item) -> Result<(), Malformed> {
        match item {
            Item::Head(head) => {
                self.now = head.time;
                self.next_queue = self.next_queue.max(head.next_queue);
                self.storage.deadlines_met = head.deadlines_met;
                self.storage.runs.resume(head.next_run);
            }
            Item::Definition(definition) => self.install(definition).map_err(|_| INVALID_DEFINITION)?,
            Item::Run(info) => self.storage.runs.written(info),
            Item::Extent(id, extent) => {
                lane(&mut self.queues, id)?.restore_extent(extent, &mut self.storage)?
            }
            Item::Lane(id, state) => lane(&mut self.queues, id)?.restore(state, &mut self.storage)?,
            Item::Segment(segment) => {
                partition(&mut self.streams, segment.lane)?.restore_segment(segment, &mut self.storage)?
            }
            Item::Partition(id, state) => partition(&mut self.streams, id)?.restore(state)?,
            Item::Progress(id, group, progress) => {
                stream(&mut self.streams, id.queue())?.restore_progress(id, &group, progress)?
            }
            Item::Pack(number, pack) => {
                self.storage.rows.packs.add(number, &pack);
                for change in pack.changes() {
                    // A pack may outlast the owners of its rows.
                    let (key, row) = change?;
                    if self.has_owner(&key) {
                        self.storage.rows.set(key, row, false);
                    }
                }
            }
            // In a cluster each checkpoint gets them anew.
            Item::Members(..) => self.storage.changes.delete(ItemKey::Members),
        }
        Ok(())
    }

    fn apply(&mut self, record: Record<'_>, message: Option<Message>) -> Result<(), Malformed> {
        let Self { queues, streams, storage, .. } = self;
        match record {
            Record::Enqueue { places, arrived, .. } => {
                let message = message.ok_or(Malformed("a message is missing from its record"))?;
                self.now = self.now.max(arrived);
                // A scheduled message may arrive in the past.
                storage.deadlines_met = storage.deadlines_met.min(arrived);
                storage.buffer.admit(&message, places.len());
                places.iter().try_for_each(|place| {
                    let queued = Queued { message: message.clone(), arrived };
                    match place.lane.partition() {
                        Some(_) => {
                            partition(streams, place.lane)?.replay_enqueue(place.sequence, queued, storage)
                        }
                        None => lane(queues, place.lane)?.replay_enqueue(place.sequence, queued, storage),
                    }
                })
            }
            Record::Release { from, to, arrived } => {
                let message = lane(queues, from.lane)?.buffered(from.sequence).cloned();
                let message = message.ok_or(Malformed("a message falls due that is not there"))?;
                let record = Record::Enqueue { places: Cow::Borrowed(&[to]), arrived, size: 0 };
                self.apply(record, Some(message))
            }
            Record::Settle { lane: id, range, bytes } => {
                lane(queues, id)?.replay_settle(range, bytes, storage)
            }
            Record::Lapse { place, deadline, body_size } => {
                // Or a new message's deadline could lie behind the horizon.
                self.now = self.now.max(deadline);
                lane(queues, place.lane)?.replay_lapse(place.sequence, deadline, body_size, storage)
            }
            Record::Purge { lane: id, sequences, load } => {
                lane(queues, id)?.replay_purge(&sequences, load, storage)
            }
            Record::Requeue { lane: id, range, count, until } => {
                lane(queues, id)?.replay_requeue(range, count, until, storage)
            }
            Record::Condemn(place, condemned) => {
                lane(queues, place.lane)?.replay_condemn(place.sequence, condemned, storage)
            }
            Record::Roll(id, run) => partition(streams, id)?.replay_roll(run, storage),
            Record::Trim(end) => {
                partition(streams, end.lane).map(|partition| partition.trim(end.sequence, storage))
            }
            Record::Copied { below, next } => partition(streams, below.lane)
                .map(|partition| partition.note_copied(below.sequence, next, storage)),
            Record::Reset(group, to) => stream(streams, to.lane.queue())?.replay_reset(&group, to, storage),
            Record::Advance { group, next, settled } => {
                stream(streams, next.lane.queue())?.replay_advance(&group, next, &settled, storage)
            }
            Record::Disband(id, group) => stream(streams, id).map(|stream| stream.disband(&group, storage)),
            Record::Time(time) => {
                self.now = self.now.max(time);
                Ok(())
            }
            Record::Members(_) => Ok(()),
            Record::Row(key, row) => {
                let has_owner = self.has_owner(&key);
                has_owner
                    .then(|| self.storage.rows.set(key, row, true))
                    .ok_or(Malformed("the owner of a row is missing"))
            }
            Record::Frontier(frontier) => {
                self.now = self.now.max(frontier.time);
                self.next_queue = self.next_queue.max(frontier.next_queue);
                storage.deadlines_met = frontier.deadlines_met;
                frontier
                    .backs
                    .iter()
                    .try_for_each(|back| lane(queues, back.lane)?.replay_back(back.sequence, storage))
            }
            Record::Define(definition) => {
                storage.changes.put(Item::Definition(definition.clone().into_owned()));
                self.install(definition.into_owned()).map_err(|_| INVALID_DEFINITION)
            }
            Record::Undefine(key) => {
                self.uninstall(&key);
                self.storage.changes.delete(ItemKey::Definition(key.into_owned()));
                Ok(())
            }
        }
    }

    fn recovered(&mut self, last: Index, sealed: bool) -> Vec<RunInfo> {
        // Runs that die from here on must wait for the journal, like any other.
        self.storage.journal.resume(last);
        self.storage.forget_unused_runs();
        let needed = self.storage.written_runs();
        self.open_for_clients(sealed);
        if !sealed {
            // Or a broker that keeps crashing would replay more each time.
            self.freeze();
        }
        needed
    }
}

impl Engine {
    fn has_owner(&self, key: &RowKey) -> bool {
        match &key.owner {
            Owner::Vhost(name) => self.hosts.id(name).is_ok(),
            Owner::Queue(id) => self.queues.contains_key(id),
        }
    }

    /// Ends replay. Unless the store was `sealed`, any message may have been delivered.
    pub(super) fn open_for_clients(&mut self, sealed: bool) {
        self.storage.recovered();
        while !self.agenda.errands.is_empty() {
            self.run_errands();
        }
        self.queue_churn = Churn::default();
        let mut ids: Vec<_> = self.queues.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            let queue = self.queues.get_mut(&id).expect("the ids are the map's own");
            queue.recovered(sealed, &mut self.storage);
            self.streams
                .get_mut(&id)
                .into_iter()
                .for_each(|stream| stream.recovered(sealed, &mut self.storage));
            self.agenda.note_change(queue);
        }
    }
}
