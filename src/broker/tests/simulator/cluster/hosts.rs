//! The machines of a cluster, which go down and come back, and the cuts between them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::super::mix::pick;
use super::super::report::{Duty, Place};
use super::super::time::Time;
use super::disk::Disk;
use super::driver::{JOBS, Pace};
use super::network::{Way, address};
use super::node::Node;
use super::scene::Scene;
use crate::cluster::Settings;
use crate::model::{NodeId, NodeNumber};
use crate::store::memory::Site;

/// These come so seldom that a fault has to lie in wait for them.
const AMBUSHES: [Place; 3] = [Place::Duty(Duty::Cut), Place::Duty(Duty::Vote), Place::Recovery];

pub struct Host {
    pub number: NodeNumber,
    pub disk: Disk,
    pub time: Time,
    pub pace: Pace,
    pub node: Option<Node>,
    /// Who it was when it last started with this disk.
    pub id: Option<NodeId>,
    /// The numbers of its `--peers` go up to this.
    peers: NodeNumber,
    /// If it is down, and if it is paused.
    returns_at: Duration,
    pub wakes_at: Duration,
}

pub struct Hosts {
    /// In order of their numbers, from 1.
    pub all: Vec<Host>,
    pub scene: Scene,
    /// When each ends.
    pub cuts: BTreeMap<Way, Duration>,
    /// The chance that bytes arrive in a tick.
    network_pace: f64,
    founders: NodeNumber,
    kept: u64,
    /// No more faults come.
    pub is_calm: bool,
    skipped: Option<Site>,
}

impl Hosts {
    /// There are one or two more than found the cluster.
    pub fn new(mut scene: Scene, skipped: Option<Site>) -> Self {
        let random = &mut scene.random;
        let (founders, kept) =
            (pick(random, &[1, 2, 3, 3, 3, 3, 3, 3, 3, 5]), pick(random, &[1, 1, 3000, 30_000]));
        let host = |number| {
            let (disk, mut time) = (Disk::new(number, random.u64(..), skipped), Time::new());
            if random.bool() {
                time.jump(random);
            }
            let (peers, [returns_at, wakes_at]) = (founders.max(number), [Duration::ZERO; 2]);
            Host { number, disk, time, pace: Pace::FULL, node: None, id: None, peers, returns_at, wakes_at }
        };
        let all = (1..=(founders + 1).clamp(3, 5)).map(host).collect();
        scene.say(format_args!("{founders} found the cluster, and keep {kept} bytes"));
        let mut hosts = Self {
            all,
            scene,
            cuts: BTreeMap::new(),
            network_pace: 1.0,
            founders,
            kept,
            is_calm: false,
            skipped,
        };
        (0..founders.into()).for_each(|at| hosts.start(at));
        hosts
    }

    pub fn change_paces(&mut self) {
        let random = &mut self.scene.random;
        let mut draw = |from: &[f64]| if self.is_calm { 1.0 } else { pick(random, from) };
        self.network_pace = draw(&[0.3, 0.7, 1.0, 1.0]);
        for host in &mut self.all {
            let jobs = JOBS.map(|_| draw(&[0.03, 0.3, 0.9, 0.9]));
            host.pace =
                Pace { jobs, news: draw(&[0.1, 0.7, 1.0, 1.0]), duties: draw(&[0.15, 0.5, 1.0, 1.0]) };
        }
    }

    pub fn start(&mut self, at: usize) {
        let Self { all, scene, kept, .. } = self;
        let host = &mut all[at];
        if !self.is_calm && host.disk.threat.is_none() && scene.one_in(3) {
            host.disk.threaten(pick(&mut scene.random, &AMBUSHES), scene);
        }
        let peers = (1..=host.peers).map(|number| (number, address(number))).collect();
        scene.say(format_args!("node {} starts", host.number));
        host.node = Node::start(host.number, Settings { peers, kept: *kept }, &mut host.disk, scene);
        match &host.node {
            Some(node) => host.id = Some(node.id),
            None => self.crash(at),
        }
    }

    pub fn crash(&mut self, at: usize) {
        let cuts_power = self.scene.random.bool();
        self.scene.note(self.all[at].number, if cuts_power { "power cuts" } else { "kills" });
        self.go_down(at, cuts_power);
    }

    pub fn go_down(&mut self, at: usize, cuts_power: bool) {
        let Self { all, scene, .. } = self;
        let host = &mut all[at];
        host.node.take().into_iter().for_each(|node| node.end(&host.disk, scene));
        host.disk.go_down(cuts_power, scene);
        let downtime = Duration::from_millis(pick(&mut scene.random, &[0, 0, 20, 100, 300, 700]));
        (host.returns_at, host.wakes_at) = (scene.now + downtime, scene.now);
        if scene.one_in(4) {
            host.time.jump(&mut scene.random);
        }
        // Nobody is told that its connections have ended.
        if cuts_power {
            (0..all.len()).for_each(|other| self.cut(at, other, downtime));
        }
    }

    /// It comes back with an empty disk, and has all the others for its peers.
    pub fn wipe(&mut self, at: usize) {
        self.go_down(at, false);
        let (peers, host) = (self.all.len() as NodeNumber, &mut self.all[at]);
        (host.disk, host.id, host.peers) =
            (Disk::new(host.number, self.scene.random.u64(..), self.skipped), None, peers);
    }

    pub fn cut(&mut self, from: usize, to: usize, duration: Duration) {
        self.cuts.insert((self.all[from].number, self.all[to].number), self.scene.now + duration);
    }

    /// Every member votes, and has the disk with which it joined.
    pub fn are_settled(&self) -> bool {
        let members = &self.scene.members;
        matches!(&members.voters[..], [voters] if voters.len() == members.addresses.len())
            && members.addresses.keys().all(|id| self.all.iter().any(|host| host.id == Some(*id)))
    }

    /// The network and the clusters get on, but no engine.
    pub fn run_for(&mut self, tick: Duration) {
        self.scene.now += tick;
        let Self { scene, cuts, network_pace, .. } = self;
        cuts.retain(|_, end| *end > scene.now);
        scene
            .network
            .deliver(&mut scene.random, |way| if cuts.contains_key(&way) { 0.0 } else { *network_pace });
        for at in 0..self.all.len() {
            let (Host { number, disk, pace, node, returns_at, wakes_at, .. }, scene) =
                (&mut self.all[at], &mut self.scene);
            let Some(node) = node else {
                let is_founding = scene.members.voters.is_empty() && *number <= self.founders;
                if *returns_at <= scene.now && (is_founding || scene.is_member(*number)) {
                    self.start(at);
                }
                continue;
            };
            if *wakes_at > scene.now {
                node.tasks.pause_for(tick);
            } else if disk.doom != Some(0) {
                disk.doom = disk.doom.map(|ticks| ticks - 1);
                node.run_for(tick, pace.duties, disk, scene);
            }
            if disk.doom == Some(0) {
                self.crash(at);
            } else if node.has_stopped(disk) {
                scene.note(*number, "clean stops");
                let cuts_power = scene.random.bool();
                self.go_down(at, cuts_power);
            }
        }
    }
}
