//! One seed's story on a single broker, which starts, works, and ends well or badly, several times over.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, mem};

use fastrand::Rng;

use super::mix::pick;
use super::process::Process;
use super::report::{Place, Report};
use super::story::{Setting, Stage, Story, until_timer};
use super::time::{LATER, Time};
use crate::broker::tests::jobs::{JOBS, Job, Jobs};
use crate::engine::Engine;
use crate::store::StoreError;
use crate::store::memory::{Fault, Memory, Site};

const LIVES: usize = 6;

struct World<S> {
    story: S,
    random: Rng,
    disk: Memory,
    time: Time,
    report: Report,
    aloud: bool,
    /// The fault that lies in wait, and the threads that faults have ended in this life.
    threat: Option<(Place, (Fault, u32))>,
    failed: BTreeSet<usize>,
    /// The disk has been full since the queues were last inspected.
    was_full: bool,
    was_killed: bool,
}

pub struct Single;

impl Setting for Single {
    const DELIVERS_ONLY_WHAT_IS_SAFE: bool = false;

    fn simulate(story: impl Story, mut random: Rng, skipped: Option<Site>, aloud: bool) -> Report {
        let mut world = World {
            story,
            disk: Memory::new(random.u64(..), skipped),
            random,
            time: Time::new(),
            report: Report::default(),
            aloud,
            threat: None,
            failed: BTreeSet::new(),
            was_full: false,
            was_killed: false,
        };
        (1..=LIVES).for_each(|life| world.live(life == LIVES));
        world.start();
        world.story.seen().into_iter().for_each(|(what, count)| world.report.count(what, count));
        Report { sites: world.disk.sites(), fingerprint: world.disk.fingerprint(), ..world.report }
    }
}

impl<S: Story> Stage<S> for World<S> {
    const FREES_WITHIN: Duration = LATER;

    fn story(&self) -> &S {
        &self.story
    }

    fn random(&mut self) -> &mut Rng {
        &mut self.random
    }

    fn disk(&self) -> &Memory {
        &self.disk
    }

    fn pass(&mut self, duration: Duration) {
        self.time.pass(duration);
    }

    fn rest(&mut self, process: &mut Process<S::Script>) -> bool {
        self.disk.make_room();
        for _ in 0..10_000 {
            process.engine.handle_time(self.time.now());
            let mut busy = process.turn();
            for job in JOBS {
                busy |= self.run(process, job);
                busy |= process.jobs.answer(&mut process.engine);
            }
            if !self.failed.is_empty() {
                return false;
            }
            if !busy && process.engine.poll_timeout().is_none_or(|time| time > process.engine.now()) {
                return true;
            }
        }
        panic!("the engine never comes to rest");
    }

    fn take_was_full(&mut self) -> bool {
        mem::take(&mut self.was_full)
    }
}

