//! A queue: its messages in order of priority and arrival, and the consumers that take turns at them.

mod dead_letters;
mod discard;
mod ids;
mod jobs;
mod keys;
mod lane;
mod length;
mod order;
mod outgoing;
mod rate;
mod shards;

use std::mem;
use std::sync::Arc;

use dead_letters::DeadLetters;
pub use dead_letters::Letter;
pub use ids::Screened;
use jobs::Jobs;
use lane::Keeps;
pub use lane::{Access, Among, Fetched, Lane, Step};
use outgoing::Outgoing;

use super::delivery::{Consumers, Lease};
use super::host::HostId;
use super::settings::Settings;
use super::sparse::{Empty, Sparse};
use super::storage::Storage;
use crate::model::{
    ConnectionId, Count, DELAY_QUEUES, Death, LaneId, Load, Message, Meter, QueueDefinition, QueueId,
    QueueKind, QueueStatus, REPLY_QUEUES, Refusal, Resource, Side, Timestamp, Verdict,
};

/// A quorum queue delivers this many messages of high priority for each normal one.
const QUORUM_SHARE: u8 = 2;

pub struct Queue {
    pub id: QueueId,
    pub host: HostId,
    pub definition: QueueDefinition,
    pub settings: Arc<Settings>,
    pub lifespan: Sparse<Lifespan>,

    /// One for each priority that has been used, highest first.
    lanes: Box<[Lane]>,
    jobs: Option<Box<Jobs>>,
    /// It holds the messages of a delayed exchange.
    pub is_for_delays: bool,
    /// The deliveries since the last one from the lowest lane.
    high_in_a_row: u8,
    pub dead_letters: Sparse<DeadLetters>,
    warned: bool,
    pub consumers: Sparse<Consumers>,
    pub incoming: Meter<1>,
    pub outgoing: Sparse<Outgoing>,

    /// What the engine's agenda holds for this queue.
    pub awake: bool,
    pub timer: Timestamp,
}

// There may be very many, and the allocator's next size is 192.
const _: () = assert!(size_of::<Queue>() <= 160);

/// What ends a queue that nobody deletes.
#[derive(Default)]
pub struct Lifespan {
    /// The only connection that may use the queue, and with which it goes.
    pub owner: Option<ConnectionId>,
    /// Since when it has had no consumer and no declare or get, once the engine has noticed that.
    pub unused_since: Option<Timestamp>,
    /// When it lost its last consumer or its owner. It goes as soon as its dead letters have left.
    pub retired_at: Option<Timestamp>,
}

impl Empty for Lifespan {
    const EMPTY: &Self = &Self { owner: None, unused_since: None, retired_at: None };
}

/// The message at the front of a queue or a lane.
pub enum Front {
    Empty,
    /// It is being read from disk. The queue is woken when it arrives.
    Loading,
    /// A message has been looked at that cannot be delivered. Ask again.
    Again,
    Message(Lease, Message),
}

impl Queue {
    pub fn new(id: QueueId, host: HostId, definition: QueueDefinition, settings: Arc<Settings>) -> Self {
        Self {
            id,
            host,
            is_for_delays: definition.name.starts_with(DELAY_QUEUES),
            definition,
            settings,
            lifespan: Sparse::default(),
            lanes: Box::default(),
            jobs: None,
            high_in_a_row: 0,
            warned: false,
            dead_letters: Sparse::default(),
            consumers: Sparse::default(),
            incoming: Meter::ZERO,
            outgoing: Sparse::default(),
            awake: false,
            timer: Timestamp::NEVER,
        }
    }

    pub fn resource(&self) -> Resource {
        Resource::Queue(self.definition.name.clone())
    }

    pub fn check_owner(&self, by: Option<ConnectionId>) -> Result<(), Refusal> {
        if self.lifespan.owner.is_none() || self.lifespan.owner == by {
            Ok(())
        } else {
            Err(Refusal::ExclusiveQueue(self.resource()))
        }
    }

    pub fn is_for_replies(&self) -> bool {
        self.definition.name.starts_with(REPLY_QUEUES)
    }

    pub fn is_listed(&self) -> bool {
        !self.is_for_replies() && !self.is_for_delays
    }

