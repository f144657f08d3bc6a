//! The task that owns the engine. Each turn takes all the input there is, reads the clock once, and
//! hands on all the output.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{mpsc, watch};
use tokio::task;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::backup::{Answer, Backups};
use super::clock::Clock;
use super::latency::Awaited;
use super::link::{EventSender, Ticket};
use super::monitor::{Monitor, return_freed_memory};
use super::replica::{Replica, Turn};
use super::workers::{Closed, Workers};
use super::{StoreError, Vitals, blocking};
use crate::cluster::News;
use crate::engine::Engine;
use crate::model::{
    Alarm, Checkpoint, Compacted, Compaction, ConnectionId, Event, EventKind, Index, Label, Loaded, Refusal,
    Request, RunInfo, Weight, Written,
};
use crate::store::Export;

const INPUTS_PER_TURN: usize = 256;

/// For each client, in messages that join or leave a queue.
const EFFORT_PER_TURN: usize = 512;

pub enum Input {
    Connected(ConnectionId, EventSender),
    Requests(ConnectionId, Vec<Request>, Ticket),
    Taken(ConnectionId, Weight),
    Disconnected(ConnectionId),

    /// With the time that the sync took.
    Committed(Index, Duration),
    Loaded(Loaded),
    Checkpointed(Index, Written),
    Postponed(Box<(Checkpoint, StoreError)>),
    Merged(Option<RunInfo>),
    Compacted(Box<(Compaction, Compacted)>),
    Buried,
    Failed(StoreError),

    Backup(Answer),
    /// As a backup, but of the checkpoint that is there. On a node that is always whole.
    Snapshot(Answer),
    Exported(Box<Result<Export, StoreError>>, Answer),
    BackupEnded,

    News(News),

    Stop,
}

struct Client {
    /// None once it has disconnected. It stays until its requests have been served.
    events: Option<EventSender>,
    requests: VecDeque<(VecDeque<Request>, Ticket)>,
}

pub struct Driver {
    engine: Engine,
    clock: Clock,
    workers: Workers,
    monitor: Monitor,
    /// Only in a cluster.
    replica: Option<Replica>,
    pub elected: CancellationToken,
    pub alarm: watch::Sender<Option<Alarm>>,
    pub vitals: Arc<Vitals>,
    awaited: Awaited,
    backups: Backups,
    clients: HashMap<ConnectionId, Client>,
    /// The clients with requests to serve, longest waiting first.
    waiting: VecDeque<ConnectionId>,
    is_waiting: BTreeSet<ConnectionId>,
    stopping: bool,
}

impl Driver {
    pub fn new(
        engine: Engine,
        workers: Workers,
        monitor: Monitor,
        replica: Option<Replica>,
        vitals: Arc<Vitals>,
    ) -> Self {
        let (clock, clients) = (Clock::new(engine.now()), HashMap::default());
        Self {
            engine,
            clock,
            workers,
            monitor,
            replica,
            elected: CancellationToken::new(),
            alarm: watch::Sender::new(None),
            vitals,
            awaited: Awaited::default(),
            backups: Backups::default(),
            clients,
            waiting: VecDeque::new(),
            is_waiting: BTreeSet::new(),
            stopping: false,
        }
    }

    pub async fn run(mut self, mut receiver: mpsc::UnboundedReceiver<Input>) -> Result<Closed, StoreError> {
        let outcome = self.turn_until_stopped(&mut receiver).await;
        for events in
            self.clients.values().filter_map(|client| client.events.as_ref()).filter(|_| outcome.is_err())
        {
            let kind = EventKind::Refused(Label::default(), Box::new(Refusal::StorageFailed));
            let _ = events.unbounded_send(vec![Event { channel: 0, kind }]);
        }
        // This ends the links. Their clients are told while the files are closed.
        drop((receiver, self.clients, self.replica));
        let sealed = outcome.is_ok();
        let closed = blocking(move || self.workers.close(sealed)).await;
        outcome.and(closed)
    }

