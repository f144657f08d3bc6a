//! The broker's logic as one synchronous state machine, with no I/O, no clock and no locks.
//!
//! `handle_*` takes input, [`Engine::work`] does a bounded amount of what follows from it, and `poll_*`
//! gives output. The state lives in `access`, `host`, `queue`, `stream`, `delivery` and `storage`, which do not know
//! each other's insides; `handle` holds the operations that tie them together.

mod access;
mod arguments;
mod death;
mod delivery;
mod handle;
mod host;
mod policy;
mod queue;
mod quotas;
mod roster;
mod router;
mod storage;
mod stream;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use access::Registry;
use delivery::Clients;
use handle::{Compactions, Errand, Searches};
use host::Hosts;
use queue::Queue;
pub use quotas::Quotas;
pub use storage::{Limits, Sample};
use storage::{Role, Storage};
use stream::Stream;

use crate::model::{
    Batch, Churn, ConnectionId, Event, Index, Loaded, Place, QueueId, Read, RunId, Timestamp, Weight,
};

/// For keys that the broker numbers itself. Nothing iterates over one where order matters.
type IdMap<K, V> = HashMap<K, V, foldhash::fast::FixedState>;

/// The most messages that one queue, or expiry, deals with before everybody else has a turn.
const SLICE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Running,
    /// Nothing more happens. The store is sealed once no other checkpoint is under way.
    Stopping,
    Sealing,
    /// In a cluster nothing is sealed. The engine stops once this has committed.
    Resigning(Index),
    Stopped,
}

pub struct Engine {
    /// How long a client may hold a delivery, unless its queue or consumer says.
    pub consumer_timeout: Option<Duration>,
    /// Set these before the first client connects.
    pub quotas: Quotas,
    now: Timestamp,
    phase: Phase,
    registry: Registry,
    hosts: Hosts,
    queues: IdMap<QueueId, Box<Queue>>,
    /// The logs of the queues that are streams.
    streams: IdMap<QueueId, Box<Stream>>,
    compactions: Compactions,
    searches: IdMap<ConnectionId, Searches>,
    /// The queue whose settings were worked out last.
    last_resolved: QueueId,
    next_queue: QueueId,
    queue_churn: Churn,
    routed: u64,
    clients: Clients,
    storage: Storage,
    agenda: Agenda,
    /// The queues that the message in hand goes to, and its places in the durable ones.
    route: Vec<QueueId>,
    places: Vec<Place>,
    /// What the request in hand has taken, in steps of about one message for one queue.
    effort: usize,
}

/// The queues that need attention, and when.
#[derive(Default)]
struct Agenda {
    now: VecDeque<QueueId>,
    /// Publishes or settlements have come since those last had their turns.
    is_behind: bool,
    timers: BTreeSet<(Timestamp, QueueId)>,
    /// Those with dead letters to move once storage has room again.
    on_room: BTreeSet<QueueId>,
    /// Those that cannot tell every duplicate yet, since they have ids to recall or to forget.
    unsure: BTreeSet<QueueId>,
    /// The connections with chores left, which take turns.
    chores: VecDeque<ConnectionId>,
    /// What is left of an operator's change. The next one waits for it.
    errands: VecDeque<Errand>,
}

impl Agenda {
    fn has_work(&self) -> bool {
        !self.now.is_empty() || !self.chores.is_empty() || !self.errands.is_empty()
    }

    #[inline]
    fn wake(&mut self, queue: &mut Queue) {
        if !queue.awake {
            queue.awake = true;
            self.now.push_back(queue.id);
        }
    }

    /// A queue has been recovered, has new settings, or has reached its timer.
    fn note_change(&mut self, queue: &mut Queue) {
        self.unsure.extend((queue.is_recalling() || queue.ids() > 0).then_some(queue.id));
        self.wake(queue);
    }

    /// Wakes `queue` at `time`, unless it is to be woken sooner.
    fn wake_by(&mut self, queue: &mut Queue, time: Timestamp) {
        if time < queue.timer {
            self.cancel_timer(queue);
            self.timers.insert((time, queue.id));
            queue.timer = time;
        }
    }

    fn cancel_timer(&mut self, queue: &mut Queue) {
        self.timers.remove(&(queue.timer, queue.id));
        queue.timer = Timestamp::NEVER;
    }
}