    /// Takes the settings that a change of arguments or policies has led to.
    pub fn change(&mut self, settings: Arc<Settings>) {
        let old = mem::replace(&mut self.settings, settings);
        if self.settings.expires != old.expires {
            self.lifespan.unused_since = None;
        }
        self.all_lanes().for_each(|lane| lane.fresh_until = Timestamp::default());
        self.warned = false;
        self.change_jobs(&old);
    }

    /// Those that consumers take from.
    pub fn lanes(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }

    /// Those, and then the sides.
    pub fn all_lanes(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.lanes.iter_mut().chain(self.jobs.iter_mut().flat_map(|jobs| &mut jobs.lanes))
    }

    /// All but that of the ids.
    pub fn message_lanes(&self) -> impl DoubleEndedIterator<Item = &Lane> {
        let sides = self.jobs.iter().flat_map(|jobs| &jobs.lanes);
        self.lanes.iter().chain(sides.filter(|lane| lane.id().holds_until_due()))
    }

    #[inline(always)]
    pub fn lane(&mut self, id: LaneId) -> &mut Lane {
        // It is there unless a priority above it is unused.
        let guess =
            usize::from(self.lanes.first().map_or(0, |top| top.id().priority().wrapping_sub(id.priority())));
        match self.lanes.get(guess).is_some_and(|lane| lane.id() == id) {
            true => &mut self.lanes[guess],
            false => self.find_or_add_lane(id),
        }
    }

    fn find_or_add_lane(&mut self, id: LaneId) -> &mut Lane {
        if let Some(side) = id.side() {
            return self.side(side);
        }
        let at = self.lanes.partition_point(|lane| lane.id() > id);
        if self.lanes.get(at).is_none_or(|lane| lane.id() != id) {
            let mut lanes = Vec::from(mem::take(&mut self.lanes));
            lanes.reserve_exact(1);
            lanes.insert(at, Lane::new(id, self.keeps()));
            self.lanes = lanes.into();
        }
        &mut self.lanes[at]
    }

    fn keeps(&self) -> Keeps {
        match self.settings.kind {
            QueueKind::Quorum | QueueKind::Stream => Keeps::All,
            QueueKind::Classic if self.definition.durable => Keeps::Persistent,
            QueueKind::Classic => Keeps::Nothing,
        }
    }

    /// The lane that a leased message belongs to.
    #[inline]
    pub fn lane_of(&mut self, lease: &Lease) -> &mut Lane {
        self.lane(lease.place.lane)
    }

    #[inline]
    pub fn has(&self, among: Among) -> bool {
        self.lanes.iter().any(|lane| lane.has(among))
    }

    /// Whether a message that arrives now goes to a stream's partition rather than to a lane.
    #[inline(always)]
    pub fn appends(&self, message: &Message, now: Timestamp) -> bool {
        self.settings.kind == QueueKind::Stream && self.lane_for(message, now).side().is_none()
    }

    /// The lane for a message that arrives now.
    #[inline(always)]
    pub fn lane_for(&self, message: &Message, now: Timestamp) -> LaneId {
        if self.is_for_delays {
            LaneId::beside(self.id, Side::Delayed)
        } else if message.schedule().is_some_and(|schedule| schedule.due(now) > now) {
            LaneId::beside(self.id, Side::Scheduled)
        } else {
            self.lane_when_due(message)
        }
    }

    #[inline(always)]
    pub fn lane_when_due(&self, message: &Message) -> LaneId {
        LaneId::new(self.id, self.settings.lane_for(message.priority()))
    }

    /// Gets ready for `message` to be pushed to a lane, and returns that.
    #[inline(always)]
    pub fn prepare_for(&mut self, message: &Message, id: LaneId) -> &mut Lane {
        if self.settings.deduplicates_headers {
            let place = self.lane(id).back();
            self.jobs.get_or_insert_default().ids.note_header(place, message);
        }
        self.lane(id)
    }

    #[inline(always)]
    pub fn front(&mut self, among: Among, storage: &mut Storage) -> Front {
        let mut ready = self.lanes.iter_mut().filter(|lane| lane.has(among));
        let is_normals_turn = self.settings.kind == QueueKind::Quorum && self.high_in_a_row >= QUORUM_SHARE;
        let lane = if is_normals_turn { ready.next_back() } else { ready.next() };
        let Some(lane) = lane else { return Front::Empty };
        lane.front(among, self.settings.message_ttl, storage)
    }

