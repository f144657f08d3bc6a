//! The journal as openraft's log.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::{FutureExt, Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::LogIdOf;
use openraft::{EntryPayload, LogState, RaftLogReader};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::scribe::{Job, Order, Scribe};
use super::tail::{Tail, weight};
use crate::cluster::surroundings::{World, on_disk};
use crate::cluster::types::{self, Entry, Reached, Types, Vote};
use crate::model::{Index, NodeId, Pledge, Position};
use crate::store::{Log, LogReader, Logged, PledgeFile, StoreError};

/// About the most that is sent or applied at once.
pub const PORTION: usize = 2 << 20;

#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    world: World,
    tail: Mutex<Tail>,
    reader: LogReader,
    jobs: mpsc::UnboundedSender<Job>,
    synced: Notify,
    pledge: watch::Sender<Pledge>,
    /// How many of the engine's batches have been appended.
    accepted: watch::Sender<u64>,
    failure: Mutex<Option<StoreError>>,
    failed: CancellationToken,
}

fn stopped() -> io::Error {
    io::Error::other("the journal has stopped")
}

/// The journal's indexes for some of openraft's.
fn indexes(range: impl RangeBounds<u64>) -> Range<Index> {
    let start = match range.start_bound() {
        Bound::Included(start) => start + 1,
        Bound::Excluded(before) => before + 2,
        Bound::Unbounded => 1,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(2),
        Bound::Excluded(end) => end.saturating_add(1),
        Bound::Unbounded => u64::MAX,
    };
    Index(start)..Index(end)
}

impl Journal {
    /// So many bytes of recent batches stay in `memory`.
    pub fn start(log: Log, file: PledgeFile, memory: usize, world: World) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        let journal = Self(Arc::new(Shared {
            world,
            tail: Mutex::new(Tail::new(log.base(), log.last(), memory)),
            reader: log.reader(),
            jobs,
            synced: Notify::new(),
            pledge: watch::Sender::new(file.pledge),
            accepted: watch::Sender::new(0),
            failure: Mutex::default(),
            failed: CancellationToken::new(),
        }));
        journal.spawn(Scribe { journal: journal.clone(), log, file }.run(queue));
        journal
    }

    /// Runs a task on openraft's runtime, which a simulation seeds. A panic stops the node, or the rest of it would go on
    /// answering as if all were well.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (journal, task) = (self.clone(), AssertUnwindSafe(task).catch_unwind());
        drop(Types::spawn(
            task.map(move |ended| ended.unwrap_or_else(|_| journal.fail(StoreError::Panicked))),
        ));
    }

    pub fn world(&self) -> &World {
        &self.0.world
    }

    fn tail(&self) -> MutexGuard<'_, Tail> {
        self.0.tail.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn base(&self) -> Position {
        self.tail().base
    }

    pub fn last(&self) -> Position {
        self.tail().last
    }

    pub fn synced(&self) -> Index {
        self.tail().synced
    }

    pub fn files(&self) -> &LogReader {
        &self.0.reader
    }

    pub fn pledge(&self) -> watch::Receiver<Pledge> {
        self.0.pledge.subscribe()
    }

    pub fn accepted(&self) -> watch::Receiver<u64> {
        self.0.accepted.subscribe()
    }

    /// Does nothing for a node that is in a cluster already.
    pub async fn join(&self, cluster: NodeId) -> io::Result<()> {
        self.order(Order::Join(cluster)).await
    }

    /// Waits for what is being written.
    pub async fn close(&self) {
        let _ = self.order(Order::Close).await;
    }

    pub fn is_closed(&self) -> bool {
        self.0.jobs.is_closed()
    }

    async fn order(&self, order: Order) -> io::Result<()> {
        let (done, is_done) = oneshot::channel();
        let _ = self.0.jobs.send(Job::Order(order, done));
        is_done.await.map_err(|_| stopped())
    }

    /// Followers can commit what this node's own disk is behind with, so nothing else would bound that.
    pub async fn room(&self) {
        while let synced = self.0.synced.notified()
            && self.is_full()
        {
            synced.await;
        }
    }

    fn is_full(&self) -> bool {
        self.tail().is_full()
    }

    pub(super) fn note_synced(&self, last: Index) {
        self.tail().note_synced(last);
        self.0.synced.notify_waiters();
    }

    pub(super) fn note_pledge(&self, pledge: Pledge) {
        self.0.pledge.send_replace(pledge);
    }

    /// Stops the node. The first cause is the one that counts.
    pub fn fail(&self, error: StoreError) {
        self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        self.0.failed.cancel();
    }

    pub async fn failed(&self) {
        self.0.failed.cancelled().await;
    }

    pub fn take_failure(&self) -> Option<StoreError> {
        self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// For openraft, which then stops too.
    pub fn fatal(&self, error: StoreError) -> io::Error {
        let told = io::Error::other(error.to_string());
        self.fail(error);
        told
    }

    /// The first portion of the batches that are there of these.
    pub async fn read(&self, wanted: Range<Index>) -> io::Result<Vec<Logged>> {
        let wanted = {
            let tail = self.tail();
            let wanted = wanted.start.max(tail.first)..wanted.end.min(tail.last.index + 1);
            if wanted.is_empty() {
                return Ok(Vec::new());
            } else if let Some(recent) = tail.from(wanted.start) {
                let mut size = 0;
                let fits = |batch: &&Logged| {
                    let fits = size < PORTION && batch.position.index < wanted.end;
                    size += weight(batch);
                    fits
                };
                return Ok(recent.take_while(fits).cloned().collect());
            }
            wanted
        };
        let reader = self.0.reader.clone();
        let read = on_disk(self.world(), move || reader.read(wanted.start)).await;
        let mut batches = read.map_err(|error| self.fatal(error))?;
        batches.retain(|batch| batch.position.index < wanted.end);
        Ok(batches)
    }
}

