//! Recovery: the catalog's items, then the journal's records after them.

use crate::engine::queue::{Lane, Queue};
use crate::engine::{Engine, IdMap};
use crate::model::{
    Index, Item, LaneId, Malformed, Message, QueueId, Queued, Record, Recover, RunId, Timestamp,
};

const INVALID_DEFINITION: Malformed = Malformed("a definition is invalid, or refers to one that is missing");

fn lane(queues: &mut IdMap<QueueId, Box<Queue>>, id: LaneId) -> Result<&mut Lane, Malformed> {
    let queue = queues.get_mut(&id.queue).ok_or(Malformed("messages belong to a queue that is missing"))?;
    Ok(queue.lane(id.priority))
}

impl Recover for Engine {
    fn restore(&mut self, item: Item) -> Result<(), Malformed> {
        match item {
            Item::Head(head) => {
                self.now = head.time;
                self.next_queue = self.next_queue.max(head.next_queue);
                self.storage.runs.next = head.next_run;
            }
            Item::Definition(definition) => self.install(definition).map_err(|_| INVALID_DEFINITION)?,
            Item::Lane(id, state) => lane(&mut self.queues, id)?.restore(state),
            Item::Extent(id, extent) => lane(&mut self.queues, id)?.restore_extent(extent, &mut self.storage),
        }
        Ok(())
    }

    fn apply(&mut self, record: Record<'_>, message: Option<Message>) -> Result<(), Malformed> {
        let storage = &mut self.storage;
        match record {
            Record::Enqueue { places, arrived, .. } => {
                let message = message.ok_or(Malformed("a message is missing from its record"))?;
                self.now = self.now.max(arrived);
                storage.buffer.admit(&message, places.len());
                for place in places.iter() {
                    let queued = Queued { message: message.clone(), arrived };
                    lane(&mut self.queues, place.lane)?.insert(place.sequence, queued, storage);
                }
            }
            Record::Settle(settled) => lane(&mut self.queues, settled.lane)?.replay_settled(settled, storage),
            Record::Requeue { place, count } => {
                lane(&mut self.queues, place.lane)?.replay_requeue(place.sequence, count, storage);
            }
            Record::Condemn(place, condemned) => {
                lane(&mut self.queues, place.lane)?.replay_condemned(place.sequence, condemned, storage);
            }
            Record::Define(definition) => {
                self.install(definition.clone().into_owned()).map_err(|_| INVALID_DEFINITION)?;
                self.note_defined(definition.into_owned());
            }
            Record::Undefine(key) => {
                self.uninstall(&key);
                self.note_undefined(key.into_owned());
            }
        }
        Ok(())
    }

    fn recovered(&mut self, last: Index, sealed: bool) -> Vec<RunId> {
        self.storage.journal.resume(last);
        self.storage.runs.forget_dead();
        let mut ids: Vec<_> = self.queues.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            let queue = self.queues.get_mut(&id).expect("the ids are the map's own");
            queue.recovered(sealed, &mut self.storage);
            self.agenda.wake(queue);
        }

        let runs: Vec<_> = self.storage.runs.alive().collect();
        runs.iter().for_each(|run| self.storage.deadlines.add_run(Timestamp::default(), *run));
        if !sealed {
            // Or a broker that keeps crashing would replay more each time.
            self.freeze();
        }
        runs
    }
}
