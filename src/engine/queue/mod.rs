//! A queue: its messages in order of priority and arrival, and the consumers that take turns at them.

mod consumers;
mod dead_letters;
mod lane;
mod refusals;
mod settings;
mod sparse;

use std::mem;
use std::sync::Arc;

use consumers::Consumers;
use dead_letters::DeadLetters;
pub use dead_letters::Letter;
use lane::{Access, Keeps};
pub use lane::{Fetched, Lane, Lease};
use settings::Overflow;
pub use settings::{LOCATORS, Settings, consumer_timeout};
use sparse::{Empty, Sparse};

use super::host::HostId;
use super::storage::Storage;
use crate::model::{
    ConnectionId, Count, Death, Flow, LaneId, Message, Meter, QueueDefinition, QueueId, QueueKind,
    QueueStatus, REPLY_QUEUES, Refusal, Resource, Timestamp,
};

/// A quorum queue delivers this many messages of high priority for each normal one.
const QUORUM_SHARE: u8 = 2;

/// Larger dead letters are read one at a time, so that those read ahead stay in the cache.
const SMALL_LETTER: u32 = 32 << 10;

pub struct Queue {
    pub id: QueueId,
    pub host: HostId,
    pub definition: QueueDefinition,
    pub settings: Arc<Settings>,
    pub tenure: Sparse<Tenure>,

    /// One for each priority that has been used, highest first.
    lanes: Vec<Lane>,
    /// The deliveries since the last one from the lowest lane.
    streak: u8,
    pub dead_letters: Sparse<DeadLetters>,
    warned: bool,
    pub consumers: Sparse<Consumers>,
    pub incoming: Meter<1>,
    pub outgoing: Sparse<Meter<{ Count::OUTGOING }>>,

    /// What the engine's agenda holds for this queue.
    pub awake: bool,
    pub timer: Timestamp,
}

// There may be very many, and the allocator's next size is 192.
const _: () = assert!(size_of::<Queue>() <= 160);

/// What ends a queue that nobody deletes.
#[derive(Default)]
pub struct Tenure {
    /// The only connection that may use the queue, and with which it goes.
    pub owner: Option<ConnectionId>,
    /// Since when it has had no consumer and no declare or get, once the engine has noticed that.
    pub unused_since: Option<Timestamp>,
    /// When it lost its last consumer or its owner. It goes as soon as its dead letters have left.
    pub retired_at: Option<Timestamp>,
}

impl Empty for Tenure {
    const EMPTY: &Self = &Self { owner: None, unused_since: None, retired_at: None };
}

impl Empty for Meter<{ Count::OUTGOING }> {
    const EMPTY: &Self = &Self::ZERO;
}

/// The message at the front of a queue or a lane.
pub enum Front {
    Empty,
    /// It is being read from disk. The queue is woken when it arrives.
    Loading,
    Message(Lease, Message),
}

impl Queue {
    pub fn new(id: QueueId, host: HostId, definition: QueueDefinition, settings: Arc<Settings>) -> Self {
        Self {
            id,
            host,
            definition,
            settings,
            tenure: Sparse::default(),
            lanes: Vec::new(),
            streak: 0,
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
        if self.tenure.owner.is_none() || self.tenure.owner == by {
            Ok(())
        } else {
            Err(Refusal::ExclusiveQueue(self.resource()))
        }
    }

    pub fn is_for_replies(&self) -> bool {
        self.definition.name.starts_with(REPLY_QUEUES)
    }

    /// Takes the settings that a change of policies has led to.
    pub fn change(&mut self, settings: Arc<Settings>) {
        if settings.expires != self.settings.expires {
            self.tenure.unused_since = None;
        }
        self.lanes.iter_mut().for_each(|lane| lane.fresh_until = Timestamp::default());
        (self.settings, self.warned) = (settings, false);
    }

    pub fn lanes(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }

    #[inline(always)]
    pub fn lane(&mut self, priority: u8) -> &mut Lane {
        // It is there unless a priority above it is unused.
        let guess =
            usize::from(self.lanes.first().map_or(0, |top| top.id().priority().wrapping_sub(priority)));
        match self.lanes.get(guess).is_some_and(|lane| lane.id().priority() == priority) {
            true => &mut self.lanes[guess],
            false => self.find_or_add_lane(priority),
        }
    }

    fn find_or_add_lane(&mut self, priority: u8) -> &mut Lane {
        let at = self.lanes.partition_point(|lane| lane.id().priority() > priority);
        if self.lanes.get(at).is_none_or(|lane| lane.id().priority() != priority) {
            let keeps = match self.settings.kind {
                QueueKind::Quorum => Keeps::All,
                QueueKind::Classic if self.definition.durable => Keeps::Persistent,
                QueueKind::Classic => Keeps::Nothing,
            };
            self.lanes.reserve_exact(1);
            self.lanes.insert(at, Lane::new(LaneId::new(self.id, priority), keeps));
        }
        &mut self.lanes[at]
    }

    /// The lane that a leased message belongs to.
    #[inline]
    pub fn lane_of(&mut self, lease: &Lease) -> &mut Lane {
        self.lane(lease.place.lane.priority())
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        self.lanes.iter().any(|lane| lane.ready().count > 0)
    }

    pub fn ready(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.ready().count).sum()
    }

