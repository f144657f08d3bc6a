//! The broker's logic as one synchronous state machine, with no I/O, no clock and no locks.
//!
//! `handle_*` takes input, [`Engine::work`] does a bounded amount of what follows from it, and `poll_*`
//! gives output. The state lives in `access`, `storage`, `host`, `delivery`, `queue` and `stream`, each of which knows only
//! those before it. `handle` holds the operations that tie them together.

mod access;
mod agenda;
mod arguments;
mod death;
mod delivery;
mod handle;
mod host;
mod queue;
mod quotas;
mod roster;
mod router;
mod settings;
mod sparse;
mod storage;
mod stream;

use std::collections::HashMap;
use std::time::Duration;

use access::Registry;
use agenda::Agenda;
use delivery::Clients;
use handle::{Compactions, Searches};
use host::Hosts;
use queue::Queue;
pub use quotas::Quotas;
use storage::Storage;
pub use storage::{Buffers, Sample};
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

impl Engine {
    /// An empty engine. The store fills it, through [`Recover`](crate::model::Recover).
    pub fn new(limits: Buffers) -> Self {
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

    /// Every batch up to `index` is safe.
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
}
