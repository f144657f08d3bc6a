//! One seed's story on a cluster: a node is promoted, serves the clients, and loses the lead, several times over.

use std::mem;
use std::time::Duration;

use fastrand::Rng;

use super::super::mix::pick;
use super::super::process::Process;
use super::super::report::{Duty, Place, Report};
use super::super::story::{Setting, Stage, Story, until_timer};
use super::driver::Pace;
use super::hosts::{Host, Hosts};
use super::mischief::Mischief;
use super::node::State;
use super::scene::Scene;
use crate::broker::replica::Turn;
use crate::store::memory::{Memory, Site};

const LIVES: usize = 8;

/// No fault lasts for more than about a second, and whatever is waited for comes within this.
const PATIENCE: Duration = Duration::from_secs(30);

/// A tick while no client works.
const IDLE: Duration = Duration::from_millis(8);

pub struct Clustered;

struct World<S> {
    story: S,
    hosts: Hosts,
    mischief: Mischief,
    /// Where the clients are or last were, that leader's term, and whether its life has ended.
    leader: usize,
    term: u64,
    has_ended: bool,
    /// Where an engine has been promoted in the last tick.
    promoted: Option<usize>,
    /// The engines' clocks take one part in so many of each tick. Or few messages would outlive an election.
    haste: u32,
}

impl Setting for Clustered {
    const DELIVERS_ONLY_WHAT_IS_SAFE: bool = true;

    fn simulate(story: impl Story, mut random: Rng, skipped: Option<Site>, aloud: bool) -> Report {
        let haste = pick(&mut random, &[1, 10, 10]);
        let hosts = Hosts::new(Scene::new(random, aloud), skipped);
        let mut world = World {
            story,
            hosts,
            mischief: Mischief::default(),
            leader: 0,
            term: 0,
            has_ended: true,
            promoted: None,
            haste,
        };
        (0..LIVES).for_each(|_| _ = world.live());
        world.hosts.is_calm = true;
        world.hosts.all.iter_mut().for_each(|host| host.disk.threat = None);
        assert!((0..LIVES).any(|_| world.live()), "no leader lasts, though the faults have ended");
        world.promote();

        let Hosts { all, scene: Scene { mut report, now, .. }, .. } = world.hosts;
        world.story.seen().into_iter().for_each(|(what, count)| report.count(what, count));
        report.count("seconds", now.as_secs());
        for Host { disk, .. } in &all {
            report.sites.extend(disk.memory.sites());
            report.fingerprint ^= disk.memory.fingerprint();
        }
        report
    }
}

impl<S: Story> World<S> {
    /// Every node gets on, but for the engine that has the clients.
    fn tick_others(&mut self, tick: Duration) {
        self.promoted = None;
        // In leaps, so that much happens at one instant, and the model has fewer to allow for.
        if self.hosts.scene.one_in(5) {
            self.pass(5 * tick / self.haste);
        }
        self.hosts.run_for(tick);
        if !self.hosts.is_calm {
            self.mischief.waylay_snapshots(&mut self.hosts);
        }
        let Hosts { all, scene, .. } = &mut self.hosts;
        for (at, Host { node, pace, time, disk, wakes_at, .. }) in all.iter_mut().enumerate() {
            if *wakes_at <= scene.now
                && node.as_mut().is_some_and(|node| node.follow(*pace, time, disk, scene))
            {
                self.promoted = Some(at);
            }
            if scene.one_in(20) {
                disk.memory.make_room();
            }
        }
    }

    /// Waits for the next leader, and has the model judge what its disk holds.
    fn promote(&mut self) -> Process<S::Script> {
        let deadline = self.hosts.scene.now + PATIENCE;
        loop {
            self.check_patience(deadline, "no node takes the lead");
            let Some(at) = self.promoted.take() else {
                self.tick_others(IDLE);
                continue;
            };
            let (Host { number, node, disk, .. }, scene) = (&mut self.hosts.all[at], &mut self.hosts.scene);
            let Some((term, engine, jobs)) = node.as_mut().unwrap().serve(self.term, disk) else { continue };
            scene.note(*number, "promotions");
            scene.say(format_args!("it leads in term {term}, at {} or later", engine.now().0));
            self.story.restart(disk.memory.copy());
            (self.leader, self.term, self.has_ended) = (at, term, false);
            return Process::new(self.story.script(), engine, jobs);
        }
    }

