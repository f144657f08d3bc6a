//! The engine as openraft's state machine, and its last checkpoint as the snapshot.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::{FutureExt, Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot, watch};
use tokio::time::timeout;

use super::feed::Newsroom;
use super::journal::PORTION;
use super::tail::weight;
use super::{Exported, Feed, Journal, News};
use crate::cluster::surroundings::{World, on_disk};
use crate::cluster::types::{self, Reached, Types};
use crate::model::{Position, Stamp};
use crate::store::{Checkpointer, Inbox, NodeStore};

/// An engine that ends forgets what it was asked, so it is asked again after this.
const ASK_AGAIN: Duration = Duration::from_secs(1);

/// With a whole snapshot in it.
pub type HeldInbox = OwnedMutexGuard<Inbox>;

/// One that is to be sent is only named. It is exported once there is somebody to take it.
type Snapshot = SnapshotOf<Types, Option<HeldInbox>>;

#[derive(Clone)]
pub struct Machine(Arc<Shared>);

struct Shared {
    journal: Journal,
    newsroom: Newsroom,
    inbox: Arc<Mutex<Inbox>>,
    /// What has been handed to an engine, and what its catalog has.
    applied: watch::Sender<Stamp>,
    checkpoint: watch::Sender<Stamp>,
    /// The index of the last checkpoint that openraft has been given.
    reported: AtomicU64,
    /// For as long as this stays, the number of a run stands for the same bytes.
    source: AtomicU64,
}

impl Machine {
    /// So many bytes of the journal stay in `memory`. The checkpointer is for the first engine.
    pub fn start(store: NodeStore, memory: usize, world: World) -> (Self, Checkpointer) {
        let NodeStore { log, pledge, inbox, checkpointer, stamp } = store;
        let shared = Shared {
            source: world.random().into(),
            journal: Journal::start(log, pledge, memory, world),
            newsroom: Newsroom::new(),
            inbox: Arc::new(Mutex::new(inbox)),
            reported: stamp.position.index.0.into(),
            applied: watch::Sender::new(stamp.clone()),
            checkpoint: watch::Sender::new(stamp),
        };
        (Self(Arc::new(shared)), checkpointer)
    }

    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// For an engine that has been restored from the checkpoint with this stamp.
    pub async fn feed(&self, stamp: &Stamp) -> Feed {
        self.checkpointed(stamp.clone());
        self.0.newsroom.feed(self.0.journal.clone(), stamp.position.index).await
    }

    pub fn checkpointed(&self, stamp: Stamp) {
        self.0.checkpoint.send_replace(stamp);
    }

    /// No engine will come any more.
    pub async fn close(&self) {
        self.0.newsroom.close();
        self.0.journal.close().await;
        drop(self.0.inbox.lock().await);
    }

    pub(in crate::cluster) fn tell(&self, news: News) {
        self.0.newsroom.tell(news);
    }

    pub(in crate::cluster) fn applied(&self) -> watch::Receiver<Stamp> {
        self.0.applied.subscribe()
    }

    pub(in crate::cluster) fn inbox(&self) -> Arc<Mutex<Inbox>> {
        self.0.inbox.clone()
    }

    pub(in crate::cluster) fn source(&self) -> u64 {
        self.0.source.load(Ordering::Relaxed)
    }

    /// The last checkpoint, as its files. A new one would wait for a commit, which may wait for the snapshot.
    pub(in crate::cluster) async fn export(&self) -> io::Result<Exported> {
        let (answer, answered) = oneshot::channel();
        self.tell(News::Export(answer));
        answered.await.unwrap_or(Err("the engine has ended".into())).map_err(io::Error::other)
    }

    /// Returns whether there is a checkpoint that `suits`, or soon comes to be.
    async fn has_checkpoint(&self, suits: impl Fn(Position) -> bool) -> bool {
        let mut checkpoint = self.0.checkpoint.subscribe();
        timeout(ASK_AGAIN, checkpoint.wait_for(|stamp| suits(stamp.position)).map(drop)).await.is_ok()
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot { meta: types::meta(self.0.checkpoint.borrow().clone()), snapshot: None }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Option<HeldInbox>;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Reached, StoredMembershipOf<Types>)> {
        let meta = types::meta(self.0.applied.borrow().clone());
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut batches, mut responders, mut size) = (VecDeque::new(), Vec::new(), 0);
        let (mut stamp, mut is_last) = (self.0.applied.borrow().clone(), false);
        while !is_last {
            match entries.try_next().await? {
                Some((entry, responder)) => {
                    let batch = types::logged(entry);
                    stamp.pass(batch.position, &batch.records);
                    size += weight(&batch);
                    batches.push_back(batch);
                    responders.extend(responder);
                }
                None => is_last = true,
            }
            if size >= PORTION || is_last && size > 0 {
                if !self.0.newsroom.commit(mem::take(&mut batches)).await {
                    return Err(io::Error::other("the node has stopped"));
                }
                self.0.applied.send_replace(stamp.clone());
                // Only now, so that what a writer tells the engine next comes after its batch.
                responders.drain(..).for_each(|responder| responder.send(()));
                size = 0;
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        inbox: Option<HeldInbox>,
    ) -> io::Result<()> {
        let (journal, position) = (self.journal(), types::position(meta.last_log_id));
        let mut inbox = inbox.ok_or_else(|| io::Error::other("a snapshot has come without its files"))?;
        let committed = on_disk(journal.world(), move || inbox.commit().map(|()| inbox)).await;
        let _inbox = committed.map_err(|error| journal.fatal(error))?;
        self.0.source.store(journal.world().random(), Ordering::Relaxed);
        self.tell(News::End);
        while !self.has_checkpoint(|restored| restored >= position).await {
            if journal.is_closed() {
                return Err(io::Error::other("the node has stopped"));
            }
        }
        self.0.applied.send_replace(self.0.checkpoint.borrow().clone());
        self.0.reported.store(position.index.0, Ordering::Relaxed);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(Some(self.snapshot()).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Option<HeldInbox>;

    /// A busy engine has made a checkpoint of its own accord since the last time.
    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let (reported, applied) = (self.0.reported.load(Ordering::Relaxed), self.0.applied.borrow().position);
        let suits = |position: Position| position.index.0 > reported || position >= applied;
        while !suits(self.0.checkpoint.borrow().position) && !self.journal().is_closed() {
            self.tell(News::Checkpoint);
            self.has_checkpoint(suits).await;
        }
        let snapshot = self.snapshot();
        self.0.reported.store(types::position(snapshot.meta.last_log_id).index.0, Ordering::Relaxed);
        Ok(snapshot)
    }
}
