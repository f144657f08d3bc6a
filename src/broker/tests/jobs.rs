//! The work of the store's threads, done a job at a time when a test says so.

use std::collections::VecDeque;
use std::mem;

use crate::engine::Engine;
use crate::model::{Batch, Checkpoint, Compaction, Index, Merge, Read, RunId};
use crate::store::{Archive, JournalWriter, Store, StoreError};

/// The kinds of work that the store's threads do, each in its own time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Append,
    Sync,
    Trim,
    Read,
    Checkpoint,
    Merge,
}

pub const JOBS: [Job; 6] = [Job::Append, Job::Sync, Job::Trim, Job::Read, Job::Checkpoint, Job::Merge];

impl Job {
    /// Jobs of one thread have the same number. If one fails, none of them is done again.
    pub fn thread(self) -> usize {
        match self {
            Self::Append | Self::Sync | Self::Trim => 0,
            other => other as usize,
        }
    }
}

/// One queue for both, so that no run is buried before a read that was asked for earlier.
enum RunJob {
    Read(Read),
    Bury(RunId),
}

/// Tells the engine that a job is done.
type Answer = Box<dyn FnOnce(&mut Engine)>;

pub struct Jobs {
    /// A node of a cluster has none here. Its driver takes the batches, and says which runs to bury.
    journal: Option<JournalWriter>,
    pub archive: Archive,
    batches: VecDeque<Batch>,
    awaited: bool,
    trim: Option<Index>,
    runs: VecDeque<RunJob>,
    pub checkpoint: Option<Checkpoint>,
    merge: Option<Merge>,
    compaction: Option<Compaction>,
    answers: VecDeque<Answer>,
    /// A clean stop is under way, so a checkpoint that finds no room is not tried again.
    pub stopping: bool,
}

impl Jobs {
    pub fn new(Store { journal, archive }: Store) -> Self {
        Self { journal: Some(journal), ..Self::of_node(archive) }
    }

    pub fn of_node(archive: Archive) -> Self {
        Self {
            journal: None,
            archive,
            batches: VecDeque::new(),
            awaited: false,
            trim: None,
            runs: VecDeque::new(),
            checkpoint: None,
            merge: None,
            compaction: None,
            answers: VecDeque::new(),
            stopping: false,
        }
    }

    /// Takes on all that the engine wants done.
    pub fn collect(&mut self, engine: &mut Engine) {
        let is_single = self.journal.is_some();
        if is_single {
            self.batches.extend(std::iter::from_fn(|| engine.poll_batch()));
        }
        self.runs.extend(std::iter::from_fn(|| engine.poll_read()).map(RunJob::Read));
        if is_single {
            std::iter::from_fn(|| engine.poll_dead_run()).for_each(|run| self.bury(run));
        }
        self.checkpoint = self.checkpoint.take().or_else(|| engine.poll_checkpoint());
        self.merge = self.merge.take().or_else(|| engine.poll_merge());
        self.compaction = self.compaction.take().or_else(|| engine.poll_compaction());
    }

    pub fn bury(&mut self, run: RunId) {
        self.runs.push_back(RunJob::Bury(run));
    }

    /// Does one job, if there is one of that kind. The engine does not hear of it yet.
    pub fn run(&mut self, job: Job) -> Result<bool, StoreError> {
        let Self { journal, archive, answers, .. } = self;
        match (job, journal) {
            (Job::Append, Some(journal)) => {
                let Some(batch) = self.batches.pop_front() else { return Ok(false) };
                journal.append(&batch)?;
                journal.flush()?;
                self.awaited |= batch.awaited;
            }
            (Job::Sync, Some(journal)) if mem::take(&mut self.awaited) => {
                let index = journal.sync()?;
                answers.push_back(Box::new(move |engine| engine.handle_committed(index)));
            }
            (Job::Trim, Some(journal)) => {
                let Some(index) = self.trim.take() else { return Ok(false) };
                journal.trim(index)?;
            }
            (Job::Append | Job::Sync | Job::Trim, _) => return Ok(false),
            (Job::Read, _) => match self.runs.pop_front() {
                None => return archive.reclaimer.step(),
                Some(RunJob::Read(read)) => {
                    let loaded = archive.runs.read(read)?;
                    answers.push_back(Box::new(|engine| engine.handle_loaded(loaded)));
                }
                Some(RunJob::Bury(run)) => archive.runs.bury(run)?,
            },
            (Job::Checkpoint, _) => {
                let Some(mut checkpoint) = self.checkpoint.take() else { return Ok(false) };
                match archive.checkpointer.write(&mut checkpoint) {
                    Err(StoreError::NoRoom(_)) if !self.stopping => {
                        answers.push_back(Box::new(|engine| _ = engine.handle_postponed(checkpoint)));
                    }
                    written => {
                        let runs = written?.runs;
                        self.trim = Some(checkpoint.head.index);
                        answers.push_back(Box::new(move |engine| _ = engine.handle_checkpointed(runs)));
                    }
                }
            }
            (Job::Merge, _) if self.merge.is_none() => {
                let Some(mut compaction) = self.compaction.take() else { return Ok(false) };
                let outcome = archive.merger.compact(&mut compaction)?;
                answers.push_back(Box::new(move |engine| engine.handle_compacted(compaction, outcome)));
            }
            (Job::Merge, _) => {
                let Some(merge) = self.merge.take() else { return Ok(false) };
                let run = archive.merger.merge(merge)?;
                answers.push_back(Box::new(move |engine| engine.handle_merged(run)));
            }
        }
        Ok(true)
    }

    /// Tells the engine of the oldest job that it has not heard of, if there is one.
    pub fn answer(&mut self, engine: &mut Engine) -> bool {
        self.answers.pop_front().map(|answer| answer(engine)).is_some()
    }

    /// Whether none is waiting, but perhaps for the journal's.
    pub fn is_idle(&self) -> bool {
        self.runs.is_empty()
            && self.answers.is_empty()
            && self.checkpoint.is_none()
            && self.merge.is_none()
            && self.compaction.is_none()
    }

    /// Ends a clean stop.
    pub fn close(self) -> Result<(), StoreError> {
        self.journal.map_or(Ok(()), JournalWriter::delete)
    }
}