    fn check_patience(&mut self, deadline: Duration, failure: &str) {
        if self.hosts.scene.now > deadline {
            let statuses =
                Vec::from_iter(self.hosts.all.iter_mut().map(|host| Some(host.node.as_mut()?.status())));
            panic!("{failure}: {statuses:#?}");
        }
    }

    /// Returns whether this was the last life.
    fn live(&mut self) -> bool {
        let mut process = self.promote();
        let mut clients = self.story.connect(self.hosts.scene.random.fork(), &mut process);
        self.mischief.begin_life();
        self.hosts.change_paces();
        // The audit has seen the disk. This shows what the engine has made of the journal as a follower.
        if self.random().bool() {
            self.story.before_inspection(&mut process);
            self.inspect(&mut process);
        }
        let turns = pick(self.random(), &[3, 20, 40, 40, 120]);
        (0..self.random().u32(1..=turns)).for_each(|_| self.turn(&mut process, &mut clients));

        let is_last = self.hosts.is_calm && self.heal(&mut process);
        if is_last {
            if S::drain(self, &mut process, &mut clients) {
                self.check_disks_are_empty(&mut process);
            }
            assert!(!self.has_ended, "the leader is unseated without a fault");
            self.hosts.crash(self.leader);
        }
        while !self.has_ended && !is_last {
            let deadline = self.hosts.scene.now + self.mischief.upset_leader(&mut self.hosts, self.leader);
            (0..self.random().u32(1..20)).for_each(|_| self.turn(&mut process, &mut clients));
            while !self.has_ended && self.hosts.scene.now < deadline {
                self.tick(&mut process, IDLE, None);
            }
        }

        let has_retired = process.engine.is_stopped();
        let (history, jobs) = process.end();
        self.story.judge_life(clients, &history, self.hosts.scene.aloud);
        let (Host { number, node, disk, .. }, scene) =
            (&mut self.hosts.all[self.leader], &mut self.hosts.scene);
        if has_retired {
            scene.note(*number, "retirements");
            self.story.all_is_safe();
        }
        self.story.crash();
        if let Some(node) = node.as_mut().filter(|node| matches!(node.state, State::Serving(_)))
            && let State::Serving(driver) = mem::replace(&mut node.state, State::Ended)
        {
            scene.report.count("leaders deposed", (!has_retired).into());
            node.end_engine(*driver, jobs, disk, scene);
        }
        if !has_retired && !self.hosts.is_calm && scene.one_in(2) {
            // Its log may end in batches that no other node has.
            disk.threaten(Place::Duty(Duty::Cut), scene);
        }
        is_last
    }

    /// A little of everything.
    fn turn(&mut self, process: &mut Process<S::Script>, clients: &mut S::Clients) {
        if self.has_ended {
            return;
        }
        self.pass_time(process);
        S::listen(clients, process);
        let acts = if process.backlog() < 30 { self.random().u8(..4) } else { 0 };
        (0..acts).for_each(|_| S::act(clients, process));
        for _ in 0..self.random().u8(1..4) {
            let tick = Duration::from_millis(pick(self.random(), &[1, 2, 5]));
            self.tick(process, tick, None);
        }
        if !self.has_ended && !self.hosts.is_calm && self.hosts.scene.one_in(8) {
            self.mischief.trouble_another(&mut self.hosts, self.leader);
        }
        if self.hosts.scene.one_in(S::INSPECTS_EVERY) {
            self.story.before_inspection(process);
            self.inspect(process);
        }
    }

    fn pass_time(&mut self, process: &Process<S::Script>) {
        let Hosts { all, scene, .. } = &mut self.hosts;
        match scene.random.u8(..100) {
            0..2 => scene.random.choice(all).unwrap().time.jump(&mut scene.random),
            2 => self.pass(until_timer(process).unwrap_or_default()),
            3..10 => self.pass(until_timer(process).unwrap_or_default().min(Duration::from_millis(50))),
            _ => {}
        }
        let lull = S::lull(self.random());
        self.pass(lull);
    }