    /// Takes the next message for a client, and returns whether it may have been delivered before.
    #[inline(always)]
    pub fn deliver(&mut self, lease: &Lease, now: Timestamp, storage: &mut Storage) -> bool {
        self.high_in_a_row =
            if lease.place.lane.priority() == 0 { 0 } else { self.high_in_a_row.saturating_add(1) };
        self.count_against_rate(now);
        self.lane_of(lease).deliver(lease, storage)
    }

    /// Takes back a message from a client, unless that was its last chance.
    pub fn requeue(&mut self, mut lease: Lease, verdict: Verdict, now: Timestamp, storage: &mut Storage) {
        if self.jobs.as_ref().is_some_and(|jobs| jobs.has_outdated_leases) {
            self.lane_of(&lease).doubt_deadline(&mut lease);
        }
        let requeues = self.lane_of(&lease).requeues(&lease);
        if self.settings.delivery_limit.is_some_and(|limit| requeues >= limit) {
            self.discard(lease, Death::DeliveryLimit, storage);
        } else if lease.deadline <= now {
            self.discard(lease, Death::Expired, storage);
        } else {
            let retry = self.settings.retry.as_ref();
            let until =
                retry.and_then(|retry| retry.due(verdict, lease.place, requeues.saturating_add(1), now));
            self.lane_of(&lease).requeue(&lease, until, storage);
        }
    }

    /// Removes a taken message for good.
    #[inline]
    pub fn settle(&mut self, lease: &Lease, storage: &mut Storage) {
        self.lane_of(lease).settle(lease, storage);
        self.note_departures(lease.place, 1);
    }

    /// The same for some that follow each other, and are all as durable as the first.
    #[inline]
    pub fn settle_from(&mut self, first: &Lease, load: Load, storage: &mut Storage) {
        self.lane_of(first).settle_from(first, load, storage);
        self.note_departures(first.place, load.count);
    }

    /// Removes a message that no client has.
    pub fn remove(&mut self, lease: &Lease, storage: &mut Storage) {
        self.lane_of(lease).take(lease);
        self.settle(lease, storage);
    }

    /// Removes all that are ready or scheduled, and returns how many there were.
    pub fn purge(&mut self, storage: &mut Storage) -> u64 {
        let lanes = self.all_lanes().filter(|lane| lane.id().side() != Some(Side::Ids));
        let dropped = lanes.map(|lane| lane.purge(storage)).sum();
        self.note_purge();
        dropped
    }

    /// Ends recovery. Unless the store was `sealed`, any message may have been delivered.
    pub fn recovered(&mut self, sealed: bool, storage: &mut Storage) {
        let condemned: Vec<_> = self.all_lanes().flat_map(|lane| lane.recovered(sealed, storage)).collect();
        condemned.into_iter().for_each(|(lease, death)| self.discard(lease, death, storage));
        self.begin_recall();
        self.begin_recall_of_keys();
        // Those that rest lie ahead of the cursor now, and only a queue with jobs looks out for that.
        if self.lanes.iter().any(|lane| lane.resting() > 0) {
            self.jobs.get_or_insert_default();
        }
    }

    pub fn status(&self, now: Timestamp) -> QueueStatus {
        let sum = |of: fn(&Lane) -> u64| self.message_lanes().map(of).sum::<u64>();
        let (dead_letters, dead_letter_bytes) = self.dead_letters.tally();
        let mut flow = self.outgoing.read(now);
        [flow.0[Count::Publish as usize]] = self.incoming.read(now);
        QueueStatus {
            definition: self.definition.clone(),
            kind: self.settings.kind,
            applied: self.settings.applied.clone(),
            delivery_limit: self.settings.delivery_limit,
            age: self.lanes.iter().filter_map(Lane::oldest).min().map(|arrived| now.since(arrived)),
            flow,
            exclusive: self.lifespan.owner.is_some(),
            paused: self.settings.paused,
            ready: self.ready(),
            scheduled: self.scheduled().count,
            retrying: sum(Lane::resting),
            ids: self.ids(),
            unacked: sum(|lane| lane.taken().count) - dead_letters,
            dead_letters,
            ready_bytes: self.ready_bytes(),
            unacked_bytes: sum(|lane| lane.taken().bytes) - dead_letter_bytes,
            consumers: self.consumers.all.len(),
        }
    }
}
