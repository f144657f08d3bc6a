//! Stands in for the driver of one of a node's engines, and for its threads.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::super::report::Place;
use super::disk::Disk;
use super::scene::Scene;
use crate::broker::backup::Backups;
use crate::broker::replica::{Replica, Turn};
use crate::broker::tests::jobs::{Job, Jobs};
use crate::cluster::seeded::Tasks;
use crate::cluster::{Machine, News};
use crate::engine::Engine;
use crate::model::{Index, NodeNumber, Stamp};
use crate::store::Checkpointer;

pub const JOBS: [Job; 3] = [Job::Read, Job::Checkpoint, Job::Merge];

/// The chance that each kind of work gets on in a tick.
#[derive(Clone, Copy)]
pub struct Pace {
    pub jobs: [f64; JOBS.len()],
    pub news: f64,
    /// The cluster's own work on the disk.
    pub duties: f64,
}

impl Pace {
    pub const FULL: Self = Self { jobs: [1.0; JOBS.len()], news: 1.0, duties: 1.0 };
}

pub struct Driver {
    number: NodeNumber,
    replica: Replica,
    feed: mpsc::UnboundedReceiver<News>,
    /// Its election, while another engine leads.
    withheld: Option<News>,
    /// The last batch of the journal that it has heard of, and the last of its own that it has sent.
    pub heard: Index,
    sent: Index,
    /// That of its election.
    pub term: Option<u64>,
    backups: Backups,
    /// A snapshot is being sent for as long as anybody else has this.
    export: Option<Arc<()>>,
    /// Those whose threads a fault has ended.
    failed: BTreeSet<Job>,
    may_reclaim: bool,
    /// Its last tick has done something.
    pub is_busy: bool,
}

impl Driver {
    pub fn new(
        number: NodeNumber,
        machine: &Machine,
        engine: &mut Engine,
        stamp: Stamp,
        tasks: &mut Tasks,
    ) -> Self {
        let (news, feed) = mpsc::unbounded_channel();
        let (heard, replica) = (stamp.position.index, Replica::new(machine.clone(), engine, stamp.clone()));
        let machine = machine.clone();
        tasks.spawn(async move {
            let mut feed = machine.feed(&stamp).await;
            loop {
                tokio::select! {
                    biased;
                    () = news.closed() => return,
                    next = feed.next() => drop(news.send(next)),
                }
            }
        });
        let (withheld, term, backups, export, failed) = Default::default();
        Self {
            number,
            replica,
            feed,
            withheld,
            heard,
            sent: Index(0),
            term,
            backups,
            export,
            failed,
            may_reclaim: true,
            is_busy: true,
        }
    }

    /// Whether all that the engine has done has committed, and it has nothing left to hear.
    pub fn is_idle(&self) -> bool {
        !self.is_busy && self.sent <= self.replica.committed() && self.feed.is_empty()
    }

    /// The first half of a turn: the disk gets on, and the engine hears of that and of the cluster.
    pub fn take_in(
        &mut self,
        (engine, jobs): (&mut Engine, &mut Jobs),
        pace: Pace,
        disk: &mut Disk,
        scene: &mut Scene,
    ) -> Option<Turn> {
        self.is_busy = false;
        for (job, chance) in JOBS.into_iter().zip(pace.jobs) {
            self.is_busy |= scene.chance(chance) && self.run(job, jobs, disk, scene);
        }
        while (pace.news == 1.0 || !scene.one_in(4)) && self.answer(engine, jobs) {
            self.is_busy = true;
        }
        if scene.chance(pace.news) {
            self.listen(jobs, scene);
        }
        self.is_busy |= self.replica.has_work(engine);
        self.replica.advance(engine).unwrap_or_else(|error| panic!("node {}: {error}", self.number))
    }

    fn run(&mut self, job: Job, jobs: &mut Jobs, disk: &mut Disk, scene: &mut Scene) -> bool {
        // To look for dead files in every tick would take a tenth of the time.
        if self.failed.contains(&job) || jobs.is_idle() && !self.may_reclaim {
            return false;
        }
        let done = disk.attempt(&[Place::Job(job)], scene, || jobs.run(job));
        if job == Job::Read {
            self.may_reclaim = done == Some(true);
        }
        match done {
            None => _ = self.failed.insert(job),
            Some(done) => *scene.report.jobs.entry(job).or_default() += u64::from(done),
        }
        let is_followers = done == Some(true) && job == Job::Merge && !self.replica.leads();
        scene.report.count("merges and compactions by followers", is_followers.into());
        done == Some(true)
    }

    fn answer(&mut self, engine: &mut Engine, jobs: &mut Jobs) -> bool {
        let was_frozen = engine.frozen_at().is_some();
        let has_answered = jobs.answer(engine);
        if was_frozen && engine.frozen_at().is_none() {
            self.replica.checkpointed();
        }
        has_answered
    }

    fn listen(&mut self, jobs: &Jobs, scene: &mut Scene) {
        while let Some(news) = self.withheld.take().or_else(|| self.feed.try_recv().ok()) {
            match news {
                News::Export(answer) if self.export.is_some() => _ = answer.send(Err("it is busy".into())),
                News::Export(answer) => {
                    let ((exported, mut export), token) = (oneshot::channel(), Arc::new(()));
                    self.backups.hold_all();
                    self.backups.exported(jobs.archive.checkpointer.export(), exported);
                    let export = export.try_recv().unwrap().expect("a checkpoint can be exported");
                    let _ = answer.send(Ok((export, Box::new(token.clone()))));
                    self.export = Some(token);
                }
                News::Elected(_) if scene.elected.is_some() => return self.withheld = Some(news),
                news => {
                    if let News::Elected(tenure) = &news {
                        (scene.elected, self.term) = (Some(self.number), Some(tenure.term));
                    } else if let News::Committed { batches, .. } = &news {
                        batches.iter().for_each(|batch| scene.witness(batch));
                        self.heard = batches.back().map_or(self.heard, |batch| batch.position.index);
                    }
                    self.replica.hear(news);
                }
            }
        }
    }

    /// The second half.
    pub fn hand_on(&mut self, engine: &mut Engine, jobs: &mut Jobs) {
        self.replica.send_batches(engine, |batch| self.sent = batch.index);
        jobs.collect(engine);
        jobs.checkpoint.iter_mut().for_each(|checkpoint| self.replica.stamp(checkpoint));
        if self.export.take_if(|token| Arc::strong_count(token) == 1).is_some() {
            self.backups.end();
        }
        std::iter::from_fn(|| engine.poll_dead_run()).for_each(|run| self.backups.bury(run));
        self.backups.free().for_each(|run| jobs.bury(run));
    }

    /// Waits for the jobs in hand. Returns what the next engine starts from, unless one of them fails.
    pub fn close(mut self, mut jobs: Jobs, disk: &mut Disk, scene: &mut Scene) -> Option<Checkpointer> {
        scene.elected.take_if(|elected| *elected == self.number);
        for job in JOBS {
            while self.run(job, &mut jobs, disk, scene) {}
        }
        self.failed.is_empty().then_some(jobs.archive.checkpointer)
    }
}