    /// The leader's engine has a turn too, perhaps not at its own pace. Returns whether it has more to do.
    fn tick(&mut self, process: &mut Process<S::Script>, tick: Duration, other: Option<Pace>) -> bool {
        if self.has_ended {
            return false;
        }
        self.tick_others(tick);
        let (Host { node, pace, time, disk, wakes_at, .. }, scene) =
            (&mut self.hosts.all[self.leader], &mut self.hosts.scene);
        let Some(State::Serving(driver)) =
            node.as_mut().filter(|node| !node.is_over()).map(|node| &mut node.state)
        else {
            self.has_ended = true;
            return false;
        };
        if *wakes_at > scene.now {
            return true;
        }
        process.engine.handle_time(time.now());
        match driver.take_in((&mut process.engine, &mut process.jobs), other.unwrap_or(*pace), disk, scene) {
            Some(Turn::End) => {
                self.has_ended = true;
                return false;
            }
            Some(Turn::Retire) => process.stop(),
            _ => {}
        }
        driver.is_busy |= process.turn();
        driver.hand_on(&mut process.engine, &mut process.jobs);
        self.has_ended = process.engine.is_stopped();
        !driver.is_idle() || !process.jobs.is_idle() || disk.doom.is_some() || process.jobs.stopping
    }

    /// Whether every member's engine has all that has committed, and has done all that follows from it.
    fn are_all_idle(&self) -> bool {
        let Hosts { all, scene, .. } = &self.hosts;
        all.iter().filter(|host| scene.is_member(host.number)).all(|Host { node, disk, .. }| {
            let driver =
                node.as_ref().filter(|node| !node.cluster.is_leaving()).and_then(|node| node.driver());
            disk.doom.is_none() && driver.is_some_and(|it| it.is_idle() && it.heard >= scene.last_committed())
        })
    }

    /// Waits until all is well with every member, and has been for too long for an earlier fault to unseat the leader.
    /// Returns whether its life goes on.
    fn heal(&mut self, process: &mut Process<S::Script>) -> bool {
        let (mut well_since, deadline) = (self.hosts.scene.now, self.hosts.scene.now + PATIENCE);
        while !self.has_ended {
            self.check_patience(deadline, "the cluster does not recover");
            self.tick(process, 2 * IDLE, None);
            let now = self.hosts.scene.now;
            let is_behind = |host: &Host| {
                let driver = host.node.as_ref().and_then(|node| node.driver());
                host.wakes_at > now
                    || driver.is_none_or(|driver| driver.heard + 20 < self.hosts.scene.last_committed())
            };
            let mut members = self.hosts.all.iter().filter(|host| self.hosts.scene.is_member(host.number));
            if !self.hosts.cuts.is_empty() || !self.hosts.are_settled() || members.any(is_behind) {
                well_since = now;
            } else if now > well_since + Duration::from_secs(1) && self.are_all_idle() {
                break;
            }
        }
        !self.has_ended
    }

    fn check_disks_are_empty(&mut self, process: &mut Process<S::Script>) {
        let deadline = self.hosts.scene.now + PATIENCE;
        for _ in 0..3 {
            self.pass(Self::FREES_WITHIN);
            while self.tick(process, IDLE, None) || !self.has_ended && !self.are_all_idle() {
                self.check_patience(deadline, "a follower never comes to rest");
            }
        }
        let members = self.hosts.all.iter().filter(|host| self.hosts.scene.is_member(host.number));
        for Host { number, disk, .. } in members {
            for kind in ["run", "segment"] {
                let kept = disk.memory.files(kind);
                assert!(kept.is_empty(), "node {number} keeps {kept:?} for no message");
            }
        }
    }
}

impl<S: Story> Stage<S> for World<S> {
    /// A node's dead run waits for a checkpoint, which follows within 5 s.
    const FREES_WITHIN: Duration = Duration::from_secs(6);

    fn story(&self) -> &S {
        &self.story
    }

    fn random(&mut self) -> &mut Rng {
        &mut self.hosts.scene.random
    }

    fn disk(&self) -> &Memory {
        &self.hosts.all[self.leader].disk.memory
    }

    fn pass(&mut self, duration: Duration) {
        self.hosts.all.iter_mut().for_each(|host| host.time.pass(duration));
    }

    fn rest(&mut self, process: &mut Process<S::Script>) -> bool {
        self.disk().make_room();
        let deadline = self.hosts.scene.now + PATIENCE;
        while !self.has_ended {
            self.check_patience(deadline, "the leader never comes to rest");
            if !self.tick(process, IDLE, Some(Pace::FULL)) && until_timer(process) != Some(Duration::ZERO) {
                break;
            }
        }
        !self.has_ended
    }

    fn take_was_full(&mut self) -> bool {
        mem::take(&mut self.hosts.all[self.leader].disk.was_full)
    }
}