    fn ready_bytes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.ready().bytes).sum()
    }

    /// Whether this many more messages, with bodies of this many bytes, would pass a length limit.
    #[inline]
    fn would_exceed(&self, count: u64, bytes: u64) -> bool {
        let Settings { max_length, max_bytes, .. } = *self.settings;
        max_length != u64::MAX && self.ready() + count > max_length
            || max_bytes != u64::MAX && self.ready_bytes() + bytes > max_bytes
    }

    /// Whether it would turn these messages away. Held dead letters count, so that they too are bounded.
    #[inline]
    pub fn refuses(&self, count: u64, bytes: u64) -> bool {
        self.settings.overflow != Overflow::DropHead && {
            let held = if self.settings.holds_dead_letters() { self.dead_letters.tally() } else { (0, 0) };
            // As in RabbitMQ, a quorum queue takes the publish that carries it past its limit.
            let (count, bytes) =
                if self.settings.kind == QueueKind::Quorum { (0, 0) } else { (count, bytes) };
            self.would_exceed(count + held.0, bytes + held.1)
        }
    }

    #[inline]
    pub fn must_drop_head(&self) -> bool {
        self.settings.overflow == Overflow::DropHead && self.would_exceed(0, 0)
    }

    /// Whether anything has died here, or should have by `now`, that has not had its chance to leave.
    pub fn owes_dead_letters(&self, now: Timestamp, own_deadlines_met: bool) -> bool {
        let may_be_overdue = |lane: &Lane| {
            !own_deadlines_met || self.settings.message_ttl.is_some() && lane.fresh_until <= now
        };
        let overdue = self.lanes.iter().any(|lane| lane.ready().count > 0 && may_be_overdue(lane));
        self.settings.dead_letter.is_some()
            && (self.dead_letters.has_due() || self.must_drop_head() || overdue)
    }

    /// Whether a message that it turns away is dead-lettered.
    pub fn dead_letters_the_refused(&self) -> bool {
        self.settings.overflow == Overflow::RefuseAndDeadLetter && self.settings.dead_letter.is_some()
    }

    /// Discards `message`, which has just been pushed.
    pub fn discard_newest(&mut self, message: &Message, storage: &mut Storage) {
        let lease = self.lane_for(message).lease_on_newest(message);
        self.take_and_discard(lease, Death::Overflow, storage);
    }

    #[inline(always)]
    pub fn lane_for(&mut self, message: &Message) -> &mut Lane {
        self.lane(self.settings.lane_for(message.priority()))
    }

    #[inline(always)]
    pub fn front(&mut self, storage: &mut Storage) -> Front {
        let mut ready = self.lanes.iter_mut().filter(|lane| lane.ready().count > 0);
        let is_normals_turn = self.settings.kind == QueueKind::Quorum && self.streak >= QUORUM_SHARE;
        let lane = if is_normals_turn { ready.next_back() } else { ready.next() };
        let Some(lane) = lane else { return Front::Empty };
        lane.front(self.settings.message_ttl, storage)
    }

    /// Takes the front message for a client, and returns whether it may have been delivered before.
    #[inline(always)]
    pub fn deliver(&mut self, lease: &Lease, storage: &mut Storage) -> bool {
        self.streak = if lease.place.lane.priority() == 0 { 0 } else { self.streak.saturating_add(1) };
        self.lane_of(lease).deliver(lease, storage)
    }

    /// Takes back a message from a client, unless that was its last chance.
    pub fn requeue(&mut self, lease: Lease, now: Timestamp, storage: &mut Storage) {
        let requeues = self.lane_of(&lease).requeues(&lease);
        if self.settings.delivery_limit.is_some_and(|limit| requeues >= limit) {
            self.discard(lease, Death::DeliveryLimit, storage);
        } else if lease.deadline <= now {
            self.discard(lease, Death::Expired, storage);
        } else {
            self.lane_of(&lease).requeue(&lease, storage);
        }
    }

    /// Dead-letters a message that has been taken, or drops it if the queue has nowhere to send it.
    pub fn discard(&mut self, lease: Lease, death: Death, storage: &mut Storage) {
        if self.settings.dead_letter.is_some() {
            storage.deaths.dead_lettered[death as usize] += 1;
            self.lane_of(&lease).condemn(&lease, death, storage);
            self.dead_letters.push(lease, death);
        } else {
            storage.deaths.dropped[death as usize] += 1;
            self.lane_of(&lease).settle(&lease, storage);
        }
    }

    /// Discards a message that is ready.
    pub fn take_and_discard(&mut self, lease: Lease, death: Death, storage: &mut Storage) {
        self.lane_of(&lease).take(&lease);
        self.discard(lease, death, storage);
    }

    /// Removes the dead letter that was picked.
    pub fn let_go(&mut self, lease: &Lease, storage: &mut Storage) {
        self.dead_letters.moved();
        self.lane_of(lease).settle(lease, storage);
    }

    pub fn fetch(&mut self, letter: &Letter, storage: &mut Storage) -> Fetched {
        let access = if self.dead_letters.are_scattered() { Access::Random } else { Access::InOrder };
        let fetched = self.lane_of(&letter.lease).fetch(&letter.lease, access, storage);
        // A disk serves many small reads at once faster than one by one.
        if access == Access::Random && matches!(fetched, Fetched::Loading) && storage.reads.is_prompt() {
            for lease in self.dead_letters.upcoming().filter(|lease| lease.body_size < SMALL_LETTER) {
                let lane = self.lanes.iter().find(|lane| lane.id() == lease.place.lane);
                lane.expect("a lane stays with its queue").read_ahead(lease, storage);
            }
        }
        fetched
    }

    /// This is usually a mistake in the topology, and it can cost every message that dies here.
    pub fn warn_of_unroutable_letters(&mut self) {
        let Some(target) =
            self.settings.dead_letter.as_ref().filter(|_| !mem::replace(&mut self.warned, true))
        else {
            return;
        };
        tracing::warn!(
            "queue {:?} {} dead letters that exchange {:?} routes nowhere, or only in a circle (logged once)",
            self.definition.name,
            if target.at_least_once { "holds" } else { "drops" },
            target.exchange,
        );
    }

    /// Ends recovery. Unless the store was `sealed`, any message may have been delivered.
    pub fn recovered(&mut self, sealed: bool, storage: &mut Storage) {
        let condemned: Vec<_> =
            self.lanes.iter_mut().flat_map(|lane| lane.recovered(sealed, storage)).collect();
        condemned.into_iter().for_each(|(lease, death)| self.discard(lease, death, storage));
    }

    pub fn status(&self, now: Timestamp) -> QueueStatus {
        let sum = |of: fn(&Lane) -> u64| self.lanes.iter().map(of).sum::<u64>();
        let (dead_letters, dead_letter_bytes) = self.dead_letters.tally();
        let mut flow = Flow::default();
        flow.0[..Count::OUTGOING].copy_from_slice(&self.outgoing.read(now));
        [flow.0[Count::Publish as usize]] = self.incoming.read(now);
        QueueStatus {
            definition: self.definition.clone(),
            kind: self.settings.kind,
            applied: self.settings.applied.clone(),
            delivery_limit: self.settings.delivery_limit,
            age: self.lanes.iter().filter_map(Lane::oldest).min().map(|arrived| now.since(arrived)),
            flow,
            exclusive: self.tenure.owner.is_some(),
            ready: self.ready(),
            unacked: sum(|lane| lane.taken().count) - dead_letters,
            dead_letters,
            ready_bytes: self.ready_bytes(),
            unacked_bytes: sum(|lane| lane.taken().bytes) - dead_letter_bytes,
            consumers: self.consumers.all.len(),
        }
    }
}