impl Engine {
    /// An empty engine. The store fills it, through [`Recover`](crate::model::Recover).
    pub fn new(limits: Limits) -> Self {
        Self {
            consumer_timeout: None,
            quotas: Quotas::default(),
            now: Timestamp::default(),
            phase: Phase::Running,
            registry: Registry::default(),
            hosts: Hosts::default(),
            queues: IdMap::default(),
            streams: IdMap::default(),
            compactions: Compactions::default(),
            searches: IdMap::default(),
            last_resolved: QueueId(0),
            next_queue: QueueId(1),
            queue_churn: Churn::default(),
            routed: 0,
            clients: Clients::default(),
            storage: Storage::new(limits),
            agenda: Agenda::default(),
            route: Vec::new(),
            places: Vec::new(),
            effort: 0,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn handle_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        while let Some(&(_, id)) = self.agenda.timers.first().filter(|(time, _)| *time <= self.now) {
            let queue = self.queues.get_mut(&id).expect("a queue's timer goes with it");
            self.agenda.cancel_timer(queue);
            self.agenda.note_change(queue);
        }
    }

    /// The front end has taken events of this weight off the broker's hands.
    pub fn handle_taken(&mut self, connection: ConnectionId, weight: Weight) {
        self.clients.taken(connection, weight);
    }

    /// Every journal entry up to `index` is safe.
    pub fn handle_committed(&mut self, index: Index) {
        self.storage.journal.commit(index, self.now);
        self.clients.committed(index);
        self.commit_partitions(index);
    }

    pub fn handle_loaded(&mut self, loaded: Loaded) {
        if let Loaded::Offset(search, offset) = loaded {
            self.searched(search, Some(offset));
        }
        self.storage.loaded(loaded).into_iter().for_each(|lane| self.after_read(lane));
    }

    /// Delivers, expires and dead-letters. Returns whether there is more to do at once.
    pub fn work(&mut self) -> bool {
        if self.phase != Phase::Running {
            self.checkpoint_if_due();
            return false;
        }
        self.storage.journal.handle_time(self.now);
        if self.storage.role == Role::Follower {
            return self.follow();
        }
        self.close_overdue_channels();
        self.do_chores();
        self.run_errands();
        if !self.storage.is_full() && !self.storage.alarms.holds_letters {
            while let Some(queue) = self.agenda.on_room.pop_first() {
                self.wake(queue);
            }
        }
        self.advance_queues();
        let more_deadlines = self.expire_deadlines();
        // Dead letters reach waiting consumers at this same instant, which a TTL of zero depends on.
        self.advance_queues();
        let more_to_plan = self.tend_storage();
        more_deadlines || more_to_plan || self.agenda.has_work() || !self.clients.eased.is_empty()
    }

    /// Ends a turn. Returns whether there is more to do at once.
    fn tend_storage(&mut self) -> bool {
        // Only now, so that a page is used by whoever asked for it, however large it is.
        self.storage.cache.trim();
        self.tend_rows();
        let more_to_plan = self.plan_merge();
        self.plan_compaction();
        self.checkpoint_if_due();
        more_to_plan
    }

    /// The next connection with events to hand over.
    pub fn poll_events(&mut self) -> Option<(ConnectionId, Vec<Event>)> {
        self.clients.poll_events(self.storage.journal.committed(), self.now, &mut self.hosts)
    }

    pub fn poll_batch(&mut self) -> Option<Batch> {
        self.complete_batch();
        self.storage.journal.poll_batch()
    }

    pub fn poll_read(&mut self) -> Option<Read> {
        loop {
            // While memory is high, large messages are read and written out one at a time.
            let has_room = || !self.storage.alarms.memory_is_high() || !self.clients.any_has_large_unread();
            let read = self.storage.reads.poll(has_room)?;
            if self.storage.runs.is_written(read.run()) {
                return Some(read);
            }
            if let Read::Offset { search, .. } = read {
                self.searched(search, None);
                // Its call asks again in the next turn, which this brings about.
                self.wake(search.lane.queue());
            }
            self.storage.reads.finish(read.page()).into_iter().for_each(|lane| self.after_read(lane));
        }
    }

    /// A run that no restart can need any more.
    pub fn poll_dead_run(&mut self) -> Option<RunId> {
        self.storage.poll_dead_run(self.now)
    }

    /// When to call [`handle_time`](Self::handle_time) and [`work`](Self::work) if no input comes first.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let queues = self.agenda.timers.first().map(|(time, _)| *time);
        let at_once = self.agenda.has_work().then_some(self.now);
        let times = [at_once, queues, self.storage.wake_at(), self.clients.wake_at()];
        times.into_iter().flatten().min().filter(|_| self.phase == Phase::Running)
    }

    fn wake(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.agenda.wake(queue);
        }
    }

    fn advance_queues(&mut self) {
        self.agenda.is_behind = false;
        self.resume_consumers();
        for _ in 0..self.agenda.now.len() {
            let Some(id) = self.agenda.now.pop_front() else { return };
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.awake = false;
                self.advance(id);
                self.drop_if_due(id);
            }
        }
    }

    /// Gives one queue a turn. Whatever is left over, it wakes itself for.
    fn advance(&mut self, id: QueueId) {
        if self.streams.contains_key(&id) {
            self.advance_stream(id);
            return self.tend_ids(id);
        }
        self.end_waits(id);
        self.dispatch(id);
        self.expire_heads(id);
        self.drop_heads(id);
        self.move_dead_letters(id);
        self.tend_ids(id);
    }
}