impl<S: Story> World<S> {
    fn say(&self, what: fmt::Arguments<'_>) {
        if self.aloud {
            println!("{what}");
        }
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn threaten(&mut self, place: Place) {
        let fault = pick(&mut self.random, &[Fault::Crash, Fault::Crash, Fault::FailedSync, Fault::Full]);
        let most = pick(&mut self.random, if fault == Fault::Crash { &[2, 10, 40] } else { &[1, 3, 7] });
        self.threat = Some((place, (fault, self.random.u32(..most))));
    }

    /// Does some of the store's work. Returns nothing if a fault has ended its thread.
    fn attempt<T>(&mut self, place: Place, work: impl FnOnce() -> Result<T, StoreError>) -> Option<T> {
        let planned = self.threat.filter(|(aim, _)| *aim == place).map(|(_, planned)| planned);
        let (outcome, struck) = self.disk.suffer(planned, work);
        let Some((fault, operation)) = struck else {
            return Some(outcome.unwrap_or_else(|error| panic!("{place:?} fails on a sound disk: {error}")));
        };
        self.say(format_args!("{fault:?} at {operation:?} in {place:?}"));
        *self.report.faults.entry((place, fault, operation)).or_default() += 1;
        self.threat = None;
        self.was_full |= fault == Fault::Full;
        assert!(fault != Fault::FailedSync || outcome.is_err(), "{place:?} goes on after a failed sync");
        outcome.ok().filter(|_| fault != Fault::Crash)
    }

    /// Starts the broker as often as it takes, and has the model judge what it finds.
    fn start(&mut self) -> Process<S::Script> {
        loop {
            self.threat = None;
            if self.one_in(3) {
                self.threaten(Place::Recovery);
            }
            let (disk, copy, mut engine) =
                (self.disk.clone(), self.disk.copy(), Engine::new(self.story.limits()));
            let Some(store) = self.attempt(Place::Recovery, || disk.open(&mut engine)) else {
                self.crash();
                continue;
            };
            self.say(format_args!("the broker starts, at {} or later", engine.now().0));
            self.story.restart(copy);
            self.time.start(engine.now());
            self.threat = None;
            self.failed.clear();
            self.was_full = false;
            return Process::new(self.story.script(), engine, Jobs::new(store));
        }
    }

    fn live(&mut self, last: bool) {
        let mut process = self.start();
        let torn = self.torn_copies();
        let mut clients = self.story.connect(self.random.fork(), &mut process);
        let pace = JOBS.map(|_| pick(&mut self.random, &[0.03, 0.3, 0.9, 0.9]));

        // What a kill has left unsynced is soon made safe, so only a short life can show that it was not.
        let is_cut_short = self.was_killed && self.random.bool();
        let turns = if is_cut_short { 3 } else { pick(&mut self.random, &[3, 20, 20, 40, 120]) };
        (0..self.random.u32(1..=turns)).for_each(|_| self.turn(&mut process, &mut clients, &pace));
        match self.random.u8(..10) {
            _ if last => _ = S::drain(self, &mut process, &mut clients),
            draw if draw == 0 || is_cut_short => {}
            1..4 => self.stop(&mut process),
            _ => self.run_into_faults(&mut process, &mut clients, &pace),
        }

        let is_stopped = process.engine.is_stopped();
        let (history, jobs) = process.end();
        self.story.judge_life(clients, &history, self.aloud);
        if is_stopped && self.failed.is_empty() {
            self.close(jobs);
        } else {
            // Nothing is flushed on the way out.
            self.disk.suffer(Some((Fault::Crash, 0)), || drop(jobs));
            self.crash();
        }
        assert!(torn == self.torn_copies(), "the copy of a torn write is kept");
    }

    fn torn_copies(&self) -> Vec<(Vec<u8>, PathBuf)> {
        self.disk.files("torn").into_iter().map(|path| (self.disk.read(&path), path)).collect()
    }

    /// A little of everything. Each kind of job gets on at its own `pace`.
    fn turn(&mut self, process: &mut Process<S::Script>, clients: &mut S::Clients, pace: &[f64]) {
        for _ in 0..2 * JOBS.len() {
            let at = self.random.usize(..JOBS.len());
            if self.random.f64() < pace[at] {
                self.run(process, JOBS[at]);
            }
        }
        self.pass_time(process);
        while !self.one_in(4) && process.jobs.answer(&mut process.engine) {}
        S::listen(clients, process);
        let acts = if process.backlog() < 30 { self.random.u8(..4) } else { 0 };
        (0..acts).for_each(|_| S::act(clients, process));
        process.turn();
        if self.one_in(10) {
            self.disk.make_room();
        }
        if self.one_in(S::INSPECTS_EVERY) {
            self.story.before_inspection(process);
            self.inspect(process);
        }
    }

    fn pass_time(&mut self, process: &mut Process<S::Script>) {
        match self.random.u8(..100) {
            0 => self.time.jump(&mut self.random),
            1 => self.time.pass(until_timer(process).unwrap_or_default()),
            2..10 => self.time.pass(until_timer(process).unwrap_or_default().min(Duration::from_millis(50))),
            10..40 => self.time.pass(Duration::from_millis(self.random.u64(..10))),
            _ => {}
        }
        self.time.pass(S::lull(&mut self.random));
        process.engine.handle_time(self.time.now());
    }

    /// Returns whether there was such a job, and it was done.
    fn run(&mut self, process: &mut Process<S::Script>, job: Job) -> bool {
        if self.failed.contains(&job.thread()) {
            return false;
        }
        let done = self.attempt(Place::Job(job), || process.jobs.run(job));
        match done {
            None => _ = self.failed.insert(job.thread()),
            Some(done) => *self.report.jobs.entry(job).or_default() += u64::from(done),
        }
        done == Some(true)
    }

    /// A thread that a fault has struck stands still while the others go on for a little, and may be
    /// struck in their turn. So a crash can find several jobs half done.
    fn run_into_faults(&mut self, process: &mut Process<S::Script>, clients: &mut S::Clients, pace: &[f64]) {
        for turn in 0..40 {
            if self.threat.is_none() || turn % 8 == 0 {
                let job = pick(&mut self.random, &JOBS);
                self.threaten(Place::Job(job));
            }
            self.turn(process, clients, pace);
            if !self.failed.is_empty() && self.one_in(3) {
                return;
            }
        }
    }

    fn stop(&mut self, process: &mut Process<S::Script>) {
        if self.one_in(3) {
            let job = pick(&mut self.random, &JOBS);
            self.threaten(Place::Job(job));
        }
        process.stop();
        if self.rest(process) {
            assert!(process.engine.is_stopped(), "a clean stop comes to an end");
        }
    }

    /// Ends a clean stop, whose last checkpoint has been written.
    fn close(&mut self, jobs: Jobs) {
        self.story.all_is_safe();
        if self.one_in(3) {
            self.threaten(Place::Stop);
        }
        if self.attempt(Place::Stop, || jobs.close()).is_none() {
            return self.crash();
        }
        self.report.count("clean stops", 1);
        self.go_down();
        assert!(self.disk.files("log").is_empty(), "a clean stop leaves no journal");
    }

    fn crash(&mut self) {
        self.story.crash();
        let how = self.go_down();
        self.report.count(how, 1);
    }

    /// What happens between two processes.
    fn go_down(&mut self) -> &'static str {
        let (mut random, chance) = (self.random.fork(), pick(&mut self.random, &[0.0, 0.1, 0.5, 0.9, 0.99]));
        let lucky = || random.f64() < chance;
        self.was_killed = self.one_in(if self.was_killed { 4 } else { 2 });
        if self.was_killed {
            self.disk.kill(lucky)
        } else {
            self.disk.cut_power(lucky)
        }
        self.disk.make_room();
        self.time.pass(Duration::from_millis(pick(&mut self.random, &[0, 1, 20, 200])));
        if self.one_in(4) {
            self.time.jump(&mut self.random);
        }
        let how = if self.was_killed { "kills" } else { "power cuts" };
        self.say(format_args!("down, by one of the {how}"));
        how
    }
}
