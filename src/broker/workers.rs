//! The threads that wait for the disk, so that the engine never does: one each for the journal, for
//! checkpoints, for reads, for merges and compactions, and for deleting.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::Input;
use super::backup::Answer;
use crate::model::{Batch, Checkpoint, Compaction, Index, Merge, Read, RunId};
use crate::store::{
    Archive, Checkpointer, DataFolder, JournalWriter, Merger, Reclaimer, RunReader, StoreError,
};

/// The most that a confirm is put off, and only for a publisher that has more to send meanwhile.
const REST: Duration = Duration::from_millis(1);

enum JournalJob {
    Append(Batch),
    Trim(Index),
}

impl JournalJob {
    fn is_urgent(&self) -> bool {
        matches!(self, Self::Append(batch) if batch.urgent)
    }
}

enum CatalogJob {
    Checkpoint(Checkpoint),
    Export(Answer),
}

/// One queue for both, so that no run is buried before a read that was asked for earlier.
enum RunJob {
    Read(Read),
    Bury(RunId),
}

enum RewriteJob {
    Merge(Merge),
    Compact(Compaction),
}

pub struct Workers {
    /// A cluster writes its own.
    journal: Option<Worker<JournalJob, JournalWriter>>,
    checkpoints: Worker<CatalogJob, Checkpointer>,
    runs: Worker<RunJob, RunReader>,
    merges: Worker<RewriteJob, Merger>,
    reclaims: Worker<u64, Reclaimer>,
    folder: Arc<DataFolder>,
}

/// What another engine can start from. The catalog closes before the folder is unlocked.
pub struct Closed {
    pub checkpointer: Checkpointer,
    _folder: Arc<DataFolder>,
}

impl Workers {
    pub fn start(
        folder: Arc<DataFolder>,
        journal: Option<JournalWriter>,
        store: Archive,
        inputs: &UnboundedSender<Input>,
    ) -> Self {
        let context = &(inputs.clone(), folder.clone());
        Self {
            journal: journal.map(|journal| Worker::start("journal", journal, context, write_journal)),
            checkpoints: Worker::start("checkpoint", store.checkpointer, context, serve_catalog),
            runs: Worker::start("runs", store.runs, context, read_runs),
            merges: Worker::start("merge", store.merger, context, rewrite),
            reclaims: Worker::start("reclaim", store.reclaimer, context, reclaim),
            folder,
        }
    }

    pub fn append(&self, batch: Batch) {
        self.journal.as_ref().expect("only a single broker appends").send(JournalJob::Append(batch));
    }

    pub fn trim_journal(&self, checkpoint: Index) {
        self.journal.iter().for_each(|journal| journal.send(JournalJob::Trim(checkpoint)));
    }

    pub fn checkpoint(&self, checkpoint: Checkpoint) {
        self.checkpoints.send(CatalogJob::Checkpoint(checkpoint));
    }

    pub fn export(&self, answer: Answer) {
        self.checkpoints.send(CatalogJob::Export(answer));
    }

    pub fn merge(&self, merge: Merge) {
        self.merges.send(RewriteJob::Merge(merge));
    }

    pub fn compact(&self, compaction: Compaction) {
        self.merges.send(RewriteJob::Compact(compaction));
    }

    pub fn read(&self, read: Read) {
        self.runs.send(RunJob::Read(read));
    }

    pub fn bury(&self, run: RunId) {
        self.runs.send(RunJob::Bury(run));
    }

    /// Deletes the runs that have been buried. The more bytes are `owed` to the disk, the faster.
    pub fn reclaim(&self, owed: u64) {
        self.reclaims.send(owed);
    }

    /// Waits for the jobs in hand and closes the files. A `sealed` store needs its journal no more.
    pub fn close(self, sealed: bool) -> Result<Closed, StoreError> {
        let (journal, checkpointer) = (self.journal.map(Worker::join), self.checkpoints.join());
        drop((self.runs.join(), self.merges.join()));
        let mut reclaimer = self.reclaims.join();
        reclaimer.owe(u64::MAX);
        let delete = |journal: JournalWriter| {
            while reclaimer.step()? {}
            journal.delete()
        };
        journal.filter(|_| sealed).map_or(Ok(()), delete)?;
        Ok(Closed { checkpointer, _folder: self.folder })
    }
}

/// Group commit: one sync covers every batch that arrived during the one before. A steady trickle would keep the
/// disk syncing a message at a time, so it gets a rest between syncs, which anything urgent cuts short.
fn write_journal(
    journal: &mut JournalWriter,
    first: JournalJob,
    more: &Receiver<JournalJob>,
    tell: &dyn Fn(Input),
) -> Result<(), StoreError> {
    // Taken before any is written, or a steady stream would put the sync off.
    let mut jobs: Vec<_> = [first].into_iter().chain(more.try_iter()).collect();
    while write_group(journal, &mut jobs)? {
        let began = Instant::now();
        journal.sync().map(|index| tell(Input::Committed(index, began.elapsed())))?;
        let rested_at = Instant::now() + REST;
        while !jobs.last().is_some_and(JournalJob::is_urgent)
            && let Some(left) = rested_at.checked_duration_since(Instant::now())
            && let Ok(job) = more.recv_timeout(left)
        {
            jobs.push(job);
        }
        jobs.extend(more.try_iter());
    }
    journal.flush()
}

