//! A queue: its messages in order of priority and arrival, and the consumers that take turns at them.

mod lane;
mod settings;
mod shelf;

use std::collections::{BTreeSet, VecDeque};

pub use lane::{Lane, Lease};
pub use settings::{Settings, check_argument};

use super::delivery::ConsumerRef;
use super::storage::Storage;
use crate::model::{
    ConnectionId, LaneId, Message, Place, QueueDefinition, QueueId, QueueStatus, Queued, Resource, Timestamp,
};

/// Why a message is dead-lettered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    Rejected,
    Expired,
}

pub struct Queue {
    pub id: QueueId,
    pub definition: QueueDefinition,
    pub settings: Settings,
    /// The only connection that may use the queue, and with which it goes.
    pub owner: Option<ConnectionId>,

    /// One for each priority that has been used, highest first.
    lanes: Vec<Lane>,
    /// Dead letters that wait for their body to be read, or for room. A crash gives them back to the queue.
    pub dying: VecDeque<(Lease, Death)>,

    pub consumers: BTreeSet<ConsumerRef>,
    pub has_exclusive_consumer: bool,
    /// The consumers that may have room, next one first.
    pub turns: VecDeque<ConsumerRef>,

    /// What the engine's agenda holds for this queue.
    pub awake: bool,
    pub timer: Timestamp,
}

/// The message at the front of a queue or a lane.
pub enum Front {
    Empty,
    /// It is being read from disk. The queue is woken when it arrives.
    Loading,
    Message(Lease, Message),
}

impl Queue {
    pub fn new(id: QueueId, definition: QueueDefinition, settings: Settings) -> Self {
        Self {
            id,
            definition,
            settings,
            owner: None,
            lanes: Vec::new(),
            dying: VecDeque::new(),
            consumers: BTreeSet::new(),
            has_exclusive_consumer: false,
            turns: VecDeque::new(),
            awake: false,
            timer: Timestamp::NEVER,
        }
    }

    pub fn resource(&self) -> Resource {
        Resource::Queue(self.definition.name.clone())
    }

    pub fn lanes(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }

    #[inline]
    pub fn lane(&mut self, priority: u8) -> &mut Lane {
        let at = self.lanes.partition_point(|lane| lane.id().priority > priority);
        if self.lanes.get(at).is_none_or(|lane| lane.id().priority != priority) {
            self.lanes.reserve_exact(1);
            self.lanes.insert(at, Lane::new(LaneId { queue: self.id, priority }, self.definition.durable));
        }
        &mut self.lanes[at]
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        self.lanes.iter().any(|lane| lane.ready().count > 0)
    }

    pub fn ready(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.ready().count).sum()
    }

    /// Adds a message at the back of its priority. Returns its place if the journal must record that.
    #[inline]
    pub fn push(&mut self, queued: Queued, storage: &mut Storage) -> Option<Place> {
        let lane = self.lane(queued.message.priority().min(self.settings.max_priority));
        let (place, durable) = (lane.back(), lane.keeps(queued.message.is_persistent()));
        lane.insert(place.sequence, queued, storage);
        durable.then_some(place)
    }

    #[inline]
    pub fn front(&mut self, storage: &mut Storage) -> Front {
        let ttl = self.settings.message_ttl;
        self.lanes
            .iter_mut()
            .find(|lane| lane.ready().count > 0)
            .map_or(Front::Empty, |lane| lane.front(ttl, storage))
    }

    /// The lane that a leased message belongs to.
    #[inline]
    pub fn lane_of(&mut self, lease: &Lease) -> &mut Lane {
        self.lane(lease.place.lane.priority)
    }

    /// Dead-letters a message that has been taken, or drops it if the queue has nowhere to send it.
    pub fn discard(&mut self, lease: Lease, death: Death, storage: &mut Storage) {
        if self.settings.dead_letter.is_some() {
            self.dying.push_back((lease, death));
        } else {
            self.lane_of(&lease).settle(&lease, storage);
        }
    }

    /// Discards a message that is ready.
    pub fn take_and_discard(&mut self, lease: Lease, death: Death, storage: &mut Storage) {
        self.lane_of(&lease).take(&lease);
        self.discard(lease, death, storage);
    }

    pub fn status(&self) -> QueueStatus {
        let sum = |of: fn(&Lane) -> u64| self.lanes.iter().map(of).sum();
        let dying_bytes: u64 = self.dying.iter().map(|(lease, _)| u64::from(lease.body_size)).sum();
        QueueStatus {
            definition: self.definition.clone(),
            exclusive: self.owner.is_some(),
            ready: self.ready(),
            unacked: sum(|lane| lane.taken().count) - self.dying.len() as u64,
            ready_bytes: sum(|lane| lane.ready().bytes),
            unacked_bytes: sum(|lane| lane.taken().bytes) - dying_bytes,
            consumers: self.consumers.len(),
        }
    }
}