impl RaftLogReader<Types> for Journal {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.entries_stream(range).await.try_collect().await
    }

    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let portions = stream::try_unfold((self.clone(), indexes(range)), |(journal, rest)| async move {
            let batches = journal.read(rest.clone()).await?;
            let next = batches.last().map(|last| (journal, last.position.index + 1..rest.end));
            io::Result::Ok(
                next.map(|next| (stream::iter(batches.into_iter().map(types::entry).map(Ok)), next)),
            )
        });
        Box::pin(portions.try_flatten())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.read(indexes(start..end)).await?.into_iter().map(types::entry).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.pledge.borrow().ballot.map(types::vote))
    }
}

impl RaftLogStorage<Types> for Journal {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let Tail { base, last, .. } = *self.tail();
        Ok(LogState { last_purged_log_id: types::reached(base), last_log_id: types::reached(last) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.order(Order::Vote(types::ballot(vote))).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let mut count = 0;
        let counted = |entry: &Entry| count += u64::from(matches!(entry.payload, EntryPayload::Normal(_)));
        let batches: Vec<_> = entries.into_iter().inspect(counted).map(types::logged).collect();
        if let Some(first) = batches.first().map(|batch| batch.position.index)
            && first != self.last().index + 1
        {
            // An empty log may begin anywhere.
            self.order(Order::GoOnAfter(Index(first.0 - 1))).await?;
        }
        let mut tail = self.tail();
        batches.iter().for_each(|batch| tail.push(batch.clone()));
        self.0.accepted.send_modify(|accepted| *accepted += count);
        self.0.jobs.send(Job::Append(batches, flushed)).map_err(|_| stopped())
    }

    async fn truncate_after(&mut self, last: Reached) -> io::Result<()> {
        self.tail().cut(types::position(last));
        self.order(Order::GoOnAfter(self.last().index)).await
    }

    /// Nothing says on disk what has been purged. After a restart the log begins with its checkpoint's segment.
    async fn purge(&mut self, base: LogIdOf<Types>) -> io::Result<()> {
        let base = types::position(Some(base));
        if base.index > self.last().index {
            self.order(Order::GoOnAfter(base.index)).await?;
        }
        self.tail().purge(base);
        let (done, _) = oneshot::channel();
        self.0.jobs.send(Job::Order(Order::Trim(base.index), done)).map_err(|_| stopped())
    }
}