/// Returns whether a sync has to follow.
fn write_group(journal: &mut JournalWriter, jobs: &mut Vec<JournalJob>) -> Result<bool, StoreError> {
    let mut awaited = false;
    for job in jobs.drain(..) {
        match job {
            JournalJob::Append(batch) => {
                journal.append(&batch)?;
                awaited |= batch.awaited;
            }
            JournalJob::Trim(checkpoint) => journal.trim(checkpoint)?,
        }
    }
    Ok(awaited)
}

fn serve_catalog(
    checkpointer: &mut Checkpointer,
    job: CatalogJob,
    _: &Receiver<CatalogJob>,
    tell: &dyn Fn(Input),
) -> Result<(), StoreError> {
    match job {
        CatalogJob::Checkpoint(checkpoint) => write_checkpoint(checkpointer, checkpoint, tell)?,
        CatalogJob::Export(answer) => tell(Input::Exported(Box::new(checkpointer.export()), answer)),
    }
    Ok(())
}

fn write_checkpoint(
    checkpointer: &mut Checkpointer,
    mut checkpoint: Checkpoint,
    tell: &dyn Fn(Input),
) -> Result<(), StoreError> {
    match checkpointer.write(&mut checkpoint) {
        Err(error @ StoreError::NoRoom(_)) => tell(Input::Postponed(Box::new((checkpoint, error)))),
        written => tell(Input::Checkpointed(checkpoint.head.index, written?)),
    }
    Ok(())
}

fn read_runs(
    runs: &mut RunReader,
    first: RunJob,
    more: &Receiver<RunJob>,
    tell: &dyn Fn(Input),
) -> Result<(), StoreError> {
    let jobs: Vec<_> = [first].into_iter().chain(more.try_iter()).collect();
    for job in &jobs[1..] {
        if let RunJob::Read(read) = job {
            runs.announce(*read)?;
        }
    }
    jobs.into_iter().try_for_each(|job| match job {
        RunJob::Read(read) => runs.read(read).map(Input::Loaded).map(tell),
        RunJob::Bury(run) => runs.bury(run).map(|()| tell(Input::Buried)),
    })
}

fn rewrite(
    merger: &mut Merger,
    job: RewriteJob,
    _: &Receiver<RewriteJob>,
    tell: &dyn Fn(Input),
) -> Result<(), StoreError> {
    match job {
        RewriteJob::Merge(merge) => tell(Input::Merged(merger.merge(merge)?)),
        RewriteJob::Compact(mut compaction) => {
            let outcome = merger.compact(&mut compaction)?;
            tell(Input::Compacted(Box::new((compaction, outcome))));
        }
    }
    Ok(())
}

/// It leaves the disk to others for half of the time.
fn reclaim(
    reclaimer: &mut Reclaimer,
    owed: u64,
    more: &Receiver<u64>,
    _: &dyn Fn(Input),
) -> Result<(), StoreError> {
    reclaimer.owe(owed);
    loop {
        let began = Instant::now();
        match more.try_recv() {
            Ok(owed) => reclaimer.owe(owed),
            Err(TryRecvError::Empty) if reclaimer.step()? => {
                more.recv_timeout(began.elapsed()).into_iter().for_each(|owed| reclaimer.owe(owed));
            }
            Err(_) => return Ok(()),
        }
    }
}

/// Does a job with a part of the store, and tells the engine what it should hear of it.
type Work<Job, Part> = fn(&mut Part, Job, &Receiver<Job>, &dyn Fn(Input)) -> Result<(), StoreError>;

/// Each thread keeps the folder locked for as long as it runs, even if the driver is dropped.
type Context = (UnboundedSender<Input>, Arc<DataFolder>);

struct Worker<Job, Part> {
    jobs: Sender<Job>,
    thread: JoinHandle<Part>,
}

impl<Job: Send + 'static, Part: Send + 'static> Worker<Job, Part> {
    fn start(name: &str, mut part: Part, context: &Context, work: Work<Job, Part>) -> Self {
        let ((jobs, queue), (inputs, folder)) = (channel(), context.clone());
        let thread = thread::Builder::new().name(format!("hutchmq-{name}")).spawn(move || {
            let _locked = folder;
            let tell = |input| drop(inputs.send(input));
            // A failure is final: after a failed sync, a later one that succeeds proves nothing.
            let done = catch_unwind(AssertUnwindSafe(|| {
                queue.iter().try_for_each(|job| work(&mut part, job, &queue, &tell))
            }));
            if let Err(error) = done.unwrap_or(Err(StoreError::Panicked)) {
                tell(Input::Failed(error));
            }
            part
        });
        Self { jobs, thread: thread.expect("the system gives a starting broker its threads") }
    }

    /// A worker that takes no more jobs has told the driver why.
    fn send(&self, job: Job) {
        let _ = self.jobs.send(job);
    }

    fn join(self) -> Part {
        drop(self.jobs);
        self.thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    }
}
