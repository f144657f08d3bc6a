//! What the cluster tells its engine, in one order.

use std::any::Any;
use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::Journal;
use crate::model::{Index, Malformed};
use crate::store::{Export, Logged, StoreError};

/// How many portions of the journal may wait for the engine.
const PORTIONS_IN_HAND: usize = 2;

pub enum News {
    /// The next batches that have committed. More come once the receipt has been dropped.
    Committed {
        batches: VecDeque<Logged>,
        _receipt: OwnedSemaphorePermit,
    },
    /// The engine has had all of the journal, and is to serve clients. From here on the batches that commit in this term
    /// are its own, in order, but for those that name the members.
    Elected(Tenure),
    /// It is to serve no more, and to end once all that it has done has committed.
    Retire,
    /// It is to end at once, if it leads.
    Deposed,
    /// It is to end at once, for a snapshot has come or the node stops.
    End,
    Checkpoint,
    Export(oneshot::Sender<Result<Exported, String>>),
}

pub struct Tenure {
    pub term: u64,
    pub batches: mpsc::UnboundedSender<Bytes>,
}

/// A checkpoint to send, and whatever keeps its runs from being deleted meanwhile.
pub type Exported = (Export, Box<dyn Any + Send>);

/// The sending end, which outlasts engines.
pub struct Newsroom {
    news: mpsc::UnboundedSender<News>,
    receipts: Arc<Semaphore>,
    queue: Arc<Mutex<Queue>>,
}

struct Queue {
    news: mpsc::UnboundedReceiver<News>,
    /// The last batch that has been taken from it.
    taken: Index,
}

/// One engine's news. It begins with what earlier engines have had since the checkpoint.
pub struct Feed {
    journal: Journal,
    queue: OwnedMutexGuard<Queue>,
    /// Its own, since those of the others may all be waiting in the queue.
    receipts: Arc<Semaphore>,
    last: Index,
}

impl Newsroom {
    pub fn new() -> Self {
        let (news, queue) = mpsc::unbounded_channel();
        let queue = Arc::new(Mutex::new(Queue { news: queue, taken: Index(0) }));
        Self { news, receipts: Arc::new(Semaphore::new(PORTIONS_IN_HAND)), queue }
    }

    pub fn tell(&self, news: News) {
        self.news.send(news).expect("the queue is its own");
    }

    /// Waits until the engine has room. Returns false if there will be none any more.
    pub async fn commit(&self, batches: VecDeque<Logged>) -> bool {
        let receipt = self.receipts.clone().acquire_owned().await;
        receipt.map(|_receipt| self.tell(News::Committed { batches, _receipt })).is_ok()
    }

    pub fn close(&self) {
        self.receipts.close();
    }

    /// For an engine that has all up to `last`. The one before it must have dropped its own.
    pub async fn feed(&self, journal: Journal, last: Index) -> Feed {
        let queue = self.queue.clone().lock_owned().await;
        Feed { journal, queue, receipts: Arc::new(Semaphore::new(PORTIONS_IN_HAND)), last }
    }
}

impl Feed {
    /// Cancel-safe.
    pub async fn next(&mut self) -> News {
        if self.last < self.queue.taken {
            return self.reread().await;
        }
        let mut news = self.queue.news.recv().await.expect("the newsroom outlasts its feeds");
        if let News::Committed { batches, .. } = &mut news {
            // A snapshot may have overtaken them.
            batches.retain(|batch| batch.position.index > self.last);
            self.last = batches.back().map_or(self.last, |batch| batch.position.index);
            self.queue.taken = self.last;
        }
        news
    }

    async fn reread(&mut self) -> News {
        let (index, receipt) = (self.last + 1, self.receipts.clone().acquire_owned().await);
        let batches = self.journal.read(index..self.queue.taken + 1).await.unwrap_or_default();
        if batches.first().is_none_or(|first| first.position.index != index) {
            self.journal.fail(StoreError::Diverged { index, cause: Malformed("it is no longer there") });
            return pending().await;
        }
        self.last = self.last + batches.len() as u64;
        News::Committed { batches: batches.into(), _receipt: receipt.expect("it is never closed") }
    }
}