    async fn turn_until_stopped(
        &mut self,
        receiver: &mut mpsc::UnboundedReceiver<Input>,
    ) -> Result<(), StoreError> {
        let (mut inputs, mut timer) = (Vec::new(), pin!(sleep_until(Instant::now())));
        let mut timer_set_for = None;
        loop {
            self.engine.handle_time(self.clock.now());
            inputs.drain(..).try_for_each(|input| self.handle(input))?;
            if !self.follow_cluster()? {
                return Ok(());
            }
            if self.engine.wants_sample() || self.monitor.is_due() {
                self.sample()?;
            }
            self.serve_requests();
            let mut busy = self.engine.work();
            // That work may be what a request waited for. What follows from the request belongs to this
            // same instant, or a message with a TTL of zero would miss a waiting consumer.
            if self.serve_requests() {
                self.engine.work();
                busy = true;
            }
            self.hand_on();
            if self.engine.is_stopped() {
                return Ok(());
            }

            busy |= self.replica.as_ref().is_some_and(|replica| replica.has_work(&self.engine));
            if busy || self.engine.wants_sample() {
                task::yield_now().await;
                inputs.extend(std::iter::from_fn(|| receiver.try_recv().ok()).take(INPUTS_PER_TURN));
                continue;
            }
            let timeout = self.engine.poll_timeout();
            if let Some(time) = timeout.filter(|_| timeout != timer_set_for) {
                timer.as_mut().reset(self.clock.instant(time));
            }
            timer_set_for = timeout;
            let sample_at = self.monitor.wake_at();
            tokio::select! {
                biased;
                _ = receiver.recv_many(&mut inputs, INPUTS_PER_TURN) => {}
                () = &mut timer, if timeout.is_some() => timer_set_for = None,
                () = async { sleep_until(sample_at).await }, if self.engine.awaits_relief() => {}
            }
        }
    }

    /// Returns whether the engine goes on.
    fn follow_cluster(&mut self) -> Result<bool, StoreError> {
        let Some(replica) = &mut self.replica else { return Ok(true) };
        let turn = replica.advance(&mut self.engine)?;
        self.awaited.commit(replica.committed(), self.engine.now(), &self.vitals.confirm);
        // The leader's clock may be ahead, and the engine's timers would stand still until this one had caught up.
        self.clock.reach(self.engine.now());
        match turn {
            Some(Turn::Lead) => self.elected.cancel(),
            Some(Turn::Retire) => self.handle(Input::Stop)?,
            Some(Turn::End) => return Ok(false),
            None => {}
        }
        Ok(true)
    }

    fn sample(&mut self) -> Result<(), StoreError> {
        if self.engine.is_memory_tight() {
            return_freed_memory();
        }
        let sample = self.monitor.sample()?;
        self.vitals.used_memory.store(sample.used_memory, Ordering::Relaxed);
        self.vitals.free_disk.store(sample.free_disk, Ordering::Relaxed);
        self.engine.handle_sample(sample);
        self.alarm.send_replace(self.engine.alarm());
        if self.engine.alarm() == Some(Alarm::Disk) {
            self.workers.reclaim(u64::MAX);
        }
        Ok(())
    }

    fn handle(&mut self, input: Input) -> Result<(), StoreError> {
        match input {
            Input::Committed(index, took) => {
                self.engine.handle_committed(index);
                self.vitals.sync.record(took);
                self.awaited.commit(index, self.engine.now(), &self.vitals.confirm);
            }
            Input::Loaded(loaded) => self.engine.handle_loaded(loaded),
            Input::Checkpointed(index, written) => {
                self.workers.trim_journal(index);
                self.replica.iter().for_each(|replica| replica.checkpointed());
                let index = self.engine.handle_checkpointed(written.runs);
                self.workers.reclaim(written.bytes);
                if let Some(answer) = self.backups.waiting_for(index) {
                    self.workers.export(answer);
                }
            }
            Input::Postponed(postponed) => {
                let (checkpoint, error) = *postponed;
                if !self.engine.handle_postponed(checkpoint) {
                    return Err(error);
                }
                self.backups.give_up(error);
            }
            Input::Merged(run) => {
                self.engine.handle_merged(run);
                self.workers.reclaim(run.map_or(0, |run| run.size));
            }
            Input::Compacted(done) => {
                let (compaction, outcome) = *done;
                if let Compacted::Rewritten(run, _) = &outcome {
                    self.workers.reclaim(run.size);
                }
                self.engine.handle_compacted(compaction, outcome);
            }
            Input::Buried => self.workers.reclaim(0),
            Input::Exported(export, answer) => self.backups.exported(*export, answer),
            Input::BackupEnded => self.backups.end(),
            Input::Failed(error) => return Err(error),
            Input::News(news) => self.replica.as_mut().expect("only a node has news").hear(news),

            // Not even a disconnect counts now, or a stop would take auto-delete queues with it.
            _ if self.stopping => {}
            Input::Stop => {
                while self.serve_requests() {}
                self.waiting.clear();
                self.stopping = true;
                self.engine.handle_stop();
            }

            Input::Backup(answer) => self.backups.begin(self.engine.handle_checkpoint_wanted(), answer),
            Input::Snapshot(answer) => {
                self.backups.hold_all();
                self.workers.export(answer);
            }
            Input::Connected(id, events) => {
                self.engine.handle_connected(id);
                self.clients.insert(id, Client { events: Some(events), requests: VecDeque::new() });
            }
            Input::Requests(id, requests, ticket) => {
                if let Some(client) = self.attend(id) {
                    // Most connections never have two batches on the way.
                    client.requests.reserve_exact(1);
                    client.requests.push_back((requests.into(), ticket));
                }
            }
            Input::Taken(id, weight) => self.engine.handle_taken(id, weight),
            Input::Disconnected(id) => {
                if let Some(client) = self.attend(id) {
                    client.events = None;
                    self.engine.handle_abandoned(id);
                }
            }
        }
        Ok(())
    }

    fn attend(&mut self, id: ConnectionId) -> Option<&mut Client> {
        let client = self.clients.get_mut(&id)?;
        if self.is_waiting.insert(id) {
            self.waiting.push_back(id);
        }
        Some(client)
    }

    /// Serves each client until a request has to wait. Those that got nowhere go first next time.
    /// Returns whether anything was done.
    fn serve_requests(&mut self) -> bool {
        let (mut served, mut any) = (Vec::new(), false);
        for id in mem::take(&mut self.waiting) {
            let client = self.clients.get_mut(&id).expect("a client stays while it waits");
            let progressed = client.serve(id, &mut self.engine);
            any |= progressed;
            // What it had unacked must not wait for the alarm to end, and it was promised nothing for the rest.
            if client.events.is_none() && !progressed && self.engine.is_held(id) {
                client.requests.clear();
            }
            if !client.requests.is_empty() {
                if progressed {
                    served.push(id)
                } else {
                    self.waiting.push_back(id)
                }
                continue;
            }
            self.is_waiting.remove(&id);
            if client.events.is_none() {
                self.clients.remove(&id);
                self.engine.handle_disconnected(id);
            }
        }
        self.waiting.extend(served);
        any
    }

    fn hand_on(&mut self) {
        let now = self.engine.now();
        match &mut self.replica {
            Some(replica) => replica.send_batches(&mut self.engine, |batch| self.awaited.add(batch, now)),
            None => {
                while let Some(batch) = self.engine.poll_batch() {
                    self.awaited.add(&batch, now);
                    self.workers.append(batch);
                }
            }
        }
        while let Some((id, batch)) = self.engine.poll_events() {
            if let Some(events) = self.clients.get(&id).and_then(|client| client.events.as_ref()) {
                // If the link is gone, word of that is on its way.
                let _ = events.unbounded_send(batch);
            }
        }
        while let Some(read) = self.engine.poll_read() {
            self.workers.read(read);
        }
        while let Some(run) = self.engine.poll_dead_run() {
            self.backups.bury(run);
        }
        self.backups.free().for_each(|run| self.workers.bury(run));
        if let Some(merge) = self.engine.poll_merge() {
            self.workers.merge(merge);
        }
        if let Some(compaction) = self.engine.poll_compaction() {
            self.workers.compact(compaction);
        }
        if let Some(mut checkpoint) = self.engine.poll_checkpoint() {
            self.replica.iter().for_each(|replica| replica.stamp(&mut checkpoint));
            self.workers.checkpoint(checkpoint);
        }
    }
}

impl Client {
    /// Returns whether any request was served.
    fn serve(&mut self, id: ConnectionId, engine: &mut Engine) -> bool {
        let mut budget = EFFORT_PER_TURN;
        while let Some((batch, _ticket)) = self.requests.front_mut() {
            engine.handle_requests(id, batch, &mut budget);
            if !batch.is_empty() {
                break;
            }
            self.requests.pop_front();
        }
        budget < EFFORT_PER_TURN
    }
}
